"""From arguments as people give them to a primitive: dtypes, autocast, `out` and `progress`."""

from collections.abc import Callable
from math import inf
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling
from torch.fx import Proxy

from lanefold._arrays.convert import unify
from lanefold._calls import add_to_graph
from lanefold._formulas import metric_argument
from lanefold._progress import Report
from lanefold._schema import SCHEMAS, WITH_METRIC, Schema
from lanefold.torch import _kernel, _metrics, _twins
from lanefold.torch._autograd import is_recorded, unpack_dual
from lanefold.torch._compat import is_plain
from lanefold.torch._library import HALVES, TorchLibrary, autocast, call_dtype, holding_dtype
from lanefold.torch._primitive import PRIMITIVES, Primitive, listed

Arguments = tuple[Any, ...]
_SETTLED = {float, bool, int, type(None)}
_REDUCED_OVER_COLUMNS = ("knn", "softmin", "kernel_matmul")


def _cross_axis(tensors: Arguments, axis: Any) -> Arguments:
    """The first axis of length 3 is not the same for a gradient, so it is settled here."""
    if axis is not None:
        return (axis,)
    x1, x2 = (x.shape for x in tensors)
    for dim in range(-min(len(x1), len(x2)), 0):
        if x1[dim] == 3 and x2[dim] == 3:
            return (dim,)
    raise ValueError(
        f"cross: x1 and x2 need length 3 along some axis, got {tuple(x1)} and {tuple(x2)}"
    )


def _axis_list(tensors: Arguments, axis: Any, *others: Any) -> Arguments:
    return axis if axis is None or isinstance(axis, (list, tuple)) else [axis], *others


# Attributes that can be written in several ways are brought to the one that the rules know.
_SPELLINGS: dict[str, Callable[..., Arguments]] = {
    "cross": _cross_axis,
    "cdist_backward": lambda tensors, p, *others: (inf if p == -1 else p, *others),
    **{name: _axis_list for name, op in SCHEMAS.items() if op.reduces},
}


def _is_ready(primitive: Primitive, inputs: Arguments) -> bool:
    first = inputs[0]
    if not isinstance(first, Tensor) or first.dtype not in primitive.ready:
        return False
    for i in range(1, len(inputs)):
        x = inputs[i]
        if not (
            x.dtype is first.dtype
            if isinstance(x, Tensor)
            else x is None and primitive.schema.inputs[i].optional
        ):
            return False
    return True


def _converted(primitive: Primitive, inputs: Arguments, out: Any) -> Arguments:
    op = primitive.schema
    devices = [x.device for x in (*inputs, out) if isinstance(x, Tensor)]
    if not devices:
        kind = type(inputs[0]).__name__
        raise TypeError(f"{op.name}: {op.inputs[0].name} must be a tensor, got {kind}")
    library = TorchLibrary(op.name, devices[0])
    tensors, _ = unify(op, library, inputs)
    if not primitive.converts or is_dynamo_compiling() or not is_recorded(tensors):
        return tensors
    # Autograd cannot save an inference tensor, and PyTorch's own operators save a converted copy.
    dtype = call_dtype(tensors)
    return tuple(
        x.clone() if x is not None and x.dtype != dtype and x.is_inference() else x for x in tensors
    )


def _is_learned(value: Tensor) -> bool:
    if value.requires_grad and torch.is_grad_enabled():
        return True
    return not is_dynamo_compiling() and unpack_dual(value).tangent is not None


def read_once(op: Schema, attributes: Arguments) -> Arguments:
    """Plain values, so that changing a tensor or a list after the call changes no gradient."""
    for attribute, value in zip(op.attributes, attributes, strict=True):
        if isinstance(value, Tensor) and _is_learned(value):
            raise TypeError(
                f"{op.name}: {attribute.name} has no derivative, so it must be a plain number"
            )
    if is_dynamo_compiling():
        from lanefold.torch._constants import constants

        return constants(op, attributes)
    values = (v.item() if isinstance(v, Tensor) and v.numel() == 1 else v for v in attributes)
    return op.native.read_attributes(tuple(values))


def copy_to(name: str, out: Any, result: Tensor) -> Tensor:
    if not isinstance(out, Tensor):
        raise TypeError(f"{name}: out must be a tensor, got {type(out).__name__}")
    if out.shape != result.shape:
        raise ValueError(
            f"{name}: out must have shape {tuple(result.shape)}, got {tuple(out.shape)}"
        )
    if out.dtype != result.dtype or out.device != result.device:
        want, got = (f"{x.dtype} on {x.device}" for x in (result, out))
        raise TypeError(f"{name}: out must be {want}, got {got}")
    return out.copy_(result)


