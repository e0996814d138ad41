"""The checks for hypot and cross are as tight as they claim."""

from fractions import Fraction

import numpy as np
import pytest
from operator_oracles import expected_cross, expected_hypot
from values import FLOATS, bits_of


def stepped(x, steps):
    return (bits_of(x).astype(np.int64) + steps).astype(bits_of(x).dtype).view(x.dtype)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("sides", [(3, 4, 5), (0, 4, 4)], ids=["inside", "power of two"])
def test_hypot_allows_one_step_only(dtype, sides):
    x1, x2, exact = (np.array([side], dtype) for side in sides)
    for steps in (-1, 0, 1):
        expected_hypot(x1, x2).check(stepped(exact, steps))
    for steps in (-2, 2):
        with pytest.raises(AssertionError):
            expected_hypot(x1, x2).check(stepped(exact, steps))


def test_hypot_does_not_allow_saturation():
    x = np.float16([60000])
    with pytest.raises(AssertionError):
        expected_hypot(x, x).check(np.float16([65504]))


def test_cross_agrees_with_fractions_under_cancellation(rng):
    for x1 in rng.standard_normal((50, 3)):
        x2 = x1 * 0.7
        a, b = ([Fraction(v) for v in x] for x in (x1, x2))
        exact = np.array([float(a[i - 2] * b[i - 1] - a[i - 1] * b[i - 2]) for i in range(3)])
        np.testing.assert_array_equal(expected_cross(x1, x2).exact.astype(np.float64), exact)
        with pytest.raises(AssertionError):
            expected_cross(x1, x2).check(stepped(exact, 3))
