"""A periodic lattice: its shortest vectors, and how many images along each a distance may reach.

Vectors are the rows of `[..., K, M]`.
"""

from itertools import combinations
from typing import Any

import numpy as np

# Vectors whose unit directions are this near to one plane have no volume.
_FLAT = 1e-14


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


@np.errstate(all="ignore")
def is_flat(vectors: Any) -> bool:
    units = vectors / np.abs(vectors).max(-1, keepdims=True)
    return not all((spans(dual, _FLAT) < 1).all() for dual in duals(units))


def reducing(vectors: Any) -> Any:
    """Whole `[..., K, K]` whose product with the vectors is a basis of short ones."""
    count, features = vectors.shape[-2:]
    unit = np.broadcast_to(np.eye(count), (*vectors.shape[:-1], count))
    # Each row is a vector, and then its coefficients.
    rows = list(np.moveaxis(np.concatenate([vectors, unit], -1), -2, 0))
    for _ in range(100):  # Each sweep gains digits. Any basis is right, and a short one is quick.
        has_changed = False
        for k in range(count):
            others = rows[:k] + rows[k + 1 :]
            mixed = [x for a, b in combinations(others, 2) for x in (a + b, a - b)]
            for other in others + mixed:
                own, along = rows[k][..., :features], other[..., :features]
                # A tie, as in a hexagonal cell, must not go back and forth.
                steps = np.rint(_dot(own, along) / _dot(along, along) * (1 - 1e-6))
                if steps.any():
                    rows[k], has_changed = rows[k] - steps * other, True
        if not has_changed:
            break
    return np.stack(rows, -2)[..., features:]
