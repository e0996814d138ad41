"""The neighbour searches of lanefold.sklearn against scikit-learn, and what all classes share."""

import inspect
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import clone, cluster, config_context, metrics, neighbors
from sklearn.cluster import DBSCAN
from sklearn.datasets import make_blobs
from sklearn.exceptions import NotFittedError
from sklearn.manifold import TSNE, Isomap
from sklearn.metrics import DistanceMetric
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import lanefold as lf
from lanefold import sklearn as ours

CLASSES = [name for name in ours.__all__ if name[0].isupper()]
each_class = pytest.mark.parametrize("name", CLASSES)
each_search = pytest.mark.parametrize(
    "name", ["KNeighborsTransformer", "NearestNeighbors", "RadiusNeighborsTransformer"]
)


def original(name):
    return next(getattr(x, name) for x in (neighbors, cluster, metrics) if hasattr(x, name))


def both(name, **parameters):
    return [kind(**parameters) for kind in (getattr(ours, name), original(name))]


def assert_same_graph(got, want):
    assert (type(got), got.shape, got.dtype) == (type(want), want.shape, want.dtype)
    got, want = got.sorted_indices(), want.sorted_indices()
    np.testing.assert_array_equal(got.indptr, want.indptr)
    np.testing.assert_array_equal(got.indices, want.indices)
    np.testing.assert_allclose(got.data, want.data, rtol=1e-9, atol=1e-7)


def failed_checks(estimator):
    results = check_estimator(estimator, on_skip=None, on_fail=None)
    assert len(results) > 30
    return {x["check_name"]: x["exception"] for x in results if x["status"] == "failed"}


@each_class
@pytest.mark.filterwarnings("ignore")
def test_check_estimator(name):
    failed = failed_checks(getattr(ours, name)())
    for excused in failed_checks(original(name)()) if failed else ():
        failed.pop(excused, None)
    assert not failed


@pytest.mark.parametrize("name", ours.__all__)
def test_parameters_are_scikit_learns(name):
    first, second = (
        [(x.name, x.kind, x.default) for x in inspect.signature(kind).parameters.values()]
        for kind in (getattr(ours, name), original(name))
    )
    assert first == second


@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"p": 1},
        {"p": 3, "metric_params": {"w": np.array([1, 0.5])}},
        *({"metric": name} for name in ("l1", "chebyshev", "cosine", "canberra", "haversine")),
        {"metric": "sqeuclidean"},
        {"metric": "seuclidean", "metric_params": {"V": np.array([1, 2.0])}},
        {"metric": "mahalanobis", "metric_params": {"VI": np.array([[2, 1], [1, 2.0]])}},
        {"metric": "mahalanobis", "metric_params": {"V": np.array([[2, 1], [1, 2.0]])}},
        {"metric": lambda u, v, a: abs(u - v).sum() * a, "metric_params": {"a": 0.5}},
    ],
    ids=lambda parameters: str(parameters).partition(" at 0x")[0],
)
def test_searches(rng, parameters):
    points, queries = rng.random((60, 2)), rng.random((20, 2))
    got, want = (x.fit(points) for x in both("NearestNeighbors", radius=0.2, **parameters))
    assert got.effective_metric_ == want.effective_metric_
    for x in queries, None:
        np.testing.assert_allclose(got.kneighbors(x), want.kneighbors(x), atol=1e-12)
        np.testing.assert_array_equal(got.kneighbors(x, 2, False), want.kneighbors(x, 2, False))
        found = [search.radius_neighbors(x, sort_results=True) for search in (got, want)]
        for first, second in zip(*found, strict=True):
            assert (first.dtype, first.shape) == (second.dtype, second.shape)
            np.testing.assert_allclose(np.concatenate(first), np.concatenate(second), atol=1e-12)
        for mode in "connectivity", "distance":
            for method in "kneighbors_graph", "radius_neighbors_graph":
                assert_same_graph(*(getattr(s, method)(x, mode=mode) for s in (got, want)))


@pytest.mark.parametrize("interface", ["spmatrix", "sparray"])
@pytest.mark.parametrize("mode", ["connectivity", "distance"])
@pytest.mark.parametrize("name", ["KNeighborsTransformer", "RadiusNeighborsTransformer"])
def test_graphs_keep_their_zeros(rng, name, mode, interface):
    points = 4 * rng.random((50, 3), np.float32)
    with config_context(sparse_interface=interface):
        got, want = (x.fit_transform(points) for x in both(name, mode=mode))
    assert_same_graph(got, want)
    assert np.count_nonzero(got.data == 0) == (50 if mode == "distance" else 0)


