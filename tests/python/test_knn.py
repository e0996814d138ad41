"""knn has the bits of a stable sort of cdist, and its gradient follows the chosen pairs."""

import numpy as np
import oracle
import pytest
from records import RECORDS
from search_support import KINDS, assert_lists, draw_points, sorted_rows
from support import (
    assert_same_outputs,
    both_roots,
    compute_dtypes,
    each_target,
    every_dtype,
    every_kernel,
    phantom,
    problem,
)

import lanefold as lf


def points(rng, *shapes, dtype=np.float32):
    return [rng.standard_normal(shape).astype(dtype) for shape in shapes]


def check(x1, x2, k, **keywords):
    got = lf.knn(x1, x2, k, **keywords)
    for want, result in zip(RECORDS["knn"].expect(x1, x2, k, **keywords), got, strict=True):
        want.check(result, f"{x1.shape} {x2.shape} k={k} {keywords}")
    return got


def check_backward(g, x1, x2, index, **keywords):
    wanted = RECORDS["knn_backward"].expect(g, x1, x2, index, **keywords)
    for name in each_target():
        for want, got in zip(wanted, lf.knn_backward(g, x1, x2, index, **keywords), strict=True):
            want.check(got, f"{name} {keywords}")


@every_dtype
@every_kernel
def test_equals_a_stable_sort(rng, target, dtype, p):
    x1, x2 = points(rng, (11, 5), (83, 5), dtype=dtype)
    for k, root in [(1, True), (7, False), (83, True)]:
        check(x1, x2, k, p=p, root=root)


@pytest.mark.parametrize("p", [4, 5, 6, 7, 0.001, 50, 1000])
def test_other_powers(rng, target, p):
    check(*points(rng, (5, 9), (70, 9)), 6, p=p)


def test_every_k(rng, target):
    x1, x2 = points(rng, (3, 2), (35, 2))
    for k in range(36):
        check(x1, x2, k)


@compute_dtypes
def test_long_lists(rng, target, dtype):
    x1, x2 = points(rng, (2, 3), (2503, 3), dtype=dtype)
    for k in (1, 31, 32, 33, 64, 65, 255, 257, 1025, 2502, 2503):
        check(x1, x2, k)


@pytest.mark.parametrize("features", [1, 16, 64, 128, 600])
def test_many_features(rng, target, features):
    check(*points(rng, (21, features), (130, features)), 5)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_16_bit_types_rank_before_rounding(target, dtype):
    x2 = np.array([[1024, 3], [1024, 2], [1024, 1]], dtype)
    dist, index = lf.knn(np.zeros((1, 2), dtype), x2, 3)
    assert dist.tolist() == [[1024] * 3]
    assert index.tolist() == [[2, 1, 0]]


def test_float16_ranks_distances_that_overflow(target):
    x2 = np.float16([[60000], [50000], [40000]])
    dist, index = lf.knn(np.float16([[-60000]]), x2, 2)
    assert dist.tolist() == [[np.inf] * 2]
    assert index.tolist() == [[2, 1]]


@pytest.mark.parametrize("k", [0, 1, 9, 69])
def test_exclude_self_skips_the_position_and_not_the_value(rng, target, k):
    x, other = points(rng, (70, 3), (70, 3))
    x[40:] = x[:30]
    for x1, x2 in [(x, x), (x, other), (np.stack([x, other]), x), (x, np.stack([other, x]))]:
        _, index = check(x1, x2, k, exclude_self=True)
        assert (index != np.arange(70)[:, None]).all()


BATCHES = [((2, 3), ()), ((), (2, 3)), ((2, 1), (3,)), ((3,), (2, 1)), ((2, 1, 2), (1, 3, 2))]


@pytest.mark.parametrize(("first", "second"), BATCHES)
def test_batches_broadcast(rng, target, first, second):
    x1, x2 = points(rng, (*first, 9, 3), (*second, 17, 3))
    dist, index = check(x1, x2, 4)
    check_backward(*points(rng, dist.shape), x1, x2, index)


