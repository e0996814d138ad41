"""radius, max_distance and clouds of different sizes, on every back end."""

import numpy as np
import pytest
import support
from oracle import assert_same_bits
from search_support import (
    assert_counts,
    assert_lists,
    assert_rows,
    draw_points,
    methods,
    sorted_rows,
)
from support import DTYPES, every_dtype, phantom

import lanefold as lf


def check(x1, x2, k, r, allowed=True, clouds=None, **options):
    clouds = clouds or {}
    near = sorted_rows(x1, x2, allowed, r, **options)
    for method in methods():
        keywords = {"method": method, **clouds, **options}
        assert_rows(lf.radius(x1, x2, r, **keywords), near, method)
        assert_lists(lf.knn(x1, x2, k, max_distance=r, **keywords), near, k, method)
        counts = lf.count_within(x1, x2, r, **keywords)
        assert counts.shape == lf.knn(x1, x2, 0, **keywords).indices.shape[:-1]
        assert_counts(counts, near, method)
        if clouds:
            assert_lists(
                lf.knn(x1, x2, k, **keywords), sorted_rows(x1, x2, allowed, **options), k, method
            )


@every_dtype
@pytest.mark.parametrize("kind", ["lattice", "specials"])
def test_radius_and_max_distance(rng, dtype, kind):
    x = draw_points(rng, kind, 50, 3, dtype)
    check(x[:9], x, 60, 2.0)
    check(x, x, 2, 0.0, exclude_self=True)


@pytest.mark.parametrize(
    "shapes",
    [
        ((2, 3, 5, 2), (3, 40, 2)),
        ((5, 2), (2, 1, 40, 2)),
        ((2, 2), (3000, 2)),
        ((300, 1), (3, 1)),
        ((0, 2), (4, 2)),
        ((4, 2), (0, 2)),
        ((0, 4, 2), (4, 2)),
        ((3, 0), (4, 0)),
    ],
    ids=str,
)
def test_shapes(rng, shapes):
    x1, x2 = (rng.normal(size=shape) for shape in shapes)
    check(x1, x2, 5, 1.5)


def test_a_subnormal_distance_that_rounds_down_to_r():
    unit = np.float32(2.0**-149)
    x1, x2 = np.zeros((1, 2), np.float32), np.float32([[2, 3]]) * unit
    r = float(lf.cdist(x1, x2, 0.25)[0, 0])
    assert lf.count_within(x1, x2, r, 0.25).tolist() == [1]


def test_few_rows_share_the_columns_of_short_clouds(rng):
    lf.set_num_threads(5)
    x1, x2 = rng.normal(size=(2, 1, 70)), rng.normal(size=(2, 9000, 70))
    lengths = np.array([1500, 9000])
    check(x1, x2, 3, 10.0, np.arange(9000) < lengths[:, None, None], {"lengths": (None, lengths)})


def test_layouts_integers_and_mixed_dtypes(rng):
    x = rng.integers(9, size=(4, 90)).astype(np.uint8).T[::-2]
    check(x, x, 4, 3.0)
    check(x[:5].astype(np.float32) + 0.25, x, 4, 3.0)
    found = lf.radius([[0, 0]], [[3, 4], [1, 0], [9, 9]], 5)
    assert [x.tolist() for x in found] == [[1, 5], [1, 0], [0, 2]]


def test_a_cap_keeps_the_nearest_and_r_is_in_the_compute_type():
    points = np.float32([[0.9], [0.8], [0.1], [0.2]])
    assert lf.knn([[0]], points, 2, max_distance=1).indices.tolist() == [[2, 3]]
    assert lf.radius(np.float32([[0]]), points, 0.1).indices.tolist() == [2]
    assert lf.radius(points, points, -0.0).indices.tolist() == [0, 1, 2, 3]


def test_an_infinite_radius_keeps_all_but_nan():
    x = np.array([[np.nan], [np.inf], [1.0]])
    for method in methods():
        assert lf.radius([[0.0]], x, np.inf, method=method).indices.tolist() == [2, 1]


def test_a_metric_that_can_be_negative(rng):
    x = rng.normal(size=(30, 4))
    assert_rows(lf.radius(x, x, -1, "inner"), sorted_rows(x, x, limit=-1, p="inner"))


@pytest.mark.parametrize("given", [(0, 1), (0,), (1,)], ids=str)
@pytest.mark.parametrize("exclude_self", [False, True])
def test_padding_reaches_no_result(rng, given, exclude_self):
    lengths = np.array([[[70, 0, 3], [9, 70, 41]], [[70, 5, 0], [2, 33, 70]]])
    counts = [lengths[i] if i in given else None for i in (0, 1)]
    real = [np.arange(70) < (70 + 0 * lengths[0] if n is None else n)[..., None] for n in counts]
    x1, x2 = (np.where(keep[..., None], rng.normal(size=(2, 3, 70, 3)), np.nan) for keep in real)
    allowed = real[0][..., None] & real[1][..., None, :]
    check(x1, x2, 4, 0.8, allowed, {"lengths": counts}, exclude_self=exclude_self)


