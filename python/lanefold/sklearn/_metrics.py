"""scikit-learn's names, objects and keywords of metrics as lanefold's."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.metrics import DistanceMetric

from lanefold import cdist
from lanefold.metrics import Metric
from lanefold.scipy._metrics import NAMES, SPREADS, metric_of
from lanefold.sklearn._checks import ParameterError

ALIASES = NAMES | {"l1": "cityblock", "manhattan": "cityblock", "l2": "euclidean"}
ALIASES |= {"p": "minkowski", "infinity": "chebyshev", "sokalmichener": "rogerstanimoto"}
_WITHOUT_KEYWORDS = ("cosine", "haversine", "nan_euclidean")
_MOST_DISTANCES = 1 << 22


def _described(metric: Any) -> tuple[Any, dict[str, Any]]:
    """The name and keywords of a DistanceMetric, from its class and the state that it pickles."""
    name = type(metric).__name__.lower().partition("distance")[0]
    p, vector, matrix, *function = metric.__getstate__()
    if function:
        return function[0], function[1]
    if name == "minkowski":
        return name, {"p": p, "w": vector if len(vector) else None}
    return name, {"seuclidean": {"V": vector}, "mahalanobis": {"VI": matrix}}.get(name, {})


def metric_for(op: str, metric: Any, p: Any, params: Any, features: int) -> Any:
    """What lanefold's operators take as `metric`. `p` serves "minkowski" alone, and may be None."""
    keywords = dict(params or {})
    if isinstance(metric, DistanceMetric):
        metric, keywords = _described(metric)
    if callable(metric):
        if getattr(metric, "__module__", None) != "scipy.spatial.distance":
            return partial(metric, **keywords) if keywords else metric
        known = metric.__name__
    elif isinstance(metric, Metric) or metric in _WITHOUT_KEYWORDS:
        if keywords:
            raise TypeError(f"{op}: this metric takes no metric_params, got {sorted(keywords)}")
        return metric
    elif not isinstance(metric, str) or (known := ALIASES.get(metric)) is None:
        names = ", ".join(sorted({*NAMES.values(), *_WITHOUT_KEYWORDS}))
        raise ParameterError(f"{op}: metric must be a formula or one of {names}, got {metric!r}")
    if known == "minkowski" and p is not None:
        keywords.setdefault("p", p)
    if known == "mahalanobis" and "V" in keywords:
        keywords.setdefault("VI", np.linalg.inv(keywords.pop("V")))
    needed = SPREADS.get(known)
    if needed and needed not in keywords:
        raise ValueError(f"{op}: {known} needs {needed} in metric_params")
    return metric_of(op, known, keywords, features)


def distance_bands(x1: Any, x2: Any, metric: Any) -> Iterator[Any]:
    """The matrix of distances, a few rows at a time."""
    step = max(_MOST_DISTANCES // x2.shape[0], 1)
    for first in range(0, x1.shape[0], step):
        yield cdist(x1[first : first + step], x2, metric=metric)


def zero_rows(points: Any) -> Any:
    if not sparse.issparse(points):
        return ~points.any(1)
    if points.format == "csr" and points.has_canonical_format and points.data.all():
        return np.diff(points.indptr) == 0
    (rows := points.copy()).sum_duplicates()
    rows.eliminate_zeros()
    return np.diff(rows.indptr) == 0


def with_zero_axis(points: Any, axis: int) -> Any:
    """To scikit-learn's cosine a zero row is at a right angle to all rows.

    So the points gain two axes, and their zero rows lie along one of those.
    """
    axes = np.eye(2, dtype=points.dtype)[axis] * zero_rows(points)[:, None]
    if sparse.issparse(points):
        return sparse.hstack([points, sparse.csr_array(axes)], "csr")
    return np.concatenate([points, axes], 1)


def among_themselves(points: Any, metric: Any) -> Any:
    """The points as an operator on one set takes them. Under cosine, zero rows coincide."""
    has_zeros = isinstance(metric, str) and metric == "cosine" and zero_rows(points).any()
    return with_zero_axis(points, 0) if has_zeros else points
