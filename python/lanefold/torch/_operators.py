"""The elementwise operators and the reductions, with their derivatives."""

from collections.abc import Sequence
from functools import reduce
from math import inf, prod
from typing import Any

import torch
from torch import Tensor

from lanefold.torch._autograd import Derivatives, Saved, saves_inputs
from lanefold.torch._distances import pull, push
from lanefold.torch._primitive import Primitive
from lanefold.torch._signature import Signature, reduced_axes

_AXES = "int[]? axis, bool keepdims"


def _with_result(inputs: Sequence[Any], attributes: Any, result: Tensor) -> Sequence[Any]:
    return *inputs, result


def _times_share(factor: Tensor, part: Tensor, length: Tensor) -> Tensor:
    """`factor * part / length`. At the origin it and its own derivatives are 0."""
    return factor * (part / length.masked_fill(length == 0, inf))


def _hypot_backward(saved: Saved, grad: Tensor) -> list[Any]:
    *parts, length = saved.tensors
    return [_times_share(grad, x, length) if saved.needs(i) else None for i, x in enumerate(parts)]


def _hypot_forward(saved: Saved, *tangents: Any) -> Tensor:
    *parts, length = saved.tensors
    pairs = zip(tangents, parts, strict=True)
    return reduce(torch.add, [_times_share(t, x, length) for t, x in pairs if t is not None])


def _abs_saves(inputs: Sequence[Any], attributes: Any, result: Tensor) -> Sequence[Any]:
    return *inputs, result if inputs[0].is_complex() else None


def _parts(z: Tensor) -> Tensor:
    """Complex division would square the magnitude, and complex32 has no arithmetic."""
    return torch.view_as_real(z.resolve_conj())


def _abs_backward(saved: Saved, grad: Tensor) -> list[Tensor]:
    x, length = saved.tensors
    if length is None:
        return [grad * x.sign()]
    parts = _times_share(grad.unsqueeze(-1), _parts(x), length.unsqueeze(-1))
    return [torch.view_as_complex(parts.contiguous())]


def _abs_forward(saved: Saved, tangent: Tensor) -> Any:
    x, length = saved.tensors
    if length is None:
        return tangent * x.sign()
    return SUM(_times_share(_parts(tangent), _parts(x), length.unsqueeze(-1)), [-1], False)


def _cross_backward(saved: Saved, grad: Tensor) -> list[Any]:
    (x1, x2), (axis,) = saved.tensors, saved.attributes
    return [
        CROSS(x2.conj(), grad, axis) if saved.needs(0) else None,
        CROSS(grad, x1.conj(), axis) if saved.needs(1) else None,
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


def _sum_dtype(dtype: torch.dtype) -> list[torch.dtype]:
    return [dtype if dtype.is_floating_point else torch.int64 if dtype.is_signed else torch.uint64]


HYPOT = Primitive(
    "hypot", Signature("x1 x2", ""), Derivatives(_hypot_backward, _hypot_forward, _with_result)
)
ABS = Primitive(
    "abs",
    Signature("x", ""),
    Derivatives(_abs_backward, _abs_forward, _abs_saves),
    dtypes=lambda dtype: [dtype.to_real()],
)
NEG: Primitive = Primitive(
    "neg", Signature("x", ""), Derivatives(lambda _, grad: [NEG(grad)], lambda _, t: NEG(t))
)
CROSS = Primitive(
    "cross",
    Signature("x1 x2", "int axis"),
    Derivatives(_cross_backward, _cross_forward, saves_inputs),
)
SUM: Primitive = Primitive(
    "sum",
    Signature("x", _AXES),
    Derivatives(_sum_backward, lambda saved, tangent: SUM(tangent, *saved.attributes)),
    dtypes=_sum_dtype,
)
VECTOR_NORM = Primitive(
    "vector_norm",
    Signature("x", f"{_AXES}, float p"),
    Derivatives(_norm_backward, _norm_forward, saves_inputs),
)
