"""Kernels for the tangents and second derivatives of distances, in `P·R` memory.

With `d = x1 - x2`, the distance `D` and `r = |d| / D`, the gradient is `sign(d) r^(p-1)`. The
Hessian is `(p - 1) / D` times: the diagonal `r^(p-2)` less the gradient's outer product with
itself. Without the root it is just the diagonal `p (p - 1) |d|^(p-2)`.
"""

from collections.abc import Callable, Sequence
from functools import wraps
from math import inf
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lanefold._schema import PRIVATE_SCHEMAS, SCHEMAS, Schema
from lanefold.torch._kernel import launch
from lanefold.torch._library import call_dtype

_CDIST = SCHEMAS["cdist"]
_CDIST_BACKWARD = SCHEMAS["cdist_backward"]
_SLOPE_SUM = PRIVATE_SCHEMAS["slope_sum"]
_CURVATURE_SUM = PRIVATE_SCHEMAS["curvature_sum"]

_PIECEWISE_LINEAR = (0, 1, inf)
# PyTorch's own imports its symbolic shapes, which takes half a second.
_broadcast = np.broadcast_shapes


def _rounded_once(kernel: Callable[..., Any]) -> Callable[..., Any]:
    """Brings the tensors to one dtype, and runs a 16-bit one in float32."""

    @wraps(kernel)
    def run(*args: Any) -> Any:
        dtype = call_dtype([x for x in args if isinstance(x, Tensor)])
        computed = torch.promote_types(dtype, torch.float32)
        result = kernel(*(x.to(dtype).to(computed) if isinstance(x, Tensor) else x for x in args))
        if isinstance(result, Tensor):
            return result.to(dtype)
        return tuple(None if x is None else x.to(dtype) for x in result)

    return run


class _Pairs:
    """Two sets of points, and sums over views of them that broadcast to `[..., P, R, M]`."""

    def __init__(self, x1: Tensor, x2: Tensor, p: float, root: bool) -> None:
        self.x1, self.x2, self.p = x1, x2, p
        self.root = p == inf or (root and p != 1)
        self.dist: Tensor = (
            launch(_CDIST, (x1, x2), (p, True))[0] if self.root else x1.new_ones(1, 1)
        )
        self.scaled_dist, self.scale = self.dist, x1.new_ones(1, 1)
        if self.root and p != inf:
            self._bring_into_range()

    def _bring_into_range(self) -> None:
        """Computes the distances that overflowed or are subnormal again, from scaled points."""
        info = torch.finfo(self.dist.dtype)
        subnormal = (self.dist < info.tiny) & (self.dist > 0)
        for wanted, factor in (subnormal, 2.0**64), (self.dist == inf, 2.0**-64):
            if self.dist.is_cpu and not wanted.any():  # On a card, asking would wait for it.
                continue
            # Coordinates this large are equal in a pair that is so close, and stay so.
            points = [
                (x * factor).clamp(-info.max, info.max) if factor > 1 else x * factor
                for x in (self.x1, self.x2)
            ]
            self.scaled_dist = launch(_CDIST, points, (self.p, True))[0].where(
                wanted, self.scaled_dist
            )
            self.scale = torch.where(wanted, factor, self.scale)

    def _sum(
        self,
        op: Schema,
        q: float,
        u: Sequence[Tensor],
        target: Sequence[int] | None = None,
        weight: Tensor | None = None,
    ) -> Tensor:
        """Sums down to the shape `target`, or over the features."""
        views = [
            self.x1.unsqueeze(-2),
            self.x2.unsqueeze(-3),
            u[0].unsqueeze(-2),
            u[1].unsqueeze(-3),
        ]
        views += [
            self.scaled_dist.unsqueeze(-1),
            self.scale.unsqueeze(-1),
            *([] if weight is None else [weight]),
        ]
        full = _broadcast(*(view.shape for view in views))
        target = [*full[:-1], 1] if target is None else [1] * (len(full) - len(target)) + [*target]
        # Axes of length 1 go, which leaves room for the added axis at the highest rank.
        kept = [axis for axis, size in enumerate(full) if size != 1]
        axes = [i for i, axis in enumerate(kept) if target[axis] == 1]
        views = [view.expand(full).squeeze() for view in views]
        total: Tensor = launch(op, views, (axes, False, q))[0]
        return total.view(target)

    def slope(self, u: Sequence[Tensor]) -> Tensor:
        total = self._sum(_SLOPE_SUM, self.p - 1, u).squeeze(-1)
        return total if self.root else total.mul_(self.p)

    def bend(
        self, u: Sequence[Tensor], weight: Tensor, target: Sequence[int] | None = None
    ) -> Tensor:
        return self._sum(_CURVATURE_SUM, self.p - 2, u, target, weight)

    def scaled(self, values: Tensor) -> Tensor:
        """Times the Hessian's factor for each pair."""
        if not self.root:
            return values * (self.p * (self.p - 1))
        scaled = values * (self.p - 1) / self.scaled_dist
        return scaled.mul_(self.scale).masked_fill_((self.dist == 0) | (values == 0), 0)


