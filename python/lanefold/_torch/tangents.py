"""Three derivatives of cdist that exported programs hold by name. They call other operators."""

from collections.abc import Callable
from typing import Any

from lanefold._derivatives.built_in import Distances
from lanefold._derivatives.family import Point
from lanefold._torch.arrays import TORCH
from lanefold._torch.primitive import define

_POINTS = "x1", "x2"


def _cdist_at(*args: Any) -> tuple[Distances, Point]:
    """From the points, each direction's two tangents, `p` and `root`."""
    *tensors, p, root = args
    x, *directions = [{"x1": a, "x2": b} for a, b in zip(tensors[::2], tensors[1::2], strict=True)]
    family = Distances(TORCH, "cdist", {"p": p, "root": root, "metric": None})
    return family, Point(x, {}, tuple(directions))


def _tangent(*args: Any) -> Any:
    return Distances.push(*_cdist_at(*args))[0]


def _hessian_product(grad: Any, *args: Any) -> Any:
    needs = [name for name, is_needed in zip(_POINTS, args[-2:], strict=True) if is_needed]
    found = Distances.pull(*_cdist_at(*args[:-2]), {0: grad}, needs)
    return tuple(found[name].contiguous() if name in found else None for name in _POINTS)


def _register(name: str, tensors: str, rest: str, function: Callable[..., Any]) -> None:
    arguments = "".join(f"Tensor {x}, " for x in tensors.split())
    kernels = dict.fromkeys(("CompositeImplicitAutograd", "FuncTorchBatched"), function)
    define(name, f"({arguments}float p, bool root{rest}", kernels)


_register("cdist_tangent", "x1 x2 u1 u2", ") -> (Tensor)", _tangent)
_register("cdist_second_tangent", "x1 x2 u1 u2 v1 v2", ") -> (Tensor)", _tangent)
_FLAGS = ", bool needs_x1, bool needs_x2) -> (Tensor, Tensor)"
_register("cdist_hessian_product", "grad x1 x2 u1 u2", _FLAGS, _hessian_product)
