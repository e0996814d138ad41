"""From the call of a built-in operator, as people give it, to a primitive."""

from dataclasses import replace
from math import inf
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from lanefold._core.arrays.convert import unify
from lanefold._core.arrays.torch import TorchLibrary
from lanefold._core.call import Call
from lanefold._core.metric import Metric, as_formula, is_formula
from lanefold._core.schema import Schema
from lanefold._core.torch_compat import is_plain
from lanefold._derivatives.arrays import working_dtype
from lanefold._derivatives.operators import cross_axis
from lanefold._derivatives.softmin import SoftMin, one_temperature
from lanefold._torch import arguments
from lanefold._torch.arguments import autocast, call_dtype, copy_to, is_learned, read_once
from lanefold._torch.arrays import TORCH
from lanefold._torch.autograd import is_recorded
from lanefold._torch.operators import CHECKED_TEMPERATURE, is_backward
from lanefold._torch.primitive import PRIMITIVES, Primitive
from lanefold._torch.rules import listed

Arguments = tuple[Any, ...]
_SETTLED = {float, bool, int, type(None)}
_REDUCED_OVER_COLUMNS = ("knn", "softmin", "kernel_matmul")


def _is_ready(primitive: Primitive, inputs: Arguments) -> bool:
    """Whether the inputs are plain tensors that need no conversion."""
    first = inputs[0]
    if not isinstance(first, Tensor) or first.dtype not in primitive.ready:
        return False
    for i in range(1, len(inputs)):
        x = inputs[i]
        if isinstance(x, Tensor):
            if x.dtype is not first.dtype:
                return False
        elif x is not None or not primitive.schema.inputs[i].optional:
            return False
    return is_plain(inputs)


def _converted(call: Call) -> Arguments:
    op, inputs = call.op, call.arrays
    if call.index and isinstance(inputs[1], np.ndarray) and inputs[1].dtype.kind in "fiub":
        inputs = inputs[0], torch.from_numpy(inputs[1]), *inputs[2:]  # They need no second copy.
    library = TorchLibrary(op.name, arguments.first_device((*inputs, call.out)))
    if op.inputs[-1].name == "radii" and inputs[-1] is not None:  # They take the widened dtype.
        inputs = tuple(autocast(op, (x,))[0] if isinstance(x, Tensor) else x for x in inputs)
    tensors, _ = unify(op, library, inputs)
    if not op.inputs[0].converts or is_dynamo_compiling() or not is_recorded(tensors):
        return tensors
    # Autograd cannot save an inference tensor, and PyTorch's own operators save a converted copy.
    dtype = call_dtype(tensors)
    return tuple(
        x.clone() if x is not None and x.dtype != dtype and x.is_inference() else x for x in tensors
    )


def _parameters(metric: Metric | None) -> Tensor | None:
    """The metric's values in one tensor. As a copy, it is safe from later changes."""
    if metric is None or not metric.parameters:
        return None
    parts = [arguments.flat_tensor(x) for x in metric.parameters]
    return torch.cat([x.to("meta" if x.is_meta else "cpu", torch.float64) for x in parts])


def _is_mapped(value: Any) -> bool:
    """Whether it is a tensor that hides an axis of `vmap`. Only the unwrapped rank is read."""
    if not isinstance(value, Tensor) or is_dynamo_compiling():
        return False
    return torch.func.debug_unwrap(value).dim() > value.dim()


def _with_learned_temperature(call: Call, tensors: Arguments, attributes: Arguments) -> list[Any]:
    p, root, temperature, *others = attributes
    temperature, primitive = one_temperature(temperature), PRIMITIVES["softmin"]
    settled = read_once(call, (p, root, 1.0, *others))
    if not is_dynamo_compiling():
        primitive.check(*tensors, *settled)
    options = dict(zip(primitive.signature.attributes, settled, strict=True))
    metric = call.metric or as_formula(options["p"], options["root"], options["metric"])
    settings = metric.settings
    # A built-in metric's settings become words of a formula, so they cannot stay symbolic.
    if is_dynamo_compiling() and not is_formula(metric):
        settings = tuple([torch.fx.experimental.symbolic_shapes.guard_scalar(x) for x in settings])
    options["metric"] = Metric(metric.description, (), settings)
    given = dict(zip(primitive.signature.names, autocast(call.op, tensors), strict=True))
    floats = [given[name] for name in ("x1", "x2", "bias") if given[name] is not None]
    temperature = temperature.to(given["x1"].device, working_dtype(TORCH, floats))
    given |= {"parameters": _parameters(metric), "temperature": CHECKED_TEMPERATURE(temperature)}
    inputs = {key: x for key, x in given.items() if x is not None}
    return [SoftMin(TORCH, "softmin", options).twin(inputs, {}).to(call_dtype(floats))]


