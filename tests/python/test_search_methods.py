"""No method changes a bit of a result."""

import numpy as np
import pytest
from search_support import (
    KINDS,
    METRICS,
    assert_counts,
    assert_lists,
    assert_rows,
    draw_points,
    methods,
    sorted_rows,
)
from support import DTYPES, phantom, targets, use_target

import lanefold as lf

pytestmark = pytest.mark.cpu_only
SEARCHES = "knn", "radius", "count_within"


@pytest.fixture
def avx2():
    """The choice of a method depends on the instruction set."""
    if "avx2" not in targets():
        pytest.skip("it needs AVX2")
    use_target("avx2")


def check_drawn_case(rng, name, kind):
    make, served = METRICS[name]
    features = 2 if name == "haversine" else rng.choice([1, 2, 3, 5, 17, 40, 131])
    dtype = DTYPES[rng.choice([0, 1, 2, 2, 2, 3, 3])]
    x2 = draw_points(rng, kind, rng.choice([3, 40, 300, 1100]), features, dtype)
    is_self = len(x2) < 500 and rng.random() < 0.4
    other = kind if rng.random() < 0.8 else rng.choice(KINDS)
    x1 = x2 if is_self else draw_points(rng, other, rng.choice([1, 7, 70]), features, dtype)
    metric, skips = make(rng, features), {"exclude_self": is_self and rng.random() < 0.5}
    k = min(rng.choice([1, 2, 8, 70, 290]), len(x2) - 1)
    rows = sorted_rows(x1, x2, **skips, **metric)
    # A distance that cdist gave, so that pairs lie on the boundary.
    r = float(np.nan_to_num(rows[0][0][k - 1], posinf=np.inf, neginf=-np.inf))
    near = sorted_rows(x1, x2, limit=r, **skips, **metric)
    use = {**skips, **metric}
    for method in methods(served):
        label = f"{method} {name} {kind} {other} {dtype} {x1.shape} {x2.shape} k={k} r={r} {use}"
        assert_lists(lf.knn(x1, x2, k, method=method, **use), rows, k, label)
        assert_rows(lf.radius(x1, x2, r, method=method, **use), near, label)
        assert_counts(lf.count_within(x1, x2, r, method=method, **use), near, label)
        index = lf.Index(x2, method=method, **metric)
        assert_counts(index.count_within(x1, r, **skips), near, label)
        capped = index.knn(x1, k + 3, max_distance=r, **skips) if r < np.inf else None
        if capped is not None:
            assert_lists(capped, near, k + 3, label)
        assert_rows(index.radius(x1, r, **skips), near, label)


@pytest.mark.sampled
@pytest.mark.parametrize("name", METRICS)
def test_every_method_gives_a_stable_sort_of_cdist(name):
    for seed, kind in enumerate(KINDS * (4 if name == "l2" else 1)):
        rng = np.random.default_rng([seed, len(name)])
        use_target(rng.choice([*targets(), targets()[-1]]))
        lf.set_num_threads(int(rng.choice([1, 2, 5])))
        check_drawn_case(rng, name, kind)


@pytest.mark.parametrize(
    ("shapes", "metric", "method"),
    [
        (((3000, 3), (5000, 3)), "l2", "tree"),
        (((9000, 8), (9000, 8)), "l1", "tree or brute"),
        (((300, 96), (9000, 96)), "l2", "screen"),
        (((1, 384), (4000, 384)), "cosine", "screen"),
        (((300, 96), (9000, 96)), "l1", "brute"),
        (((5, 3), (9, 3)), "l2", "brute"),
    ],
)
def test_auto_chooses_from_the_shapes(rng, avx2, shapes, metric, method):
    x1, x2 = (rng.normal(size=shape).astype(np.float32) for shape in shapes)
    plan = lf.explain(lf.knn, x1, x2, 4, metric)
    assert plan.method == method
    assert f"method     {plan.method}" in str(plan)
    found = lf.knn(x1, x2, 4, metric)
    assert_lists(lf.Neighbours(*(x[::50] for x in found)), sorted_rows(x1[::50], x2, p=metric), 4)


def test_a_tree_that_cannot_prune_gives_way(rng, avx2):
    x = rng.normal(size=(12000, 24)).astype(np.float32)
    assert lf.explain(lf.knn, x, x, 3).method.startswith("tree or ")
    found = lf.knn(x, x, 3)
    assert_lists(lf.Neighbours(*(x[::200] for x in found)), sorted_rows(x[::200], x), 3)


def test_rows_that_take_no_memory_get_no_structure():
    plan = lf.explain(lf.knn, phantom((10**6, 3)), phantom((10**9, 3)), 3)
    assert (plan.method, plan.workspace_bytes < 2**24) == ("brute", True)


def test_a_million_duplicates():
    x = (np.arange(10**6, dtype=np.float32) % 2)[:, None]
    for metric in "l2", lf.metrics.periodic(5):
        found = lf.knn(x[:200_000], x, 3, metric, method="tree")
        assert (found.indices.reshape(-1, 6) == [0, 2, 4, 1, 3, 5]).all()


