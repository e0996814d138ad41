"""Between condensed distances and their square matrix."""

from collections.abc import Iterator
from math import isqrt
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lanefold._core.arrays.library import Library

# Transposing a square this wide stays in the caches.
_BLOCK = 128
_ABOVE = ~np.tri(_BLOCK, dtype=bool)


def _runs(matrix: Any, condensed: Any) -> Iterator[tuple[Any, Any, Any]]:
    """Parts of the matrix, their places above the diagonal, and those pairs in `condensed`."""
    points, end = len(matrix), 0
    # Slices copy long rows quickly, and one mask takes all the short ones.
    corner = max(points - _BLOCK, 0)
    for row in range(corner):
        start, end = end, end + points - row - 1
        yield matrix, (row, slice(row + 1, None)), condensed[start:end]
    yield matrix[corner:, corner:], _ABOVE[: points - corner, : points - corner], condensed[end:]


def _mirrored_blocks(matrix: Any) -> Iterator[tuple[Any, Any, bool]]:
    """Each block on or below the diagonal, the transpose of its mirror, and whether it is on it."""
    for row in range(0, len(matrix), _BLOCK):
        for column in range(0, row + 1, _BLOCK):
            rows, columns = slice(row, row + _BLOCK), slice(column, column + _BLOCK)
            yield matrix[rows, columns], matrix[columns, rows].T, row == column


def _to_matrix(condensed: Any) -> Any:
    points = (1 + isqrt(1 + 8 * len(condensed))) // 2
    if points * (points - 1) // 2 != len(condensed):
        raise ValueError(
            f"squareform: a vector needs n * (n - 1) / 2 entries for some n, got {len(condensed)}"
        )
    matrix = np.zeros((points, points), condensed.dtype)
    for part, places, pairs in _runs(matrix, condensed):
        part[places] = pairs
    for block, mirror, is_diagonal in _mirrored_blocks(matrix):
        np.copyto(
            block, mirror, where=_ABOVE.T[: len(block), : len(block)] if is_diagonal else True
        )
    return matrix


def _to_vector(matrix: Any, checks: bool) -> Any:
    if matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"squareform: a matrix must be square, got shape {matrix.shape}")
    if checks and not all((a == b).all() for a, b, _ in _mirrored_blocks(matrix)):
        raise ValueError("squareform: the matrix must be symmetric, unless checks is False")
    if checks and matrix.diagonal().any():
        raise ValueError("squareform: the diagonal must be zero, unless checks is False")
    condensed = np.empty(len(matrix) * (len(matrix) - 1) // 2, matrix.dtype)
    for part, places, pairs in _runs(matrix, condensed):
        pairs[...] = part[places]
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
