"""Distances and gradients in extended precision, with the documented error bounds.

Nothing here imports lanefold, so any back end's result can be judged once it is a NumPy array.
Powers go through logarithms of scaled values, which keeps every step in range for any p.
"""

from dataclasses import dataclass

import ml_dtypes
import numpy as np

WIDE = np.longdouble


def compute_type(dtype):
    return np.dtype(np.float64 if np.dtype(dtype).itemsize == 8 else np.float32)


def base_bound(dtype):
    return 1e-13 if compute_type(dtype) == np.float64 else 1e-5


def distance_bound(dtype, p, root):
    if p in (0, np.inf):
        return base_bound(dtype)
    return base_bound(dtype) / min(p, 1) * (1 if root else max(p, 1))


def gradient_bound(dtype, p):
    return base_bound(dtype) * (1 if p in (0, np.inf) else max(p, 1 / p))


@np.errstate(all="ignore")
def round_to(x, dtype):
    """Round once, to nearest even; a cast to 16 bits may round twice on the way."""
    info = ml_dtypes.finfo(dtype)
    exponent = np.maximum(np.frexp(x)[1] - 1, info.minexp) - info.nmant
    rounded = np.ldexp(np.rint(np.ldexp(x, -exponent)), exponent)
    return np.where(np.abs(rounded) > float(info.max), np.copysign(np.inf, x), rounded)


@dataclass
class Expected:
    """What one output may hold. Every array broadcasts to the shape of `exact`."""

    dtype: np.dtype
    exact: np.ndarray
    tolerance: np.ndarray
    roundings: int = 1  # Below the normal range, each may cost one subnormal step.
    unconstrained: np.ndarray = np.False_
    nan_allowed: np.ndarray = np.False_

    @np.errstate(all="ignore")
    def interval(self):
        info = np.finfo(compute_type(self.dtype))
        size = np.abs(self.exact)
        steps = np.where((size < info.smallest_normal) & (self.tolerance > 0), self.roundings, 0)
        slack = self.tolerance + steps * WIDE(info.smallest_subnormal)
        slack = np.where(np.isfinite(size), slack, 0)
        ends = np.stack([self.exact - slack, self.exact + slack])
        rounded = (self.dtype.itemsize == 2) | (np.abs(ends) > info.max)
        return np.where(rounded, round_to(ends, self.dtype), ends) if rounded.any() else ends

    @np.errstate(all="ignore")
    def check(self, result, label="result"):
        assert result.dtype == self.dtype, f"{label}: dtype {result.dtype}, not {self.dtype}"
        assert result.shape == self.exact.shape, f"{label}: {result.shape}, not {self.exact.shape}"
        got = result.astype(WIDE)
        low, high = self.interval()
        good = ((low <= got) & (got <= high)) | self.unconstrained
        good |= np.isnan(self.exact) & np.isnan(got)
        good |= self.nan_allowed & ~np.isfinite(got)
        if not good.all():
            at = tuple(int(i) for i in np.argwhere(~good)[0])
            raise AssertionError(
                f"{label}: {np.count_nonzero(~good)} of {good.size} wrong; at {at} got {got[at]!s},"
                f" exact {self.exact[at]!s}, allowed [{low[at]!s}, {high[at]!s}]"
            )


def _differences(x1, x2, p):
    a, b = x1[..., :, None, :], x2[..., None, :, :]
    compute = compute_type(x1.dtype)
    rounded = a.astype(compute) - b.astype(compute)
    if p == np.inf:
        return rounded.astype(WIDE)
    # A difference that overflows the compute type counts as infinite.
    return np.where(np.isfinite(rounded), a.astype(WIDE) - b.astype(WIDE), rounded)


def _scaled_logs(size, p):
    """Return the largest magnitude m, log(size / m) and log(sum((size / m)^p))."""
    largest = size.max(axis=-1, keepdims=True, initial=0)
    logs = np.log(size / largest)
    return largest, logs, np.log(np.exp(WIDE(p) * logs).sum(axis=-1, keepdims=True))