@pytest.mark.parametrize(
    ("dtype", "scale", "r", "metric"),
    [
        (np.float32, 3e38, 1e30, {"p": lf.metrics.seuclidean([1e28, 1e26])}),
        (np.float64, 1.5e308, 1e250, {"p": lf.metrics.minkowski(w=[1e-200, 1e-200])}),
        (np.float64, 8e307, 1.4e154, {"p": 0.5, "root": False}),
        (np.float32, 1e20, 1e30, {}),
    ],
)
def test_steps_that_overflow_on_the_way_to_a_distance(rng, dtype, scale, r, metric):
    x = (rng.uniform(-1, 1, (200, 2)) * scale).astype(dtype)
    x[::3] /= scale
    for method in methods(["tree"] if metric.get("p") == 0.5 else ["tree", "screen"]):
        assert_rows(
            lf.radius(x, x, r, method=method, **metric), sorted_rows(x, x, limit=r, **metric)
        )
        assert_lists(lf.knn(x, x, 150, method=method, **metric), sorted_rows(x, x, **metric), 150)


def test_auto_expects_uneven_clouds_and_counts_the_cost_of_whitening(avx2):
    x, offsets = np.ones((90_000, 3), np.float32), [0, *range(50_000, 90_001, 20)]
    assert lf.explain(lf.knn, x, x, 32, offsets=(offsets, offsets)).method == "tree"
    x, metric = np.ones((30_000, 128), np.float32), lf.metrics.mahalanobis(np.eye(128))
    assert lf.explain(lf.knn, x[:1000], x, 10, metric).method == "brute"


def test_points_that_halve_a_thousand_times():
    x = np.ldexp(1.0, -np.arange(1001))[:, None]
    assert_lists(lf.knn(x, x, 3, method="tree"), sorted_rows(x, x), 3)


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("k", [1, 10, 32, 100])
def test_ordered_data(target, order, k):
    turns = np.linspace(0, 60, 5000, dtype=np.float32)[::order]
    x = np.stack([np.cos(turns), np.sin(turns), np.round(turns)], 1)
    for method in methods():
        assert_lists(lf.knn(x[::99], x, k, method=method), sorted_rows(x[::99], x), k, method)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"metric": "canberra", "method": "tree"}, "tree cannot serve the metric canberra"),
        ({"metric": "inner", "method": "tree"}, "tree cannot serve the metric inner"),
        ({"p": 1, "method": "screen"}, "screen cannot serve the metric l1"),
        ({"method": "kd"}, "method must be auto, brute, tree or screen, got 'kd'"),
    ],
)
def test_a_method_that_cannot_serve_is_refused(keywords, message):
    x = np.ones((3, 2))
    for name, arguments in ({"Index": (x,)} | dict.fromkeys(SEARCHES, (x, x, 1))).items():
        with pytest.raises(ValueError, match=f"^{name}: .*{message}"):
            getattr(lf, name)(*arguments, **keywords)


@pytest.mark.cpu_only
@pytest.mark.parametrize("metric", ["packed_hamming", "packed_jaccard"])
@pytest.mark.parametrize("length", [1, 7, 8, 48, 64, 75])
def test_packed_rows_are_counted_where_they_lie(rng, target, length, metric):
    x = np.packbits(rng.random((3000, 8 * length)) < rng.choice([0, 0.05, 0.5], (3000, 1)), 1)
    r = np.median(lf.knn(x[:9], x, 40, metric, method="brute").distances)
    for search, size in (lf.knn, 1), (lf.knn, 50), (lf.radius, r), (lf.count_within, r):
        found, wanted = (search(x[:9], x, size, metric, method=m) for m in ("auto", "brute"))
        for got, expected in zip(found, wanted, strict=True):
            np.testing.assert_array_equal(got, expected, strict=True)


def assert_screen_is_exact(x1, x2, metric, allowed=None):
    index, options = lf.Index(x2, metric=metric, method="screen"), {"allowed": allowed}
    nearest = lf.knn(x1, x2, 10, metric=metric, method="brute", **options)
    r = float(np.nan_to_num(nearest.distances[0, -1], posinf=np.inf, neginf=-np.inf))
    within = lf.radius(x1, x2, r, metric=metric, method="brute", **options)
    found = *index.knn(x1, 10, **options), *index.radius(x1, r, **options)
    for got, expected in zip(found, (*nearest, *within), strict=True):
        np.testing.assert_array_equal(got, expected, strict=True)
    return index


@pytest.mark.sampled
@pytest.mark.parametrize("kind", KINDS)
def test_coarse_codes_lose_no_neighbour(rng, target, kind):
    features, dtype = rng.choice([64, 69, 131]), rng.choice([np.float32, np.float64])
    x = draw_points(rng, kind, 2**21 // features + 30, features, dtype)
    if kind == "normal":  # Near a subspace, the coarse codes rule out most pairs but not all.
        x = x[:, :6] @ x[:6]
    for metric, share in ("euclidean", 1), ("cosine", 0.5), ("inner", 1), ("euclidean", 0.02):
        allowed = rng.random(len(x) - 3) < share if share < 1 else None
        index = assert_screen_is_exact(x[: rng.integers(1, 4)], x[3:], metric, allowed)
        assert 1.5 * x.size < index.nbytes - x.nbytes < 1.5 * x.size + 40 * len(x)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
@pytest.mark.parametrize("features", [3, 16, 70, 133])
def test_bytes_are_their_own_codes(rng, target, dtype, features):
    for values in np.arange(256), [0, 255], [127, 128], [0, 0, 0, 1]:
        x = rng.choice(values, (1500, features)).astype(dtype)
        x[7] = 0
        for metric in "euclidean", "cosine", "inner":
            queries = x[:1], x[:21], rng.normal(x[:5], 9).astype(np.float32)
            sizes = [assert_screen_is_exact(x1, x, metric).nbytes for x1 in queries]
            assert max(sizes) < x.nbytes + 18 * len(x)