def test_lengths_beside_shared_points(rng):
    x1, x2, counts = rng.normal(size=(3, 6, 2)), rng.normal(size=(50, 2)), np.array([6, 0, 2])
    check(x1, x2, 3, 0.5, (np.arange(6) < counts[:, None])[..., None], {"lengths": (counts, None)})
    check(x1, x2, 3, 0.5, np.arange(50) < counts[:, None, None], {"lengths": (None, [6, 0, 2])})


@pytest.mark.parametrize(
    "offsets",
    [
        ([0, 4, 4, 9, 90, 93], [0, 50, 60, 60, 400, 401]),
        ([0, 7], [0, 9]),
        ([0], [0]),
        (range(40), range(0, 80, 2)),
    ],
    ids=["uneven", "one", "none", "tiny"],
)
def test_packed_clouds(rng, offsets):
    first, second = (np.array(x, np.int32) for x in offsets)
    x1, x2 = rng.normal(size=(first[-1], 3)), rng.normal(size=(second[-1], 3))
    owners = [np.repeat(np.arange(len(x) - 1), np.diff(x)) for x in (first, second)]
    backwards = np.int64(second[::-1]).copy()[::-1]
    check(x1, x2, 3, 0.9, owners[0][:, None] == owners[1], {"offsets": (first, backwards)})


@pytest.mark.large
def test_many_packed_clouds_take_linear_time(rng):
    x = rng.random((600_000, 3), np.float32)
    offsets = np.arange(0, len(x) + 1, 30)
    found = lf.knn(x, x, 2, offsets=(offsets, offsets))
    padded = lf.knn(x.reshape(-1, 30, 3), x.reshape(-1, 30, 3), 2)
    assert_same_bits(found.distances, padded.distances.reshape(-1, 2))
    np.testing.assert_array_equal(
        found.indices, (padded.indices + offsets[:-1, None, None]).reshape(-1, 2)
    )


@pytest.mark.parametrize("shapes", [((9, 3), (20, 3)), ((2, 1, 5, 3), (3, 8, 3))], ids=str)
@pytest.mark.parametrize("metric", [2, "canberra"])
def test_gradients_are_those_of_cdist_on_the_kept_pairs(rng, shapes, metric):
    x1, x2 = (rng.normal(size=shape) for shape in shapes)
    matrix = lf.cdist(x1, x2, metric)
    weights = rng.normal(size=matrix.shape)
    want = lf.cdist_backward(weights * (matrix <= 1.7), x1, x2, metric)
    _, indices, starts = lf.radius(x1, x2, 1.7, metric)
    rows = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
    grad = weights.reshape(len(starts) - 1, -1)[rows, indices]
    capped = lf.knn(x1, x2, 25, metric, max_distance=1.7).indices
    of_slots = np.where(capped < 0, np.inf, np.take_along_axis(weights, capped, -1))
    for got in (
        lf.radius_backward(grad, x1, x2, indices, starts, metric),
        lf.knn_backward(of_slots, x1, x2, capped, metric),
    ):
        for ours, theirs in zip(got, want, strict=True):
            np.testing.assert_allclose(ours, theirs, 1e-12, 1e-14)


X, BATCH = np.ones((4, 2)), np.ones((2, 3, 4, 2))
GOOD = [0, 1, 4]


@pytest.mark.parametrize(
    ("x", "keywords", "error", "message"),
    [
        (
            BATCH,
            {"lengths": (None, [[1, 2, 3], [4, 5, 0]])},
            ValueError,
            r"lengths2\[1\]\[1\] must be from 0 to the 4 rows of x2, got 5",
        ),
        (
            X,
            {"lengths": (-1, None)},
            ValueError,
            "lengths1 must be from 0 to the 4 rows of x1, got -1",
        ),
        (BATCH, {"lengths": ([1, 2], None)}, ValueError, r"batch's shape \(2, 3\), got \(2,\)"),
        (BATCH, {"lengths": ([1.0], None)}, TypeError, "lengths1 must be int64"),
        (X, {"lengths": np.ones(2, int)}, TypeError, "lengths must be a pair"),
        (X, {"offsets": ([1, 2, 4], GOOD)}, ValueError, r"offsets1\[0\] must be 0, got 1"),
        (X, {"offsets": (GOOD, [0, 1, 3])}, ValueError, r"offsets2\[2\] must be the 4 rows of x2"),
        (
            X,
            {"offsets": ([0, 3, 2, 4], [0, 1, 1, 4])},
            ValueError,
            r"offsets1\[2\] must be from the entry before it, 3,",
        ),
        (X, {"offsets": ([0], [0])}, ValueError, r"offsets1\[0\] must be the 4 rows"),
        (X, {"offsets": (GOOD, [0, 4])}, ValueError, "as many clouds"),
        (X, {"offsets": (GOOD, None)}, ValueError, "both x1 and x2"),
        (X, {"offsets": (4, 4)}, ValueError, "one row number more than there are clouds"),
        (X, {"offsets": (GOOD, GOOD), "lengths": (1, 1)}, ValueError, "either padded"),
    ],
)
@pytest.mark.parametrize("name", ["knn", "radius", "count_within"])
def test_bad_clouds_are_named(name, x, keywords, error, message):
    with pytest.raises(error, match=f"^{name}: .*{message}"):
        getattr(lf, name)(x, x, 1, **keywords)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: lf.radius(X, X, np.nan), ValueError, "radius: r must not be NaN"),
        (lambda: lf.radius(X, X, -1, "cosine"), ValueError, "radius: r must be 0 or more"),
        (lambda: lf.radius(X, X, None), TypeError, "radius: r must be a real number"),
        (
            lambda: lf.knn(X, X, 1, max_distance=-1),
            ValueError,
            "knn: max_distance must be 0 or more",
        ),
        (lambda: lf.knn(X, X, -1, max_distance=1), ValueError, "knn: k must be 0 or more"),
        (
            lambda: lf.knn(X, X, 5, method="brute"),
            ValueError,
            "knn: k must be from 0 to the 4 rows",
        ),
        (
            lambda: lf.radius_backward([1.0], X, X, [0], GOOD),
            ValueError,
            r"starts must .* \(5,\), got \(3,\)",
        ),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_only_the_host_has_a_tree():
    if support.backend == "cpu":
        assert lf.explain(lf.radius, X, X, 1, method="tree").method == "tree"
    else:
        with pytest.raises(ValueError, match="tree cannot serve a CUDA device"):
            lf.radius(X, X, 1, method="tree")


