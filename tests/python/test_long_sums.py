"""Sums of a million equal terms, where rounding errors pile up instead of cancelling.

Equal terms also give the exact result in closed form from the oracle's value for one of them.
"""

import os

import numpy as np
import oracle
import pytest
from oracle import WIDE, Expected
from support import compute_dtypes, each_target, every_kernel

import lanefold as lf

COUNT = 2**20


def check_all_equal(result, exact, bound, dtype, label):
    # The two extremes stand for every element, and carry any NaN.
    extremes = np.array([result.min(), result.max()])
    exact = np.full(2, exact, WIDE)
    Expected(np.dtype(dtype), exact, np.abs(exact) * bound).check(extremes, label)


@every_kernel
@compute_dtypes
@pytest.mark.large
def test_long_rows(p, dtype):
    x1, x2 = np.full((1, COUNT), 0.7, dtype), np.full((2, COUNT), 0.1, dtype)
    g = np.full((1, 2), 0.3, dtype)
    plain = oracle.distances(x1[:, :1], x2[:1, :1], p, root=False).item()
    total = plain * (1 if p == np.inf else COUNT)
    power = 1 if p in (0, np.inf) else 1 / WIDE(p)
    term = 0 if p == 0 else WIDE(g[0, 0]) * WIDE(COUNT) ** (power - 1)
    for name in each_target():
        for root, exact in [(False, total), (True, total**power)]:
            dist = lf.cdist(x1, x2, p, root=root)
            check_all_equal(dist, exact, oracle.distance_bound(dtype, p, root), dtype, name)
        grad1, grad2 = lf.cdist_backward(g, x1, x2, p)
        check_all_equal(grad1, 2 * term, oracle.gradient_bound(dtype, p), dtype, name)
        check_all_equal(grad2, -term, oracle.gradient_bound(dtype, p), dtype, name)


@pytest.mark.parametrize("p", [1, 2, np.inf, 1.5, 3])
@compute_dtypes
@pytest.mark.parametrize("along", ["P", "R", "batch"])
@pytest.mark.large
def test_a_million_terms_in_one_gradient(p, dtype, along):
    one = np.full((1, 2), 0.7, dtype)
    many = np.full((10**6, 1, 2) if along == "batch" else (10**6, 2), 0.1, dtype)
    x1, x2 = (many, one) if along == "P" else (one, many)
    g = np.full({"P": (10**6, 1), "R": (1, 10**6), "batch": (10**6, 1, 1)}[along], 0.3, dtype)
    term = oracle.gradient_terms(g.reshape(-1, 1)[:1], one, many.reshape(-1, 2)[:1], p)[0, 0, 0]
    bound = oracle.gradient_bound(dtype, p)
    for name in each_target():
        grads = lf.cdist_backward(g, x1, x2, p)
        of_one, of_many = grads[::-1] if along == "P" else grads
        check_all_equal(of_one, 10**6 * term, bound, dtype, name)
        check_all_equal(of_many, -term, bound, dtype, name)


def test_16_bit_sums_do_not_stall(target):
    # A float16 accumulator stops growing at 2048.
    ones, zeros = np.ones((1, 40000), np.float16), np.zeros((1, 40000), np.float16)
    for p in (0, 1):
        assert lf.cdist(ones, zeros, p).item() == 40000
    assert lf.cdist_backward(ones, ones[:, :1], zeros.T, 1)[0].item() == 40000


@pytest.mark.skipif(
    os.environ.get("LANEFOLD_LARGE_TESTS") != "1", reason="needs 5 GB; set LANEFOLD_LARGE_TESTS=1"
)
def test_more_than_two_billion_results():
    n, period = 46400, 1021
    values = (np.arange(n) % period).astype(np.float16)
    out = np.full((n, n), np.nan, np.float16)
    assert out.size > 2**31
    lf.cdist(values[:, None], values[:, None], 1, out=out)
    for i in range(period):
        want = np.abs(values - values[i]).view(np.uint16)
        assert (out[i::period].view(np.uint16) == want).all(), f"rows {i} mod {period}"
