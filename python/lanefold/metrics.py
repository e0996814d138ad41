"""Metrics that are made from values, for the `metric` argument. The others go by name.

An array is read at every call, and a tensor gets its gradient.
"""

from typing import Any

from lanefold._core.metric import Metric
from lanefold._ops.metric_values import checked, read_array, read_flag, read_norm

__all__ = ["Metric", "hamming", "jaccard", "mahalanobis", "minkowski", "periodic", "seuclidean"]


def minkowski(p: float = 2.0, w: Any = None, root: bool = True) -> Metric:
    """`sum(w * abs(u - v)**p) ** (1 / p)`. A weight of 0 drops its feature, whatever that holds."""
    weights = () if w is None else (read_array("minkowski", "w", w, (1,), "(M,)"),)
    if weights and not weights[0].shape[0]:
        raise ValueError("minkowski: w must have shape (M,) for M features, got (0,)")
    return checked(Metric("minkowski", weights, read_norm("minkowski", p, root)), w)


def seuclidean(V: Any) -> Metric:
    """`sqrt(sum((u - v)**2 / V))`, for the variance `V` of each feature."""
    return checked(Metric("seuclidean", (read_array("seuclidean", "V", V, (1,), "(M,)"),)), V)


def mahalanobis(VI: Any) -> Metric:
    """`sqrt((u - v) @ VI @ (u - v))`, for an inverse covariance `VI`, which may be singular."""
    return checked(
        Metric("mahalanobis", (read_array("mahalanobis", "VI", VI, (2,), "(M, M)"),)), VI
    )


def periodic(box: Any, p: float = 2.0, root: bool = True) -> Metric:
    """The p-norm to the nearest image in a box. Points may lie anywhere.

    Args:
        box: One side for all axes, or one for each. `inf` leaves an axis open.
    """
    sides = read_array("periodic", "box", box, (0, 1), "() or (M,)")
    return checked(Metric("periodic", (sides,), read_norm("periodic", p, root)), box)


def hamming(packed: bool = False) -> Metric:
    """The share of features that differ. `packed` rows are from `np.packbits`, padding included."""
    return Metric("packed_hamming" if read_flag("hamming", "packed", packed) else "hamming")


def jaccard(packed: bool = False) -> Metric:
    """Of the features set in either row, the share set in just one. `packed` is as in `hamming`."""
    return Metric("packed_jaccard" if read_flag("jaccard", "packed", packed) else "jaccard")
