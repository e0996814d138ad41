"""Between condensed distances and their square matrix."""

from collections.abc import Callable
from math import isqrt
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lanefold import _native
from lanefold._core.arrays.library import Library


def _moved(move: Callable[[Any, int, int], Any], array: Any, points: int) -> Any:
    return move(array[..., None].view(np.uint8), points, array.itemsize).view(array.dtype)[..., 0]


def _to_matrix(condensed: Any) -> Any:
    points = (1 + isqrt(1 + 8 * len(condensed))) // 2
    if points * (points - 1) // 2 != len(condensed):
        raise ValueError(
            f"squareform: a vector needs n * (n - 1) / 2 entries for some n, got {len(condensed)}"
        )
    return _moved(_native.matrix_of, condensed, points)


def _to_vector(matrix: Any, checks: bool) -> Any:
    if matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"squareform: a matrix must be square, got shape {matrix.shape}")
    condensed = _moved(_native.condensed_of, matrix, len(matrix))
    if checks and (condensed != _moved(_native.condensed_of, matrix.T, len(matrix))).any():
        raise ValueError("squareform: the matrix must be symmetric, unless checks is False")
    if checks and matrix.diagonal().any():
        raise ValueError("squareform: the diagonal must be zero, unless checks is False")
    return condensed


def squareform(X: ArrayLike, force: str = "no", checks: bool = True) -> NDArray[Any]:
    """The square matrix of condensed distances, or the condensed form of such a matrix.

    Args:
        force: "tomatrix" or "tovector" refuses an `X` that already has that form.
        checks: Whether a matrix must be symmetric, with zeros on its diagonal.
    """
    array = np.atleast_1d(Library("squareform").adopt("X", X))
    ranks = {"tomatrix": (1,), "tovector": (2,)}.get(force.lower(), (1, 2))
    if array.ndim not in ranks:
        wanted = " or ".join(map(str, ranks))
        raise ValueError(f"squareform: X must have {wanted} dimensions, got shape {array.shape}")
    found: NDArray[Any] = _to_matrix(array) if array.ndim == 1 else _to_vector(array, checks)
    return found