@pytest.mark.large
@pytest.mark.parametrize("k", [1, 10, 5000])
def test_few_queries_against_many_points(rng, target, k):
    lf.set_num_threads(4)
    x1, x2 = points(rng, (2, 16), (100003, 16))
    x2[::9973] = x1[0]  # Ties across the threads' shares.
    check(x1, x2, k)


@pytest.mark.large
def test_many_queries_and_points(rng, target):
    [x] = points(rng, (1301, 2))
    check(np.round(8 * x), np.round(8 * x), 20, exclude_self=True)


@pytest.mark.cpu_only
@pytest.mark.parametrize("queries", [1, 3])
@pytest.mark.parametrize("k", [1, 10])
def test_few_queries_use_all_threads(queries, k):
    lf.set_num_threads(8)
    assert lf.explain(lf.knn, phantom((queries, 768)), phantom((100000, 768)), k).threads == 8


@pytest.mark.parametrize("p", [0, 1, 2, np.inf])
def test_ties_go_to_the_lower_index(rng, target, p):
    x1, x2 = (rng.integers(3, size=(n, 2)).astype(np.float32) for n in (5, 1100))
    for k in (1, 40, 400):
        check(x1, x2, k, p=p)


def test_equal_points(target):
    dist, index = lf.knn(np.ones((3, 4), np.float32), np.ones((1500, 4), np.float32), 50)
    assert not dist.any()
    assert (index == np.arange(50)).all()


@every_dtype
def test_nan_goes_last_and_infinity_before_it(rng, target, dtype):
    x1, x2 = points(rng, (4, 3), (90, 3), dtype=dtype)
    x1[1, 2] = x2[:20, 0] = np.nan
    x2[50, 1] = -np.nan
    x2[[25, 89], 1] = x1[2, 1] = np.inf
    for k, p in [(1, 2), (10, np.inf), (68, 1), (75, 3), (90, 2)]:
        dist, index = check(x1, x2, k, p=p)
        assert index[1].tolist() == list(range(k))
    assert index[0, -23:].tolist() == [25, 89, *range(20), 50]
    assert np.isnan(dist[0, -21:]).all()


@pytest.mark.parametrize("features", [3, 64])
def test_far_from_the_origin(rng, target, features):
    x = (1e5 + rng.standard_normal((100, features))).astype(np.float32)
    dist, index = check(x, x, 5)
    assert not dist[:, 0].any()
    assert index[:, 0].tolist() == list(range(100))


@pytest.mark.parametrize("scale", [1e-42, 1e-25, 1e20, 5e37])
def test_any_scale(rng, target, scale):
    x1, x2 = points(rng, (5, 3), (70, 3))
    check(x1 * np.float32(scale), x2 * np.float32(scale), 6)


@pytest.mark.parametrize("k", [1, 20, 300])
def test_points_in_order_of_falling_distance(target, k):
    x2 = np.arange(3000, 0, -1, dtype=np.float32)[:, None]
    dist, index = lf.knn(np.zeros((2, 1), np.float32), x2, k)
    assert (dist == np.arange(1, k + 1)).all()
    assert (index == 2999 - np.arange(k)).all()


@pytest.mark.parametrize(
    ("k", "keywords", "error", "message"),
    [
        (-1, {}, ValueError, "k must be from 0 to the 5 rows of x2, got -1"),
        (6, {}, ValueError, "k must be from 0 to the 5 rows of x2, got 6"),
        (5, {"exclude_self": True}, ValueError, "k must be below the 5 rows of x2, got 5"),
        (2**70, {}, ValueError, r"\bk\b"),
        (2.5, {}, TypeError, r"\bk\b"),
        (None, {}, TypeError, r"\bk\b"),
        ("2", {}, TypeError, r"\bk\b"),
    ],
)
def test_bad_k(k, keywords, error, message):
    with pytest.raises(error, match=f"^knn: .*{message}"):
        lf.knn(np.ones((5, 3)), np.ones((5, 3)), k, **keywords)


@every_dtype
@every_kernel
@both_roots
def test_backward(rng, dtype, p, root):
    g, x1, x2 = points(rng, (9, 4), (9, 5), (13, 5), dtype=dtype)
    x2[0], x2[1, 0] = x1[0], x1[1, 0]
    check_backward(g, x1, x2, lf.knn(x1, x2, 4, p, root=root)[1], p=p, root=root)


