"""The clusterers of lanefold.sklearn against scikit-learn."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import clone, cluster
from sklearn.datasets import make_blobs
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score

from lanefold import sklearn as ours

pytestmark = pytest.mark.filterwarnings("ignore:The default value of `copy`")


@pytest.fixture
def points():
    return make_blobs(400, 3, centers=6, cluster_std=[0.2, 0.5, 1, 1, 1.5, 2], random_state=1)[0]


def fitted(name, x, fit=None, **parameters):
    return [getattr(module, name)(**parameters).fit(x, **fit or {}) for module in (ours, cluster)]


def assert_same_clusters(got, want):
    np.testing.assert_array_equal(got.clip(max=0), want.clip(max=0))
    assert adjusted_rand_score(got, want) == 1


@pytest.mark.parametrize(
    "parameters",
    [
        {"eps": 0.9},
        {"eps": 1.5, "metric": "minkowski", "p": 1, "min_samples": 9},
        {"eps": 0.002, "metric": "cosine"},
        {"eps": 0.9, "metric": "precomputed"},
    ],
    ids=str,
)
def test_dbscan(rng, points, parameters):
    x = cdist(points, points) if parameters.get("metric") == "precomputed" else points
    for weights in None, rng.integers(-1, 4, len(x)):
        got, want = fitted("DBSCAN", x, {"sample_weight": weights}, **parameters)
        assert want.labels_.max() > 1
        for name in "labels_", "core_sample_indices_", "components_":
            np.testing.assert_array_equal(getattr(got, name), getattr(want, name), strict=True)


@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"min_cluster_size": 15, "metric": "manhattan"},
        {"metric": "cosine"},
        {"cluster_selection_method": "leaf"},
        {"cluster_selection_epsilon": 1.5},
        {"max_cluster_size": 40},
        {"alpha": 1.3, "min_samples": 1},
        {"allow_single_cluster": True, "min_cluster_size": 150},
        {"store_centers": "both"},
    ],
    ids=str,
)
def test_hdbscan_where_no_edges_tie(points, parameters):
    """Up to `min_samples=2` an edge weighs its own length."""
    got, want = fitted("HDBSCAN", points, **{"min_samples": 2} | parameters)
    assert_same_clusters(got.labels_, want.labels_)
    np.testing.assert_allclose(got.probabilities_, want.probabilities_, 1e-7)
    assert_same_clusters(got.dbscan_clustering(0.7, 4), want.dbscan_clustering(0.7, 4))
    for name in ("centroids_", "medoids_") if "store_centers" in parameters else ():
        np.testing.assert_allclose(*(np.sort(getattr(x, name), 0) for x in (got, want)))


@pytest.mark.parametrize("method", ["eom", "leaf"])
@pytest.mark.parametrize(
    ("epsilon", "is_single", "want"),
    [
        (4, False, [0, 1, 2, 3]),
        (9, False, [0, 0, 1, 2]),
        (30, False, [0, 0, 1, 1]),
        (999, False, [0, 0, 1, 1]),
        (999, True, [0, 0, 0, 0]),
    ],
)
def test_clusters_that_part_below_epsilon_stay_together(method, epsilon, is_single, want):
    """Four groups, which part at 8, 18 and 88."""
    line = np.add.outer([0, 10, 100, 120], [0, 1, 2]).reshape(-1, 1)
    options = {"cluster_selection_method": method, "allow_single_cluster": is_single}
    got = ours.HDBSCAN(3, 1, epsilon, **options).fit_predict(line)
    np.testing.assert_array_equal(got, np.repeat(want, 3))


def test_hdbscan_with_cores_differs_only_at_ties(points):
    got, want = fitted("HDBSCAN", points, min_cluster_size=12)
    assert adjusted_rand_score(got.labels_, want.labels_) > 0.97
    assert_same_clusters(got.dbscan_clustering(1.2), want.dbscan_clustering(1.2))


@pytest.mark.parametrize("as_matrix", [np.asarray, sparse.csr_array])
def test_hdbscan_of_distances(points, as_matrix):
    # A sparse matrix stores no diagonal, so its rows count one sample fewer.
    samples = 5 if as_matrix is np.asarray else 4
    got = ours.HDBSCAN(5, samples, metric="precomputed").fit(as_matrix(cdist(points, points)))
    np.testing.assert_array_equal(got.labels_, ours.HDBSCAN(5).fit(points).labels_)


@pytest.mark.parametrize("samples", [1, 3, 8])
def test_the_order_of_the_rows_changes_no_cluster(rng, points, samples):
    lattice, order = np.round(points * 2), rng.permutation(len(points))
    first, second = (ours.HDBSCAN(6, samples).fit(x) for x in (lattice, lattice[order]))
    assert first.labels_.max() > 1
    assert_same_clusters(first.labels_[order], second.labels_)
    np.testing.assert_array_equal(first.probabilities_[order], second.probabilities_)


def test_duplicates_and_ties():
    got = ours.HDBSCAN(3, 2).fit([[0]] * 3 + [[9]] * 3)
    assert (got.labels_.tolist(), got.probabilities_.tolist()) == ([0] * 3 + [1] * 3, [1] * 6)
    line = np.array([[0], [1], [2], [5], [8], [9], [10]])
    assert ours.HDBSCAN(3, 1).fit_predict(line).tolist() == [0, 0, 0, -1, 1, 1, 1]


def test_hdbscan_marks_rows_that_are_not_finite(points):
    points[3, 0], points[7, 1] = np.inf, np.nan
    got, want = fitted("HDBSCAN", points, min_samples=2)
    assert_same_clusters(got.labels_, want.labels_)
    np.testing.assert_allclose(got.probabilities_, want.probabilities_)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("parameters", [{}, {"tol": 0}, {"tol": 0.1}, {"max_iter": 2}], ids=str)
def test_kmeans_from_one_start(rng, points, parameters, dtype):
    x = points.astype(dtype)
    for weights in None, rng.random(len(x)):
        got, want = fitted("KMeans", x, {"sample_weight": weights}, init=x[:8], **parameters)
        np.testing.assert_array_equal(got.labels_, want.labels_, strict=True)
        np.testing.assert_allclose(
            got.cluster_centers_, want.cluster_centers_, atol=1e-5, strict=True
        )
        assert (got.inertia_, got.n_iter_) == (pytest.approx(want.inertia_, 1e-5), want.n_iter_)
        np.testing.assert_array_equal(got.predict(x), got.labels_, strict=True)
        np.testing.assert_allclose(got.transform(x), want.transform(x), atol=1e-4, strict=True)
        assert got.score(x, None, weights) == pytest.approx(-want.inertia_, 1e-5)


def test_the_start_is_as_good_as_scikit_learns():
    x = make_blobs(1500, 8, centers=40, random_state=0)[0]
    runs = [fitted("KMeans", x, n_clusters=40, max_iter=1, random_state=seed) for seed in range(20)]
    got, want = np.mean([[each.inertia_ for each in run] for run in runs], 0)
    assert got < 1.1 * want
    assert (
        ours.KMeans(40, init="random", n_init=1, max_iter=1, random_state=0).fit(x).inertia_
        > 2 * want
    )


@pytest.mark.parametrize("scale", [1e-30, 1e25])
def test_the_start_finds_clusters_at_any_scale(scale):
    x, labels = make_blobs(200, 3, centers=7, cluster_std=0.01, random_state=0)
    got = ours.KMeans(7, random_state=0).fit_predict((x * scale).astype(np.float32))
    assert_same_clusters(got, labels)


def test_fewer_places_than_clusters():
    with pytest.warns(ConvergenceWarning, match=r"distinct clusters \(2\)"):
        assert ours.KMeans(3).fit([[0], [0], [0], [6], [6]]).inertia_ == 0


@pytest.mark.slow
def test_kmeans_on_a_cluster_of_workers(rng, points):
    lazy, weights = da.from_array(points, (90, 2)), rng.random(len(points))
    start = np.concatenate([points[:5], [[99, 99, 99]]])
    want = ours.KMeans(6, init=start).fit(points, sample_weight=weights)
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as workers, Client(workers):
        got = clone(want).fit(lazy, sample_weight=weights)
        np.testing.assert_array_equal(got.labels_.compute(), want.labels_, strict=True)
    np.testing.assert_allclose(got.cluster_centers_, want.cluster_centers_, atol=1e-12)
    assert got.inertia_ == pytest.approx(want.inertia_)


def test_kmeans_of_chunks_chooses_a_start_and_names_a_bad_row(points):
    got = ours.KMeans(6, n_init=3, random_state=0).fit(da.from_array(points, 150))
    assert got.inertia_ < 1.05 * cluster.KMeans(6, n_init=3, random_state=0).fit(points).inertia_
    np.testing.assert_array_equal(got.predict(da.from_array(points, 70)), got.predict(points))
    points[333, 1] = np.nan
    for start in "k-means++", points[:6]:
        with pytest.raises(ValueError, match="row 333 of X is not finite"):
            ours.KMeans(6, init=start).fit(da.from_array(points, 150))


@pytest.mark.parametrize("estimator", [ours.DBSCAN(), ours.HDBSCAN(), ours.KMeans(random_state=0)])
def test_data_frames_clones_and_pickles(points, estimator):
    stored = pickle.dumps(clone(estimator).fit(pd.DataFrame(points, columns=list("abc"))))
    assert b"lanefold._" not in stored
    assert list(pickle.loads(stored).feature_names_in_) == list("abc")
    np.testing.assert_array_equal(
        pickle.loads(stored).labels_, clone(estimator).fit_predict(points)
    )


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (ours.DBSCAN(0), "eps must be"),
        (ours.DBSCAN(min_samples=0), "min_samples must be"),
        (ours.HDBSCAN(1), "min_cluster_size must be 2 or more"),
        (ours.HDBSCAN(9), r"min_samples \(9\) must be at most the 4"),
        (ours.HDBSCAN(2, cluster_selection_method="top"), "cluster_selection_method must be"),
        (ours.HDBSCAN(2, metric="precomputed"), "must be symmetric"),
        (ours.KMeans(5), "n_samples=4 should be >= n_clusters=5"),
        (ours.KMeans(2, init="far"), "init must be"),
        (ours.KMeans(2, init=np.eye(2)), r"init must have shape \(2, 4\)"),
        (ours.KMeans(2, tol=-1), "tol must be"),
    ],
)
def test_bad_parameters(estimator, message):
    with pytest.raises(ValueError, match=message):
        estimator.fit(np.tri(4))
