"""Integers are not rounded on the way. The oracle takes differences of Python's integers."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp
from search_support import methods

import lanefold as lf

M = lf.metrics
STARTS = [
    (np.int64, 1_700_000_000_000_000_000),
    (np.int64, -(2**63) + 50),
    (np.uint64, 2**64 - 200),
]
each_start = pytest.mark.parametrize(("dtype", "start"), STARTS)


def near(rng, dtype, start, *shape):
    """The points, and the same less `start`, which changes no difference."""
    small = rng.integers(0, 150, shape)
    return (small.astype(object) + start).astype(dtype), small.astype(np.float64)


def test_two_timestamps():
    assert lf.cdist([[1700000000000000000]], [[1700000000000000100]]) == 100
    assert lf.cdist([[2**53]], [[2**53 + 1]], "hamming") == 1
    assert lf.cdist(np.uint64([[2**64 - 1]]), np.int64([[-(2**63)]])) == float(2**64 + 2**63)
    assert lf.cdist([[2.0**60]], np.int64([[2**60 + 3]]), 1) == 3


@each_start
@pytest.mark.parametrize(
    "metric",
    [
        0, 0.5, 1, 2, 3, np.inf, "sqeuclidean", "hamming", "nan_euclidean", "correlation",
        M.minkowski(3, [1, 0, 2]), M.seuclidean([1, 4, 9]), M.periodic([7, np.inf, 100]),
    ],
    ids=lambda x: getattr(x, "description", str(x)),
)  # fmt: skip
@pytest.mark.sampled
def test_distances_and_gradients(rng, dtype, start, metric):
    (x, a), (y, b), g = (
        near(rng, dtype, start, 5, 3),
        near(rng, dtype, start, 7, 3),
        rng.normal(size=(5, 7)),
    )
    assert_allclose(lf.cdist(x, y, metric), lf.cdist(a, b, metric), rtol=1e-13, atol=1e-15)
    assert_allclose(lf.pdist(x, metric), lf.pdist(a, metric), rtol=1e-13, atol=1e-15)
    if getattr(metric, "description", "") != "periodic":  # At half a side, either image will do.
        assert_allclose(
            lf.cdist_backward(g, x, y, metric)[0], lf.cdist_backward(g, a, b, metric)[0], atol=1e-10
        )


@each_start
def test_searches_and_sums(rng, dtype, start):
    (x, a), (y, b), g = (
        near(rng, dtype, start, 40, 2),
        near(rng, dtype, start, 300, 2),
        rng.normal(size=(40, 3)),
    )
    matrix = np.abs(a[:, None] - b).sum(-1)
    order = matrix.argsort(kind="stable")[:, :3]
    for method in methods(["tree"]):
        index = pickle.loads(pickle.dumps(lf.Index(y, 1, method=method)))
        for found in lf.knn(x, y, 3, 1, method=method), index.knn(x, 3):
            assert_array_equal(found.indices, order)
            assert_array_equal(found.distances, np.sort(matrix)[:, :3])
        for rows in lf.radius(x, y, 9, 1, method=method), index.radius(x, 9):
            assert_array_equal(np.diff(rows.starts), (matrix <= 9).sum(-1))
    assert_allclose(lf.softmin(x, y, 1), -logsumexp(-matrix, -1), rtol=1e-13, atol=1e-13)
    for name, arguments in {
        "knn_backward": lambda u, v: (g, u, v, order),
        "softmin_backward": lambda u, v: (g[:, 0], u, v),
        "pdist_backward": lambda u, v: (g[:, 0].repeat(20)[:780], u),
    }.items():
        got, want = (getattr(lf, name)(*arguments(*sets)) for sets in ((x, y), (a, b)))
        assert_allclose(got[0], want[0], atol=1e-12, err_msg=name)


def test_an_index_of_short_integers_takes_long_queries():
    index = lf.Index(np.arange(2**53 - 200, 2**53)[:, None])
    assert index.knn([[2**53 + 1]], 1) == (2, 199)


def test_a_bad_index_gives_nan_beside_long_integers():
    x = np.int64([[2**60], [2**60 + 2]])
    of_x1, of_x2 = lf.knn_backward(np.ones((2, 1)), x, x, [[1], [7]])
    assert_array_equal(of_x1, [[-1], [np.nan]])
    assert_array_equal(of_x2, [[0], [1]])


def test_captured_integers_beside_float32():
    labels, x = np.array([2**24, 2**24 + 1]), np.zeros((1, 2), np.float32)

    def f(u, v):
        return np.sum(u + labels == labels[0])

    for got in lf.cdist(x, x, f), lf.pair_reduce(f, x, x):
        assert got == 1 and got.dtype == np.float32
