"""The path from a Python function to its native operator."""

import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from numpy import ndarray

from lanefold import _native
from lanefold._arrays import convert
from lanefold._progress import Report

_Function = TypeVar("_Function", bound=Callable[..., Any])
# The name of an argument, or a way to compute the attribute from all of them.
_Attribute = str | Callable[[Mapping[str, Any]], Any]

_BINDINGS: dict[Callable[..., Any], tuple[_native.Operator, tuple[_Attribute, ...]]] = {}
# torch.compile cannot read a native object's attributes.
_NAMES: dict[int, str] = {}


def binds(op: _native.Operator, *attributes: _Attribute) -> Callable[[_Function], _Function]:
    """Tells `explain` which operator a function calls, and how to find its attributes."""

    def register(function: _Function) -> _Function:
        _BINDINGS[function] = op, attributes
        _NAMES[id(op)] = op.name
        return function

    return register


def is_operator(function: object) -> bool:
    return any(known is function for known in _BINDINGS)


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


def flag_of(op: str, index: int, count: int) -> _Attribute:
    return lambda given: flags_of(op, given["needs"], count)[index]


def add_to_graph(
    tracer: Any, op: _native.Operator, inputs: Sequence[Any], attributes: Sequence[Any], out: Any
) -> list[Any]:
    """For `torch.fx`, whose graph then calls the function that `op` belongs to."""
    [(function, names)] = [
        (f, names) for f, (known, names) in _BINDINGS.items() if known.name == op.name
    ]
    given = dict(zip(op.inputs, inputs, strict=True))
    for name, value in zip(names, attributes, strict=True):
        given |= (
            {name: value} if isinstance(name, str) else {"needs": (*given.get("needs", ()), value)}
        )
    if out is not None:
        given["out"] = out
    node = tracer.create_proxy("call_function", function, (), given)
    return [node] if len(op.outputs) == 1 else [node[i] for i in range(len(op.outputs))]


def run(
    op: _native.Operator,
    inputs: tuple[Any, ...],
    attributes: tuple[Any, ...],
    out: Any = None,
    report: Report | None = None,
) -> list[Any]:
    # The test of the type keeps torch.compile away from the native call, which it cannot trace.
    if report is None and type(inputs[0]) is ndarray:
        results = op.run_plain(inputs, attributes, out)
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

            return tensors.run(_NAMES[id(op)], inputs, attributes, out, report)
    library, operands, output, dtype = convert(op, inputs, out)
    results = op.run(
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


def explain(function: Callable[..., Any], arguments: Mapping[str, Any]) -> dict[str, Any]:
    op, attributes = _BINDINGS[function]
    inputs = tuple(arguments[name] for name in op.inputs)
    _, operands, output, dtype = convert(op, inputs, arguments.get("out"))
    values = tuple(arguments[a] if isinstance(a, str) else a(arguments) for a in attributes)
    return op.explain(operands, values, output, dtype)
