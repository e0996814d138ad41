"""Kernel density estimation, on the sums over pairs."""

# mypy: disable-error-code="misc"
from collections.abc import Callable
from math import cos, lgamma, log, pi
from typing import Any

import numpy as np
from scipy.integrate import quad
from scipy.special import gammainc, logsumexp
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

import lanefold as lf
from lanefold.scipy._metrics import NORMS
from lanefold.sklearn._checks import (
    check_choice,
    check_count,
    check_real,
    checked_points,
    checked_weights,
)
from lanefold.sklearn._metrics import ALIASES, distance_bands, metric_for

# Of a distance in bandwidths: the kernels that end at 1, and the logarithms of the others.
_COMPACT: dict[str, Callable[[Any], Any]] = {
    "tophat": lambda r: 1.0,
    "epanechnikov": lambda r: 1 - r * r,
    "linear": lambda r: 1 - r,
    "cosine": lambda r: np.cos(pi / 2 * r),
}
_EXPONENTS: dict[str, Callable[[Any], Any]] = {
    "gaussian": lambda r: -0.5 * r * r,
    "exponential": lambda r: -r,
}
# Below this share of the weights a plain sum may have lost terms to underflow.
_LEAST_SUM = 1e-250


def _log_volume(kernel: str, features: int) -> float:
    """Of the kernel at bandwidth 1: the unit ball's, times the kernel's mean over that volume."""
    ball = features / 2 * log(pi) - lgamma(features / 2 + 1)
    if kernel == "cosine":
        return ball + log(
            quad(lambda t: cos(pi / 2 * t ** (1 / features)), 0, 1, epsabs=0, epsrel=1e-12)[0]
        )
    return {
        "gaussian": features / 2 * log(2 * pi),
        "exponential": ball + lgamma(features + 1),
        "tophat": ball,
        "epanechnikov": ball + log(2 / (features + 2)),
        "linear": ball - log(features + 1),
    }[kernel]


def _on_sphere(places: Any) -> Any:
    """As unit vectors, on which a sum can skip the pairs that are far apart."""
    (cos_lat, cos_lon), (sin_lat, sin_lon) = np.cos(places.T), np.sin(places.T)
    return np.stack([cos_lat * cos_lon, cos_lat * sin_lon, sin_lat], 1)


def _angle(u: Any, v: Any) -> Any:
    return 2 * np.arctan(np.linalg.norm(u - v) / np.linalg.norm(u + v))


