"""KMeans, on `kmeans`, or for sparse rows and Dask arrays on `knn`."""

# mypy: disable-error-code="misc"
import warnings
from math import log
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    TransformerMixin,
)
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_array, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

import lanefold as lf
from lanefold._core.arrays.kinds import is_lazy
from lanefold._ops.clusters import cluster
from lanefold.sklearn._checks import (
    check_choice,
    check_count,
    check_real,
    checked_points,
    checked_weights,
    dense,
    values_of,
)
from lanefold.sklearn._kmeans_steps import kmeans_by_steps, sample_of

# The start holds this many distances at a time, or those of one centre's trials.
_MOST_DISTANCES = 1 << 23


def _draw(shares: Any, count: int, generator: Any) -> Any:
    totals = shares.cumsum(dtype=np.float64)
    rows = totals.searchsorted(generator.uniform(size=count) * totals[-1], "right")
    return rows.clip(max=len(shares) - 1)


def _spread_rows(points: Any, count: int, weights: Any, generator: Any) -> list[int]:
    """Greedy k-means++: each centre is the best of a few trials, drawn by their squared distance.

    One pass over the points measures the trials of several centres. A trial that was drawn before
    the latest centres is then kept only by the share that remains of its squared distance, which
    gives it the same chance as a fresh draw.
    """
    trials, dtype = 2 + int(log(count)), points.dtype
    weights = np.ones(points.shape[0]) if weights is None else weights / weights.max()
    weights = weights.astype(dtype)
    if (largest := lf.vector_norm(values_of(points), np.inf)) > 0 and not 1e-10 < largest < 1e10:
        points = points / largest  # Their squares could leave the range.
    chosen: list[int] = _draw(weights, 1, generator).tolist()
    nearest = lf.cdist(points[chosen], points, root=False)[0]
    most_rounds = min(max(_MOST_DISTANCES // (trials * points.shape[0]), 1), 16)
    memory = np.empty((trials * min(most_rounds, count), points.shape[0]), dtype)
    while len(chosen) < count:
        rounds = min(most_rounds, 1 + len(chosen) // 3, count - len(chosen))
        pool = _draw(nearest * weights, trials * rounds, generator)
        squares = lf.cdist(points[pool], points, root=False, out=memory[: len(pool)])
        bars, first = generator.uniform(size=len(pool)) * nearest[pool], 0
        while len(chosen) < count:
            kept = first + np.flatnonzero(~(nearest[pool[first:]] < bars[first:]))[:trials]
            if len(kept) < trials:
                break
            lowered = np.minimum(squares[kept], nearest)
            best = np.einsum("tn,n->t", lowered, weights).argmin()
            chosen.append(pool[kept[best]])
            nearest, first = lowered[best], kept[-1] + 1
    return chosen


class KMeans(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, BaseEstimator):
    """As scikit-learn's, with exact labels. It also takes a Dask array, a chunk at a time.

    `copy_x` and `algorithm` have no effect, and `verbose` shows a progress bar.
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        verbose: int = 0,
        random_state: Any = None,
        copy_x: bool = True,
        algorithm: str = "lloyd",
    ) -> None:
        self.n_clusters, self.init, self.n_init = n_clusters, init, n_init
        self.max_iter, self.tol, self.verbose = max_iter, tol, verbose
        self.random_state, self.copy_x, self.algorithm = random_state, copy_x, algorithm

    def _checked(self, X: Any, reset: bool) -> Any:
        if not is_lazy(X):
            return checked_points(self, X, reset)
        if X.ndim != 2 or np.isnan(X.shape).any() or X.dtype.kind not in "fiub":
            raise ValueError(f"KMeans needs a matrix of real numbers and known size, got {X}")
        validate_data(self, X, reset=reset, skip_check_array=True)
        return X.astype(np.float32 if X.dtype == np.float32 else np.float64).rechunk({1: -1})

    def _runs(self) -> int:
        is_named = isinstance(self.init, str)
        if is_named:
            check_choice("init", self.init, ("k-means++", "random"))
        is_given = not is_named and not callable(self.init)
        if self.n_init == "auto":
            return 1 if is_given or self.init == "k-means++" else 10
        check_count("n_init", self.n_init)
        if is_given and self.n_init != 1:
            message = f"The initial centres are given, so one run replaces n_init={self.n_init}."
            warnings.warn(message, RuntimeWarning, stacklevel=3)
        return 1 if is_given else int(self.n_init)

    def _start(self, points: Any, weights: Any, generator: Any) -> Any:
        count, start = self.n_clusters, self.init
        if is_lazy(points) and (isinstance(start, str) or callable(start)):
            points, weights = sample_of(points, weights, count, generator)
        if isinstance(start, str) and start == "k-means++":
            return dense(points[_spread_rows(points, count, weights, generator)])
        if isinstance(start, str):
            shares = np.ones(points.shape[0]) if weights is None else weights
            return dense(points[generator.choice(len(shares), count, False, shares / shares.sum())])
        start = start(points, count, random_state=generator) if callable(start) else start
        centres = check_array(start, dtype=points.dtype, input_name="init")
        if centres.shape != (count, points.shape[1]):
            raise ValueError(
                f"init must have shape {(count, points.shape[1])}, got {centres.shape}"
            )
        return centres

    def _lloyd(self, points: Any, centres: Any, weights: Any) -> Any:
        """The centres, labels, inertia and steps."""
        options: dict[str, Any] = {"iterations": self.max_iter, "tolerance": self.tol}
        if is_lazy(points) or sparse.issparse(points):
            return kmeans_by_steps(points, centres, weights, **options)
        progress = True if self.verbose else None
        return cluster(
            "kmeans", x=points, centres=centres, weights=weights, progress=progress, **options
        )

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> "KMeans":
        """Clusters the rows of `X`. `y` is ignored."""
        check_count("n_clusters", self.n_clusters)
        check_count("max_iter", self.max_iter)
        check_real("tol", self.tol)
        check_choice("algorithm", self.algorithm, ("lloyd", "elkan"))
        runs, points = self._runs(), self._checked(X, True)
        if points.shape[0] < self.n_clusters:
            raise ValueError(
                f"n_samples={points.shape[0]} should be >= n_clusters={self.n_clusters}."
            )
        weights = checked_weights(sample_weight, points.shape[0])
        generator = check_random_state(self.random_state)
        starts = (self._start(points, weights, generator) for _ in range(runs))
        results = (self._lloyd(points, start, weights) for start in starts)
        self.cluster_centers_, labels, inertia, steps = min(results, key=lambda found: found[2])
        self.labels_ = labels.astype(np.int32)
        self.inertia_, self.n_iter_ = float(inertia), int(steps)
        self._n_features_out = self.n_clusters
        used = self.n_clusters if is_lazy(labels) else np.count_nonzero(np.bincount(labels))
        if used < self.n_clusters:
            message = f"Number of distinct clusters ({used}) found smaller than n_clusters."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self

    def _queries(self, X: Any) -> Any:
        check_is_fitted(self)
        return self._checked(X, False)

    def predict(self, X: Any) -> Any:
        """The nearest centre of each row."""
        return lf.knn(self._queries(X), self.cluster_centers_, 1).indices[:, 0].astype(np.int32)

    def transform(self, X: Any) -> Any:
        """The distance of each row to each centre."""
        return lf.cdist(self._queries(X), self.cluster_centers_)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the inertia of `X`."""
        points = self._queries(X)
        squares = lf.knn(points, self.cluster_centers_, 1, root=False).distances[:, 0]
        weights = checked_weights(sample_weight, points.shape[0])
        return -float((squares if weights is None else squares * weights).sum(dtype=np.float64))

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """The labels of `fit`."""
        return self.fit(X, sample_weight=sample_weight).labels_

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """`fit`, and then `transform`."""
        return self.fit(X, sample_weight=sample_weight).transform(X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        tags.input_tags.sparse = True
        return tags
