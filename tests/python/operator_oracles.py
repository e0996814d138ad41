"""What the elementwise operators, cross and the reductions may return.

As in `oracle`, nothing here imports lanefold, and each expectation has a `check(result, label)`.
"""

import math
from dataclasses import dataclass

import ml_dtypes
import numpy as np
import oracle
from oracle import WIDE, Expected
from values import assert_same_values, bits_of, from_parts, is_complex, name_of, parts


@dataclass
class Exactly:
    value: np.ndarray

    def check(self, result, label="result"):
        assert_same_values(np.asarray(result), np.asarray(self.value), label)


@dataclass
class ByParts:
    real: Expected
    imag: Expected

    def check(self, result, label="result"):
        assert is_complex(result), f"{label}: dtype {result.dtype}"
        self.real.check(result.real, f"{label}, real part")
        self.imag.check(result.imag, f"{label}, imaginary part")


def ulp(x, dtype):
    info = ml_dtypes.finfo(dtype)
    exponent = np.frexp(np.maximum(np.abs(x), WIDE(float(info.smallest_normal))))[1] - 1
    return np.ldexp(WIDE(1), exponent - info.nmant)


class RoundedOrNeighbour(Expected):
    """The correctly rounded value of a magnitude, or the number on either side of it."""

    @np.errstate(all="ignore")
    def interval(self):
        step = ulp(self.exact, self.dtype)
        rounded = np.rint(self.exact / step) * step
        # Just below a power of two the step is half as long.
        below = rounded - ulp(np.nextafter(rounded, 0), self.dtype)
        ends = np.stack([below, rounded + ulp(rounded, self.dtype)])
        return np.where(self.exact == 0, 0, oracle.round_to(ends, self.dtype))


@np.errstate(all="ignore")
def expected_hypot(x1, x2):
    a, b = x1.astype(WIDE), x2.astype(WIDE)
    exact = np.where(np.isinf(a) | np.isinf(b), np.inf, np.sqrt(a * a + b * b))
    return RoundedOrNeighbour(x1.dtype, exact, tolerance=0)


def sign_bit(x):
    return np.array(1 << (8 * x.itemsize - 1), bits_of(x).dtype)


def _negated(x):
    if is_complex(x):
        return from_parts(*map(_negated, parts(x)), name_of(x.dtype))
    if x.dtype.kind in "iu":
        return np.subtract(0, x.astype(np.uint64)).astype(x.dtype)
    return np.asarray(bits_of(x) ^ sign_bit(x)).view(x.dtype)


def expected_neg(x):
    return Exactly(_negated(x))


def expected_abs(x):
    if is_complex(x):
        return expected_hypot(*parts(x))
    if x.dtype.kind in "iu":
        return Exactly(np.where(x < 0, _negated(x), x))
    return Exactly(np.asarray(bits_of(x) & ~sign_bit(x)).view(x.dtype))


def _product_and_error(a, b):
    """Dekker's exact product: two float64 factors have more digits than `WIDE`."""
    splitter = WIDE(2) ** (np.finfo(WIDE).nmant // 2 + 1) + 1
    a_high, b_high = (splitter * x - (splitter * x - x) for x in (a, b))
    a_low, b_low = a - a_high, b - b_high
    product = a * b
    return product, a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low


def _cross_axis(shape1, shape2):
    common = range(-min(len(shape1), len(shape2)), 0)
    return next(axis for axis in common if shape1[axis] == shape2[axis] == 3)


def expected_cross(x1, x2, axis=-1):
    dtype = x1.dtype
    axis = _cross_axis(x1.shape, x2.shape) if axis is None else axis
    wide = {"i": np.uint64, "u": np.uint64, "c": np.clongdouble}.get(dtype.kind, WIDE)
    u, v = np.broadcast_arrays(x1.astype(wide), x2.astype(wide))
    a, b, c, d = (np.roll(x, -shift, axis) for x, shift in [(u, 1), (v, 2), (u, 2), (v, 1)])
    if dtype.kind in "iu":
        return Exactly((a * b - c * d).astype(dtype))
    if dtype.kind == "c":
        # Nothing is promised under cancellation: this is the bound of the textbook formula.
        exact, part = a * b - c * d, x1.real.dtype
        tolerance = 2 * np.finfo(part).eps * (np.abs(a * b) + np.abs(c * d))
        return ByParts(Expected(part, exact.real, tolerance), Expected(part, exact.imag, tolerance))
    (first, first_error), (second, second_error) = map(_product_and_error, (a, c), (b, d))
    exact = (first - second) + (first_error - second_error)
    return Expected(dtype, exact, 2 * ulp(exact, dtype), roundings=0)


def _one_row_per_output(x, axis, keepdims):
    """Return contiguous rows, which NumPy sums pairwise, and the shape of the result."""
    axes = range(x.ndim) if axis is None else [int(a) % x.ndim for a in np.atleast_1d(axis)]
    kept = [a for a in range(x.ndim) if a not in axes]
    size = [math.prod(x.shape[a] for a in group) for group in (kept, axes)]
    shape = [n if a in kept else 1 for a, n in enumerate(x.shape) if keepdims or a in kept]
    return x.transpose([*kept, *axes]).copy().reshape(size), shape


@np.errstate(all="ignore")
def expected_sum(x, axis=None, keepdims=False):
    rows, shape = _one_row_per_output(x, axis, keepdims)
    if x.dtype.kind in "iu":
        return Exactly(rows.astype(np.uint64).sum(1).astype(f"{x.dtype.kind}8").reshape(shape))
    rows = rows.astype(WIDE)
    exact, magnitude = (terms.sum(1).reshape(shape) for terms in (rows, np.abs(rows)))
    return Expected(x.dtype, exact, magnitude * oracle.base_bound(x.dtype), roundings=0)


def expected_vector_norm(x, p=2.0, axis=None, keepdims=False):
    rows, shape = _one_row_per_output(x, axis, keepdims)
    exact = oracle.distances(rows, np.zeros((1, rows.shape[1]), x.dtype), p).reshape(shape)
    return Expected(x.dtype, exact, exact * oracle.distance_bound(x.dtype, p, root=True))
