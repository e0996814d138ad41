"""The form of the matrix as it was passed. The oracle is that form in exact fractions."""

from fractions import Fraction

import numpy as np
import pytest
from search_support import assert_lists, methods, sorted_rows

import lanefold as lf


def exact_form(matrix, difference):
    exact = np.vectorize(lambda x: Fraction(float(x)), [object])
    return float(exact(difference) @ exact(matrix) @ exact(difference))


def test_a_matrix_that_is_all_but_definite():
    metric = lf.metrics.mahalanobis([[1e8, 1e8 + 1, 0], [1e8 + 1, 1e8, 0], [0, 0, 1]])
    got = lf.cdist([[0, 0, 0]], [[1, -1, 2], [1, -1, 0], [0, 0, 0]], metric)
    np.testing.assert_allclose(got, [[2**0.5, np.nan, 0]], rtol=1e-11)


def one_hot_points(rng):
    groups = [np.eye(n)[rng.integers(n, size=200)] for n in rng.integers(2, 5, rng.integers(1, 3))]
    constant = np.full((200, rng.integers(2)), 0.1)
    return np.hstack([rng.normal(size=(200, 3)) * [1, 10, 0.1], *groups, constant])


@pytest.mark.cpu_only
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("cut", [{}, {"rcond": 1e-6}, {"hermitian": True}], ids=str)
def test_the_pseudo_inverse_of_a_singular_covariance(rng, dtype, cut):
    for _ in range(30):
        x = one_hot_points(rng).astype(dtype)
        centred = x - x.mean(0)
        matrix = np.linalg.pinv(centred.T @ centred / len(x), **cut)
        x = x[:4].astype(np.float64)
        want = np.array([exact_form(matrix, u - x[0]) for u in x])
        got = lf.cdist(x, x[:1], lf.metrics.mahalanobis(matrix))[:, 0] ** 2
        # One rounding of each entry would move the form by about this much.
        bound = 2e-15 * np.einsum("ij,jk,ik->i", abs(x - x[0]), abs(matrix), abs(x - x[0]))
        assert np.all(
            np.where(np.isnan(got), want <= bound, abs(got - want) <= bound + 1e-9 * abs(want))
        )


@pytest.mark.parametrize("below", [1e-16, 1e-6])
def test_searches_with_a_direction_below_0(rng, below):
    metric = lf.metrics.mahalanobis([[1, 1 + 2 * below], [1 + 2 * below, 1]])
    x = rng.normal(size=(300, 2))
    x[::3] = x[::3, :1] * [1, -1]
    for method in methods():
        assert_lists(
            lf.knn(x[:40], x, 5, metric, method=method), sorted_rows(x[:40], x, p=metric), 5
        )


@pytest.mark.parametrize("matrix", [-np.eye(2), [[0, 1], [1, 0]], [[1, 0], [0, -0.01]]])
def test_a_plainly_indefinite_matrix_is_refused(matrix):
    with pytest.raises(ValueError, match="positive semi-definite"):
        lf.metrics.mahalanobis(matrix)
