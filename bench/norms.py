"""Norms and their gradients from the definitions, on arrays or tensors."""

import numpy as np

from .arrays import Operand, library_of


def norm(vectors: Operand, p: float, root: bool = True) -> Operand:
    """Over the last axis."""
    xp = library_of(vectors)
    if p == 0:
        return xp.sign(abs(vectors)).sum(-1)
    if p == np.inf:
        return xp.amax(abs(vectors), -1)
    total = (abs(vectors) ** p).sum(-1)
    # 1/p must be as precise as the total.
    return total ** (1 / xp.full_like(total, p)) if root else total


def norm_gradient(vectors: Operand, p: float, root: bool = True) -> Operand:
    """Exactly 0 where a coordinate is 0."""
    xp = library_of(vectors)
    if p == 0:
        return xp.zeros_like(vectors)
    size, length = abs(vectors), norm(vectors, p)[..., None]
    with np.errstate(divide="ignore", invalid="ignore"):
        if p == np.inf:
            slope = size == length
        elif root:
            slope = (size / length) ** (p - 1)
        else:
            slope = p * size ** (p - 1)
        return xp.where(size == 0, 0, xp.sign(vectors) * slope)


def norm_error_factor(p: float, root: bool = True) -> float:
    return 1 if p in (0, np.inf) else max(1, 1 / p) * (1 if root else max(1, p))


def gradient_error_factor(p: float) -> float:
    return 1 if p in (0, np.inf) else max(p, 1 / p)
