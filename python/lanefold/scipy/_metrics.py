"""SciPy's names and keywords of metrics as lanefold's. scikit-learn uses them too."""

from collections.abc import Callable
from functools import partial
from math import inf
from typing import Any

import numpy as np

from lanefold import metrics

_ALIASES = {
    "braycurtis": "",
    "canberra": "",
    "chebyshev": "chebychev cheby cheb ch",
    "cityblock": "cblock cb c",
    "correlation": "co",
    "cosine": "cos",
    "dice": "",
    "euclidean": "euclid eu e",
    "hamming": "matching hamm ha h",
    "jaccard": "jacc ja j",
    "jensenshannon": "js",
    "mahalanobis": "mahal mah",
    "minkowski": "mi m pnorm",
    "rogerstanimoto": "",
    "russellrao": "",
    "seuclidean": "se s",
    "sokalsneath": "",
    "sqeuclidean": "sqe sqeuclid",
    "yule": "",
}
NAMES = {
    alias: name
    for name, more in _ALIASES.items()
    for alias in (name, f"test_{name}", *more.split())
}
NORMS = {"chebyshev": inf, "cityblock": 1, "euclidean": 2, "minkowski": 2, "sqeuclidean": 2}
# The keyword that holds the points' spread, for the metrics that need it.
SPREADS = {"seuclidean": "V", "mahalanobis": "VI"}
_KEYWORDS = {"jensenshannon": [], "minkowski": ["p", "w"]}
# From the weights of the features set in both rows, in the first or the second alone, and in none.
_OF_COUNTS: dict[str, Callable[..., Any]] = {
    "dice": lambda both, a, b, none: (a + b) / (2 * both + a + b),
    "jaccard": lambda both, a, b, none: np.where(both + a + b == 0, 0, (a + b) / (both + a + b)),
    "rogerstanimoto": lambda both, a, b, none: 2 * (a + b) / (both + none + 2 * (a + b)),
    "russellrao": lambda both, a, b, none: (a + b + none) / (both + a + b + none),
    "sokalsneath": lambda both, a, b, none: 2 * (a + b) / (both + 2 * (a + b)),
    "yule": lambda both, a, b, none: np.where(a * b == 0, 0, 2 * a * b / (both * none + a * b)),
}


def _weighted_counts(name: str, w: Any, u: Any, v: Any) -> Any:
    first, second = ((w * (u != 0), w * (u == 0)), (1.0 * (v != 0), 1.0 * (v == 0)))
    return _OF_COUNTS[name](*(a @ b for a in first for b in second))


def _weights(op: str, w: Any, features: int) -> Any:
    weights = np.array(w, np.float64)
    if weights.shape != (features,):
        raise ValueError(f"{op}: w must have shape ({features},), got {weights.shape}")
    if not np.all((weights >= 0) & (weights < inf)):
        raise ValueError(f"{op}: w must not be negative, and must be finite")
    return weights


def metric_of(op: str, name: str, keywords: dict[str, Any], features: int) -> Any:
    """`name` is one of the values of NAMES. `V` or `VI` must be there if it needs them."""
    known = [SPREADS[name]] if name in SPREADS else _KEYWORDS.get(name, ["w"])
    if unknown := sorted(keywords.keys() - set(known)):
        raise TypeError(f"{op}: {name} takes no keyword {unknown[0]!r}; it takes {known}")
    if name == "seuclidean":
        return metrics.seuclidean(keywords["V"])
    if name == "mahalanobis":
        return metrics.mahalanobis(np.atleast_2d(keywords["VI"]))
    w = None if keywords.get("w") is None else _weights(op, keywords["w"], features)
    if name in NORMS:
        p = keywords.get("p", NORMS[name])
        if not p > 0:
            raise ValueError(f"{op}: p must be greater than 0, got {p}")
        return metrics.minkowski(float(p), w if features else None, name != "sqeuclidean")
    if w is None or not features:
        return name
    if name in _OF_COUNTS:  # Their values do not change with the weights' scale.
        return partial(_weighted_counts, name, np.ldexp(w, -np.frexp(w.max())[1]))
    return metrics.Metric(f"weighted_{name}", (w,))
