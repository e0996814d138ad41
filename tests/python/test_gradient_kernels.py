"""The kernels that the gradient of cdist takes only on long rows, or under some formulas."""

import numpy as np
import pytest
import support
from oracle import assert_same_bits
from support import assert_same_outputs, problem

import lanefold as lf
from lanefold import _native


def length(x):
    return np.sqrt((x * x).sum(-1, keepdims=True))


def cosine_terms(u, v):
    a, b = u / length(u), v / length(v)
    return [(a - b) / length(u), a * ((a * b).sum(-1, keepdims=True) - 1) / length(u)]


def canberra_terms(u, v):
    size = np.where((u == 0) & (v == 0), 1, abs(u) + abs(v))
    return [np.sign(u - v) / size, -np.sign(u) * abs(u - v) / size**2]


def signed_gap(u, v):
    return np.sum(abs(u - v) * (u + v))


def half_squares(u, v):
    return np.sum((v - u) ** 2) / -2


# Each is symmetric, so the terms of its derivative in `u` serve `v` too.
TERMS = {
    "cosine": cosine_terms,
    "inner": lambda u, v: [-v + 0 * u],
    "canberra": canberra_terms,
    signed_gap: lambda u, v: [np.sign(u - v) * (u + v), abs(u - v)],
    half_squares: lambda u, v: [v - u],
}
every_metric = pytest.mark.parametrize("metric", TERMS, ids=lambda m: getattr(m, "__name__", m))


def check(metric, got, g, x1, x2):
    bound = 1e-5 if x1.dtype == np.float32 else 1e-13
    g, x1, x2 = (x.astype(np.longdouble) for x in (g, x1, x2))
    for found, weights, own, other in (got[0], g, x1, x2), (got[1], g.swapaxes(-1, -2), x2, x1):
        rows = np.unique([0, own.shape[-2] // 2, own.shape[-2] - 1])
        parts = TERMS[metric](own[..., rows, None, :], other[..., None, :, :])
        terms = np.stack([weights[..., rows, :, None] * part for part in parts])
        summed = (0, -2) if own.ndim == g.ndim else (0, 1, -2)
        error = abs(found[..., rows, :] - terms.sum(summed))
        assert (error <= bound * abs(terms).sum(summed)).all()


@every_metric
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shapes", [((2, 19, 33), (23, 33)), ((1, 40), (131, 40))], ids=str)
def test_derived_gradients_on_wide_rows(rng, target, metric, dtype, shapes):
    g, x1, x2 = problem(rng, *shapes, dtype)
    x1[..., 3] = x2[..., :5, 3] = 0
    check(metric, lf.cdist_backward(g, x1, x2, metric=metric), g, x1, x2)


@pytest.mark.cpu_only
@every_metric
def test_one_pass_for_both_inputs_has_the_bits_of_two(rng, target, metric):
    g, x1, x2 = problem(rng, (403, 70), (261, 70))
    lf.set_num_threads(1)
    both = lf.cdist_backward(g, x1, x2, metric=metric)
    check(metric, both, g, x1, x2)
    lf.set_num_threads(7)
    assert_same_outputs(lf.cdist_backward(g, x1, x2, metric=metric), both)
    for side, needs in enumerate([(True, False), (False, True)]):
        assert_same_bits(lf.cdist_backward(g, x1, x2, metric=metric, needs=needs)[side], both[side])
    _native.set_generates_code(False)
    assert_same_outputs(lf.cdist_backward(g, x1, x2, metric=metric), both)


@pytest.mark.sampled
@pytest.mark.cpu_only
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("data", ["normal", "lattice", "special"])
def test_largest_differences_among_many_features(rng, target, dtype, data):
    g, x1, x2 = problem(rng, (41, 500), (125, 500), dtype)
    if data == "lattice":
        x1, x2 = np.rint(x1), np.rint(x2)
    if data == "special":
        x2[100], x2[3, 7], g[20, 9] = x1[17], np.inf, 0
        x1[30] = -np.nan
        g[:, 50:] *= np.arange(41)[:, None] != 30
    support.check_against_oracle(g, x1, x2, np.inf)


@pytest.mark.parametrize("p", [1.01, 1.7, 5.9])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_fractional_powers_at_every_scale(rng, target, dtype, p):
    """Each feature of a row, and each weight, has a magnitude of its own."""
    info = np.finfo(dtype)

    def scattered(lowest, *shape):
        digits = rng.uniform(1, 2, shape) * rng.choice([-1, 1], shape)
        return np.ldexp(digits, rng.integers(lowest, info.maxexp - 5, shape)).astype(dtype)

    x1, x2 = scattered(info.minexp - info.nmant, 300, 1, 3), np.zeros((300, 1, 3), dtype)
    # A subnormal weight gives only subnormal results, for which there is no bound.
    support.check_against_oracle(scattered(info.minexp, 300, 1, 1), x1, x2, p)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("features", [3, 200])
def test_inner_mends_only_products_that_overflow(dtype, features):
    big = 2.0 ** (np.finfo(dtype).maxexp // 2 + 2)
    x1, x2 = np.zeros((2, 5, features), dtype)
    x1[:, :3] = [[big, big, 0], [1, 2, 3], [np.inf, 0, 0], [np.nan, 0, 0], [0, 0, 0]]
    x2[:, :3] = [[big, -big, 1], [big, big, 0], [1 / big**1.5, 0, 0], [0, 1, 0], [3, 2, 1]]
    with np.errstate(all="ignore"):
        wide = x1.astype(np.longdouble)[:, None] * x2
        want = (0 - wide.sum(-1)).astype(dtype)
    got = lf.cdist(x1, x2, metric="inner")
    np.testing.assert_array_equal(got, want)
    assert not np.signbit(got[got == 0]).any()


@pytest.mark.parametrize("features", [3, 40])
@pytest.mark.parametrize("weight", [1e-45, 3e38, np.inf, np.nan])
def test_equal_features_add_nothing_at_p_1_whatever_their_signs_and_weight(rng, features, weight):
    x1, x2 = (rng.choice(np.float32([-0.0, 0, 1e-45, -1]), (n, features)) for n in (9, 70))
    g = rng.normal(size=(9, 70)).astype(np.float32)
    g[2, 5] = weight
    support.check_against_oracle(g, x1, x2, 1)
