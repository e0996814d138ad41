"""The elementwise operators and the reductions, with their derivatives."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from math import inf, prod
from typing import Any

import torch
from torch import Tensor

from lanefold._schema import PRIVATE_SCHEMAS, SCHEMAS
from lanefold.torch._autograd import Derivatives, Saved, saves_inputs
from lanefold.torch._distances import pull, push
from lanefold.torch._primitive import Primitive
from lanefold.torch._signature import reduced_axes


def _hypot_backward(saved: Saved, grad: Tensor) -> list[Any]:
    x1, x2 = saved.tensors
    return [
        _SHARE(grad, x1, x2) if saved.needs(0) else None,
        _SHARE(grad, x2, x1) if saved.needs(1) else None,
    ]


def _hypot_forward(saved: Saved, t1: Any, t2: Any) -> Any:
    x1, x2 = saved.tensors
    terms = (t1, x1, x2), (t2, x2, x1)
    return reduce(torch.add, [_SHARE(*term) for term in terms if term[0] is not None])


def _share_slopes(saved: Saved, factors: Sequence[Any]) -> list[Any]:
    """The derivatives of `grad * x1 / hypot(x1, x2)` in its three inputs, each times a factor.

    At the origin they are 0.
    """
    grad, x1, x2 = saved.tensors
    slopes = [None if factors[0] is None else _SHARE(factors[0], x1, x2)]
    length = HYPOT(x1, x2)
    divisor = length.masked_fill(~(length > 0), inf)
    for factor, parts, sign in zip(factors[1:], ((x2, x1), (x1, x2)), (1, -1), strict=True):
        twice = None if factor is None else _SHARE(_SHARE(factor * grad, *parts), x2, x1)
        slopes.append(None if twice is None else sign * twice / divisor)
    return slopes


def _share_backward(saved: Saved, grad: Tensor) -> list[Any]:
    return _share_slopes(saved, [grad if saved.needs(i) else None for i in range(3)])


def _share_forward(saved: Saved, *tangents: Any) -> Any:
    return reduce(torch.add, [x for x in _share_slopes(saved, tangents) if x is not None])


def _parts(z: Tensor) -> Sequence[Tensor]:
    """Complex division would square the magnitude, and complex32 has no arithmetic."""
    return torch.view_as_real(z.resolve_conj()).unbind(-1)


def _abs_backward(saved: Saved, grad: Tensor) -> list[Tensor]:
    (x,) = saved.tensors
    if not x.is_complex():
        return [grad * x.sign()]
    real, imag = _parts(x)
    parts = _SHARE(grad, real, imag), _SHARE(grad, imag, real)
    return [torch.view_as_complex(torch.stack(parts, -1))]


def _abs_forward(saved: Saved, tangent: Tensor) -> Any:
    (x,) = saved.tensors
    if not x.is_complex():
        return tangent * x.sign()
    return _hypot_forward(replace(saved, tensors=_parts(x)), *_parts(tangent))


def _where_weighted(x: Tensor, weights: Tensor, axis: int) -> Tensor:
    """`x` without the NaN and infinities of vectors whose weights are all 0."""
    return x.where((weights != 0).any(axis, keepdim=True) | x.isfinite(), 0)


def _cross_backward(saved: Saved, grad: Tensor) -> list[Any]:
    (x1, x2), (axis,) = saved.tensors, saved.attributes
    return [
        CROSS(_where_weighted(x2, grad, axis).conj(), grad, axis) if saved.needs(0) else None,
        CROSS(grad, _where_weighted(x1, grad, axis).conj(), axis) if saved.needs(1) else None,
    ]


def _cross_forward(saved: Saved, t1: Any, t2: Any) -> Any:
    (x1, x2), (axis,) = saved.tensors, saved.attributes
    pairs = (t1, x2), (x1, t2)
    return reduce(
        torch.add, [CROSS(a, b, axis) for a, b in pairs if a is not None and b is not None]
    )


def _sum_backward(saved: Saved, grad: Tensor) -> list[Tensor]:
    (axis, keepdims), shape = saved.attributes, saved.first_shape
    for dim in [] if keepdims else reduced_axes(axis, len(shape)):
        grad = grad.unsqueeze(dim)
    return [grad.expand(shape)]


class _Vectors:
    """A norm is the distance from the origin, so cdist's derivatives serve it, range included."""

    def __init__(self, saved: Saved) -> None:
        (x,), (axis, keepdims, self.p) = saved.tensors, saved.attributes
        self.axes = reduced_axes(axis, x.dim())
        self.last = list(range(x.dim() - len(self.axes), x.dim()))
        self.moved_shape = x.movedim(self.axes, self.last).shape
        self.kept = self.moved_shape[: x.dim() - len(self.axes)]
        ones = [1 if dim in self.axes else size for dim, size in enumerate(x.shape)]
        self.result_shape = ones if keepdims else self.kept
        rows = self.rows(x)
        self.points = rows, rows.new_zeros(1, rows.shape[-1])

    def rows(self, x: Any) -> Any:
        if len(self.axes) > 1 and hasattr(x, "placements"):
            from lanefold.torch._sharding import gathered

            x = gathered(x, self.axes)  # A DTensor cannot flatten uneven shards.
        features = prod(self.moved_shape[len(self.kept) :])
        return x.movedim(self.axes, self.last).reshape(*self.kept or [1], features)

    def shared(self, column: Tensor) -> Any:
        """At `p = inf` tied coordinates share the gradient, where in cdist each gets all of it."""
        if self.p != inf or self.points[0].shape[-1] == 0:
            return column
        sizes = self.points[0].detach().abs()
        ties = (sizes == sizes.amax(-1, keepdim=True)).sum(-1, keepdim=True).clamp(min=1)
        wide = torch.promote_types(column.dtype, torch.float32)  # A count can overflow float16.
        return (column.to(wide) / ties).to(column.dtype)


def _norm_backward(saved: Saved, grad: Tensor) -> list[Tensor]:
    vectors = _Vectors(saved)
    column = vectors.shared(grad.reshape(*vectors.kept or [1], 1))
    rows, _ = pull(column, vectors.points, [], (vectors.p, True), (True, False))
    return [rows.reshape(vectors.moved_shape).movedim(vectors.last, vectors.axes)]


def _norm_forward(saved: Saved, tangent: Tensor) -> Any:
    vectors = _Vectors(saved)
    direction = vectors.rows(tangent), vectors.points[1]
    column = push(vectors.points, [direction], (vectors.p, True))
    return vectors.shared(column).reshape(vectors.result_shape)


HYPOT = Primitive(SCHEMAS["hypot"], Derivatives(_hypot_backward, _hypot_forward, saves_inputs))
_SHARE = Primitive(
    PRIVATE_SCHEMAS["hypot_share"], Derivatives(_share_backward, _share_forward, saves_inputs)
)
ABS = Primitive(SCHEMAS["abs"], Derivatives(_abs_backward, _abs_forward, saves_inputs))
NEG: Primitive = Primitive(
    SCHEMAS["neg"], Derivatives(lambda _, grad: [NEG(grad)], lambda _, t: NEG(t))
)
CROSS = Primitive(SCHEMAS["cross"], Derivatives(_cross_backward, _cross_forward, saves_inputs))
SUM: Primitive = Primitive(
    SCHEMAS["sum"],
    Derivatives(_sum_backward, lambda saved, tangent: SUM(tangent, *saved.attributes)),
)
VECTOR_NORM = Primitive(
    SCHEMAS["vector_norm"], Derivatives(_norm_backward, _norm_forward, saves_inputs)
)
