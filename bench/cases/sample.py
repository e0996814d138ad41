"""Distances and gradients in higher precision, on a sample of rows."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ..arrays import DTYPES, Array, Operand, to_compute_type, widen
from ..norms import gradient_error_factor, norm, norm_error_factor, norm_gradient
from ..oracle import Reference, error_bound, spread
from . import Points

if TYPE_CHECKING:
    from .cdist import Cdist

SAMPLED_TERMS = 2**18  # per row of distances; a gradient needs every term of its row


@dataclass(frozen=True)
class Sample:
    """S rows of one input, each against N rows of the other."""

    case: Cdist
    batches: Array
    rows: Array
    differences: Operand  # [S, N, M]

    @property
    def index(self) -> tuple[Array, ...]:
        return (self.batches, self.rows) if self.case.batch > 1 else (self.rows,)

    def distances(self) -> Operand:
        return norm(self.differences, self.case.p, self.case.root)

    def distance_bound(self) -> float:
        return error_bound(DTYPES[self.case.dtype], norm_error_factor(self.case.p, self.case.root))

    def distances_at(self, columns: Array) -> Reference:
        """`columns` says which rows of the other input the sample holds."""
        exact = self.distances()
        index = (*(indices[:, None] for indices in self.index), columns)
        return Reference(index, exact, exact, self.distance_bound(), True)

    def gradient(self, weights: Operand, sizes: Operand | None = None) -> Reference:
        """`weights` is the incoming gradient, [S, N]; `sizes` replaces it in the error's scale."""
        slopes = norm_gradient(self.differences, self.case.p, self.case.root)
        exact = (weights[..., None] * slopes).sum(1)
        scale = abs((weights if sizes is None else sizes)[..., None] * slopes).sum(1)
        bound = error_bound(DTYPES[self.case.dtype], gradient_error_factor(self.case.p))
        return Reference(self.index, exact, scale, bound, False)


def with_batch_axis(case: Cdist, x: Operand) -> Operand:
    return x if case.batch > 1 else x[None]


def take_sample(case: Cdist, own: Operand, other: Operand, count: int) -> Sample:
    own, other = with_batch_axis(case, own), with_batch_axis(case, other)
    count = min(count, max(case.batch, own.shape[1]))
    batches, rows = spread(case.batch, count), spread(own.shape[1], count)
    first, second = own[batches, rows][:, None, :], other[batches]
    # At p=inf, ties are defined on differences as rounded in the compute type.
    if case.p == np.inf:
        differences = widen(to_compute_type(first) - to_compute_type(second))
    else:
        differences = widen(first) - widen(second)
    return Sample(case, batches, rows, differences)


def _distance_reference(case: Cdist, inputs: Points, count: int) -> Reference:
    columns = spread(case.rows2, min(case.rows2, max(2, SAMPLED_TERMS // case.features)))
    return take_sample(case, inputs.x1, inputs.x2[..., columns, :], count).distances_at(columns)


def references(case: Cdist, inputs: Points) -> list[Reference]:
    """One for the distances and, for a backward case, one for each gradient."""
    count = case.sampled_rows
    found = [_distance_reference(case, inputs, count)]
    if inputs.grad is not None:
        x1, x2, grad = inputs.x1, inputs.x2, inputs.grad
        for own, other, weights in ((x1, x2, grad), (x2, x1, grad.swapaxes(-1, -2))):
            sample = take_sample(case, own, other, count)
            found.append(sample.gradient(widen(weights[sample.index])))
    return found
