"""Fused calls take few launches on a card, and their kernels keep the CPU's promises."""

import fused_oracles
import numpy as np
import pytest
import support
from emulator import FORWARD, REVERSE, SHUFFLED
from kernel_paths import generated_paths
from records import RECORDS
from support import assert_same_outputs, compute_dtypes, phantom

import lanefold as lf

pytestmark = pytest.mark.skipif(support.backend == "cpu", reason="about CUDA kernels")
POINTS, ONES = phantom((50_000, 3)), phantom(50_000)


@pytest.fixture(autouse=True)
def large_card(controls):
    if controls is not None:
        controls.multiprocessors = 132


def launches(*call, **keywords):
    return [launch.name for launch in lf.explain(*call, **keywords).launches]


def test_sums_over_pairs_take_two_launches_each_way():
    one_way = ["fold", "merge_splits"]
    assert launches(lf.kernel_matmul, POINTS, POINTS, ONES) == one_way
    assert launches(lf.pair_reduce, np.dot, POINTS, POINTS, "min") == one_way
    assert launches(lf.softmin, POINTS, POINTS, bias=ONES) == one_way
    # The last two add up the marks that guard the rare passes.
    backward = launches(lf.softmin_backward, ONES, POINTS, POINTS, bias=ONES)
    assert backward == [*one_way, *one_way, "fold", "merge"]


def test_a_search_is_one_scan():
    points = phantom((100_000, 3))
    scan = ["open_lists", "copy_by_feature", "scan"]
    assert launches(lf.knn, points, points, 8) == scan
    assert launches(lf.count_within, points, points, 0.1) == scan
    assert launches(lf.radius, points, points, 0.1) == [*scan, "running_totals"]


def test_batch_entries_that_share_their_points_share_one_copy():
    plan = lf.explain(lf.knn, phantom((1000, 32, 3)), phantom((1000, 10**6, 3)), 4)
    assert plan.workspace_bytes < 2 * 12 * 10**6


def test_a_deep_contraction_keeps_its_panels():
    points = phantom((4096, 50_000))
    plan = lf.explain(lf.cdist, points, points, lambda u, v: np.sum(abs(u - v) * u))
    assert next(x for x in plan.launches if x.name == "contraction").shared_bytes > 0


@pytest.mark.parametrize("k", [1, 8, 40])
def test_splits_of_a_scan_give_ties_to_the_first_columns(rng, k):
    x1, x2 = (rng.integers(0, 2, (n, 16)).astype(np.float32) for n in (2, 9000))
    x1[1, 0] = np.nan
    assert lf.explain(lf.knn, x1, x2, k, np.inf).tiles["splits"] > 1
    want = fused_oracles.nearest(lf.cdist(x1, x2, np.inf), k)
    np.testing.assert_array_equal(lf.knn(x1, x2, k, np.inf).indices, want)


def test_few_rows_still_fill_the_card():
    plan = lf.explain(lf.kernel_matmul, POINTS[:100], phantom((10**6, 3)), phantom(10**6))
    assert plan.launches[0].grid >= 100


def test_tiny_batch_entries_share_blocks():
    points, grad = phantom((10**6, 1, 3)), phantom((10**6, 1, 1))
    plan = lf.explain(lf.cdist_backward, grad, points.copy(), points.copy())
    assert 0 < max(launch.grid for launch in plan.launches) < 20_000


@compute_dtypes
@pytest.mark.parametrize(("p", "features"), [(2, 3), (1, 7), (np.inf, 16)])
def test_fused_knn_is_a_stable_sort_of_cdist(rng, dtype, p, features):
    x = rng.integers(3, size=(1100, features)).astype(dtype)
    info = np.finfo(dtype)
    x[100:130] *= info.smallest_normal * 4
    x[130:160] *= info.max / 4
    x[[3, 1090], 0], x[5, 1] = np.nan, np.inf
    rows = np.r_[:8, 95:165]
    for x1, x2, k, exclude_self in (x[rows], x, 9, False), (x[rows[:33]],) * 2 + (32, True):
        assert "scan" in launches(lf.knn, x1, x2, k, p)
        distances = lf.cdist(x1, x2, p)
        want = fused_oracles.nearest(distances, k, exclude_self)
        found = lf.knn(x1, x2, k, p, exclude_self=exclude_self)
        np.testing.assert_array_equal(found.indices, want)
        np.testing.assert_array_equal(found.distances, np.take_along_axis(distances, want, -1))


@compute_dtypes
@pytest.mark.parametrize("p", [1, 2, np.inf])
@pytest.mark.parametrize(
    "keywords", [{}, {"exclude_self": True}, {"max_distance": 1.5}], ids=lambda k: "".join(k)
)
def test_a_thread_for_each_row_gives_the_lists_of_a_warp(rng, dtype, p, keywords):
    x = rng.integers(3, size=(1700, 11, 3)).astype(dtype)
    info = np.finfo(dtype)
    x[1] *= info.smallest_normal * 4
    x[2] *= info.max / 4
    x[3, :9, 0], x[4, 5, 1] = np.nan, np.inf
    lengths = np.where(np.arange(len(x)) < 5, 11, np.arange(len(x)) % 12)
    few = np.r_[:20, -3:0]
    found = []
    for chosen, kernel in (slice(None), "short_scan"), (few, "scan"):
        call = lf.knn, x[chosen], x[chosen], 5, p
        more = keywords | {"lengths": (lengths[chosen],) * 2}
        assert kernel in launches(*call, **more)
        found.append(call[0](*call[1:], **more))
    assert_same_outputs([result[few] for result in found[0]], found[1])


@compute_dtypes
def test_shares_of_a_chosen_point_add_up_at_any_size(dtype):
    info = np.finfo(dtype)
    shares = [
        [1, 2.0**-20, -1],
        [info.smallest_subnormal] * 3,
        [info.max, info.max, -info.max],
        [np.inf, 1, np.inf],
        [np.inf, -np.inf, 0],
        [1, np.nan, 1],
        [0, 0, 0],
    ]
    g = np.array(shares, dtype).reshape(-1, 1)
    index = np.arange(len(g)).reshape(-1, 1) // 3
    _, got = lf.knn_backward(g, np.zeros_like(g), np.ones((7, 1), dtype), index, 1)
    want = [2.0**-20, 3 * info.smallest_subnormal, info.max, np.inf, np.nan, np.nan, 0]
    np.testing.assert_array_equal(got[:, 0], np.array(want, dtype))


@pytest.mark.emulator_only
@pytest.mark.parametrize("name", ["fold over pairs", "fold in splits"])
def test_a_fold_is_right_in_any_order_of_its_threads(rng, controls, name):
    path = generated_paths()[name]
    inputs = path.inputs(rng, np.float32)
    path.check_plan(inputs)
    want = lf.kernel_matmul(*inputs)
    RECORDS["kernel_matmul"].expect(*inputs).check(want)
    for controls.order, controls.most_blocks in (REVERSE, 2**31), (FORWARD, 1), (SHUFFLED, 3):
        assert_same_outputs([lf.kernel_matmul(*inputs)], [want])
