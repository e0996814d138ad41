"""scikit-learn's matrix of distances, and silhouettes without it."""

from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import metrics
from sklearn.utils import check_array, check_consistent_length, check_random_state, column_or_1d

import lanefold as lf
from lanefold._core.arrays import tables
from lanefold.scipy._distance import estimated_spread
from lanefold.scipy._metrics import SPREADS
from lanefold.sklearn._checks import FLOATS, safe_to_read
from lanefold.sklearn._metrics import among_themselves, metric_for, with_zero_axis, zero_rows

# scikit-learn gives float64 for the others.
_KEEP_FLOAT32 = ("euclidean", "l2", "cosine", "nan_euclidean", "haversine")
# Keywords that only serve scikit-learn's own speed.
_HINTS = ("n_jobs", "working_memory", "X_norm_squared", "Y_norm_squared")
# A silhouette holds this many distances at a time, or those of one row.
_MOST_DISTANCES = 1 << 22


def _points(op: str, X: Any, metric: Any, finite: Any = True) -> Any:
    finite = "allow-nan" if finite is True and metric == "nan_euclidean" else finite
    return check_array(
        safe_to_read(op, X), True, dtype=FLOATS, ensure_all_finite=finite, estimator=op
    )


def _metric(op: str, metric: Any, keywords: dict[str, Any], points: Any, is_alone: bool) -> Any:
    """`is_alone` lets the points give `V` or `VI`."""
    keywords = {name: x for name, x in keywords.items() if name not in _HINTS}
    if metric in ("euclidean", "l2") and keywords.pop("squared", False):
        metric = "sqeuclidean"
    is_unset = all(name in SPREADS.values() and x is None for name, x in keywords.items())
    if metric in ("seuclidean", "mahalanobis") and is_alone and is_unset:
        keywords = {SPREADS[metric]: estimated_spread(op, metric, [points])}
    return metric_for(op, metric, None, keywords, points.shape[1])


def pairwise_distances(
    X: Any,
    Y: Any = None,
    metric: Any = "euclidean",
    *,
    n_jobs: int | None = None,
    ensure_all_finite: bool | str = True,
    **kwds: Any,
) -> Any:
    """The distances between the rows of `X` and those of `Y`, or of `X`. `n_jobs` has no effect."""
    op, is_alone = "pairwise_distances", Y is None or Y is X
    if metric == "precomputed":
        return metrics.pairwise_distances(X, Y, metric, ensure_all_finite=ensure_all_finite)
    tables.refuse_other_order(op, {"X": tables.columns_of(X), "Y": tables.columns_of(Y)})
    a = _points(op, X, metric, ensure_all_finite)
    b = a if is_alone else _points(op, Y, metric, ensure_all_finite)
    if a.shape[1] != b.shape[1]:
        raise ValueError(f"{op}: Incompatible dimension for X and Y: {a.shape} and {b.shape}")
    chosen = _metric(op, metric, kwds, a, is_alone)
    if metric not in _KEEP_FLOAT32 and not callable(metric):
        a = a.astype(np.float64, copy=False)
        b = a if is_alone else b
    if metric == "cosine" and (zero_rows(a).any() or zero_rows(b).any()):
        a, b = with_zero_axis(a, 0), with_zero_axis(b, 1)
    distances = lf.cdist(a, b, metric=chosen)
    if is_alone and not callable(metric) and metric != "nan_euclidean":
        np.fill_diagonal(distances, 0)
    return distances


def _mean_distances(points: Any, starts: Any, metric: Any) -> tuple[Any, Any]:
    """Each point's total to its own cluster, and its least mean to another.

    The points are in the order of their clusters, which `starts` bounds. Each pair is measured
    once, in a band of rows against all later columns, and counts for its row and its column.
    """
    count, sizes = points.shape[0], np.diff(starts)
    own, nearest = np.zeros(count), np.full(count, np.inf)
    # Each column's total over the rows so far of the cluster that they have reached.
    running = np.zeros(count)
    # Sparse columns are prepared again for each band, so their bands are taller.
    room = _MOST_DISTANCES * (8 if sparse.issparse(points) else 1)
    memory = np.empty(min(max(room, count), count * count), points.dtype)
    end = 0
    while (first := end) < count:
        end = min(first + len(memory) // (count - first), count)
        band = memory[: (end - first) * (count - first)].reshape(end - first, -1)
        lf.cdist(points[first:end], points[first:], metric=metric, out=band)
        np.fill_diagonal(band, 0)
        lowest, highest = np.searchsorted(starts, [first, end - 1], "right") - 1
        cuts = starts[lowest:].clip(first) - first
        totals = np.add.reduceat(band, cuts[:-1], 1).astype(np.float64)
        totals[:, 0] += running[first:end]
        places = np.arange(end - first), np.searchsorted(cuts, np.arange(end - first), "right") - 1
        own[first:end], totals[places] = totals[places], np.inf
        nearest[first:end] = np.minimum(nearest[first:end], (totals / sizes[lowest:]).min(1))
        for cluster, rows in zip(range(lowest, highest + 1), pairwise(cuts), strict=False):
            running[end:] += lf.sum(band[slice(*rows), end - first :], 0)
            if starts[cluster + 1] <= end:
                np.minimum(nearest[end:], running[end:] / sizes[cluster], out=nearest[end:])
                running[end:] = 0
    return own, nearest


def silhouette_samples(X: Any, labels: Any, *, metric: Any = "euclidean", **kwds: Any) -> Any:
    """Each row's silhouette coefficient, with no matrix stored. The metric must be symmetric."""
    op = "silhouette_samples"
    if metric == "precomputed":
        return metrics.silhouette_samples(X, labels, metric=metric, **kwds)
    points, labels = _points(op, X, metric), column_or_1d(labels, warn=True)
    check_consistent_length(points, labels)
    _, numbers, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    if not 1 < len(sizes) < len(labels):
        raise ValueError(f"Number of labels is {len(sizes)}. Valid values are 2 to n_samples - 1")
    chosen, order = _metric(op, metric, kwds, points, True), np.argsort(numbers, kind="stable")
    own, nearest = _mean_distances(
        among_themselves(points[order], metric), np.cumsum([0, *sizes]), chosen
    )
    with np.errstate(invalid="ignore", divide="ignore"):
        own /= np.repeat(sizes - 1, sizes)
        shares = np.nan_to_num((nearest - own) / np.maximum(own, nearest))
    found = np.empty(len(labels), points.dtype)
    found[order] = shares
    return found


def silhouette_score(
    X: Any,
    labels: Any,
    *,
    metric: Any = "euclidean",
    sample_size: int | None = None,
    random_state: Any = None,
    **kwds: Any,
) -> float:
    """The mean silhouette coefficient of all rows, or of a sample of them."""
    if metric == "precomputed":
        options = {"sample_size": sample_size, "random_state": random_state}
        return float(metrics.silhouette_score(X, labels, metric=metric, **options, **kwds))
    if sample_size is not None:
        X, labels = _points("silhouette_score", X, metric), column_or_1d(labels, warn=True)
        check_consistent_length(X, labels)
        rows = check_random_state(random_state).permutation(len(labels))[:sample_size]
        X, labels = X[rows], labels[rows]
    return float(silhouette_samples(X, labels, metric=metric, **kwds).mean(dtype=np.float64))
