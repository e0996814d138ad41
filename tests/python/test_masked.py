"""A pair whose incoming gradient or weight is 0 adds 0, whatever its points hold."""

import numpy as np
import oracle
import pytest
from support import ALL_PS, assert_same_outputs, both_roots, every_dtype, every_kernel, problem

import lanefold as lf

NAN, INF = np.nan, np.inf
every_padding = pytest.mark.parametrize("padding", [NAN, INF, -INF])


def padded(x, rows, padding):
    x = x.copy()
    x[..., rows, ::2] = padding
    return x


@pytest.mark.sampled
@pytest.mark.parametrize("p", ALL_PS[1:-4])
@both_roots
@every_dtype
@pytest.mark.parametrize(
    "shapes", [((9, 3), (40, 3)), ((2, 37, 33), (19, 33)), ((40, 2, 3), (40, 3, 3))], ids=str
)
def test_cdist(rng, target, shapes, dtype, p, root):
    g, x1, x2 = problem(rng, *shapes, dtype)
    g[..., 1, :] = g[..., -1] = 0
    want = oracle.expected_gradients(g, x1, x2, p, root)
    for padding in (NAN, INF):
        a, b = padded(x1, 1, padding), padded(x2, -1, -padding)
        for dist in (None, lf.cdist(a, b, p, root=root)):
            got = lf.cdist_backward(g, a, b, p, root=root, dist=dist)
            for side in range(2):
                want[side].check(got[side], f"{padding} in input {side}")
            assert not got[0][..., 1, :].any() and not got[1][..., -1, :].any()


@every_kernel
def test_a_difference_that_overflows(p):
    g, x1, x2 = np.float32([[0, 1]]), np.float32([[3e38, 0]]), np.float32([[-3e38, 0], [3e38, 1]])
    want = lf.cdist_backward(g, x1, np.float32([[0, 0], [3e38, 1]]), p)
    assert_same_outputs(lf.cdist_backward(g, x1, x2, p), want)


def test_a_weighted_nan_still_shows():
    g, x1, x2 = np.ones((2, 2)), np.array([[NAN, 0], [0, 0]]), np.array([[3.0, 4], [4, 3]])
    g[0, 1] = 0
    first, second = lf.cdist_backward(g, x1, x2)
    assert np.isnan(first[0]).all() and np.isnan(second[0]).all()
    np.testing.assert_allclose([first[1], second[1]], [[-1.4, -1.4], [0.8, 0.6]])


def test_softmin_by_hand():
    x1, x2, bias = np.float32([[0, 0]]), np.float32([[3, 4], [NAN, INF]]), np.float32([0, -INF])
    first, second, of_bias = lf.softmin_backward(np.float32([1]), x1, x2, bias=bias)
    np.testing.assert_allclose(first, [[-0.6, -0.8]], 1e-6)
    np.testing.assert_allclose(second, [[0.6, 0.8], [0, 0]], 1e-6)
    assert of_bias.tolist() == [-1, 0]


@every_kernel
@every_padding
def test_softmin(rng, p, padding):
    g, x1, x2 = problem(rng, (9, 5), (40, 5))
    g, bias = g[:, 0], g[0].copy()
    g[2], bias[7] = 0, -INF
    want = lf.softmin_backward(g, x1, x2, p, bias=bias)
    got = lf.softmin_backward(g, padded(x1, 2, padding), padded(x2, 7, padding), p, bias=bias)
    assert_same_outputs(got, want)


def test_knn_by_hand():
    x1, x2 = np.float32([[0, 0], [NAN, NAN]]), np.float32([[3, 4]])
    first, second = lf.knn_backward(np.float32([[1], [0]]), x1, x2, lf.knn(x1, x2, 1)[1])
    np.testing.assert_allclose([*first, *second], [[-0.6, -0.8], [0, 0], [0.6, 0.8]], 1e-6)


@every_kernel
@every_padding
def test_knn(rng, p, padding):
    g, x1, x2 = problem(rng, (20, 5), (4, 5))
    index = np.tile(np.arange(4), (20, 1))
    g[3] = g[:, 2] = g[5, 1] = 0
    want = lf.knn_backward(g, x1, x2, index, p)
    index[5, 1] = -1
    got = lf.knn_backward(g, padded(x1, 3, padding), padded(x2, 2, padding), index, p)
    assert_same_outputs(got, want)


@every_kernel
@every_padding
def test_pdist(rng, p, padding):
    x = rng.standard_normal((12, 5))
    rows, columns = np.triu_indices(12, 1)
    g = np.where((rows == 4) | (columns == 4), 0, rng.standard_normal(66))
    oracle.assert_same_bits(
        lf.pdist_backward(g, padded(x, 4, padding), p), lf.pdist_backward(g, x, p)
    )


@pytest.mark.sampled
@every_kernel
@pytest.mark.parametrize("shapes", [((70, 3), (50, 3)), ((20, 35), (40, 35)), ((90, 2, 3),) * 2])
def test_a_nan_gradient_reaches_just_the_coordinates_that_differ(rng, p, shapes):
    x1, x2 = (rng.integers(0, 3, shape).astype(np.float32) for shape in shapes)
    differences = x1[..., None, :] - x2[..., None, :, :]
    is_nan = rng.random(differences.shape[:-1]) < 0.04
    is_nan[..., 1, :] = True
    clean = lf.cdist_backward(np.where(is_nan, 0, 1).astype(np.float32), x1, x2, p)
    got = lf.cdist_backward(np.where(is_nan, NAN, 1).astype(np.float32), x1, x2, p)
    sizes = np.abs(differences)
    counts = (sizes > 0) & (sizes == sizes.max(-1, keepdims=True) if p == INF else p != 0)
    for own, plain, axis in zip(got, clean, (-2, -3), strict=True):
        want = np.where((counts & is_nan[..., None]).any(axis), NAN, plain)
        np.testing.assert_allclose(own, want, rtol=1e-5, atol=1e-5)
