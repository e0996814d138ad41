"""The checks of parameters and data that the estimators share."""

from math import inf
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from lanefold._core.arrays.sparse import checked_csr

ALGORITHMS = ("auto", "ball_tree", "kd_tree", "brute")
# float32 stays as it is, and all else becomes the first.
FLOATS = [np.float64, np.float32]


class ParameterError(ValueError, TypeError):
    """scikit-learn's own error for a bad parameter is both."""


def check_choice(name: str, value: Any, choices: tuple[Any, ...]) -> None:
    if not isinstance(value, (str, type(None), bool, np.bool_)) or value not in choices:
        raise ParameterError(f"{name} must be one of {choices}, got {value!r}")


def check_count(name: str, value: Any, least: int = 1) -> None:
    if not isinstance(value, Integral):
        raise ParameterError(f"{name} must be an integer, got {value!r}")
    if int(value) < least:
        raise ParameterError(f"{name} must be {least} or more, got {value}")


def check_real(name: str, value: Any, may_be_zero: bool = True) -> None:
    if not (isinstance(value, Real) and 0 <= float(value) < inf and (may_be_zero or value != 0)):
        wanted = "of 0 or more" if may_be_zero else "above 0"
        raise ParameterError(f"{name} must be a finite number {wanted}, got {value!r}")


def safe_to_read(op: str, X: Any) -> Any:
    """scikit-learn would read through the index arrays of a sparse matrix with no check."""
    return checked_csr(op, "X", X) if sparse.issparse(X) else X


def dense(rows: Any) -> Any:
    return rows.toarray() if sparse.issparse(rows) else rows


def values_of(points: Any) -> Any:
    return points.data if sparse.issparse(points) else points


def checked_points(estimator: Any, X: Any, reset: bool = True, **options: Any) -> Any:
    X = safe_to_read(type(estimator).__name__, X)
    if getattr(estimator, "metric", None) == "nan_euclidean":
        options.setdefault("ensure_all_finite", "allow-nan")
    return validate_data(
        estimator, X, reset=reset, **{"dtype": FLOATS, "accept_sparse": True} | options
    )


def checked_weights(weights: Any, rows: int, may_be_negative: bool = False) -> Any:
    """None, or a float64 for each row."""
    if weights is None:
        return None
    given = np.full(rows, weights) if isinstance(weights, Real) else weights
    values = check_array(given, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if values.shape != (rows,):
        raise ValueError(f"sample_weight must have shape ({rows},), got {values.shape}")
    if not values.any():
        raise ValueError("sample_weight must have a weight that is not zero")
    if not may_be_negative and values.min() < 0:
        raise ValueError(f"Negative values in sample_weight: {values.min()}")
    return values
