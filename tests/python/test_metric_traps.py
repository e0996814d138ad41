"""Inputs on which the usual ways to compute a metric go wrong."""

import pickle

import numpy as np
import pytest
from numpy import inf, nan

import lanefold as lf

M = lf.metrics
SINGULAR = M.mahalanobis(np.outer([0.3, 0.7], [0.3, 0.7]))


@pytest.mark.parametrize(
    ("metric", "u", "v", "want", "slack"),
    [
        ("cosine", [1, 1], [1, 1 + 2**-30], 1.08420217e-19, 4e-23),
        ("cosine", [3e-200, 4e-200], [4, 3], 0.04, 0),
        ("cosine", [3e200, 4e200], [4, 3], 0.04, 0),
        ("cosine", [0, 0], [4, 3], nan, 0),
        ("correlation", [0, 1, 3], [2**52, 2**52 + 1, 2**52 + 3], 0, 1e-26),
        ("correlation", [0.1, 0.1, 0.1], [0, 1, 3], nan, 0),
        ("correlation", [1e308, -1e308], [0, 1], 2, 0),
        ("inner", [1e308, 1e308, -1e308], [1, 1, 1], -1e308, 0),
        ("inner", [1e-300, 1], [inf, 1], -inf, 0),
        ("jensenshannon", [1, 2], [1, 2 + 2**-30], 7.761e-11, 1e-13),
        ("jensenshannon", [1, 0, 0], [0, 1, 0], np.sqrt(np.log(2)), 0),
        ("jensenshannon", [1, -1e-9], [1, 2], inf, 0),
        ("jensenshannon", [1, nan], [1, 2], nan, 0),
        ("canberra", [0, 1], [0, 3], 0.5, 0),
        ("canberra", [1.5e308], [1e308], 0.2, 0),
        ("canberra", [5e-324], [1.5e-323], 0.5, 0),
        ("braycurtis", [1.5e308, 1e308], [1e308, 1.5e308], 0.2, 0),
        ("jaccard", [2, 5, 0], [3, 5, 1], 1 / 3, 0),
        ("jaccard", [0, -0.0], [0, 0], 0, 0),
        ("hamming", [2, 5, 0, nan], [3, 5, -0.0, nan], 0.5, 0),
        (M.minkowski(w=[0, 1]), [inf, 2], [0, 0], 2, 0),
        (M.minkowski(w=[3, 1]), [2**52 + 1, 1], [2**52, 0], 2, 0),
        (M.minkowski(w=[1e-300, 1]), [1e300, 0], [0, 0], 1e150, 0),
        (M.minkowski(0.5, [1e-200, 0]), [1e300, nan], [0, 0], 1e-100, 0),
        (M.seuclidean([inf, 4]), [nan, 2], [0, 0], 1, 0),
        (SINGULAR, [7, -3], [0, 0], 0, 1e-14),
        (SINGULAR, [1e200, 1e200], [0, 0], 1e200, 0),
        (M.mahalanobis(np.diag([1e30, 1e-30])), [0, 1e15], [0, 0], 1, 0),
        ("haversine", [0.5, 0], [-0.5 + 1e-8, np.pi], 3.14159264358979, 0),
        ("nan_euclidean", [1, nan], [nan, 2], nan, 0),
        ("nan_euclidean", [3e300, nan], [0, 2], 3e300 * np.sqrt(2), 0),
        (M.periodic(10), [10], [1], 1, 0),
        (M.periodic(10), [-1e-17], [1], 1, 0),
        (M.periodic(10), [37], [1], 4, 0),
        (M.periodic(10), [2.0**70], [1], 3, 0),
        (M.periodic([10, inf], 1), [9, -1e300], [0, 1e300], 2e300, 0),
    ],
)
def test_traps(target, metric, u, v, want, slack):
    got = lf.cdist(np.array([u], float), np.array([v], float), metric)
    np.testing.assert_allclose(got, [[want]], 1e-13, slack)


@pytest.mark.parametrize("scale", [1e-44, 1e-30, 1e30, 8e37])
def test_a_gradient_in_range_is_right_where_the_value_is_not(scale):
    x = np.float32([[3, 4]]) * np.float32(scale)
    for metric in M.minkowski(w=[1, 1]), M.seuclidean([1, 1]), "nan_euclidean":
        got = lf.cdist_backward(np.float32([[1]]), x, 0 * x, metric)[0]
        np.testing.assert_allclose(got, [[0.6, 0.8]], 1e-5)


def test_parameters_that_float32_cannot_hold():
    u, v = np.float32([[3e38, 0.75]]), np.float32([[0, 0]])
    assert lf.cdist(u, v, M.periodic([4e38, 1e-50])) == pytest.approx(1e38)
    with pytest.raises(ValueError, match="positive semi-definite"):
        M.mahalanobis(np.diag([1e6, -1]))


def test_cosine_stays_within_0_and_2(rng):
    x = rng.normal(size=(200, 33)).astype(np.float32)
    assert lf.cdist(x, -x, "cosine").max() == 2
    assert not lf.cdist(x, x, "cosine").diagonal().any()


def test_a_distance_is_never_minus_zero():
    assert not np.signbit(lf.cdist([[0.0, 1]], [[1.0, 0]], "inner"))


def test_a_metric_reads_its_array_at_each_call_and_pickles():
    weights = np.ones(2)
    metric = M.minkowski(1, weights)
    weights[0] = 5
    for each in metric, pickle.loads(pickle.dumps(metric)):
        assert lf.cdist([[1.0, 1]], [[0.0, 0]], each) == 6
