"""`spanning_tree`, `dbscan` and `kmeans` against plain references on the matrix of cdist."""

import numpy as np
import pytest
import support
from layouts import LAYOUTS
from oracle import assert_same_bits
from scipy.sparse.csgraph import connected_components
from search_support import KINDS, METRICS, draw_points, methods
from support import DTYPES

import lanefold as lf

pytestmark = pytest.mark.cpu_only

SYMMETRIC = [name for name in METRICS if name not in ("squares", "formula", "inner")]
FINITE = [kind for kind in KINDS if kind != "specials"]
CALLS = {
    "spanning_tree": lambda x, **more: lf.spanning_tree(x, min_samples=3, **more),
    "dbscan": lambda x, **more: lf.dbscan(x, 0.11, 4, **more),
    "kmeans": lambda x, **more: lf.kmeans(x, x[:30], iterations=9, **more),
}
every_call = pytest.mark.parametrize("name", CALLS)


def matrix_of(x, p=2):
    computed = np.float64 if x.dtype == np.float64 else np.float32
    return lf.cdist(*[x.astype(computed)] * 2, p)


def reachabilities(matrix, min_samples):
    if min_samples == 1:
        return matrix
    others = np.where(np.eye(len(matrix), dtype=bool), -np.inf, matrix)
    cores = np.sort(others, 1)[:, min_samples - 1]
    return np.maximum(matrix, np.maximum.outer(cores, cores))


def prim(matrix):
    left, lightest, weights = np.arange(1, len(matrix)), matrix[0, 1:], []
    while len(left):
        place = lightest.argmin()
        weights.append(lightest[place])
        lightest = np.delete(np.minimum(lightest, matrix[left[place], left]), place)
        left = np.delete(left, place)
    return np.sort(np.array(weights, matrix.dtype))


def assert_tree(found, matrix, weights, label=""):
    i, j = found.edges.T
    assert (i < j).all(), label
    joined = np.zeros(matrix.shape, bool)
    joined[i, j] = True
    assert connected_components(joined, directed=False)[0] == 1, label
    np.testing.assert_array_equal(matrix[i, j], weights, label)
    with np.errstate(over="ignore"):
        assert_same_bits(found.distances, weights.astype(found.distances.dtype), label)


def plain_dbscan(is_near, min_samples, weights):
    is_core = is_near @ weights >= min_samples
    labels, count = np.full(len(is_near), -1), 0
    for start in np.flatnonzero(is_core):
        if labels[start] >= 0:
            continue
        reached = np.arange(len(is_near)) == start
        while reached.any():
            labels[reached] = count
            reached = is_near[reached & is_core].any(0) & (labels < 0)
        count += 1
    return labels, is_core


def drawn(name, kind):
    rng = np.random.default_rng([*name.encode(), *kind.encode()])
    make, others = METRICS[name]
    support.use_target(rng.choice(support.targets()))
    features = 2 if name == "haversine" else rng.choice([1, 2, 3, 3, 5, 20, 70])
    x = draw_points(rng, kind, rng.choice([2, 9, 65, 300, 700]), features, rng.choice(DTYPES))
    x[~np.isfinite(x.astype(float))] = 1
    return rng, x, make(rng, features).get("p", 2), methods(others)


@pytest.mark.sampled
@pytest.mark.parametrize("kind", FINITE)
@pytest.mark.parametrize("name", SYMMETRIC)
def test_a_tree_has_the_weights_of_prims(name, kind):
    rng, x, p, served = drawn(name, kind)
    if np.isnan(matrix := matrix_of(x, p)).any():
        x, matrix = x[:1], matrix[:1, :1]
    samples = min(rng.choice([1, 1, 2, 5, 40]), len(x))
    matrix = reachabilities(matrix, samples)
    weights = prim(matrix)
    for method in served:
        found = lf.spanning_tree(x, p, min_samples=samples, method=method)
        assert_tree(found, matrix, weights, f"{method} {x.shape} {x.dtype} {samples}")


@pytest.mark.sampled
@pytest.mark.parametrize("kind", FINITE)
@pytest.mark.parametrize("name", SYMMETRIC)
def test_dense_clusters_are_those_of_a_plain_search(name, kind):
    rng, x, p, served = drawn(name, kind)
    matrix = lf.cdist(x, x, p).astype(float)
    r = np.quantile(np.nan_to_num(matrix, posinf=0), rng.choice([0.01, 0.05, 0.5]), method="lower")
    samples = rng.choice([1, 3, 8, 30])
    weights = [None, rng.integers(8, size=len(x)) / 4, rng.integers(-1, 4, len(x))][rng.integers(3)]
    wanted = plain_dbscan(matrix <= r, samples, np.ones(len(x)) if weights is None else weights)
    for method in served:
        found = lf.dbscan(x, r, samples, p, weights=weights, method=method)
        np.testing.assert_array_equal(found, wanted, f"{method} {x.shape} {x.dtype} {samples}")


