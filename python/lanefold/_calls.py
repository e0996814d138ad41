"""The path from a Python function to its native operator."""

import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from numpy import ndarray

from lanefold import _native
from lanefold._arrays.convert import convert, library_of, unify
from lanefold._arrays.deferred import any_is_lazy, any_needs_xla, needs_xla
from lanefold._formulas import metric_argument
from lanefold._progress import Report
from lanefold._schema import SCHEMAS, WITH_METRIC, Schema

# The public function of each operator. Its argument `needs` holds all flags with this prefix.
FUNCTIONS: dict[str, Callable[..., Any]] = {}
NEEDS = "needs_"
# The operators that leave Dask arrays lazy.
LAZY = ("cdist", "knn", "nearest", "softmin", "kernel_matmul")
_NUMBERS = (float, int)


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


def has_tensor(values: Sequence[Any]) -> bool:
    if (torch := sys.modules.get("torch")) is not None:
        for value in values:
            if isinstance(value, torch.Tensor):
                return True
    return False


def is_proxy(value: Any) -> bool:
    """Whether it stands for a tensor in a trace of `torch.fx`."""
    return (torch := sys.modules.get("torch")) is not None and isinstance(value, torch.fx.Proxy)


def _with_metric(
    op: Schema, inputs: tuple[Any, ...], attributes: tuple[Any, ...]
) -> tuple[tuple[Any, ...], Any]:
    """The attributes with a p-norm in them, and the metric's description if it is any other."""
    attributes, metric = metric_argument.chosen(op, attributes)
    if metric is None:
        return attributes, None
    metric_argument.check_labels(op.name, metric, inputs)
    if callable(metric):
        if not all(type(x) is ndarray for x in metric_argument.points_of(op, inputs)):
            inputs = unify(op, library_of(op.name, [*inputs]), inputs)[0]
        metric = metric_argument.described(op, metric, inputs)
    return attributes, metric


def _for_native(attributes: tuple[Any, ...], metric: Any) -> tuple[Any, ...]:
    return attributes if metric is None else (*attributes[:-1], metric_argument.native(metric))


def run(
    name: str,
    inputs: tuple[Any, ...],
    attributes: tuple[Any, ...],
    out: Any = None,
    report: Report | None = None,
) -> list[Any]:
    op = SCHEMAS[name]
    is_ready = name not in WITH_METRIC or (
        attributes[-1] is None and type(attributes[0]) in _NUMBERS
    )
    # The test of the type keeps torch.compile away from the native call, which it cannot trace.
    if (
        is_ready
        and report is None
        and type(inputs[0]) is ndarray
        and not (name == "softmin" and needs_xla(attributes[2]))
    ):
        results = op.native.run_plain(inputs, attributes, out)
        if results is not None:
            return results

    if (torch := sys.modules.get("torch")) is not None:
        is_torch = False
        for value in (*inputs, out):
            if isinstance(value, torch.Tensor):
                is_torch = True
            elif value is not None and isinstance(value, torch.fx.Proxy):
                return add_to_graph(value.tracer, op, inputs, attributes, out)
        if is_torch:
            import lanefold.torch._calls as tensors

            return tensors.run(name, inputs, attributes, out, report)

    if name in LAZY and out is None and any_is_lazy(inputs):
        from lanefold import _dask

        return _dask.run(op, inputs, attributes)
    if not any_needs_xla(inputs + attributes):
        if is_ready:
            return _run_converted(op, inputs, attributes, out, report)
        attributes, metric = _with_metric(op, inputs, attributes)
        if metric is None or not any_needs_xla(metric.parameters):
            return run_schema(op, inputs, _for_native(attributes, metric), out, report)
        attributes = *attributes[:-1], metric
    from lanefold import _jax

    return _jax.run(op, inputs, attributes, out)


def run_schema(
    op: Schema,
    inputs: tuple[Any, ...],
    attributes: tuple[Any, ...],
    out: Any,
    report: Report | None = None,
) -> list[Any]:
    """For inputs that are no tensors."""
    results = None if report is not None else op.native.run_plain(inputs, attributes, out)
    return results or _run_converted(op, inputs, attributes, out, report)


def _run_converted(
    op: Schema,
    inputs: tuple[Any, ...],
    attributes: tuple[Any, ...],
    out: Any,
    report: Report | None,
) -> list[Any]:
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


def _plan(
    op: Schema, inputs: tuple[Any, ...], attributes: tuple[Any, ...], out: Any
) -> dict[str, Any]:
    _, operands, output, dtype = convert(op, inputs, out)
    return op.native.explain(operands, attributes, output, dtype)


def explain(
    op: Schema, inputs: tuple[Any, ...], attributes: tuple[Any, ...], out: Any
) -> dict[str, Any]:
    attributes, metric = (
        _with_metric(op, inputs, attributes) if op.name in WITH_METRIC else (attributes, None)
    )
    plan = _plan(op, inputs, _for_native(attributes, metric), out)
    if metric is not None and " " in metric.description:
        plan["formula"] = _native.simplified(metric.description, list(metric.settings), True)
    return plan


def in_schema_order(op: Schema, arguments: Mapping[str, Any]) -> tuple[tuple[Any, ...], ...]:
    """The inputs and the attributes, from all of a function's arguments by name."""
    flags = [a.name for a in op.attributes if a.name.startswith(NEEDS)]
    if flags:
        needs = flags_of(op.name, arguments["needs"], len(flags))
        arguments = {**arguments, **dict(zip(flags, needs, strict=True))}
    return tuple(arguments[x.name] for x in op.inputs), tuple(
        arguments[a.name] for a in op.attributes
    )
