"""lanefold.scipy's `squareform` against SciPy's."""

import inspect

import numpy as np
import pytest
from scipy.spatial import distance

from lanefold import scipy as ours


def assert_same(got, want):
    np.testing.assert_array_equal(got, want, strict=True)
    assert got.flags.c_contiguous and got.flags.writeable


def test_signature():
    def parameters(function):
        return [(p.name, p.default) for p in inspect.signature(function).parameters.values()]

    assert parameters(ours.squareform) == parameters(distance.squareform)


@pytest.mark.parametrize("points", [1, 2, 7, 32, 33, 129, 700])
@pytest.mark.parametrize("dtype", [float, np.float32, np.float16, int, bool, np.longdouble, ">f8"])
def test_both_ways_in_any_layout(rng, points, dtype):
    condensed = rng.integers(1000, size=points * (points - 1) // 2).astype(dtype)
    matrix = distance.squareform(condensed)
    for vector in (condensed, np.repeat(condensed[::-1], 2)[::-2]):
        assert_same(ours.squareform(vector, "tomatrix"), matrix)
    upper = matrix.copy()
    upper[np.tril_indices(points)] = 1
    for arranged in (np.asarray, np.asfortranarray, lambda x: x[::-1, ::-1].copy()[::-1, ::-1]):
        assert_same(ours.squareform(arranged(matrix), "tovector"), condensed)
        assert_same(ours.squareform(arranged(upper), checks=False), condensed)


@pytest.mark.parametrize("given", [[], np.zeros((0, 0)), [[0, -0.0], [0, -0.0]], [np.nan, 1, 2]])
def test_empty_arrays_and_special_values(given):
    assert_same(ours.squareform(given), distance.squareform(given))


def test_a_matrix_that_cannot_fit_is_refused():
    with pytest.raises(MemoryError, match="squareform"):
        ours.squareform(np.broadcast_to(0.0, 2**29 * (2**30 - 1)))


@pytest.mark.parametrize(
    "arguments",
    [
        ([1, 2],),
        ([[0, 1], [2, 0]],),
        ([[1, 1], [1, 0]],),
        ([[0, np.nan], [np.nan, 0]],),
        (np.eye(300, k=-200),),
        (np.zeros((2, 3)),),
        (np.zeros((1, 1, 1)),),
        ([1], "tovector"),
        ([[0]], "tomatrix"),
    ],
)
def test_it_refuses_what_scipy_does(arguments):
    for function in (distance.squareform, ours.squareform):
        with pytest.raises(ValueError):
            function(*arguments)
