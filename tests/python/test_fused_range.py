"""The fused gradients do not overflow on the way to a total that fits."""

import ml_dtypes
import numpy as np
import pytest

import lanefold as lf

POINTS = 201

pytestmark = [
    pytest.mark.sampled,
    pytest.mark.parametrize("p", [1, 2, 3, 1.5, np.inf]),
    pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, np.float32, np.float64]),
]


def cancelling(dtype):
    """Weights that add up to the first, although any two of one sign overflow."""
    signs = np.where(np.arange(POINTS) <= POINTS // 2, 1, -1)
    return (signs * 2.0 ** (ml_dtypes.finfo(dtype).maxexp - 1)).astype(dtype)


@pytest.fixture
def on_first_axis(controls, dtype):
    """Makes points whose slopes are exactly 1, -1 or 0 at any p, and that fill several slabs."""
    features = 4096
    if controls:
        # The emulator's slabs follow its cache, so fewer features give the same slabs.
        controls.l2_bytes //= 64
        features //= 64

    def make(values):
        points = np.zeros((len(values), features), dtype)
        points[:, 0] = values
        return points

    return make


def assert_close(got, want):
    rtol = 1e-11 if got.dtype == np.float64 else 1e-3  # Relative to one term of 201.
    np.testing.assert_allclose(got.astype(np.float64), want.astype(np.float64), rtol=rtol)


def test_knn(on_first_axis, p, dtype):
    tiny = ml_dtypes.finfo(dtype).tiny * dtype(4)
    g = np.append(cancelling(dtype), tiny).astype(dtype)
    x1, x2 = on_first_axis(np.ones(POINTS + 1)), on_first_axis([0, 0])
    index = np.append(np.zeros(POINTS, np.int64), 1)
    of_x1, of_x2 = lf.knn_backward(g[:, None], x1, x2, index[:, None], p)
    assert_close(of_x1, on_first_axis(g))
    # The tiny value would not survive being scaled down.
    assert_close(of_x2, on_first_axis([-g[0], -tiny]))


def test_softmin(on_first_axis, p, dtype):
    g = cancelling(dtype)
    x1, x2 = on_first_axis(np.ones(POINTS)), on_first_axis([0])
    of_x1, of_x2, of_bias = lf.softmin_backward(g, x1, x2, p, bias=np.zeros(1, dtype))
    assert_close(of_x1, on_first_axis(g))
    assert_close(of_x2, on_first_axis([-g[0]]))
    assert_close(of_bias, -g[:1])


def test_pdist(on_first_axis, p, dtype):
    x = on_first_axis(np.append(1, np.zeros(POINTS)))
    g = np.zeros((POINTS + 1) * POINTS // 2, dtype)
    g[:POINTS] = cancelling(dtype)
    want = on_first_axis(np.append(g[0], -g[:POINTS]))
    assert_close(lf.pdist_backward(g, x, p), want)


def test_a_total_that_does_not_fit_is_infinite(on_first_axis, p, dtype):
    x = on_first_axis(np.append(1, np.zeros(POINTS)))
    g = np.zeros((POINTS + 1) * POINTS // 2, dtype)
    g[:POINTS] = cancelling(dtype)
    g[POINTS - 10 : POINTS] = 0
    assert lf.pdist_backward(g, x, p)[0, 0] == np.inf