@pytest.mark.parametrize(
    ("name", "keywords"),
    [
        ("manhattan", {}),
        ("minkowski", {"p": 3, "w": np.array([1, 0.5])}),
        ("seuclidean", {"V": np.array([1, 2.0])}),
        ("mahalanobis", {"VI": np.array([[2, 1], [1, 2.0]])}),
        ("pyfunc", {"func": lambda u, v: abs(u - v).max()}),
    ],
)
def test_a_distance_metric(rng, name, keywords):
    metric, points = DistanceMetric.get_metric(name, **keywords), rng.random((30, 2))
    got = ours.NearestNeighbors(metric=metric).fit(points).kneighbors(points)[0]
    np.testing.assert_allclose(got, np.sort(metric.pairwise(points))[:, :5])


def test_a_radius_for_each_query(rng):
    points, radii = rng.random((50, 2)), rng.random(50) / 3
    got, want = (x.fit(points) for x in both("NearestNeighbors", algorithm="kd_tree"))
    assert_same_graph(*(x.radius_neighbors_graph(points, radii) for x in (got, want)))


@pytest.mark.parametrize("given", ["matrix", "graph", "tree", "theirs", "ours"])
def test_fitting_on_distances_trees_and_estimators(rng, given):
    points = rng.random((40, 3))
    want = neighbors.NearestNeighbors(radius=0.4).fit(points)
    fitted_on = {
        "matrix": lf.cdist(points, points),
        "graph": neighbors.KNeighborsTransformer(n_neighbors=39).fit_transform(points),
        "tree": neighbors.KDTree(points),
        "theirs": want,
        "ours": ours.NearestNeighbors().fit(points),
    }[given]
    metric = "precomputed" if given in ("matrix", "graph") else "minkowski"
    got = ours.NearestNeighbors(radius=0.4, metric=metric).fit(fitted_on)
    for method in "kneighbors_graph", "radius_neighbors_graph":
        assert_same_graph(*(getattr(x, method)(mode="distance") for x in (got, want)))


@pytest.mark.parametrize("include_self", [False, True, "auto"])
@pytest.mark.parametrize("mode", ["connectivity", "distance"])
def test_the_functions_for_graphs(rng, mode, include_self):
    points, options = rng.random((40, 3)), {"mode": mode, "include_self": include_self, "p": 1}
    for name, size in ("kneighbors_graph", 3), ("radius_neighbors_graph", 0.5):
        assert_same_graph(*(getattr(x, name)(points, size, **options) for x in (ours, neighbors)))


@pytest.mark.parametrize("weights", ["uniform", "distance", lambda d: np.exp(-d)])
@pytest.mark.parametrize("outputs", [(), (2,)])
def test_predictions(rng, outputs, weights):
    points, targets = rng.random((90, 3)), rng.integers(4, size=(90, *outputs))
    queries = np.concatenate([points[:5], rng.random((30, 3))])
    got, want = (x.fit(points, targets) for x in both("KNeighborsRegressor", weights=weights))
    for x in queries, None:
        np.testing.assert_allclose(got.predict(x), want.predict(x))
    names = np.array(list("abcd"))[targets]
    got, want = (x.fit(points, names) for x in both("KNeighborsClassifier", weights=weights))
    for x in queries, None:
        np.testing.assert_array_equal(got.predict(x), want.predict(x))
        np.testing.assert_allclose(got.predict_proba(x), want.predict_proba(x))


def test_duplicates_are_neighbours_at_distance_zero():
    graph = (
        ours.NearestNeighbors(radius=0).fit([[1], [1], [2]]).radius_neighbors_graph(mode="distance")
    )
    assert (graph.data.tolist(), graph.indices.tolist()) == ([0, 0], [1, 0])


def test_a_zero_row_is_at_a_right_angle_to_all():
    points = np.array([[0.0, 0], [1, 2], [0, 0], [2, 1]])
    got, want = (x.fit(points) for x in both("NearestNeighbors", n_neighbors=3, metric="cosine"))
    # Given the very array that it was fitted on, scikit-learn sets the diagonal to 0.
    for x in points.copy(), None:
        np.testing.assert_allclose(got.kneighbors(x)[0], want.kneighbors(x)[0], atol=1e-15)


def test_the_fitted_metric_holds_until_the_next_fit(rng):
    search = ours.NearestNeighbors().fit(rng.random((14, 3)))
    want = search.kneighbors()
    np.testing.assert_array_equal(search.set_params(metric="cosine").kneighbors(), want)


def test_missing_values_and_lanefolds_own_metrics(rng):
    points = np.where(rng.random((30, 6)) < 0.1, np.nan, rng.random((30, 6)))
    got, want = (
        x.fit(points).kneighbors() for x in both("NearestNeighbors", metric="nan_euclidean")
    )
    np.testing.assert_allclose(got, want, atol=1e-12)
    ring = clone(ours.NearestNeighbors(n_neighbors=1, metric=lf.metrics.periodic(10)))
    assert ring.fit([[1], [6]]).kneighbors([[9]])[0] == 2


