"""Comparing results with values computed in higher precision."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

DTYPES: dict[str, np.dtype[Any]] = {
    "float16": np.dtype(np.float16),
    "bfloat16": np.dtype(ml_dtypes.bfloat16),
    "float32": np.dtype(np.float32),
    "float64": np.dtype(np.float64),
}

# NumPy's own finfo does not know bfloat16.
_finfo: Callable[[np.dtype[Any]], Any] = ml_dtypes.finfo


class WrongResultError(Exception):
    """lanefold's result is outside its documented bound, so its time would mean nothing."""


def compute_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return DTYPES["float64" if dtype.itemsize == 8 else "float32"]


def oracle_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return np.dtype(np.longdouble if dtype.itemsize == 8 else np.float64)


def error_bound(dtype: np.dtype[Any], factor: float) -> float:
    """The documented relative bound. The 16-bit types add one rounding to that of float32."""
    rounding = float(_finfo(dtype).eps) / 2 if dtype.itemsize == 2 else 0.0
    return (1e-13 if dtype.itemsize == 8 else 1e-5) * factor + rounding


@dataclass(frozen=True)
class Reference:
    """Exact values for a sample of one output."""

    index: tuple[Array, ...]
    exact: Array
    scale: Array  # what the error is relative to
    bound: float
    nan_is_required: bool  # otherwise any value passes where the exact one is NaN

    def largest_error(self, output: Array) -> float:
        """Infinite for a misplaced NaN, and for anything but zero where the scale is zero."""
        got = output[self.index].astype(self.exact.dtype)
        defined = ~np.isnan(self.exact)
        if self.nan_is_required and not np.isnan(got[~defined]).all():
            return np.inf
        # The bounds cover the normal range only.
        smallest = float(_finfo(output.dtype).tiny)
        scale = np.where(self.scale > 0, np.maximum(self.scale, smallest), 0)
        with np.errstate(divide="ignore", invalid="ignore"):
            errors = np.where(got == self.exact, 0, np.abs(got - self.exact) / scale)[defined]
        return float(np.where(np.isnan(errors), np.inf, errors).max(initial=0))