@pytest.mark.sampled
@pytest.mark.parametrize("features", [2, 8, 40])
@pytest.mark.parametrize("samples", [1, 6])
def test_far_clusters_of_unlike_densities(rng, features, samples):
    centres = rng.integers(12, size=2500)
    x = rng.normal(size=(2500, features)) * 0.7 ** centres[:, None]
    x = (x + 9 * rng.normal(size=(12, features))[centres]).astype(np.float32)
    matrix = matrix_of(x)
    reach = reachabilities(matrix, samples)
    weights, r = prim(reach), np.quantile(matrix, 0.03)
    wanted = plain_dbscan(matrix <= r, samples, np.ones(len(x)))
    for method in methods():
        assert_tree(lf.spanning_tree(x, min_samples=samples, method=method), reach, weights, method)
        np.testing.assert_array_equal(lf.dbscan(x, r, samples, method=method), wanted, method)


def test_an_edge_of_length_zero_stays():
    assert lf.spanning_tree([[0], [0], [3]]).distances.tolist() == [0, 3]


def test_negative_distances(rng):
    x = rng.normal(size=(200, 20))
    matrix = matrix_of(x, "inner")
    for method in methods(["screen"]):
        assert_tree(lf.spanning_tree(x, "inner", method=method), matrix, prim(matrix), method)


@pytest.mark.large
@pytest.mark.parametrize("spread", [0, 1])
def test_points_that_are_all_near_each_other(rng, spread):
    x = spread * rng.random((200_000, 3), np.float32)
    labels, is_core = lf.dbscan(x, 2)
    assert is_core.all()
    assert not labels.any()
    assert lf.spanning_tree(x, min_samples=3).distances.max() <= spread / 10


def test_weights_that_add_up_to_min_samples():
    assert lf.dbscan(np.zeros((10, 1)), 1, 1, weights=[0.1] * 10).is_core.all()
    assert not lf.dbscan(np.zeros((9, 1)), 1, 1, weights=[0.1] * 9).is_core.any()


def plain_step(x, centres, weights):
    """The means in extended precision, where no cluster is empty."""
    labels, sums = lf.knn(x, centres, 1).indices[:, 0], np.zeros(centres.shape, np.longdouble)
    np.add.at(sums, labels, weights[:, None] * x.astype(np.longdouble))
    with np.errstate(invalid="ignore"):
        return sums / np.bincount(labels, weights, len(centres))[:, None]


@pytest.mark.sampled
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.float16])
@pytest.mark.parametrize("kind", ["normal", "clusters", "lattice", "far", "line", "tiny"])
@pytest.mark.parametrize(("features", "count"), [(2, 7), (3, 90), (20, 70), (40, 140)])
def test_each_step_moves_to_the_means_of_exact_labels(rng, features, count, kind, dtype):
    x = draw_points(rng, kind, 1200, features, dtype)
    weights = rng.integers(1, 5, len(x)) if kind == "clusters" else None
    method = rng.choice(methods())
    before = start = np.unique(x[:count], axis=0)
    for steps in range(1, 9):
        found = lf.kmeans(x, start, iterations=steps, weights=weights, method=method)
        _, labels = lf.knn(x, found.centres, 1)
        np.testing.assert_array_equal(found.labels, labels[:, 0])
        each = np.ones(len(x)) if weights is None else weights
        squares = ((x.astype(np.longdouble) - found.centres[found.labels]) ** 2).sum(1)
        np.testing.assert_allclose(found.inertia, (each @ squares).astype(float), 1e-12, 1e-300)
        if not np.isnan(means := plain_step(x, before, each)).any():
            error = 2 * np.spacing(abs(x).max()).astype(float)
            assert abs(found.centres - means).max() <= error
        before = found.centres


def test_integers_too_long_for_float64_keep_their_digits():
    x = 2**60 + np.array([[0], [1], [5], [7]])
    assert lf.spanning_tree(x).distances.tolist() == [1, 2, 4]
    assert lf.dbscan(x, 2, 2).labels.tolist() == [0, 0, 1, 1]


def test_more_centres_than_places():
    centres, _, inertia = lf.kmeans([[0], [0], [0], [6], [6]], [[0], [6], [100]])
    assert inertia == 0
    assert np.isfinite(centres).all()


def test_an_empty_cluster_takes_the_farthest_point():
    assert lf.kmeans([[0], [8]], [[0], [100]], weights=[1, 0.25]).centres.tolist() == [[0], [8]]
    assert lf.kmeans([[0], [2], [9]], [[0], [100]], iterations=1).centres.tolist() == [[1], [9]]