@each_search
def test_data_frames_clones_and_pickles(rng, name):
    frame = pd.DataFrame({"a": rng.random(30), "b": pd.array(range(30), "Int64")})
    fitted = getattr(ours, name)(metric="cityblock").fit(frame)
    method = "radius_neighbors_graph" if name.startswith("Radius") else "kneighbors_graph"
    want = getattr(both(name, metric="cityblock")[1].fit(frame), method)(frame)
    for copy in pickle.loads(pickle.dumps(fitted)), clone(fitted).fit(frame):
        assert list(copy.feature_names_in_) == ["a", "b"]
        assert_same_graph(getattr(copy, method)(frame), want)
    with pytest.raises(ValueError, match="feature names"):
        getattr(fitted, method)(frame[["b", "a"]])
    with pytest.raises(NotFittedError):
        getattr(clone(fitted), method)(frame)


@pytest.mark.parametrize(
    ("name", "parameters", "last"),
    [
        ("KNeighborsTransformer", {}, neighbors.KNeighborsClassifier(metric="precomputed")),
        ("RadiusNeighborsTransformer", {"radius": 1.5}, DBSCAN(1.5, metric="precomputed")),
        (
            "KNeighborsTransformer",
            {"n_neighbors": 40},
            Isomap(n_neighbors=40, metric="precomputed", eigen_solver="dense"),
        ),
        (
            "KNeighborsTransformer",
            {"n_neighbors": 16},
            TSNE(perplexity=5, metric="precomputed", init="random", max_iter=250, random_state=0),
        ),
    ],
    ids=lambda x: type(x).__name__,
)
def test_pipelines(name, parameters, last):
    points, labels = make_blobs(90, 4, random_state=0)

    def result(first):
        pipeline = make_pipeline(first, clone(last))
        if hasattr(last, "predict"):
            return pipeline.fit(points[::2], labels[::2]).predict(points[1::2])
        return (pipeline.fit_predict if hasattr(last, "fit_predict") else pipeline.fit_transform)(
            points
        )

    np.testing.assert_allclose(*map(result, both(name, **parameters)), atol=1e-4)


@pytest.mark.parametrize(
    ("parameters", "error", "message"),
    [
        ({"metric": "nearby"}, ValueError, "metric must be a formula or one of"),
        ({"metric": "seuclidean"}, ValueError, "needs V in metric_params"),
        ({"metric": "nan_euclidean", "metric_params": {"squared": True}}, TypeError, "squared"),
        ({"metric_params": {"q": 1}}, TypeError, "takes no keyword 'q'"),
        ({"metric": lambda u, v: max(u - v)}, TypeError, "a formula cannot use"),
        ({"n_neighbors": 0}, ValueError, "n_neighbors must be 1 or more"),
        ({"n_neighbors": 1.5}, TypeError, "n_neighbors must be an integer"),
        ({"n_neighbors": 3}, ValueError, "must be below n_samples_fit = 3"),
        ({"radius": -1}, ValueError, "radius must be"),
        ({"algorithm": "lsh"}, ValueError, "algorithm must be one of"),
    ],
)
def test_bad_parameters(parameters, error, message):
    with pytest.raises(error, match=message):
        ours.NearestNeighbors(**parameters).fit(np.eye(3)).kneighbors()


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array])
def test_sparse_points_give_what_dense_ones_do(rng, kind, metric):
    points = rng.random((300, 9)) * (rng.random((300, 9)) < 0.35)
    labels = rng.integers(3, size=300)
    calls = [
        lambda x: ours.NearestNeighbors(metric=metric).fit(x).kneighbors()[0],
        lambda x: ours.NearestNeighbors(metric=metric).fit(points).kneighbors(x)[0],
        lambda x: (
            ours.KNeighborsRegressor(1, metric=metric).fit(x, points[:, 0]).predict(points + 0.1)
        ),
        lambda x: ours.radius_neighbors_graph(x, 0.3, metric=metric).toarray(),
        lambda x: ours.pairwise_distances(x, points[:7], metric),
        lambda x: ours.silhouette_samples(x, labels, metric=metric),
        lambda x: ours.DBSCAN(0.2, min_samples=3, metric=metric).fit_predict(x),
        lambda x: ours.HDBSCAN(4, 1, metric=metric, store_centers="both").fit(x).centroids_,
        lambda x: ours.KMeans(5, random_state=0).fit_transform(x),
    ]
    for call in calls:
        np.testing.assert_allclose(call(kind(points)), call(points), atol=1e-9)


@each_class
def test_a_broken_sparse_matrix_is_refused(name):
    broken = sparse.csc_array(np.eye(9))
    broken.indices[3] = 10**9
    with pytest.raises(ValueError, match="sparse X is broken"):
        getattr(ours, name)().fit(broken, np.arange(9) % 2)


def test_an_estimator_that_a_release_pickled():
    stored = pickle.loads(Path(__file__).with_name("estimator_1.pickle").read_bytes())
    for fitted in stored, clone(stored).fit([[0, 0], [3, 1], [9, 0]]):
        assert [x.tolist() for x in fitted.kneighbors([[4, 0]], 2)] == [[[4, 5]], [[0, 2]]]
    assert b"lanefold._" not in pickle.dumps(stored)
