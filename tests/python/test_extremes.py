"""Results that are in range although a step on the way is not."""

import numpy as np
import oracle
import pytest
from support import (
    DTYPES,
    both_roots,
    check_against_oracle,
    compute_dtypes,
    every_kernel,
    problem,
)

import lanefold as lf

SHAPES = [((9, 3), (40, 3)), ((37, 140), (19, 140)), ((40, 1, 3), (40, 2, 3))]
every_layout = pytest.mark.parametrize("shapes", SHAPES, ids=str)


@pytest.mark.parametrize("dtype", DTYPES[1:], ids=str)
@pytest.mark.parametrize("shape", [(3,), (5, 300), (300, 5), (70002,)], ids=str)
def test_sum_overflows_on_the_way(target, dtype, shape):
    large = dtype.type(2.0 ** (1023 if dtype.itemsize == 8 else 127))
    x = np.full(shape, large)
    half = shape[0] // 2
    x[half + 1 :] = -large
    x[half] = large if shape[0] % 2 else 0
    assert (lf.sum(x, 0) == large).all()
    assert (lf.sum(np.abs(x), 0) == np.inf).all()
    x[-1] = -np.inf
    assert (lf.sum(x, 0) == -np.inf).all()


def test_a_retried_sum_keeps_its_other_results(rng, target):
    x = rng.standard_normal((3, 9000), np.float32)
    want = lf.sum(x, 1)[1:]
    x[0] = 3e38
    oracle.assert_same_bits(lf.sum(x, 1)[1:], want)
    x = np.float32([[3e38, 3e38, -3e38], [1e-45, 1e-45, 0], [np.nan, 0, 0]])
    oracle.assert_same_bits(lf.sum(x, 1), np.float32([3e38, 3e-45, np.nan]))


@compute_dtypes
def test_cross_of_products_that_overflow(target, dtype):
    info = np.finfo(dtype)
    large = dtype.type(2.0 ** (info.maxexp // 2 + 5))
    a, b = np.array([[large, large, 0], [large, large * (1 + info.eps), 0]], dtype)
    assert lf.cross(a, a).tolist() == [0, 0, 0]
    assert lf.cross(a, b).tolist() == [0, 0, large * (large * info.eps)]
    assert lf.cross(a, np.array([large, -large, 0], dtype))[2] == -np.inf


@compute_dtypes
def test_softmin_with_costs_a_range_apart(target, dtype):
    t = float(dtype.type(np.finfo(dtype).max * 0.6))
    x1, x2, bias = np.zeros((1, 1), dtype), np.zeros((2, 1), dtype), np.array([t, -t], dtype)
    got = lf.softmin(x1, x2, bias=bias, temperature=t)
    np.testing.assert_allclose(got, -t * np.log(np.e + 1 / np.e), oracle.base_bound(dtype))
    *_, of_bias = lf.softmin_backward(np.ones(1, dtype), x1, x2, bias=bias, temperature=t)
    np.testing.assert_allclose(of_bias, -1 / (1 + np.exp([-2, 2])), oracle.base_bound(dtype))


@pytest.mark.sampled
@compute_dtypes
@pytest.mark.parametrize("common", [1e8, -1e8, 1e30, 2**24 + 2])
@pytest.mark.parametrize("shape", [(1, 2), (800, 1500)], ids=["one slab", "several"])
def test_a_large_common_bias_keeps_the_weights(target, dtype, common, shape):
    x1, x2 = np.zeros((shape[0], 1), dtype), np.linspace(2, 1, shape[1], dtype=dtype)[:, None]
    g = np.arange(shape[0], dtype=dtype)[::-1] == 0
    *_, got = lf.softmin_backward(g, x1, x2, bias=np.full(shape[1], common, dtype))
    weights = np.exp(-x2[:, 0].astype(oracle.WIDE))
    np.testing.assert_allclose(got, -weights / weights.sum(), oracle.base_bound(dtype))


def test_a_weight_below_the_range_times_a_large_g(target):
    x1, x2 = np.float32([[0]]), np.float32([[0], [120]])
    _, got, _ = lf.softmin_backward(np.float32([1e30]), x1, x2)
    np.testing.assert_allclose(got[1], 1e30 * np.exp(-120), 1e-5)


@pytest.mark.sampled
# The bounds leave out a subnormal sum of one or two terms, which only the CPU's lifting gets right.
@pytest.mark.parametrize(
    "shapes", [*SHAPES[:2], pytest.param(SHAPES[2], marks=pytest.mark.cpu_only)], ids=str
)
@compute_dtypes
@every_kernel
@both_roots
def test_subnormal_incoming_gradients(rng, shapes, dtype, p, root):
    g, x1, x2 = problem(rng, *shapes, dtype)
    info = np.finfo(dtype)
    tiny = g * info.smallest_normal * 2.0 ** rng.integers(-20, 20, g.shape).astype(dtype)
    check_against_oracle(tiny, x1, x2, p, root)
    # Lifting the others out of the subnormal range takes this one out of the range.
    tiny.flat[-1] = info.max / 2**12
    check_against_oracle(tiny, x1, x2, p, root)


@pytest.mark.sampled
@every_layout
@pytest.mark.parametrize("dtype", DTYPES[1:], ids=str)
@pytest.mark.parametrize("p", [1, 1.5, 2, 2.5, 3, 6])
@both_roots
def test_tiny_points_have_the_distances_that_they_have_among_others(rng, shapes, dtype, p, root):
    g, x1, x2 = problem(rng, *shapes, np.float64)
    least = float(np.finfo(oracle.compute_type(dtype)).smallest_normal)
    for scale in (least / 2**5, least * 2**3, least * 2**60):
        a, b = (x1 * scale).astype(dtype), (x2 * scale).astype(dtype)
        b[..., 0, :] = a[..., 0, :]
        check_against_oracle(g.astype(dtype), a, b, p, root)
        with_ordinary = np.concatenate([a, np.ones_like(a)], -2)
        want = lf.cdist(with_ordinary, b, p, root=root)[..., : a.shape[-2], :]
        oracle.assert_same_bits(lf.cdist(a, b, p, root=root), want)


@pytest.mark.cpu_only
@compute_dtypes
@pytest.mark.parametrize(
    ("p", "root"), [(2, True), (1, True), (2, False), (3, False), (1.5, False)]
)
@pytest.mark.parametrize("has_bias", [False, True])
def test_softmin_gradient_where_the_distances_overflow(target, dtype, p, root, has_bias):
    unit = dtype.type(float(np.finfo(dtype).max) ** (1 if root else 1 / p) / 1.21)
    x2 = np.array([[1.2, 1.2], [1.1, 1.0], [1.0, 1.1], [np.inf, 0]], dtype) * unit
    x1 = np.array([[0, 0], x2[0] * (1 - 2**-10), [0, np.inf]], dtype)
    bias = np.array([0, 0, 0, -np.inf], dtype) if has_bias else None
    assert lf.softmin(x1[:1], x2, p, root=root, bias=bias) == np.inf
    got = lf.softmin_backward(np.ones(3, dtype), x1, x2, p, root=root, bias=bias)
    weights = np.array([[0, 0.5, 0.5], [1, 0, 0]], dtype)
    for side, want in enumerate(oracle.expected_gradients(weights, x1[:2], x2[:3], p, root)):
        want.check(got[side][:-1])
        assert not got[side][-1].any()
    assert not has_bias or got[2].tolist() == [-1, -0.5, -0.5, 0]