@np.errstate(all="ignore")
def distances(x1, x2, p, root=True):
    size = np.abs(_differences(x1, x2, p))
    largest = size.max(axis=-1, initial=0)
    if p == 0:
        return np.where(np.isnan(largest), largest, np.count_nonzero(size, axis=-1))
    if p == np.inf:
        return largest
    if p in (1, 2):
        total = (size if p == 1 else size * size).sum(axis=-1)
        return np.sqrt(total) if p == 2 and root else total
    log_sum = _scaled_logs(size, p)[2][..., 0]
    log_distance = np.log(largest) + log_sum / WIDE(p)
    value = np.exp(log_distance if root else WIDE(p) * log_distance)
    return np.where(np.isfinite(largest) & (largest > 0), value, largest)


@np.errstate(all="ignore")
def gradient_terms(g, x1, x2, p, root=True):
    """Return each pair's terms of grad_x1, shaped [..., P, R, M]."""
    d = _differences(x1, x2, p)
    size = np.abs(d)
    g = g.astype(WIDE)[..., None]
    live = (d != 0) & (p != 0)
    if p == np.inf:
        live &= size == size.max(axis=-1, keepdims=True, initial=0)
    if p in (0, 1, np.inf):
        return np.where(live, g * np.sign(d), 0)
    p = WIDE(p)
    if root:
        _, logs, log_sum = _scaled_logs(size, p)
        log_factor = (p - 1) * (logs - log_sum / p)
    else:
        log_factor = np.log(p) + (p - 1) * np.log(size)
    # The cap is far outside float64, and keeps sums of terms finite here.
    term = np.exp(np.minimum(np.log(np.abs(g)) + log_factor, 10000))
    return np.where(live, np.sign(d) * np.where(np.isfinite(g), np.sign(g) * term, g), 0)


def _sum_to(values, pair_axis, shape):
    values = values.sum(axis=pair_axis)
    values = values.sum(axis=tuple(range(values.ndim - len(shape))))
    return values.sum(axis=tuple(i for i, n in enumerate(shape[:-2]) if n == 1), keepdims=True)


def expected_distances(x1, x2, p, root=True):
    exact = distances(x1, x2, p, root)
    return Expected(x1.dtype, exact, exact * distance_bound(x1.dtype, p, root))


@np.errstate(all="ignore")
def expected_gradients(g, x1, x2, p, root=True):
    terms = gradient_terms(g, x1, x2, p, root)
    broken = ~np.isfinite(_differences(x1, x2, np.inf)).all(axis=-1, keepdims=True)
    largest = np.finfo(compute_type(x1.dtype)).max

    def side(x, pair_axis, sign):
        exact = sign * _sum_to(terms, pair_axis, x.shape)
        magnitude = _sum_to(np.abs(terms), pair_axis, x.shape)
        tolerance = magnitude * gradient_bound(x.dtype, p)
        # Terms of both signs that overflow have no defined sum, nor has a term with a wild g.
        upward, downward = (_sum_to(np.maximum(t, 0), pair_axis, x.shape) for t in (terms, -terms))
        mixed = np.minimum(upward, downward) > largest
        undefined = (mixed & (np.abs(exact) + tolerance > largest)) | ~np.isfinite(magnitude)
        return Expected(
            x.dtype,
            exact,
            tolerance,
            roundings=terms.size // max(x.size, 1),
            unconstrained=_sum_to(broken, pair_axis, x.shape) > 0,
            nan_allowed=undefined,
        )

    return side(x1, -2, 1), side(x2, -3, -1)


def assert_distances_close(result, x1, x2, p, root=True):
    expected_distances(x1, x2, p, root).check(result, f"distances, p={p}, root={root}")


def assert_gradients_close(result, g, x1, x2, p, root=True):
    expected = expected_gradients(g, x1, x2, p, root)
    for name, want, got in zip(("grad_x1", "grad_x2"), expected, result, strict=True):
        want.check(got, f"{name}, p={p}, root={root}")


def assert_same_bits(got, want, label=""):
    """Tell zeros apart by sign, but not NaNs by payload, which nothing promises."""
    assert (got.dtype, got.shape) == (want.dtype, want.shape), label
    bits = f"u{got.dtype.itemsize}"
    with np.errstate(invalid="ignore"):
        same = (got.view(bits) == want.view(bits)) | (np.isnan(got) & np.isnan(want))
    if not same.all():
        at = tuple(int(i) for i in np.argwhere(~same)[0])
        raise AssertionError(
            f"{label}: {np.count_nonzero(~same)} of {same.size} differ;"
            f" at {at} got {float(got[at])!r}, not {float(want[at])!r}"
        )