def test_backward_with_every_point_is_that_of_cdist(rng, target):
    g, x1, x2 = problem(rng, (7, 3), (11, 3))
    _, index = lf.knn(x1, x2, 11)
    got = lf.knn_backward(np.take_along_axis(g, index, -1), x1, x2, index)
    oracle.assert_gradients_close(got, g, x1, x2, 2)


def test_index_may_have_any_integer_dtype(rng):
    g, x1, x2 = points(rng, (4, 2), (4, 3), (5, 3))
    index = rng.integers(5, size=(4, 2))
    want = lf.knn_backward(g, x1, x2, index)
    for other in (index.astype(np.int32), index.astype(np.uint8), index.tolist()):
        assert_same_outputs(lf.knn_backward(g, x1, x2, other), want)
    with pytest.raises(TypeError, match=r"^knn_backward: index .*float32"):
        lf.knn_backward(g, x1, x2, index.astype(np.float32))


@pytest.mark.parametrize("bad", [-2, 5, 2**32, 2**63 - 1, -(2**63)])
@pytest.mark.parametrize("p", [1, 2, 3, np.inf])
def test_index_outside_x2_spoils_only_its_row(rng, target, bad, p):
    g, x1, x2 = points(rng, (4, 2), (4, 3), (5, 3))
    index = rng.integers(5, size=(4, 2))
    without = g.copy()
    without[2, 1] = 0
    want1, want2 = lf.knn_backward(without, x1, x2, index, p)
    want1[2] = np.nan
    index[2, 1] = bad
    assert_same_outputs(lf.knn_backward(g, x1, x2, index, p), (want1, want2))


def test_index_into_no_points(target):
    g, x1, index = np.ones((2, 1)), np.ones((2, 3)), np.zeros((2, 1), np.int64)
    grad1, grad2 = lf.knn_backward(g, x1, np.ones((0, 3)), index)
    assert np.isnan(grad1).all()
    assert grad2.shape == (0, 3)


@pytest.mark.large
@every_dtype
def test_many_queries_choose_one_point(target, dtype):
    """A running sum of equal terms drifts, and in 16 bits it stalls."""
    queries = 400003
    g, x1 = np.full((queries, 1), 0.1, dtype), np.ones((queries, 1), dtype)
    _, grad2 = lf.knn_backward(g, x1, np.zeros((2, 1), dtype), np.ones((queries, 1), np.int64))
    exact = np.array([[0], [-queries]]) * g[0].astype(oracle.WIDE)
    oracle.Expected(dtype, exact, np.abs(exact) * oracle.base_bound(dtype)).check(grad2)


@pytest.mark.large
def test_backward_over_several_slabs(rng):
    def arguments(queries, make):
        return make((2, queries, 3)), make((queries, 64)), make((2, 50, 64))

    index = phantom((2, 10**6, 3), np.int64)
    rows = lf.explain(lf.knn_backward, *arguments(10**6, phantom), index).tiles["slab_rows"]
    g, x1, x2 = arguments(rows + 77, lambda shape: points(rng, shape)[0])
    check_backward(g, x1, x2, rng.integers(50, size=g.shape), p=1)


@pytest.mark.cpu_only
@compute_dtypes
@pytest.mark.parametrize("kind", KINDS)
def test_many_rows_against_few_points(rng, kind, dtype):
    """Those rows are sorted side by side, with a kernel for each of a few lengths of list."""
    for count, k, metric in (1, 1, 2), (3, 3, 1), (70, 1, "inner"), (70, 7, 2), (130, 16, "cosine"):
        x = draw_points(rng, kind, 150, 5, dtype)
        for name in each_target():
            found = lf.knn(x, x[:count], k, metric, method="brute")
            assert_lists(found, sorted_rows(x, x[:count], p=metric), k, name)
            found = lf.knn(np.stack([x, x]), x, k, metric, exclude_self=True, method="brute")
            own = sorted_rows(x, x, exclude_self=True, p=metric)
            assert_lists(lf.Neighbours(*(y[1] for y in found)), own, k, name)
