"""scikit-learn's neighbour searches, on `Index`."""

# mypy: disable-error-code="misc"
from itertools import pairwise
from math import inf
from typing import Any, TypeVar

import numpy as np
from scipy import sparse
from sklearn import get_config, neighbors
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from lanefold import Index
from lanefold._core.arrays.sparse import SparseRows
from lanefold.sklearn._checks import (
    ALGORITHMS,
    check_choice,
    check_count,
    check_real,
    checked_points,
)
from lanefold.sklearn._metrics import metric_for, with_zero_axis

_Self = TypeVar("_Self", bound="_Search")
_MODES = ("connectivity", "distance")


def _split(values: Any, starts: Any) -> Any:
    parts = (values[start:end] for start, end in pairwise(starts.tolist()))
    return np.fromiter(parts, object, len(starts) - 1)


class _Search(BaseEstimator):
    # scikit-learn's own search, where the distances are given, or it holds the points already.
    _theirs: Any = None

    def _fitted_points(self) -> Any:
        points = self._index._prepared.points
        if isinstance(points, SparseRows):
            points = sparse.csr_array(points.native.compressed_rows(), points.shape, points.dtype)
        return points[:, :-2] if self._is_cosine else points

    def _queries(self, X: Any) -> Any:
        """As float64, which the search is then computed in."""
        points = self._fitted_points() if X is None else checked_points(self, X, False)
        points = points.astype(np.float64, copy=False)
        return with_zero_axis(points, 0) if self._is_cosine else points

    def _fit_theirs(self, X: Any) -> None:
        names = "algorithm", "leaf_size", "metric", "p", "metric_params", "n_jobs"
        self._theirs = neighbors.NearestNeighbors(**{x: getattr(self, x) for x in names}).fit(X)
        learned = vars(self._theirs).items()
        self.__dict__.update({name: x for name, x in learned if name[-1] == "_" and name[0] != "_"})
        self._n_features_out = self._theirs.n_samples_fit_

    def fit(self: _Self, X: Any, y: Any = None) -> _Self:
        """Prepares a copy of the rows of `X`, or those of a fitted search. `y` is ignored."""
        check_choice("algorithm", self.algorithm, ALGORITHMS)
        check_choice("mode", getattr(self, "mode", "distance"), _MODES)
        if getattr(self, "n_neighbors", None) is not None:
            check_count("n_neighbors", self.n_neighbors)
        if (radius := getattr(self, "radius", None)) is not None and np.any(radius != inf):
            check_real("radius", radius)
        if isinstance(X, _Search):
            check_is_fitted(X)
            X = X._fitted_points() if X._theirs is None else X._theirs
        self.__dict__.pop("_theirs", None)
        is_fitted = isinstance(X, (BaseEstimator, neighbors.KDTree, neighbors.BallTree))
        if is_fitted or self.metric == "precomputed":
            self._fit_theirs(X)
            return self
        points, self._is_cosine = checked_points(self, X), self.metric == "cosine"
        options = self.metric, self.p, self.metric_params, points.shape[1]
        metric = metric_for(type(self).__name__, *options)
        self._index = Index(with_zero_axis(points, 1) if self._is_cosine else points, metric=metric)
        self.n_samples_fit_ = self._n_features_out = points.shape[0]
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
        check_choice("mode", mode, _MODES)
        data = distances if mode == "distance" else np.ones(len(indices))
        is_array = get_config().get("sparse_interface") == "sparray"
        kind = sparse.csr_array if is_array else sparse.csr_matrix
        return kind((data, indices, starts), shape=(len(starts) - 1, self.n_samples_fit_))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.metric == "nan_euclidean"
        is_given = self.metric == "precomputed"
        tags.input_tags.pairwise = tags.input_tags.positive_only = is_given
        tags.input_tags.sparse = True
        return tags


