"""The oracle agrees with mpmath, and its checks reject wrong results."""

import mpmath
import numpy as np
import oracle
import pytest
from support import both_roots, compute_dtypes, every_dtype, every_p, problem


def exactly(x):
    numerator, denominator = x.as_integer_ratio()
    return mpmath.mpf(numerator) / denominator


def textbook(d, p, root):
    """Return the distance and its derivatives, by the plain formulas."""
    size = [abs(v) for v in d]
    if p == 0:
        return sum(v != 0 for v in d), [0] * len(d)
    if p == np.inf:
        return max(size), [mpmath.sign(v) * (abs(v) == max(size)) for v in d]
    p = mpmath.mpf(p)
    total = sum(v**p for v in size)
    distance = total ** (1 / p) if root else total
    factor = distance ** (1 - p) if root else p
    return distance, [factor * mpmath.sign(v) * abs(v) ** (p - 1) if v else 0 for v in d]


@every_p
@both_roots
def test_agrees_with_mpmath(rng, p, root):
    for scale in [1] if p > 7 and not root else [1e-300, 1, 1e300]:
        g, x1, x2 = problem(rng, (1, 4), (1, 4), np.float64)
        x2[0, 0] = x1[0, 0]
        x1, x2 = x1 * scale, x2 * scale
        terms = oracle.gradient_terms(g, x1, x2, p, root).ravel()
        with mpmath.workdps(60):
            d = [exactly(a) - exactly(b) for a, b in zip(x1[0], x2[0], strict=True)]
            distance, slopes = textbook(d, p, root)
            error = abs(exactly(oracle.distances(x1, x2, p, root)[0, 0]) - distance)
            assert error <= distance * oracle.distance_bound(np.float64, p, root) / 100
            for term, slope in zip(terms, slopes, strict=True):
                want = exactly(g[0, 0]) * slope
                error = abs(exactly(term) - want)
                assert error <= abs(want) * oracle.gradient_bound(np.float64, p) / 100


@every_dtype
def test_rounding_agrees_with_a_cast(rng, dtype):
    x = (rng.uniform(-1, 1, 5000) * 10 ** rng.uniform(-45, 38, 5000)).astype(np.float32)
    with np.errstate(over="ignore"):
        want = x.astype(dtype).astype(oracle.WIDE)
    np.testing.assert_array_equal(oracle.round_to(x.astype(oracle.WIDE), dtype), want)


@compute_dtypes
def test_checks_hold_the_bound_exactly(dtype):
    x1, x2, g = np.array([[3, 4]], dtype), np.zeros((1, 2), dtype), np.ones((1, 1), dtype)
    bound = oracle.base_bound(dtype)
    dist, grad = np.array([[5]], dtype), np.array([[0.6, 0.8]], dtype)
    oracle.assert_distances_close(dist * (1 + 0.9 * bound), x1, x2, 2)
    oracle.assert_gradients_close((grad * (1 + 1.9 * bound), -grad), g, x1, x2, 2)
    for factor in (1 + 1.1 * bound, 1 - 1.1 * bound, np.nan, np.inf, 0):
        with pytest.raises(AssertionError):
            oracle.assert_distances_close(dist * factor, x1, x2, 2)
    for factor in (1 + 2.1 * bound, np.nan, np.inf, -1):
        with pytest.raises(AssertionError):
            oracle.assert_gradients_close((grad, -grad * factor), g, x1, x2, 2)


def test_checks_allow_16_bit_results_one_rounding_only():
    x1, x2 = np.float16([[2048, 1.5]]), np.float16([[0, 0]])
    oracle.assert_distances_close(np.float16([[2050]]), x1, x2, 1)
    with pytest.raises(AssertionError):
        oracle.assert_distances_close(np.float16([[2048]]), x1, x2, 1)
