"""What holds for every named metric, derived from its entry in `records`."""

import numpy as np
import pytest
from records import METRICS

import lanefold as lf
from lanefold import _native

every_metric = pytest.mark.parametrize("metric", METRICS)


def exact(metric, x1, x2):
    return METRICS[metric](np.longdouble(x1)[..., None, :], np.longdouble(x2)[..., None, :, :])


def exact_softmin(metric, x1, x2):
    return -np.log(np.exp(-exact(metric, x1, x2)).sum(-1))


def assert_gradients(got, loss, *points):
    """Against central differences in long double."""
    points, step = [np.longdouble(x) for x in points], 2.0**-24
    for gradient, x in zip(got, points, strict=True):
        for index in np.ndindex(x.shape):
            x[index] += step
            above = loss(*points)
            x[index] -= 2 * step
            assert gradient[index] == pytest.approx((above - loss(*points)) / (2 * step), abs=1e-8)
            x[index] += step


def test_every_metric_has_a_record():
    assert _native.metrics() == sorted(METRICS)


@every_metric
@pytest.mark.parametrize(
    ("dtype", "error"), [("float16", 1e-3), ("float32", 1e-5), ("float64", 1e-13)]
)
def test_distances(rng, target, metric, dtype, error):
    x1, x2 = rng.random((2, 19, 37)).astype(dtype), rng.random((41, 37)).astype(dtype)
    np.testing.assert_allclose(lf.cdist(x1, x2, metric=metric), exact(metric, x1, x2), error, error)
    softmin = lf.softmin(x1, x2, metric=metric)
    np.testing.assert_allclose(softmin, exact_softmin(metric, x1, x2), error, 10 * error)


@every_metric
def test_pdist_and_knn_have_the_bits_of_cdist(rng, target, metric):
    x = rng.integers(-2, 3, (70, 3)).astype(np.float32)
    matrix = lf.cdist(x, x, metric=metric)
    np.testing.assert_array_equal(lf.pdist(x, metric=metric), matrix[np.triu_indices(70, 1)])
    distances, indices = lf.knn(x, x, 9, metric=metric)
    np.testing.assert_array_equal(indices, np.argsort(matrix, kind="stable")[:, :9])
    np.testing.assert_array_equal(distances, np.take_along_axis(matrix, indices, -1))


@every_metric
def test_gradients(rng, metric):
    x1, x2, g = rng.random((4, 3)), rng.random((5, 3)), rng.normal(size=(4, 5))
    got = lf.cdist_backward(g, x1, x2, metric=metric)
    assert_gradients(got, lambda a, b: (g * exact(metric, a, b)).sum(), x1, x2)
    got = lf.softmin_backward(g[:, 0], x1, x2, metric=metric)[:2]
    assert_gradients(got, lambda a, b: g[:, 0] @ exact_softmin(metric, a, b), x1, x2)
    index = lf.knn(x1, x2, 5, metric=metric)[1]
    got = lf.knn_backward(g, x1, x2, index, metric=metric)
    assert_gradients(
        got, lambda a, b: (g * np.take_along_axis(exact(metric, a, b), index, 1)).sum(), x1, x2
    )
    upper, condensed = np.triu_indices(5, 1), g.ravel()[:10]
    got = [lf.pdist_backward(condensed, x2, metric=metric)]
    assert_gradients(got, lambda b: condensed @ exact(metric, b, b)[upper], x2)


def test_minkowski_takes_p(rng):
    x = rng.random((4, 3))
    np.testing.assert_array_equal(lf.pdist(x, 3, metric="minkowski"), lf.pdist(x, 3))


@pytest.mark.parametrize(
    ("keywords", "error", "message"),
    [
        ({"metric": "near"}, ValueError, "metric must be one of .*cityblock, .*got 'near'"),
        ({"metric": 1}, TypeError, "metric must be the name of a metric, or None, got an integer"),
        ({"metric": len}, TypeError, "metric must be the name of a metric, or None, got <built-in"),
        ({"metric": "l1", "p": 3}, ValueError, "p and root .* beside the metric l1"),
        ({"metric": "l2", "root": False}, ValueError, "p and root .* beside the metric l2"),
    ],
)
def test_a_bad_choice_is_refused(keywords, error, message):
    with pytest.raises(error, match=f"^cdist: {message}"):
        lf.cdist(np.ones((2, 3)), np.ones((2, 3)), **keywords)