@pytest.mark.cpu_only
def test_a_result_that_cannot_fit_is_counted_and_refused(rng):
    x = rng.random((10**6, 3), np.float32)
    with pytest.raises(MemoryError, match=f"^radius: the {10**12} pairs within r would take"):
        lf.radius(x, x, 2)


@pytest.mark.parametrize("name", ["knn", "radius"])
def test_progress_rises_to_the_total(name):
    x, reports = phantom((30, 2)), []
    getattr(lf, name)(x, x, 1, lengths=(9, 9), progress=lambda *counts: reports.append(counts))
    assert reports == sorted(reports)
    assert reports[-1] == (900, 900)


@pytest.mark.parametrize("dtype", DTYPES[:2], ids=str)
def test_a_16_bit_limit_tests_the_distance_that_cdist_returns(rng, dtype):
    assert lf.radius(np.zeros((1, 2), dtype), np.array([[1, 0.03]], dtype), 1).distances == [1]
    x, y = rng.normal(size=(2, 60, 2)).astype(dtype)
    for metric in "l2", "inner":
        matrix = lf.cdist(x, y, metric)
        for r in [*matrix[0, :8].astype(float), 0.3, 1, 2]:
            counts = (matrix <= np.float64(r).astype(dtype)).sum(-1)
            np.testing.assert_array_equal(np.diff(lf.radius(x, y, r, metric).starts), counts)
            found = lf.knn(x, y, 60, metric, max_distance=r)
            np.testing.assert_array_equal((found.indices >= 0).sum(-1), counts)


@pytest.mark.cpu_only
@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("metric", ["l2", "cosine", "inner"])
def test_a_screen_that_gives_way_changes_no_result(rng, metric, threads):
    lf.set_num_threads(threads)
    x = (
        rng.normal(size=(3, 64))[rng.integers(3, size=12000)] + 1e-4 * rng.normal(size=(12000, 64))
    ).astype(np.float32)
    x[::7], x[5::90], x[9::90, 3] = 0, np.nan, np.inf
    assert lf.explain(lf.knn, x[:400], x, 5, metric).method.endswith("screen")
    rows = sorted_rows(x[:400], x, p=metric)
    for found in lf.knn(x[:400], x, 5, metric), lf.Index(x, metric).knn(x[:400], 5):
        assert_lists(found, rows, 5)


@pytest.mark.sampled
@pytest.mark.cpu_only
@pytest.mark.parametrize("dtype", DTYPES[2:], ids=str)
@pytest.mark.parametrize(
    "metric",
    ["l2", "l1", "cosine", lf.metrics.periodic(1e6)],
    ids=lambda x: getattr(x, "description", x),
)
@pytest.mark.parametrize("offset", [(0, 0), (1e4, 1e4), (5e5, 5e5), (1e6, 0), (1e8, 0), (1e15, 0)])
def test_a_tree_far_from_its_data_or_among_holes(rng, dtype, metric, offset):
    x, y = (
        (rng.normal(size=(n, 3)) + far).astype(dtype)
        for n, far in zip((150, 6000), offset, strict=True)
    )
    for points in x, y:
        points[::9, 1], points[1::31, 0], points[2::31, 0] = np.nan, np.inf, -np.inf
    for limit in {}, {"max_distance": 1e300}:
        rows = sorted_rows(x, y, limit=limit.get("max_distance"), p=metric)
        assert_lists(lf.knn(x, y, 6, metric, method="tree", **limit), rows, 6)