def _write(primitive: Primitive, tensors: Arguments, attributes: Arguments, out: Any) -> Tensor:
    operands = (*tensors, out)
    if not (isinstance(out, Tensor) and is_plain(operands)) or is_recorded(operands):
        return copy_to(primitive.name, out, primitive(*tensors, *attributes))
    primitive.launch(tensors, attributes, out)
    TorchLibrary(primitive.name, out.device).mark_written(out)
    return out


def _with_learned_temperature(
    op: Schema, tensors: Arguments, attributes: Arguments, metric: Any
) -> Tensor:
    temperature = attributes[2]
    if temperature.numel() != 1:
        raise ValueError(
            f"softmin: temperature must be one number, got shape {tuple(temperature.shape)}"
        )
    signature = PRIMITIVES[op.name].signature
    others = read_once(op, (*attributes[:2], 1.0, *attributes[3:]))
    if not is_dynamo_compiling():
        PRIMITIVES[op.name].check(*tensors, *others)
    known = signature.bind((*autocast(op, tensors), *others)) | {"temperature": temperature}
    if metric is not None:
        metric = metric_argument.described(op, metric, tensors)
        known |= {"metric": metric.description, "settings": list(metric.settings)}
        known["parameters"] = _metrics.parameters_of(metric)
    result: Tensor = _twins.softmin(known)
    return result


def _over_sharded_columns(
    primitive: Primitive, tensors: Arguments, attributes: Arguments, metric: Any
) -> Any:
    """None where DTensor must bring the inputs together."""
    from lanefold.torch import _sharded_columns

    op = primitive.schema
    # A local call cannot take a DTensor, and would give only its own part of a gradient.
    is_shared = metric is not None and any(
        hasattr(x, "placements") or (isinstance(x, Tensor) and _is_learned(x))
        for x in metric.parameters
    )
    exclude_self = primitive.signature.bind((*tensors, *attributes))["exclude_self"]
    if is_shared or is_dynamo_compiling() or not _sharded_columns.applies(tensors, exclude_self):
        return None
    primitive.check(*tensors, *attributes)
    given = attributes if metric is None else (*attributes[:-1], metric)
    return _sharded_columns.call(op, tensors, given, call_dtype(tensors), call)


def call(name: str, inputs: Arguments, attributes: Arguments, out: Any = None) -> Tensor:
    """The operator's result, or a tuple if it has several."""
    primitive = PRIMITIVES[name]
    op = primitive.schema
    plain = _is_ready(primitive, inputs) and is_plain(inputs)
    for x in () if plain else inputs:
        if isinstance(x, Proxy):
            node: Tensor = add_to_graph(x.tracer, op, inputs, attributes, out)[0]
            return node
    metric = None
    if name in WITH_METRIC and (attributes[-1] is not None or type(attributes[0]) is not float):
        attributes, metric = metric_argument.chosen(op, attributes)
    tensors = inputs if plain else _converted(primitive, inputs, out)
    if name == "kernel_matmul" and not plain:
        dtype = call_dtype(autocast(op, tensors))
        if (held := holding_dtype(dtype, tensors[:2])) != dtype:
            return call(name, (tensors[0].to(held), *tensors[1:]), attributes).to(dtype)
    if name == "softmin" and isinstance(attributes[2], Tensor) and _is_learned(attributes[2]):
        return _with_learned_temperature(op, tensors, attributes, metric)
    # The kernel checks plain numbers itself. The dispatcher would coerce them first.
    if not (plain and _SETTLED.issuperset(map(type, attributes))):
        attributes = read_once(op, attributes)
    if metric is not None:
        metric = metric_argument.described(op, metric, tensors)
    if not plain and name in _REDUCED_OVER_COLUMNS and hasattr(tensors[1], "placements"):
        merged: Tensor | None = _over_sharded_columns(
            primitive, autocast(op, tensors), attributes, metric
        )
        if merged is not None:
            return merged
    if metric is not None:
        found: Tensor = _metrics.call(
            op, autocast(op, tensors) if out is None else tensors, attributes, metric
        )
        return found if out is None else copy_to(name, out, found)
    if name in _SPELLINGS:
        attributes = _SPELLINGS[name](tensors, *attributes)
    if out is not None:
        return _write(primitive, tensors, attributes, out)
    if not plain or tensors[0].dtype in HALVES:
        tensors = autocast(op, tensors)
    result: Tensor = (
        primitive.on_plain(tensors, attributes, primitive.launch_ready)
        if plain
        else primitive(*tensors, *attributes)
    )
    return result


def run(
    name: str, inputs: Arguments, attributes: Arguments, out: Any, report: Report | None
) -> list[Any]:
    """For the top-level functions."""
    if report is None:
        return listed(call(name, inputs, attributes, out))
    with _kernel.reporting(report):
        return listed(call(name, inputs, attributes, out))
