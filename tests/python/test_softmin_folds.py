"""softmin on calls that are large enough to be unrolled, and with exclude_self."""

import numpy as np
import oracle
import pytest
from records import RECORDS
from support import assert_same_outputs, compute_dtypes, every_dtype
from test_softmin import check, check_forward, problem

import lanefold as lf

ROWS, COLUMNS = 251, 263
every_norm = pytest.mark.parametrize(("p", "root"), [(2, True), (2, False), (1, True)])


def large(rng, dtype=np.float32, features=3):
    return problem(rng, (ROWS, features), (COLUMNS, features), dtype=dtype)


def everything(g, x1, x2, **keywords):
    return lf.softmin(x1, x2, **keywords), *lf.softmin_backward(g, x1, x2, **keywords)


@every_norm
def test_these_calls_are_unrolled(rng, target, p, root):
    g, x1, x2, _ = large(rng)
    plans = [
        lf.explain(*call, x1, x2, p, root=root) for call in [[lf.softmin], [lf.softmin_backward, g]]
    ]
    assert [plan.evaluator != "compiled" for plan in plans] == [target != "baseline"] * 2


@every_dtype
@every_norm
@pytest.mark.sampled
def test_agrees_with_the_oracle(rng, target, dtype, p, root):
    g, x1, x2, bias = large(rng, dtype)
    x2[0], x2[200, 0] = x1[0], x1[1, 0]
    check(g, x1, x2, p=p, root=root, temperature=0.7, bias=bias)


@pytest.mark.large
@pytest.mark.parametrize("features", [1, 48, 96])
@pytest.mark.slow
def test_longer_rows(rng, features):
    g, x1, x2, _ = large(rng, features=features)
    check(g, x1, x2, temperature=0.3)


@pytest.mark.parametrize("t", [1e-17, 1e-6, 0.01, 1e6])
def test_any_temperature(rng, t):
    g, x1, x2, bias = large(rng)
    check(g, x1, x2, temperature=t)
    check_forward(x1, x2, temperature=t, bias=bias)


@pytest.mark.parametrize(("scale", "t"), [(1e-30, 1e-17), (1e-12, 1e-12), (1e30, 1e17)])
def test_any_scale(rng, scale, t):
    g, x1, x2, _ = large(rng)
    check(g, x1 * np.float32(scale), x2 * np.float32(scale), temperature=t)


@pytest.mark.parametrize("scale", [1e-30, 1e6, 1e37])
def test_any_size_of_gradient(rng, scale):
    g, x1, x2, _ = large(rng)
    check(g * np.float32(scale), x1 / 1000, x2 / 1000, temperature=1e-4)


def test_a_constant_in_the_bias_changes_no_weight(rng):
    g, x1, x2, _ = large(rng)
    bias = 8 * rng.integers(2, size=COLUMNS).astype(np.float32)
    moved = lf.softmin_backward(g, x1, x2, bias=bias + np.float32(1e8))
    for want, got in zip(
        RECORDS["softmin_backward"].expect(g, x1, x2, bias=bias), moved, strict=True
    ):
        want.check(got)


def test_masked_points_and_unused_rows_reach_nothing(rng, target):
    g, x1, x2, bias = large(rng)
    g[[3, 250]], bias[[0, 131, 262]] = 0, -np.inf
    want = everything(g, x1, x2, bias=bias)
    x2[0], x2[131], x2[262] = np.nan, np.inf, 3e38
    oracle.assert_same_bits(lf.softmin(x1, x2, bias=bias), want[0])
    x1[3], x1[250] = np.nan, np.inf
    for got, wanted in zip(lf.softmin_backward(g, x1, x2, bias=bias), want[1:], strict=True):
        np.testing.assert_array_equal(got, wanted)
    assert not want[2][[0, 131, 262]].any()


def test_special_values(rng):
    g, x1, x2, bias = large(rng)
    x1[1, 0], x1[2, 0], x2[7, 1] = np.nan, np.inf, np.inf
    assert np.isfinite(check_forward(x1, x2)[:4]).tolist() == [True, False, False, True]
    of_x1, of_x2, _ = lf.softmin_backward(g, x1, x2)
    assert np.isnan(of_x1).any(1).nonzero()[0].tolist() == [1]
    assert np.isnan(of_x2[0]).all()

    g, x1, x2, bias = large(rng)
    result, *gradients = everything(g, x1, x2, bias=np.full_like(bias, -np.inf))
    assert (result == np.inf).all()
    assert not any(gradient.any() for gradient in gradients)
    bias[3] = np.inf
    assert (lf.softmin(x1, x2, bias=bias) == -np.inf).all()


