"""knn, softmin and pdist from whole rows of exact distances, on a sample of rows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from ..arrays import DTYPES, Array, Operand, library_of, to_host, widen
from ..oracle import Reference, error_bound
from . import Points
from .sample import Sample, take_sample, with_batch_axis

if TYPE_CHECKING:
    from .fused import Fused

SAMPLED_ROWS = 16
T = TypeVar("T")


def join_ways(ways: Sequence[Sequence[T]], add: Callable[[T, T], T]) -> Sequence[T]:
    """Each way's list ends in its two gradients. Gives the forward results, then their sums."""
    if len(ways) == 1:
        return ways[0]
    (*there, there_x1, there_x2), (*back, back_x2, back_x1) = ways
    return [*there, *back, add(there_x1, back_x1), add(there_x2, back_x2)]


@dataclass(frozen=True)
class Neighbours(Reference):
    """Judges indices by their exact distances, since rounding may swap two that nearly tie."""

    distances: Array  # [S, R]

    def largest_error(self, output: Operand) -> float:
        chosen = to_host(output[self.index])
        repeated = (np.diff(np.sort(chosen)) == 0).any()
        if repeated or chosen.min() < 0 or chosen.max() >= self.distances.shape[1]:
            return np.inf
        reached = np.take_along_axis(self.distances, chosen, 1)
        return Reference((), self.exact, self.scale, self.bound, True).largest_error(reached)


def _knn(case: Fused, sample: Sample) -> list[Reference]:
    distances, bound = to_host(sample.distances()), sample.distance_bound()
    nearest = np.sort(distances)[:, : case.k]
    return [
        Reference(sample.index, nearest, nearest, bound, True),
        Neighbours(sample.index, nearest, nearest, 2 * bound, True, distances),
    ]


def _knn_gradients(first: Sample, second: Sample, grad: Operand, index: Operand) -> list[Reference]:
    """Those of cdist, with an incoming gradient that is 0 outside the chosen pairs."""
    xp = library_of(grad)
    columns = xp.arange(first.case.rows2, device=grad.device)
    chosen = index[first.batches, first.rows][..., None] == columns
    by_row = (grad[first.batches, first.rows][..., None] * chosen).sum(1)
    choosing = index[second.batches] == columns[second.rows][:, None, None]
    by_column = (grad[second.batches] * choosing).sum(2)
    return [first.gradient(by_row), second.gradient(by_column)]


def _softmin(sample: Sample, t: float) -> Reference:
    distances = sample.distances()
    xp = library_of(distances)
    least = xp.amin(distances, -1)
    exact = least - t * xp.log(xp.exp((least[:, None] - distances) / t).sum(-1))
    # The documented bound takes the computed distances as given, so theirs comes on top.
    bound = error_bound(DTYPES[sample.case.dtype], 1) + sample.distance_bound()
    return Reference(sample.index, exact, t + least, bound, True)


def _softmin_gradients(
    first: Sample, second: Sample, grad: Operand, result: Operand, t: float
) -> list[Reference]:
    """The weights rest on the computed result, since an exact one for every row is out of reach."""

    def gradient(sample: Sample, incoming: Operand, soft: Operand) -> Reference:
        distances = sample.distances()
        weights = incoming * library_of(distances).exp((soft - distances) / t)
        # An absolute error in an exponent is a relative one in its weight.
        return sample.gradient(weights, weights * (1 + (distances + abs(soft)) / t))

    own = (first.batches, first.rows)
    return [
        gradient(first, grad[own][:, None], result[own][:, None]),
        gradient(second, grad[second.batches], result[second.batches]),
    ]


def _pdist(sample: Sample) -> Reference:
    size = sample.case.rows1
    at, columns = np.nonzero(sample.rows[:, None] != np.arange(size))
    low, high = np.minimum(sample.rows[at], columns), np.maximum(sample.rows[at], columns)
    condensed = low * size - low * (low + 1) // 2 + high - low - 1
    exact = sample.distances()[at, columns]
    return Reference((condensed,), exact, exact, sample.distance_bound(), True)


def _one_way(case: Fused, inputs: Points, outputs: Sequence[Operand]) -> list[Reference]:
    matrix = case.matrix
    first = take_sample(matrix, inputs.x1, inputs.x2, SAMPLED_ROWS)
    if case.op == "pdist":
        return [_pdist(first)]
    found = _knn(case, first) if case.op == "knn" else [_softmin(first, case.temperature)]
    if inputs.grad is None:
        return found
    second = take_sample(matrix, inputs.x2, inputs.x1, SAMPLED_ROWS)
    grad = with_batch_axis(matrix, widen(inputs.grad))
    if case.op == "knn":
        return found + _knn_gradients(first, second, grad, with_batch_axis(matrix, outputs[1]))
    result = with_batch_axis(matrix, widen(outputs[0]))
    return found + _softmin_gradients(first, second, grad, result, case.temperature)


def _add(first: Reference, second: Reference) -> Reference:
    return replace(first, exact=first.exact + second.exact, scale=first.scale + second.scale)


def references(case: Fused, inputs: Points, outputs: Sequence[Operand]) -> Sequence[Reference]:
    """One for each forward output and, for a backward case, one for each gradient."""
    per_way = 2 if case.op == "knn" else 1
    ways = enumerate(case.ways(inputs))
    return join_ways([_one_way(case, way, outputs[at * per_way :]) for at, way in ways], _add)
