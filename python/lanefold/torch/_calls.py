"""From arguments as people give them to a primitive: dtypes, autocast, `out` and `progress`."""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from lanefold import _native
from lanefold._arrays import unify
from lanefold._libraries import TorchLibrary
from lanefold._progress import Report
from lanefold.torch import _distances, _fused, _kernel, _operators  # noqa: F401 (they register)
from lanefold.torch._primitive import PRIMITIVES, Primitive, is_plain, is_recorded, listed

Arguments = tuple[Any, ...]
_NUMBERS = float, bool, int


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
    "sum": _axis_list,
    "vector_norm": _axis_list,
    "cdist_backward": lambda tensors, p, *others: (inf if p == -1 else p, *others),
}
# The devices on which autocast gives float32, as it does for PyTorch's own cdist, sum and norm.
_AUTOCAST = {
    **dict.fromkeys(["cdist", "pdist", "knn", "softmin"], ("cpu", "cuda")),
    **dict.fromkeys(["sum", "vector_norm"], ("cuda",)),
}


@dataclass
class _Entry:
    """A native operator's schema as Python values, which `torch.compile` can read."""

    name: str
    inputs: list[str]
    optional: list[bool]
    dtypes: list[str]
    own_dtypes: list[str | None]
    primitive: Primitive
    # The dtypes that need no conversion if all inputs have them.
    ready: frozenset[torch.dtype]


def _entry(op: _native.Operator, primitive: Primitive) -> _Entry:
    ready = frozenset([] if any(op.own_dtypes) else [getattr(torch, name) for name in op.dtypes])
    return _Entry(op.name, op.inputs, op.optional, op.dtypes, op.own_dtypes, primitive, ready)


_ENTRIES = {name: _entry(p.native, p) for name, p in PRIMITIVES.items() if p.native}


def _is_ready(entry: _Entry, inputs: Arguments) -> bool:
    first = inputs[0]
    if not isinstance(first, Tensor) or first.dtype not in entry.ready:
        return False
    for i in range(1, len(inputs)):
        x = inputs[i]
        if not (
            x.dtype is first.dtype if isinstance(x, Tensor) else x is None and entry.optional[i]
        ):
            return False
    return True


def _converted(entry: _Entry, inputs: Arguments, out: Any) -> Arguments:
    devices = [x.device for x in (*inputs, out) if isinstance(x, Tensor)]
    if not devices:
        kind = type(inputs[0]).__name__
        raise TypeError(f"{entry.name}: {entry.inputs[0]} must be a tensor, got {kind}")
    return unify(entry, TorchLibrary(entry.name, torch, devices[0]), inputs)


def _refuse_learned(entry: _Entry, attributes: Arguments) -> None:
    for name, value in zip(entry.primitive.signature.attributes, attributes, strict=True):
        if isinstance(value, Tensor) and is_recorded([value]):
            raise TypeError(f"{entry.name}: {name} has no derivative, so it must be a plain number")


def _autocast(name: str, tensors: Arguments) -> Arguments:
    device = tensors[0].device.type
    if device not in _AUTOCAST.get(name, ()) or not torch.is_autocast_enabled(device):
        return tensors
    halves = torch.float16, torch.bfloat16
    return tuple(x.float() if x is not None and x.dtype in halves else x for x in tensors)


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
    assert primitive.native is not None
    _kernel.launch(primitive.native, tensors, attributes, out)
    TorchLibrary(primitive.name, torch, out.device).mark_written(out)
    return out


def call(name: str, inputs: Arguments, attributes: Arguments, out: Any = None) -> Tensor:
    """The operator's result, or a tuple if it has several."""
    entry = _ENTRIES[name]
    plain = _is_ready(entry, inputs) and is_plain(inputs)
    tensors = inputs if plain else _converted(entry, inputs, out)
    for value in attributes:
        if type(value) not in _NUMBERS and isinstance(value, Tensor):
            _refuse_learned(entry, attributes)
    if name in _SPELLINGS:
        attributes = _SPELLINGS[name](tensors, *attributes)
    if out is not None:
        return _write(entry.primitive, tensors, attributes, out)
    if torch._C._is_any_autocast_enabled():
        tensors = _autocast(name, tensors)
    primitive = entry.primitive
    result: Tensor = (
        primitive.on_plain(tensors, attributes) if plain else primitive(*tensors, *attributes)
    )
    return result


def run(
    name: str, inputs: Arguments, attributes: Arguments, out: Any, report: Report | None
) -> list[Any]:
    """For the top-level functions. A compiled graph reports no progress."""
    if report is None or is_dynamo_compiling():
        return listed(call(name, inputs, attributes, out))
    token = _kernel.progress.set(report)
    try:
        return listed(call(name, inputs, attributes, out))
    finally:
        _kernel.progress.reset(token)
