"""A periodic lattice: its shortest vectors, and how many images along each a distance may reach.

Vectors are the rows of `[..., K, M]`.
"""

from typing import Any

import numpy as np

from lanefold import _native


def _dot(a: Any, b: Any) -> Any:
    return (a * b).sum(-1)[..., None]


def _across(vector: Any, orthogonal: list[Any]) -> Any:
    for other in orthogonal:
        vector = vector - other * (_dot(vector, other) / _dot(other, other))
    return vector


def duals(vectors: Any) -> list[Any]:
    """For each vector, what takes a point to its coordinate along it, in any array library."""
    rows, found = [vectors[..., k, :] for k in range(vectors.shape[-2])], []
    for k, row in enumerate(rows):
        others: list[Any] = []
        for other in rows[:k] + rows[k + 1 :]:
            others.append(_across(other, others))
        height = _across(row, others)
        found.append(height / _dot(height, height))
    return found


def spans(dual: Any, distance: float) -> Any:
    """`[..., 1]`: the most by which that coordinate differs between points this far apart."""
    return _dot(dual, dual) ** 0.5 * distance


def reducing(vectors: Any) -> Any:
    """Whole `[..., K, K]` whose product with the vectors is a basis of short ones.

    It is None if any of the cells has no volume.
    """
    *cells, count, features = vectors.shape
    each = [_native.shortening(x) for x in vectors.reshape(-1, count, features).tolist()]
    return np.reshape(each, (*cells, count, count)) if all(each) else None