def test_a_tolerance_stops_early_and_no_iteration_only_labels(rng):
    x = rng.random((500, 2))
    np.testing.assert_array_equal(lf.kmeans(x, x[:9], iterations=0).centres, x[:9])
    first = lf.kmeans(x, x[:9], iterations=1).centres
    share = ((first - x[:9]) ** 2).sum() / x.var(0).mean()
    np.testing.assert_array_equal(lf.kmeans(x, x[:9], tolerance=share * 1.01).centres, first)
    assert (lf.kmeans(x, x[:9], tolerance=share * 0.99).centres != first).any()


@every_call
@pytest.mark.parametrize("shape", [(30_000, 3), (3000, 48)])
def test_threads_change_no_bit(rng, name, shape):
    x = np.round(rng.normal(size=shape) * 9).astype(np.float32) / (3 * shape[1] ** 1.5)
    results = []
    for threads in 1, 3:
        lf.set_num_threads(threads)
        results.append([np.asarray(found).tobytes() for found in CALLS[name](x)])
    assert results[0] == results[1]


@every_call
@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout(rng, name, layout):
    x = rng.random((400, 3), np.float32)
    for method in methods():
        found = CALLS[name](layout(x), method=method), CALLS[name](x, method=method)
        for got, wanted in zip(*found, strict=True):
            np.testing.assert_array_equal(got, wanted)


@every_call
def test_tensors_give_tensors(rng, name):
    torch = pytest.importorskip("torch")
    x = rng.random((99, 3), np.float32)
    found = CALLS[name](torch.tensor(x, requires_grad=True))
    for got, wanted in zip(found, CALLS[name](x), strict=True):
        np.testing.assert_array_equal(got.numpy(), wanted)


def test_no_rows_one_row_and_no_features():
    for shape in (0, 3), (1, 3), (4, 0):
        edges = max(shape[0] - 1, 0)
        assert lf.spanning_tree(np.ones(shape)).distances.tolist() == [0] * edges
        assert lf.dbscan(np.ones(shape), 1, 1).labels.tolist() == [0] * shape[0]
    assert lf.kmeans(np.ones((4, 0)), np.ones((2, 0))).labels.tolist() == [0] * 4


@every_call
def test_progress_rises_to_the_total_and_can_stop_a_call(rng, name):
    x, reports = rng.random((2000, 30), np.float32), []
    while len(reports) < 3:
        x, reports = rng.random((2 * len(x), 30), np.float32), []
        CALLS[name](x, method="brute", progress=lambda *report, seen=reports: seen.append(report))
    assert reports == sorted(reports)
    assert reports[-1][0] == reports[-1][1] > reports[-2][0]
    with pytest.raises(ZeroDivisionError):
        CALLS[name](x, method="brute", progress=lambda done, total: 1 / (done == total))


@every_call
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_row_that_is_not_finite_is_named(rng, name, value):
    x = rng.random((9000, 3))
    x[[4321, 8000], 1] = value
    with pytest.raises(ValueError, match=f"^{name}: row 4321 of x is not finite"):
        CALLS[name](x)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: lf.spanning_tree(x[0]), r"x must have shape \(N, M\)"),
        (lambda x: lf.spanning_tree(x, min_samples=0), "min_samples must be 1 or more"),
        (lambda x: lf.spanning_tree(x, min_samples=5), "at most the 4 rows"),
        (lambda x: lf.spanning_tree(x, method="grid"), "method"),
        (lambda x: lf.spanning_tree(x, "canberra", method="tree"), "cannot serve"),
        (lambda x: lf.spanning_tree(x * [[1], [1], [0], [1]], "cosine"), "row 2 of x cannot be"),
        (lambda x: lf.dbscan(x, -1), "r must"),
        (lambda x: lf.dbscan(x, np.nan), "r must"),
        (lambda x: lf.dbscan(x, 1, weights=[1, 2]), r"weights must have shape \(4,\)"),
        (lambda x: lf.dbscan(x, 1, weights=[1, 2, np.nan, 1]), r"weights\[2\] must be finite"),
        (lambda x: lf.kmeans(x[:2], x), "one for each of the 2 rows of x, got 4"),
        (lambda x: lf.kmeans(x, x[:0]), "from 1 centre"),
        (lambda x: lf.kmeans(x, x[:, :2]), r"centres must have shape \(K, 4\)"),
        (lambda x: lf.kmeans(x, x + np.nan), "row 0 of centres is not finite"),
        (lambda x: lf.kmeans(x, x, iterations=-1), "iterations must be 0 or more"),
        (lambda x: lf.kmeans(x, x, tolerance=np.nan), "tolerance must be 0 or more"),
        (lambda x: lf.kmeans(x, x, weights=[1, -1, 1, 1]), r"weights\[1\] must be finite and 0"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call(np.eye(4))
