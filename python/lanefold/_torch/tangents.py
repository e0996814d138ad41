"""Three derivatives of cdist that exported programs hold by name. They call other operators."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch

from lanefold._core.schema import SCHEMAS
from lanefold._derivatives.built_in import Distances
from lanefold._derivatives.family import Point
from lanefold._torch.arrays import TORCH
from lanefold._torch.primitive import define
from lanefold._torch.signature import Signature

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


def _register(name: str, model: str, directions: str, function: Callable[..., Any]) -> None:
    """It takes what the operator `model` does for a p-norm, and two tangents for each direction."""
    op = SCHEMAS[model]
    inputs = [x for x in op.inputs if not x.optional]
    inputs += [replace(x, name=u + x.name[-1]) for u in directions for x in inputs[-2:]]
    signature = Signature(replace(op, inputs=inputs, attributes=op.attributes[:-1]))

    def batched(info: Any, in_dims: Any, *args: Any) -> Any:
        bound, shapes = signature.batched(info.batch_size, in_dims, args)
        return signature.unbatched(info.batch_size, shapes, function(*bound.values()))

    defined = define(name, signature.schema, {"CompositeImplicitAutograd": function})
    torch.library.register_vmap(defined, batched)


_register("cdist_tangent", "cdist", "u", _tangent)
_register("cdist_second_tangent", "cdist", "uv", _tangent)
_register("cdist_hessian_product", "cdist_backward", "u", _hessian_product)
