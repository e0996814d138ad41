"""The path from a Python function to its native operator."""

import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from numpy import ndarray

from lanefold._arrays.convert import convert
from lanefold._progress import Report
from lanefold._schema import SCHEMAS, Schema

# The public function of each operator. Its argument `needs` holds all flags with this prefix.
FUNCTIONS: dict[str, Callable[..., Any]] = {}
NEEDS = "needs_"


def flags_of(op: str, needs: Any, count: int) -> tuple[bool, ...]:
    """The `needs` argument of a backward call."""
    message = f"{op}: needs must be {'two' if count == 2 else 'three'} flags, got "
    try:
        flags = tuple(needs)
    except TypeError:
        raise TypeError(message + repr(needs)) from None
    for flag in flags:
        if flag is not None and (getattr(flag, "ndim", 0) != 0 or flag not in (False, True)):
            raise TypeError(message + repr(needs))
    if len(flags) != count:
        raise ValueError(message + repr(needs))
    return tuple(map(bool, flags))


def add_to_graph(
    tracer: Any, op: Schema, inputs: Sequence[Any], attributes: Sequence[Any], out: Any
) -> list[Any]:
    """For `torch.fx`, whose graph then calls the operator's function."""
    given = {operand.name: value for operand, value in zip(op.inputs, inputs, strict=True)}
    for attribute, value in zip(op.attributes, attributes, strict=True):
        if attribute.name.startswith(NEEDS):
            given["needs"] = (*given.get("needs", ()), value)
        else:
            given[attribute.name] = value
    if out is not None:
        given["out"] = out
    node = tracer.create_proxy("call_function", FUNCTIONS[op.name], (), given)
    return [node] if len(op.outputs) == 1 else [node[i] for i in range(len(op.outputs))]


def run(
    name: str,
    inputs: tuple[Any, ...],
    attributes: tuple[Any, ...],
    out: Any = None,
    report: Report | None = None,
) -> list[Any]:
    op = SCHEMAS[name]
    # The test of the type keeps torch.compile away from the native call, which it cannot trace.
    if report is None and type(inputs[0]) is ndarray:
        results = op.native.run_plain(inputs, attributes, out)
        if results is not None:
            return results
    if (torch := sys.modules.get("torch")) is not None:
        has_tensor = False
        for value in (*inputs, out):
            if isinstance(value, torch.Tensor):
                has_tensor = True
            elif value is not None and isinstance(value, torch.fx.Proxy):
                return add_to_graph(value.tracer, op, inputs, attributes, out)
        if has_tensor:
            import lanefold.torch._calls as tensors

            return tensors.run(name, inputs, attributes, out, report)
    library, operands, output, dtype = convert(op, inputs, out)
    results = op.native.run(
        operands,
        attributes,
        output,
        library.allocator(),
        library.stream(),
        library.threads(),
        report,
        dtype,
    )
    if out is not None:
        library.mark_written(out)
        return [out]
    return [None if result is None else library.wrap(result) for result in results]


def explain(
    name: str, inputs: tuple[Any, ...], attributes: tuple[Any, ...], out: Any
) -> dict[str, Any]:
    _, operands, output, dtype = convert(SCHEMAS[name], inputs, out)
    return SCHEMAS[name].native.explain(operands, attributes, output, dtype)


def in_schema_order(op: Schema, arguments: Mapping[str, Any]) -> tuple[tuple[Any, ...], ...]:
    """The inputs and the attributes, from all of a function's arguments by name."""
    flags = [a.name for a in op.attributes if a.name.startswith(NEEDS)]
    if flags:
        needs = flags_of(op.name, arguments["needs"], len(flags))
        arguments = {**arguments, **dict(zip(flags, needs, strict=True))}
    return tuple(arguments[x.name] for x in op.inputs), tuple(
        arguments[a.name] for a in op.attributes
    )