def _over_sharded_columns(call: Call, tensors: Arguments, attributes: Arguments) -> Any:
    """None where DTensor must bring the inputs together."""
    from lanefold._torch import sharded_columns

    primitive = PRIMITIVES[call.op.name]
    values = dict(zip(primitive.signature.attributes, attributes, strict=True))
    # A local call cannot take a DTensor, and would give only its own part of a gradient.
    is_shared = any(hasattr(x, "placements") or is_learned(x) for x in call.captured)
    has_clouds = any(
        x is not None and o.dtype for o, x in zip(call.op.inputs, tensors, strict=True)
    )
    if is_shared or has_clouds or not sharded_columns.applies(tensors, values["exclude_self"]):
        return None
    primitive.check(*tensors, *attributes)
    values |= {"metric": call.metric} if call.metric else {}
    return sharded_columns.run(call.op, tensors, values, run)


def _write(primitive: Primitive, tensors: Arguments, attributes: Arguments, out: Any) -> Tensor:
    operands = (*tensors, out)
    if not (isinstance(out, Tensor) and is_plain(operands)) or is_recorded(operands):
        return copy_to(primitive.name, out, primitive(*tensors, *attributes))
    primitive.launch(tensors, attributes, None, out)
    TorchLibrary(primitive.name, out.device).mark_written(out)
    return out


def _spelled(op: Schema, tensors: Arguments, attributes: Arguments) -> Arguments:
    """Attributes that can be written in several ways, in the one way that the rules know."""
    if op.reduces:
        return arguments.axis_list(attributes[0]), *attributes[1:]
    if op.name == "cross":
        return (cross_axis(attributes[0], *tensors),)
    means_inf = op.name == "cdist_backward" and attributes[0] == -1
    return (inf, *attributes[1:]) if means_inf else attributes


def run_plain(op: Schema, inputs: Arguments, attributes: Arguments) -> list[Any] | None:
    """None unless all is as the kernel takes it. The kernel checks plain numbers itself."""
    primitive = PRIMITIVES[op.name]
    if not (_is_ready(primitive, inputs) and _SETTLED.issuperset(map(type, attributes))):
        return None
    tensors = autocast(op, inputs) if inputs[0].dtype in arguments.HALVES else inputs
    attributes = _spelled(op, tensors, attributes)
    return listed(primitive.on_plain(tensors, attributes, primitive.launch_ready))


def run(call: Call) -> list[Any]:
    op, attributes, out, metric = call.op, call.attributes, call.out, call.metric
    name, primitive = op.name, PRIMITIVES[op.name]
    tensors = call.arrays
    if not (is_ready := _is_ready(primitive, tensors)):
        tensors = _converted(call)
    if metric is not None:
        attributes = *attributes[:-1], None
    if name == "softmin" and (is_learned(attributes[2]) or _is_mapped(attributes[2])):
        return _with_learned_temperature(call, tensors, attributes)
    if not (is_ready and _SETTLED.issuperset(map(type, attributes))):
        attributes = read_once(call, attributes)
    tensors = autocast(op, tensors) if out is None else tensors
    if name == "kernel_matmul":
        dtype = call_dtype(tensors)
        if (held := arguments.holding_dtype(dtype, tensors[:2])) != dtype:
            return [run(replace(call, inputs=(tensors[0].to(held), *tensors[1:])))[0].to(dtype)]
    if name in _REDUCED_OVER_COLUMNS and hasattr(tensors[1], "placements"):
        merged = None if is_dynamo_compiling() else _over_sharded_columns(call, tensors, attributes)
        if merged is not None:
            return list(merged)
    attributes = _spelled(op, tensors, attributes)
    if metric is not None:
        primitive, flag = PRIMITIVES[f"metric_{name}"], [False] * is_backward(op)
        points = [x for o, x in zip(op.inputs, tensors, strict=True) if o.name != "dist"]
        tensors = *points, _parameters(metric)
        attributes = *attributes[2:-1], *flag, metric.description, list(metric.settings), 0

    if out is not None and metric is None:
        return [_write(primitive, tensors, attributes, out)]
    if call.index is not None:
        return listed(primitive.search(call.index, tensors, attributes))
    found = primitive(*tensors, *attributes)
    return listed(found)[: len(op.outputs)] if out is None else [copy_to(name, out, found)]
