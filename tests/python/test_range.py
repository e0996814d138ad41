"""Nothing overflows or underflows early, and special values stay in their own pairs."""

import ml_dtypes
import numpy as np
import pytest
from support import (
    both_roots,
    check_against_oracle,
    compute_dtypes,
    every_dtype,
    every_kernel,
    every_p,
    problem,
)

import lanefold as lf

# Powers of ten at the ends of each range, and where squares and cubes leave it.
DECADES = {
    "float16": [-7, -4, 2, 4],
    "bfloat16": [-39, -22, 19, 38],
    "float32": [-44, -40, -37, -22, -19, -13, 13, 19, 30, 38],
    "float64": [-322, -312, -307, -161, -154, -103, 103, 154, 250, 307],
}


def uniform(rng, shape, scale, dtype):
    return (rng.uniform(-1, 1, shape) * scale).astype(dtype)


def limits(dtype):
    info = ml_dtypes.finfo(dtype)
    return float(info.smallest_subnormal), float(info.smallest_normal), float(info.max)


@every_p
@every_dtype
@both_roots
@pytest.mark.sampled
def test_any_scale(rng, p, dtype, root):
    # One batch for each scale: the first index of a failure tells which.
    scale = np.array([10.0**e for e in DECADES[dtype.name]])[:, None, None]
    n = len(scale)
    x1, x2 = uniform(rng, (n, 3, 6), scale, dtype), uniform(rng, (n, 5, 6), scale, dtype)
    check_against_oracle(uniform(rng, (n, 3, 5), 0.2, dtype), x1, x2, p, root)


@every_p
@compute_dtypes
@both_roots
@pytest.mark.parametrize("varying", ["rows", "columns"])
def test_scales_mixed_in_one_call(rng, p, dtype, root, varying):
    scales = np.array([10.0**e for e in [0, *DECADES[dtype.name]]])
    n = len(scales)
    scale = scales[:, None] if varying == "rows" else scales
    x1, x2 = uniform(rng, (n, n), scale, dtype), uniform(rng, (n, n), scale, dtype)
    check_against_oracle(uniform(rng, (n, n), 0.05, dtype), x1, x2, p, root)


@every_kernel
@compute_dtypes
def test_far_from_the_origin(rng, p, dtype):
    for offset in (1e3, -0.01 / np.finfo(dtype).eps):
        g, x1, x2 = problem(rng, (9, 17), (33, 17), dtype)
        check_against_oracle(g, x1 + offset, x2 + offset, p, note=f"offset={offset}")


@every_p
@every_dtype
def test_subnormal_distances(rng, p, dtype):
    # Such a distance has too few bits left to divide by.
    tiny = limits(dtype)[0]
    x1, x2 = ((rng.integers(-3, 4, (n, 3)) * tiny).astype(dtype) for n in (5, 9))
    check_against_oracle(uniform(rng, (5, 9), 1, dtype), x1, x2, p)


@pytest.mark.parametrize("p", [0.5, 1, 1.5, 2, 2.5, 3, 6])
@every_dtype
def test_distance_overflows_but_differences_and_gradients_do_not(rng, p, dtype):
    x1 = (rng.uniform(0.45, 0.49, (5, 9)) * limits(dtype)[2]).astype(dtype)
    g, x2 = uniform(rng, (5, 3), 1, dtype), -x1[:3]
    assert np.isposinf(lf.cdist(x1, x2, p).astype(np.float64)).all()
    check_against_oracle(g, x1, x2, p)


@every_p
@every_dtype
def test_overflowing_difference_counts_as_infinite(rng, p, dtype):
    g, x1, x2 = problem(rng, (3, 4), (5, 4), dtype)
    x1[1, 2], x2[3, 2] = 0.6 * limits(dtype)[2], -0.6 * limits(dtype)[2]
    check_against_oracle(g / dtype.type(16), x1, x2, p)


