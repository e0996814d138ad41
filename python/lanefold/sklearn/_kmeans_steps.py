"""Lloyd's iteration on sparse rows, or on a Dask array. Each step reads each chunk once."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.sparsefuncs import mean_variance_axis

import lanefold as lf
from lanefold.sklearn._checks import dense


def sample_of(points: Any, weights: Any, clusters: int, generator: Any) -> tuple[Any, Any]:
    """Enough of the rows, in memory, to choose a start from."""
    count = min(len(points), max(100 * clusters, 20_000))
    rows = np.sort(
        np.random.default_rng(generator.randint(2**31)).choice(len(points), count, False)
    )
    sample = points[rows].compute()
    _require_finite(sample, rows)
    return sample, None if weights is None else weights[rows]


def _require_finite(chunk: Any, rows: Any) -> None:
    if not (is_finite := np.isfinite(chunk).all(1)).all():
        raise ValueError(f"KMeans: row {rows[is_finite.argmin()]} of X is not finite")


def _nearest(chunk: Any, centres: Any) -> tuple[Any, Any]:
    distances, labels = lf.knn(chunk, centres, 1)
    return distances[:, 0].astype(np.float64) ** 2, labels[:, 0]


def _sums(chunk: Any, first: int, weights: Any, centres: Any) -> Any:
    """For each centre: the sum of its points' differences from it, their weight, their inertia."""
    rows = chunk.shape[0]
    squares, labels = _nearest(chunk, centres)
    members = sparse.csc_array((weights, labels, np.arange(rows + 1)), (len(centres), rows))
    totals = members @ np.column_stack([np.ones(rows), squares])
    if sparse.issparse(chunk):
        return np.hstack([(members.tocsr() @ chunk).toarray() - totals[:, :1] * centres, totals])
    _require_finite(chunk, range(first, first + rows))
    return np.hstack([members @ (chunk - centres[labels].astype(np.float64)), totals])


def _far_points(chunk: Any, first: int, weights: Any, centres: Any, count: int) -> Any:
    """Rows of a squared distance, a label, a weight and the point."""
    squares, labels = _nearest(chunk, centres)
    rows = np.argsort(-squares * (weights > 0), kind="stable")[:count]
    rows = rows[(squares[rows] > 0) & (weights[rows] > 0)]
    return np.column_stack([squares[rows], labels[rows], weights[rows], dense(chunk[rows])])


def _farthest(a: Any, b: Any, count: int) -> Any:
    both = np.concatenate([a, b])
    return both[np.argsort(-both[:, 0], kind="stable")[:count]]


def _of_chunk(function: Any, chunk: Any, first: int, weights: Any, centres: Any) -> Any:
    return function(chunk, first, np.ones(chunk.shape[0]) if weights is None else weights, centres)


def _reduced(
    points: Any, weights: Any, centres: Any, function: Any, merge: Callable[..., Any]
) -> Any:
    """The merges form a tree that follows from the chunks alone."""
    if sparse.issparse(points):
        return _of_chunk(function, points, 0, weights, centres)
    delayed = sys.modules["dask"].delayed
    ends, shared = np.cumsum([0, *points.chunks[0]]).tolist(), delayed(centres)
    parts = [
        delayed(_of_chunk)(
            function, chunk, first, None if weights is None else weights[first:end], shared
        )
        for chunk, first, end in zip(points.to_delayed()[:, 0], ends, ends[1:], strict=False)
    ]
    while len(parts) > 1:
        merged = [delayed(merge)(a, b) for a, b in zip(parts[::2], parts[1::2], strict=False)]
        parts = merged + parts[2 * len(merged) :]
    return parts[0].compute()


def _mean_variance(points: Any) -> float:
    if sparse.issparse(points):
        return float(mean_variance_axis(points, 0)[1].mean())
    return float(points.var(0, np.float64).mean())


def kmeans_by_steps(
    points: Any, centres: Any, weights: Any, iterations: int, tolerance: float
) -> tuple[Any, Any, float, int]:
    """As the operator `kmeans`. The labels of a Dask array are lazy."""
    over_chunks = partial(_reduced, points, weights)
    enough = tolerance and tolerance * _mean_variance(points)
    sums, steps = over_chunks(centres, _sums, np.add), 0
    while steps < iterations:
        steps += 1
        moved, totals = centres.astype(np.float64), sums[:, :-1].copy()
        if (empty := np.flatnonzero(totals[:, -1] == 0)).size:
            choose, merge = (partial(f, count=len(empty)) for f in (_far_points, _farthest))
            for centre, far in zip(empty, over_chunks(centres, choose, merge), strict=False):
                label, weight, point = int(far[1]), far[2], far[3:]
                totals[label] -= weight * np.append(point - centres[label], 1)
                moved[centre] = point
        has_points = totals[:, -1] > 1e-12 * sums[:, -2]
        moved[has_points] += totals[has_points, :-1] / totals[has_points, -1:]
        before, centres = centres, moved.astype(points.dtype)
        sums = over_chunks(centres, _sums, np.add)
        # Sums of differences change with the centres, so their last bits may never settle.
        noise = (4 * np.finfo(points.dtype).eps * np.linalg.norm(moved)) ** 2
        if ((centres - before.astype(np.float64)) ** 2).sum() <= max(enough, noise):
            break
    return centres, lf.knn(points, centres, 1).indices[:, 0], float(sums[:, -1].sum()), steps