class Nearest(_Search):
    def _nearest(self, X: Any, n_neighbors: int | None) -> Any:
        check_is_fitted(self)
        k = self.n_neighbors if n_neighbors is None else n_neighbors
        check_count("n_neighbors", k)
        if self._theirs is not None:
            return self._theirs.kneighbors(X, k)
        queries = self._queries(X)
        if k + (X is None) > self.n_samples_fit_:
            raise ValueError(
                f"n_neighbors must be {'below' if X is None else 'at most'} n_samples_fit = "
                f"{self.n_samples_fit_}, got {k} for n_samples = {queries.shape[0]}"
            )
        return self._index.knn(queries, k, exclude_self=X is None)

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """The distances and indices of each row's neighbours, nearest first.

        Without `X`, those of the fitted rows, none of which is its own neighbour.
        """
        found = self._nearest(X, n_neighbors)
        return tuple(found) if return_distance else found[1]

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Any:
        """What `kneighbors` finds, as a CSR matrix of ones or of distances."""
        distances, indices = self._nearest(X, n_neighbors)
        starts = np.arange(len(indices) + 1) * indices.shape[1]
        return self._graph(distances.ravel(), indices.ravel(), starts, mode)


class _Within(_Search):
    def _within(self, X: Any, radius: Any) -> Any:
        check_is_fitted(self)
        r = self.radius if radius is None else radius
        if self._theirs is None:
            return self._index.radius(self._queries(X), r, exclude_self=X is None)
        distances, indices = self._theirs.radius_neighbors(X, r, sort_results=True)
        starts = np.cumsum([0, *map(len, indices)])
        return np.concatenate(list(distances)), np.concatenate(list(indices)), starts

    def radius_neighbors(
        self,
        X: Any = None,
        radius: Any = None,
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
        radius: Any = None,
        mode: str = "connectivity",
        sort_results: bool = False,
    ) -> Any:
        """What `radius_neighbors` finds, as a CSR matrix of ones or of distances."""
        distances, indices, starts = self._within(X, radius)
        return self._graph(distances, indices, starts, mode)


class NearestNeighbors(Nearest, _Within):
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


class KNeighborsTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Nearest):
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


def _graph_queries(X: Any, search: _Search, include_self: bool | str, mode: str) -> Any:
    """None leaves each row out of its own neighbours."""
    check_choice("include_self", include_self, (False, True, "auto"))
    if not (mode == "connectivity" if include_self == "auto" else include_self):
        return None
    if not isinstance(X, BaseEstimator):
        return X
    if search._theirs is not None:
        raise ValueError("include_self needs the points, or one of lanefold's searches of them")
    return search._fitted_points()


def _search_of(X: Any, **parameters: Any) -> Any:
    for name in parameters if isinstance(X, BaseEstimator) else ():
        if parameters[name] != (own := X.get_params()[name]):
            raise ValueError(f"Got {parameters[name]} for {name}, while the estimator has {own}")
    return NearestNeighbors(**parameters).fit(X)


def kneighbors_graph(
    X: Any,
    n_neighbors: int,
    *,
    mode: str = "connectivity",
    metric: Any = "minkowski",
    p: float = 2,
    metric_params: dict[str, Any] | None = None,
    include_self: bool | str = False,
    n_jobs: int | None = None,
) -> Any:
    """The graph of each row's nearest rows, as a CSR matrix of ones or of distances."""
    search = _search_of(X, metric=metric, p=p, metric_params=metric_params)
    return search.kneighbors_graph(_graph_queries(X, search, include_self, mode), n_neighbors, mode)


def radius_neighbors_graph(
    X: Any,
    radius: float,
    *,
    mode: str = "connectivity",
    metric: Any = "minkowski",
    p: float = 2,
    metric_params: dict[str, Any] | None = None,
    include_self: bool | str = False,
    n_jobs: int | None = None,
) -> Any:
    """The graph of the rows within `radius` of each row."""
    search = _search_of(X, metric=metric, p=p, metric_params=metric_params)
    queries = _graph_queries(X, search, include_self, mode)
    return search.radius_neighbors_graph(queries, radius, mode)
