"""scikit-learn's neighbour searches, on `Index`."""

# mypy: disable-error-code="misc"
from functools import partial
from itertools import pairwise
from numbers import Integral, Real
from typing import Any, TypeVar

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from lanefold import Index
from lanefold.metrics import Metric
from lanefold.scipy._metrics import NAMES, metric_of

_Self = TypeVar("_Self", bound="_Search")
_ALIASES = NAMES | {"l1": "cityblock", "manhattan": "cityblock", "l2": "euclidean"}
_ALIASES |= {"p": "minkowski", "infinity": "chebyshev"}


def _check_choice(name: str, value: Any, choices: tuple[str, ...]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {choices}, got {value!r}")


def _check_count(n_neighbors: Any) -> None:
    if not isinstance(n_neighbors, Integral):
        raise TypeError(f"n_neighbors must be an integer, got {n_neighbors!r}")
    if n_neighbors < 1:
        raise ValueError(f"n_neighbors must be 1 or more, got {n_neighbors}")


def _split(values: Any, starts: Any) -> Any:
    parts = (values[start:end] for start, end in pairwise(starts.tolist()))
    return np.fromiter(parts, object, len(starts) - 1)


class _Search(BaseEstimator):
    def _checked(self, X: Any, reset: bool) -> Any:
        if sparse.issparse(X):
            raise TypeError(
                f"{type(self).__name__} needs dense data, and got sparse X; pass X.toarray(), or "
                "use scikit-learn's own class"
            )
        if isinstance(X, BaseEstimator):
            raise TypeError(f"{type(self).__name__} needs the points as X, and got an estimator")
        finite = "allow-nan" if self.metric == "nan_euclidean" else True
        points = validate_data(self, X, reset=reset, dtype=np.float64, ensure_all_finite=finite)
        if reset:
            self._is_cosine = self.metric == "cosine"
        if not self._is_cosine:
            return points
        # To scikit-learn a zero row is at a right angle to all rows. So fitted zero rows get an
        # axis of their own, and zero queries another.
        axes = np.eye(2)[int(reset)] * ~points.any(1, keepdims=True)
        return np.concatenate([points, axes], 1)

    def _queries(self, X: Any) -> Any:
        check_is_fitted(self)
        if X is not None:
            return self._checked(X, False)
        points = self._index._prepared.points
        return np.concatenate([points[:, :-2], points[:, :-3:-1]], 1) if self._is_cosine else points

    def _takes_no_keywords(self) -> bool:
        names = "cosine", "haversine", "nan_euclidean"
        return isinstance(self.metric, Metric) or self.metric in names

    def _metric(self) -> Any:
        name, keywords = type(self).__name__, dict(self.metric_params or {})
        if callable(self.metric):
            if getattr(self.metric, "__module__", None) != "scipy.spatial.distance":
                return partial(self.metric, **keywords) if keywords else self.metric
            known = self.metric.__name__
        elif keywords and self._takes_no_keywords():
            raise TypeError(f"{name}: this metric takes no metric_params, got {sorted(keywords)}")
        elif self._takes_no_keywords():
            return self.metric
        elif (known := _ALIASES.get(self.metric)) is None:
            names = ", ".join(sorted({*NAMES.values(), "haversine", "nan_euclidean"}))
            raise ValueError(
                f"{name}: metric must be a formula or one of {names}, got {self.metric!r}"
            )
        if known == "minkowski" and self.p is not None:
            keywords.setdefault("p", self.p)
        if known == "mahalanobis" and "V" in keywords:
            keywords.setdefault("VI", np.linalg.inv(keywords.pop("V")))
        needed = {"seuclidean": "V", "mahalanobis": "VI"}.get(known)
        if needed and needed not in keywords:
            raise ValueError(f"{name}: {known} needs {needed} in metric_params")
        return metric_of(name, known, keywords, self.n_features_in_)

    def fit(self: _Self, X: Any, y: Any = None) -> _Self:
        """Prepares a copy of the rows of `X` for searches. `y` is ignored."""
        _check_choice("algorithm", self.algorithm, ("auto", "ball_tree", "kd_tree", "brute"))
        _check_choice("mode", getattr(self, "mode", "distance"), ("connectivity", "distance"))
        if getattr(self, "n_neighbors", None) is not None:
            _check_count(self.n_neighbors)
        radius: Any = getattr(self, "radius", None)
        if radius is not None and not (isinstance(radius, Real) and float(radius) >= 0):
            raise ValueError(f"radius must be a number of 0 or more, got {radius!r}")
        points = self._checked(X, True)
        self._index = Index(points, metric=self._metric())
        self.n_samples_fit_ = self._n_features_out = len(points)
        self.effective_metric_ = self.metric
        self.effective_metric_params_ = dict(self.metric_params or {})
        if self.metric == "minkowski":
            p = self.effective_metric_params_.pop("p", self.p)
            w = self.effective_metric_params_.pop("w", None)
            named = (
                {1: "manhattan", 2: "euclidean", np.inf: "chebyshev"}.get(p) if w is None else None
            )
            self.effective_metric_ = named or "minkowski"
            self.effective_metric_params_ |= {} if named else {"p": p, "w": w}
        return self

    def _graph(self, distances: Any, indices: Any, starts: Any, mode: str) -> Any:
        """A distance of 0 stays an entry, which is how scikit-learn tells it from no neighbour."""
        _check_choice("mode", mode, ("connectivity", "distance"))
        data = distances if mode == "distance" else np.ones(len(indices))
        is_array = get_config().get("sparse_interface") == "sparray"
        kind = sparse.csr_array if is_array else sparse.csr_matrix
        return kind((data, indices, starts), shape=(len(starts) - 1, self.n_samples_fit_))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.metric == "nan_euclidean"
        return tags


class _Nearest(_Search):
    def _nearest(self, X: Any, n_neighbors: int | None) -> Any:
        queries = self._queries(X)
        k = self.n_neighbors if n_neighbors is None else n_neighbors
        _check_count(k)
        if k + (X is None) > self.n_samples_fit_:
            raise ValueError(
                f"n_neighbors must be {'below' if X is None else 'at most'} n_samples_fit = "
                f"{self.n_samples_fit_}, got {k} for n_samples = {len(queries)}"
            )
        return self._index.knn(queries, k, exclude_self=X is None)

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """The distances and indices of each row's neighbours, nearest first.

        Without `X`, those of the fitted rows, none of which is its own neighbour.
        """
        found = self._nearest(X, n_neighbors)
        return tuple(found) if return_distance else found.indices

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Any:
        """What `kneighbors` finds, as a CSR matrix of ones or of distances."""
        distances, indices = self._nearest(X, n_neighbors)
        starts = np.arange(len(indices) + 1) * indices.shape[1]
        return self._graph(distances.ravel(), indices.ravel(), starts, mode)


class _Within(_Search):
    def _within(self, X: Any, radius: float | None) -> Any:
        queries, r = self._queries(X), self.radius if radius is None else radius
        return self._index.radius(queries, r, exclude_self=X is None)

    def radius_neighbors(
        self,
        X: Any = None,
        radius: float | None = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> Any:
        """For each row, an array of distances and one of indices. They are always sorted.

        Without `X`, those of the fitted rows, none of which is its own neighbour.
        """
        if sort_results and not return_distance:
            raise ValueError("sort_results needs return_distance")
        distances, indices, starts = self._within(X, radius)
        if not return_distance:
            return _split(indices, starts)
        return _split(distances, starts), _split(indices, starts)

    def radius_neighbors_graph(
        self,
        X: Any = None,
        radius: float | None = None,
        mode: str = "connectivity",
        sort_results: bool = False,
    ) -> Any:
        """What `radius_neighbors` finds, as a CSR matrix of ones or of distances."""
        distances, indices, starts = self._within(X, radius)
        return self._graph(distances, indices, starts, mode)


class NearestNeighbors(_Nearest, _Within):
    """As scikit-learn's. `algorithm`, `leaf_size` and `n_jobs` have no effect."""

    def __init__(
        self,
        *,
        n_neighbors: int | None = 5,
        radius: float | None = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors, self.radius, self.algorithm = n_neighbors, radius, algorithm
        self.metric, self.p, self.metric_params = metric, p, metric_params
        self.leaf_size, self.n_jobs = leaf_size, n_jobs


class KNeighborsTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _Nearest):
    """As scikit-learn's. `algorithm`, `leaf_size` and `n_jobs` have no effect."""

    def __init__(
        self,
        *,
        mode: str = "distance",
        n_neighbors: int = 5,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.mode, self.n_neighbors, self.algorithm = mode, n_neighbors, algorithm
        self.metric, self.p, self.metric_params = metric, p, metric_params
        self.leaf_size, self.n_jobs = leaf_size, n_jobs

    def transform(self, X: Any) -> Any:
        """The graph of neighbours. With distances it has one more, since a row may meet itself."""
        return self.kneighbors_graph(X, self.n_neighbors + (self.mode == "distance"), self.mode)


class RadiusNeighborsTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _Within):
    """As scikit-learn's. `algorithm`, `leaf_size` and `n_jobs` have no effect."""

    def __init__(
        self,
        *,
        mode: str = "distance",
        radius: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.mode, self.radius, self.algorithm = mode, radius, algorithm
        self.metric, self.p, self.metric_params = metric, p, metric_params
        self.leaf_size, self.n_jobs = leaf_size, n_jobs

    def transform(self, X: Any) -> Any:
        """The graph of the neighbours within `radius`."""
        return self.radius_neighbors_graph(X, mode=self.mode)