class KernelDensity(BaseEstimator):
    """As scikit-learn's, but always exact.

    `algorithm`, `atol`, `rtol`, `breadth_first` and `leaf_size` have no effect.
    """

    def __init__(
        self,
        *,
        bandwidth: float | str = 1.0,
        algorithm: str = "auto",
        kernel: str = "gaussian",
        metric: str = "euclidean",
        atol: float = 0,
        rtol: float = 0,
        breadth_first: bool = True,
        leaf_size: int = 40,
        metric_params: dict[str, Any] | None = None,
    ) -> None:
        self.bandwidth, self.algorithm, self.kernel = bandwidth, algorithm, kernel
        self.metric, self.metric_params, self.atol, self.rtol = metric, metric_params, atol, rtol
        self.breadth_first, self.leaf_size = breadth_first, leaf_size

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> "KernelDensity":
        """Keeps a copy of the rows of `X`. `y` is ignored."""
        check_choice("kernel", self.kernel, (*_EXPONENTS, *_COMPACT))
        check_choice("algorithm", self.algorithm, ("auto", "ball_tree", "kd_tree"))
        check_real("atol", self.atol)
        check_real("rtol", self.rtol)
        check_count("leaf_size", self.leaf_size)
        self._points = checked_points(self, X, copy=True, accept_sparse=False)
        rows, features = self._points.shape
        self._chosen_metric()
        weights = checked_weights(sample_weight, rows)
        self._weights = np.full(rows, 1 / rows) if weights is None else weights / weights.sum()
        if isinstance(self.bandwidth, str):
            check_choice("bandwidth", self.bandwidth, ("scott", "silverman"))
            effective = rows * ((features + 2) / 4 if self.bandwidth == "silverman" else 1)
            self.bandwidth_ = effective ** (-1 / (features + 4))
        else:
            check_real("bandwidth", self.bandwidth, may_be_zero=False)
            self.bandwidth_ = self.bandwidth
        return self

    def _chosen_metric(self) -> Any:
        features = self.n_features_in_
        return metric_for("KernelDensity", self.metric, None, self.metric_params, features)

    def _norm(self) -> float | None:
        """The metric's `p`, if it is a plain norm."""
        name, keywords = ALIASES.get(self.metric), self.metric_params or {}
        if name not in NORMS or name == "sqeuclidean" or keywords.get("w") is not None:
            return None
        p: float = keywords.get("p", NORMS[name])
        return p

    def _term(self, distance: Any, weight: Any) -> Any:
        """What is summed, or for a kernel with no end its logarithm. `weight` is alike."""
        r = distance / float(self.bandwidth_)
        if self.kernel in _EXPONENTS:
            return _EXPONENTS[self.kernel](r) + weight
        return np.where(r < 1, _COMPACT[self.kernel](r) * weight, 0)

    def _log_sums(self, queries: Any, points: Any) -> Any:
        is_compact, p = self.kernel in _COMPACT, self._norm()
        weights = self._weights if is_compact else np.log(self._weights)
        distance = None if p is None else lambda u, v: np.linalg.norm(u - v, p)
        if self.metric == "haversine" and points.shape[1] == 2:
            queries, points, distance = _on_sphere(queries), _on_sphere(points), _angle
        if distance is not None:
            found = lf.pair_reduce(
                lambda u, v, weight: self._term(distance(u, v), weight[0]),
                queries,
                (points, weights[:, None]),
                "sum" if is_compact else "logsumexp",
            )
            return np.log(found) if is_compact else found
        parts = []
        for distances in distance_bands(queries, points, self._chosen_metric()):
            terms = self._term(distances, weights)
            parts.append(np.log(terms.sum(1)) if is_compact else logsumexp(terms, 1))
        return np.concatenate(parts)

    @np.errstate(divide="ignore")
    def score_samples(self, X: Any) -> Any:
        """The logarithm of the density at each row of `X`."""
        check_is_fitted(self)
        queries = checked_points(self, X, False, dtype=np.float64, accept_sparse=False)
        points, bandwidth = self._points.astype(np.float64, copy=False), float(self.bandwidth_)
        if self.kernel in _EXPONENTS and self._norm() == 2:
            kernel: Any = self.kernel
            sums = lf.kernel_matmul(queries, points, self._weights, kernel, lengthscale=bandwidth)
            found = np.log(sums)
            if (is_far := sums < _LEAST_SUM).any():
                found[is_far] = self._log_sums(queries[is_far], points)
        else:
            found = self._log_sums(queries, points)
        features = points.shape[1]
        return found - _log_volume(self.kernel, features) - features * log(bandwidth)

    def score(self, X: Any, y: Any = None) -> float:
        """The log-likelihood of all rows of `X`."""
        return float(self.score_samples(X).sum())

    def sample(self, n_samples: int = 1, random_state: Any = None) -> Any:
        """Draws points from a "gaussian" or "tophat" density."""
        check_is_fitted(self)
        if self.kernel not in ("gaussian", "tophat"):
            raise NotImplementedError(
                f"sample needs the kernel gaussian or tophat, not {self.kernel}"
            )
        generator, totals = check_random_state(random_state), self._weights.cumsum()
        centres = self._points[totals.searchsorted(generator.uniform(size=n_samples) * totals[-1])]
        steps = generator.normal(size=centres.shape)
        if self.kernel == "tophat":
            # A normal vector's quantile of length is the share of the ball that lies inside it.
            squares, features = (steps**2).sum(1, keepdims=True), centres.shape[1]
            steps *= gammainc(features / 2, squares / 2) ** (1 / features) / np.sqrt(squares)
        return centres + self.bandwidth_ * steps