def _zeros(x1: Tensor, x2: Tensor) -> Tensor:
    return x1.new_zeros(_broadcast((*x1.shape[:-1], 1), (*x2.shape[:-2], 1, x2.shape[-2])))


@_rounded_once
def tangent(x1: Tensor, x2: Tensor, u1: Tensor, u2: Tensor, p: float, root: bool) -> Tensor:
    """Each distance's derivative along `u`."""
    return _zeros(x1, x2) if p == 0 else _Pairs(x1, x2, p, root).slope((u1, u2))


@_rounded_once
def second_tangent(
    x1: Tensor, x2: Tensor, u1: Tensor, u2: Tensor, v1: Tensor, v2: Tensor, p: float, root: bool
) -> Tensor:
    """Each distance's second derivative along `u` and `v`."""
    u, v = (u1, u2), (v1, v2)
    if p in _PIECEWISE_LINEAR:
        return _zeros(x1, x2)
    pairs = _Pairs(x1, x2, p, root)
    total = (pairs.bend(u, v1.unsqueeze(-2)) - pairs.bend(u, v2.unsqueeze(-3))).squeeze(-1)
    if root:
        total -= pairs.slope(u) * pairs.slope(v)
    return pairs.scaled(total).contiguous()


@_rounded_once
def hessian_product(
    grad: Tensor, x1: Tensor, x2: Tensor, u1: Tensor, u2: Tensor, p: float, root: bool, *needs: bool
) -> tuple[Tensor | None, ...]:
    """The derivative of `cdist_backward(grad, x1, x2)` along `u`."""
    u = u1, u2
    if p in _PIECEWISE_LINEAR:
        return tuple(
            x.new_zeros(x.shape) if n else None for x, n in zip((x1, x2), needs, strict=True)
        )
    pairs = _Pairs(x1, x2, p, root)
    weight = pairs.scaled(grad)
    if p == 2:  # The diagonal is constant, as in the gradient of squared distances between the u.
        results = launch(_CDIST_BACKWARD, (weight / 2, *u, None), (2.0, False, *needs))
    else:
        weights = weight.unsqueeze(-1)
        results = [
            pairs.bend(u, weights, x.unsqueeze(axis).shape).mul_(sign).view(x.shape)
            if need
            else None
            for x, axis, sign, need in zip((x1, x2), (-2, -3), (1, -1), needs, strict=True)
        ]
    if not root:
        return tuple(results)
    along = pairs.slope(u).mul_(weight).masked_fill_(weight == 0, 0)
    outer = launch(_CDIST_BACKWARD, (along, x1, x2, pairs.dist), (p, True, *needs))
    return tuple(None if a is None else a.sub_(b) for a, b in zip(results, outer, strict=True))
