"""pdist has the bits of cdist's upper triangle."""

import os

import numpy as np
import oracle
import pytest
from fused_oracles import condensed, expected_pdist_gradient
from support import both_roots, each_target, every_dtype, every_kernel, phantom

import lanefold as lf

opt_in = pytest.mark.skipif(
    os.environ.get("LANEFOLD_LARGE_TESTS") != "1",
    reason="takes 5 GB for each result: set LANEFOLD_LARGE_TESTS=1",
)


def problem(rng, shape, dtype=np.float32):
    """Return g and x."""
    pairs = (*shape[:-2], shape[-2] * (shape[-2] - 1) // 2)
    return [rng.standard_normal(s).astype(dtype) for s in (pairs, shape)]


def check_forward(x, p=2, root=True):
    for name in each_target():
        want = condensed(lf.cdist(x, x, p, root=root))
        oracle.assert_same_bits(lf.pdist(x, p, root=root), want, f"{name} {x.shape}")


def check(g, x, p=2, root=True):
    check_forward(x, p, root)
    want = expected_pdist_gradient(g, x, p, root)
    for name in each_target():
        want.check(lf.pdist_backward(g, x, p, root=root), f"{name} {x.shape}")


@every_dtype
@every_kernel
@both_roots
def test_every_norm(rng, dtype, p, root):
    g, x = problem(rng, (19, 5), dtype)
    x[7], x[3, 0] = x[2], x[4, 0]
    check(g, x, p, root)


@pytest.mark.parametrize("points", [0, 1, 2, 3, 16, 17, 65])
@pytest.mark.parametrize("batch", [(), (1,), (2, 3)])
def test_any_count_of_points(rng, batch, points):
    check(*problem(rng, (*batch, points, 4)))


@pytest.mark.parametrize("shape", [(131, 1), (40, 600), (2, 5000), (3, 5000), (300, 2, 3)])
def test_other_shapes(rng, shape):
    check_forward(problem(rng, shape)[1])


@pytest.mark.large
@pytest.mark.parametrize("shape", [(2701, 2), (3, 301, 70), (70000, 3, 2)])
def test_large_shapes(rng, shape):
    lf.set_num_threads(3)
    check_forward(rng.standard_normal(shape, np.float32))


def test_order_is_that_of_scipy(rng, target):
    distance = pytest.importorskip("scipy.spatial.distance")
    x = rng.standard_normal((23, 3))
    np.testing.assert_allclose(lf.pdist(x), distance.pdist(x), rtol=1e-13)


@pytest.mark.parametrize(("scale", "offset"), [(1e-25, 0), (1e20, 0), (10, 1e5)])
def test_any_scale_and_offset(rng, scale, offset):
    g, x = problem(rng, (21, 3))
    check(g, x * np.float32(scale) + np.float32(offset))


@pytest.mark.parametrize("p", [1, 2, 3, np.inf])
def test_nan_touches_only_its_pairs(rng, p):
    g, x = problem(rng, (2, 21, 3))
    x[0, 4, 1], x[0, 9, 0] = np.nan, np.inf
    check(g, x, p)
    assert np.isnan(lf.pdist(x, p)).sum() == 20


@pytest.mark.parametrize("points", [0, 1])
def test_backward_without_pairs(target, points):
    got = lf.pdist_backward(np.ones(0, np.float32), np.ones((points, 4), np.float32))
    oracle.assert_same_bits(got, np.zeros((points, 4), np.float32))


@pytest.mark.large
def test_backward_over_several_slabs(rng):
    def sides(g, x):
        return lf.explain(lf.pdist_backward, g, x).tiles.values()

    points = 2 * max(sides(phantom((10**5 * (10**5 - 1) // 2,)), phantom((10**5, 1)))) + 37
    g, x = problem(rng, (points, 1))
    assert all(points > side and points % side for side in sides(g, x))
    # Millions of pairs are too slow in extended precision, and float64 is enough for float32.
    i, j = np.triu_indices(points, 1)
    terms = g.astype(np.float64) * np.sign(x[i, 0] - x[j, 0])
    exact = np.bincount(i, terms, points) - np.bincount(j, terms, points)
    magnitude = np.bincount(i, np.abs(terms), points) + np.bincount(j, np.abs(terms), points)
    for name in each_target():
        oracle.Expected(x.dtype, exact, 1e-5 * magnitude).check(lf.pdist_backward(g, x)[:, 0], name)


def rows_of_cdist(x1, x2):
    """In pieces too small to overflow any index."""
    for first in range(0, len(x1), 512):
        yield from lf.cdist(x1[first : first + 512], x2)


@opt_in
@pytest.mark.large
@pytest.mark.parametrize(("points", "dtype"), [(46400, np.float32), (65600, np.float16)])
def test_pdist_past_32_bit_indices(rng, points, dtype):
    x = rng.standard_normal((points, 2)).astype(dtype)
    out = lf.pdist(x, out=np.full(points * (points - 1) // 2, -1, dtype))
    start = 0
    for i, row in enumerate(rows_of_cdist(x, x)):
        want = row[i + 1 :]
        assert out[start : start + len(want)].tobytes() == want.tobytes(), f"row {i}"
        start += len(want)
    assert start == out.size


@opt_in
@pytest.mark.large
def test_cdist_past_32_bit_indices(rng):
    x1, x2 = (rng.standard_normal((n, 2)).astype(np.float16) for n in (46400, 46500))
    out = lf.cdist(x1, x2, out=np.full((len(x1), len(x2)), -1, np.float16))
    assert out.size > 2**31
    for i, want in enumerate(rows_of_cdist(x1, x2)):
        assert out[i].tobytes() == want.tobytes(), f"row {i}"