@every_p
@compute_dtypes
@both_roots
@pytest.mark.sampled
def test_huge_and_tiny_incoming_gradients(rng, p, dtype, root):
    # g / D, or a power of d alone, leaves the range here although the term does not.
    _, small, large = limits(dtype)
    weights = np.array([small * 100, small**0.5, large**0.5, large / 100])[:, None, None, None]
    scales = np.array([small * 100, small**0.5, 1e-3, 1e3, large**0.5, large / 100])[:, None, None]
    x1, x2 = uniform(rng, (4, 6, 2, 3), scales, dtype), uniform(rng, (4, 6, 3, 3), scales, dtype)
    check_against_oracle(uniform(rng, (4, 6, 2, 3), weights, dtype), x1, x2, p, root)


@pytest.mark.parametrize("p", [4, 4.5])
@compute_dtypes
@pytest.mark.parametrize("grows", [False, True])
def test_a_slope_may_span_the_whole_range(target, p, dtype, grows):
    # From the least weight to a term near the largest number, or from the largest to a small one.
    least, small, large = limits(dtype)
    weight, term = (least, large / 4) if grows else (large, small * 1.5)
    d = 2 ** ((np.log2(term) - np.log2(weight) - np.log2(p)) / (p - 1))
    g, x1, x2 = (np.array([[value]], dtype) for value in (weight, d, 0))
    of_x1, _ = lf.cdist_backward(g, x1, x2, p=p, root=False)
    np.testing.assert_allclose(of_x1, [[term]], rtol=1e-5)


@pytest.mark.parametrize("p", [1, 2, 3, np.inf])
@compute_dtypes
def test_partial_sums_of_a_gradient_do_not_overflow(p, dtype):
    g = np.array([[1, 1, 1, -1, -1]], dtype) * (0.75 * limits(dtype)[2])
    check_against_oracle(g, np.ones((1, 1), dtype), np.zeros((5, 1), dtype), p)


@every_p
@every_dtype
@both_roots
def test_zero_terms_ignore_infinite_and_nan_weights(rng, p, dtype, root):
    g, x1, x2 = problem(rng, (6, 5), (9, 5), dtype)
    for i, wild in enumerate([np.inf, np.nan]):
        x2[i] = x1[i]
        x2[i + 2, :3] = x1[i + 2, :3]
        g[i, i] = g[i + 2, i + 2] = wild
    check_against_oracle(g, x1, x2, p, root)


@every_kernel
@every_dtype
@both_roots
@pytest.mark.sampled
def test_nan_and_infinity_touch_only_their_own_pairs(rng, p, dtype, root):
    for m, column in [(3, 0), (19, 18), (131, 5)]:
        # A wild value meets every row of the other side, so clean rows need their own batch.
        g, x1, x2 = problem(rng, (3, 5, m), (3, 4, m), dtype)
        x1[0, :3, column] = [np.nan, np.inf, -np.inf]
        x1[0, 3, [column - 1, column]] = [np.nan, np.inf]
        x2[1, :3, column] = [np.nan, np.inf, -np.inf]
        x1[1, 0, column] = np.inf
        check_against_oracle(g, x1, x2, p, root)


@every_dtype
def test_tied_maxima_each_get_the_whole_gradient(target, dtype):
    x1, x2 = np.array([[3, -3, 1, 3]], dtype), np.zeros((1, 4), dtype)
    grad1, grad2 = lf.cdist_backward(np.array([[2]], dtype), x1, x2, np.inf)
    assert grad1.tolist() == [[2, -2, 0, 2]]
    assert grad2.tolist() == [[-2, 2, 0, -2]]


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_16_bit_results_round_ties_to_even(target, dtype):
    edge = 2 ** (ml_dtypes.finfo(dtype).nmant + 1)
    x2 = np.array([[0, 1], [0, 3], [0, 1.5], [0, 0.5]], dtype)
    got = lf.cdist(np.array([[edge, 0]], dtype), x2, 1)
    assert got.tolist() == [[edge, edge + 4, edge + 2, edge]]


def test_float16_overflows_to_infinity_at_the_midpoint(target):
    got = lf.cdist(np.float16([[65504]]), np.float16([[-15], [-16]]), 1)
    assert got.tolist() == [[65504, np.inf]]
