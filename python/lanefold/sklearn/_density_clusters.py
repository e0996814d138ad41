"""DBSCAN and HDBSCAN, on `dbscan` and `spanning_tree`."""

# mypy: disable-error-code="misc"
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn import cluster as theirs
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.neighbors import BallTree
from sklearn.utils.validation import check_is_fitted, validate_data

import lanefold as lf
from lanefold import _native
from lanefold._ops.clusters import cluster
from lanefold.sklearn._checks import (
    ALGORITHMS,
    check_choice,
    check_count,
    check_real,
    checked_points,
    checked_weights,
    dense,
    safe_to_read,
    values_of,
)
from lanefold.sklearn._matrix_tree import tree_of_matrix
from lanefold.sklearn._metrics import among_themselves, distance_bands, metric_for

# The labels of rows that hold infinity, and of those that hold NaN.
_INFINITE, _MISSING = -2, -3


class _Clusterer(ClusterMixin, BaseEstimator):
    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise, tags.input_tags.sparse = self.metric == "precomputed", True
        return tags


class DBSCAN(_Clusterer):
    """As scikit-learn's, in linear memory. `algorithm`, `leaf_size` and `n_jobs` have no effect."""

    def __init__(
        self,
        eps: float = 0.5,
        *,
        min_samples: int = 5,
        metric: Any = "euclidean",
        metric_params: dict[str, Any] | None = None,
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.eps, self.min_samples, self.algorithm = eps, min_samples, algorithm
        self.metric, self.metric_params, self.p = metric, metric_params, p
        self.leaf_size, self.n_jobs = leaf_size, n_jobs

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> "DBSCAN":
        """Clusters the rows of `X`. `y` is ignored."""
        check_real("eps", self.eps, may_be_zero=False)
        check_count("min_samples", self.min_samples)
        check_count("leaf_size", self.leaf_size)
        check_choice("algorithm", self.algorithm, ALGORITHMS)
        if self.metric == "precomputed":  # There is no distance left to compute.
            fitted = theirs.DBSCAN(**self.get_params()).fit(
                safe_to_read("DBSCAN", X), None, sample_weight
            )
            self.__dict__.update(
                {name: x for name, x in vars(fitted).items() if name.endswith("_")}
            )
            return self
        points = checked_points(self, X)
        self.labels_, is_core = lf.dbscan(
            among_themselves(points, self.metric),
            self.eps,
            self.min_samples,
            weights=checked_weights(sample_weight, points.shape[0], may_be_negative=True),
            metric=metric_for("DBSCAN", self.metric, self.p, self.metric_params, points.shape[1]),
        )
        self.core_sample_indices_ = np.flatnonzero(is_core)
        self.components_ = points[self.core_sample_indices_]
        return self

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """The labels of `fit`."""
        return self.fit(X, sample_weight=sample_weight).labels_


def _rows_with(test: Any, points: Any) -> Any:
    return points.tocoo().row[test(points.data)] if sparse.issparse(points) else test(points).any(1)


def _medoid(points: Any, strengths: Any, metric: Any) -> int:
    totals = [band @ strengths for band in distance_bands(points, points, metric)]
    return int(np.concatenate(totals).argmin())


class HDBSCAN(_Clusterer):
    """As scikit-learn's, but its clusters do not depend on the order of the rows.

    `leaf_size`, `n_jobs` and `copy` have no effect, and `X` is never changed.
    """

    def __init__(
        self,
        min_cluster_size: int = 5,
        min_samples: int | None = None,
        cluster_selection_epsilon: float = 0.0,
        max_cluster_size: int | None = None,
        metric: Any = "euclidean",
        metric_params: dict[str, Any] | None = None,
        alpha: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 40,
        n_jobs: int | None = None,
        cluster_selection_method: str = "eom",
        allow_single_cluster: bool = False,
        store_centers: str | None = None,
        copy: bool | str = "warn",
    ) -> None:
        self.min_cluster_size, self.max_cluster_size = min_cluster_size, max_cluster_size
        self.min_samples, self.alpha, self.algorithm = min_samples, alpha, algorithm
        self.cluster_selection_epsilon = cluster_selection_epsilon
        self.cluster_selection_method = cluster_selection_method
        self.allow_single_cluster, self.store_centers = allow_single_cluster, store_centers
        self.metric, self.metric_params = metric, metric_params
        self.leaf_size, self.n_jobs, self.copy = leaf_size, n_jobs, copy

    def _check_parameters(self) -> None:
        check_count("min_cluster_size", self.min_cluster_size, 2)
        for name in "min_samples", "max_cluster_size", "leaf_size":
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name))
        check_real("cluster_selection_epsilon", self.cluster_selection_epsilon)
        check_real("alpha", self.alpha, may_be_zero=False)
        check_choice("algorithm", self.algorithm, ALGORITHMS)
        check_choice("cluster_selection_method", self.cluster_selection_method, ("eom", "leaf"))
        check_choice("allow_single_cluster", self.allow_single_cluster, (False, True))
        check_choice("store_centers", self.store_centers, (None, "centroid", "medoid", "both"))
        if self.metric == "precomputed" and self.store_centers is not None:
            raise ValueError("store_centers needs points, and got a precomputed matrix")

    def _min_samples_of(self, rows: int) -> int:
        samples = self.min_samples or self.min_cluster_size
        if rows < 2:
            raise ValueError(f"n_samples={rows} while HDBSCAN requires more than one sample")
        if samples > rows:
            raise ValueError(f"min_samples ({samples}) must be at most the {rows} samples in X")
        return samples

    def fit(self, X: Any, y: Any = None) -> "HDBSCAN":
        """Clusters the rows of `X`. `y` is ignored."""
        self._check_parameters()
        if self.metric == "precomputed":
            matrix = validate_data(
                self,
                safe_to_read("HDBSCAN", X),
                accept_sparse="csr",
                dtype=float,
                ensure_all_finite=False,
            )
            self.labels_ = np.zeros(matrix.shape[0], np.intp)
            self._select(*tree_of_matrix(matrix, self._min_samples_of(matrix.shape[0])))
            return self
        points = checked_points(self, X, ensure_all_finite=False)
        self.labels_ = np.zeros(points.shape[0], np.intp)
        if not np.isfinite(lf.vector_norm(values_of(points), np.inf)):
            self.labels_[_rows_with(np.isinf, points)] = _INFINITE
            self.labels_[_rows_with(np.isnan, points)] = _MISSING
            points = points[self.labels_ == 0]
        metric = metric_for("HDBSCAN", self.metric, None, self.metric_params, points.shape[1])
        measured = among_themselves(points, self.metric)
        # scikit-learn's trees divide only the distances by alpha, its brute force the cores too.
        spares_cores = self.algorithm != "brute" and self.metric in BallTree.valid_metrics
        options = {"metric": metric, "core_scale": self.alpha if spares_cores else 1}
        samples = self._min_samples_of(points.shape[0])
        found = self._select(*cluster("spanning_tree", x=measured, min_samples=samples, **options))
        if self.store_centers:
            self._store_centres(points, measured, *found, metric)
        return self

    def _select(self, distances: Any, edges: Any) -> tuple[Any, Any]:
        """Labels the finite rows, from their tree."""
        self._distances, self._edges = distances.astype(np.float64) / self.alpha, edges
        labels, strengths = np.empty(len(edges) + 1, np.int64), np.empty(len(edges) + 1)
        _native.select_clusters(
            self._distances,
            edges,
            labels,
            strengths,
            int(self.min_cluster_size),
            int(self.max_cluster_size or len(labels)),
            float(self.cluster_selection_epsilon),
            self.cluster_selection_method == "leaf",
            bool(self.allow_single_cluster),
        )
        self.probabilities_ = np.where(self.labels_ == _MISSING, np.nan, 0)
        is_finite = self.labels_ == 0
        self.labels_[is_finite], self.probabilities_[is_finite] = labels, strengths
        return labels, strengths

    def _store_centres(
        self, points: Any, measured: Any, labels: Any, strengths: Any, metric: Any
    ) -> None:
        order = np.argsort(labels, kind="stable")
        starts = np.searchsorted(labels[order], np.arange(labels.max() + 2))
        members = [order[first:end] for first, end in pairwise(starts)]
        shape = len(members), points.shape[1]
        if self.store_centers != "medoid":
            means = [strengths[rows] @ points[rows] / strengths[rows].sum() for rows in members]
            self.centroids_ = np.reshape(means, shape)
        if self.store_centers != "centroid":
            chosen = [rows[_medoid(measured[rows], strengths[rows], metric)] for rows in members]
            self.medoids_ = dense(points[chosen]).astype(np.float64)

    def dbscan_clustering(self, cut_distance: float, min_cluster_size: int = 5) -> Any:
        """The labels of DBSCAN without border points, from the tree's edges below that distance."""
        check_is_fitted(self)
        count, edges = len(self._edges) + 1, self._edges[self._distances < cut_distance]
        graph = sparse.coo_array((np.ones(len(edges), bool), tuple(edges.T)), (count, count))
        _, parts = connected_components(graph, directed=False)
        is_large = np.bincount(parts) >= min_cluster_size
        labels = self.labels_.copy()
        labels[labels >= -1] = np.where(is_large, is_large.cumsum() - 1, -1)[parts]
        return labels

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.metric != "precomputed"
        return tags
