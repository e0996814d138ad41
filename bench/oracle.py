"""Comparing results with values computed in higher precision."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np

from .arrays import Array, Operand, to_host

# NumPy's own finfo does not know bfloat16.
_finfo: Callable[[np.dtype[Any]], Any] = ml_dtypes.finfo


class WrongResultError(Exception):
    """lanefold's result is outside its documented bound, so its time would mean nothing."""


def spread(size: int, count: int) -> Array:
    """Evenly spread indices with both ends, where partial tiles lie."""
    return np.linspace(0, size - 1, count).round().astype(np.intp)


def ulp_bound(dtype: np.dtype[Any], ulps: float) -> float:
    """Relative, with room for the rounding of an oracle that has only float64."""
    return ulps * float(_finfo(dtype).eps) + 2 * float(np.finfo(np.float64).eps)


def error_bound(dtype: np.dtype[Any], factor: float) -> float:
    """The documented relative bound. The 16-bit types add one rounding to that of float32."""
    rounding = float(_finfo(dtype).eps) / 2 if dtype.itemsize == 2 else 0.0
    return (1e-13 if dtype.itemsize == 8 else 1e-5) * factor + rounding


@dataclass(frozen=True)
class Reference:
    """Exact values for a sample of one output."""

    index: tuple[Array, ...]
    exact: Operand
    scale: Operand  # what the error is relative to
    bound: float
    nan_is_required: bool  # otherwise any value passes where the exact one is NaN

    def largest_error(self, output: Operand) -> float:
        """Infinite for a misplaced NaN, and for anything but zero where the scale is zero."""
        sample, exact, scale = map(to_host, (output[self.index], self.exact, self.scale))
        got = sample.astype(exact.dtype)
        defined = ~np.isnan(exact)
        if self.nan_is_required and not np.isnan(got[~defined]).all():
            return np.inf
        # The bounds cover the normal range only.
        smallest = float(_finfo(sample.dtype).tiny)
        scale = np.where(scale > 0, np.maximum(scale, smallest), 0)
        with np.errstate(divide="ignore", invalid="ignore"):
            errors = np.where(got == exact, 0, np.abs(got - exact) / scale)[defined]
        return float(np.where(np.isnan(errors), np.inf, errors).max(initial=0))


def largest_error(expected: Sequence[Reference], outputs: Sequence[Operand]) -> float:
    return max(ref.largest_error(got) for ref, got in zip(expected, outputs, strict=True))


def require_right(name: str, expected: Sequence[Reference], outputs: Sequence[Operand]) -> float:
    """Returns the largest error, or raises WrongResultError if an output is outside its bound."""
    errors = [ref.largest_error(got) for ref, got in zip(expected, outputs, strict=True)]
    for number, (ref, error) in enumerate(zip(expected, errors, strict=True)):
        if error > ref.bound:
            raise WrongResultError(
                f"{name}: output {number} is off by {error:.2g}, over the bound {ref.bound:.2g}"
            )
    return max(errors)