@pytest.mark.parametrize("rows", [slice(2), slice(None)], ids=["staged", "unrolled"])
@pytest.mark.parametrize(
    ("far", "keywords", "slope"),
    [(3e38, {}, 0.5**0.5), (3e38, {"p": 1}, 1), (1e30, {"root": False}, 2e30)],
)
def test_a_row_whose_distances_all_overflow_keeps_its_gradient(rng, rows, far, keywords, slope):
    g, x1, x2, bias = large(rng)
    g, x1 = g[rows], x1[rows]
    others = lf.softmin_backward(g[1:], x1[1:], x2, bias=bias, **keywords)
    x1[0], g[0] = (far, far, 0), 1
    of_x1, of_x2, of_bias = lf.softmin_backward(g, x1, x2, bias=bias, **keywords)
    np.testing.assert_allclose(of_x1[0, :2], slope, rtol=1e-5)
    np.testing.assert_allclose(of_x1[1:], others[0], atol=1e-4)
    np.testing.assert_allclose((of_x2 - others[1]).sum(0)[:2], -slope, rtol=1e-3)
    np.testing.assert_allclose((of_bias - others[2]).sum(), -1, rtol=1e-3)


@pytest.mark.parametrize("rows", [1, ROWS], ids=["staged", "unrolled"])
@pytest.mark.parametrize(
    ("dtype", "g", "far"), [(np.float32, 1e37, 150), (np.float64, 1e300, 1200)]
)
def test_a_huge_gradient_lifts_a_weight_below_the_range(rows, dtype, g, far):
    x1, x2 = np.zeros((rows, 1), dtype), np.full((COLUMNS, 1), far, dtype)
    x2[0] = 0
    grad = np.where(np.arange(rows) == 0, g, 0).astype(dtype)
    of_x1, of_x2, _ = lf.softmin_backward(grad, x1, x2)
    exact = oracle.WIDE(grad[0]) * np.exp(oracle.WIDE(-far))
    np.testing.assert_allclose(of_x2[1:], exact, oracle.base_bound(dtype))
    np.testing.assert_allclose(of_x1[0], -(COLUMNS - 1) * exact, oracle.base_bound(dtype))


def test_each_gradient_alone_has_the_same_bits(rng):
    g, x1, x2, bias = large(rng)
    together = lf.softmin_backward(g, x1, x2, bias=bias)
    for i, needs in enumerate(np.eye(3, dtype=bool)):
        oracle.assert_same_bits(
            lf.softmin_backward(g, x1, x2, bias=bias, needs=needs)[i], together[i]
        )


@pytest.mark.cpu_only
def test_same_bits_without_generated_code(rng, target):
    g, x1, x2, bias = large(rng)
    want = everything(g, x1, x2, bias=bias)
    lf._native.set_generates_code(False)
    assert_same_outputs(everything(g, x1, x2, bias=bias), want)


@compute_dtypes
@pytest.mark.parametrize(("count", "metric"), [(1, None), (9, None), (9, "cosine"), (261, None)])
def test_exclude_self_is_a_mask_for_each_row(rng, dtype, count, metric):
    g, x, _, bias = problem(rng, (count, 3), (count, 3), dtype=dtype)
    got = everything(g, x, x, bias=bias, metric=metric, exclude_self=True)
    masks = np.where(np.eye(count, dtype=bool), -np.inf, bias).astype(np.float64)
    wide = x.astype(np.float64)
    result, of_x1, of_x2, of_masks = everything(
        g[:, None].astype(np.float64), wide[:, None], wide, bias=masks, metric=metric
    )
    for ours, want in zip(got, (result[:, 0], of_x1[:, 0], of_x2, of_masks.sum(0)), strict=True):
        np.testing.assert_allclose(ours, want, atol=oracle.base_bound(dtype))


def test_exclude_self_needs_a_square():
    with pytest.raises(ValueError, match=r"^softmin: exclude_self needs as many rows"):
        lf.softmin(np.ones((4, 3)), np.ones((5, 3)), exclude_self=True)


def test_a_nan_point_reaches_every_gradient(rng):
    g, x1, x2, bias = large(rng)
    x2[7], x2[8] = np.nan, 1000
    assert all(np.isnan(x).all() for x in everything(g, x1, x2, bias=bias))
