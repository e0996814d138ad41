"""Points in the shapes that sums and clusterings meet. They are not sorted."""

from typing import Literal

import numpy as np

from ..arrays import Array
from ..oracle import spread

Shape = Literal["cube", "blobs", "sphere", "torus", "far outliers"]
OUTLIERS = 8


def _surface(shape: Shape, count: int) -> Array:
    """Steps of irrational turns, so that the first points of any number cover it evenly."""
    plastic = 1.324717957244746
    around, across = (np.arange(count) * plastic**-power % 1 for power in (1, 2))
    if shape == "sphere":
        radii, heights = np.sqrt(across * (1 - across)), across - 0.5
    else:
        tube = 0.15 * np.exp(2j * np.pi * across)
        radii, heights = 0.35 + tube.real, tube.imag
    rings = radii * np.exp(2j * np.pi * around)
    return 0.5 + np.stack([rings.real, rings.imag, heights], 1)


def cloud(shape: Shape, count: int, features: int) -> Array:
    """In float64, and about as large as the unit cube."""
    generator = np.random.default_rng(0)
    cube, normal = generator.random((count, features)), generator.normal(size=(count, features))
    if shape == "blobs":
        return cube[generator.integers(50, size=count)] + 0.02 * normal
    if shape in ("sphere", "torus"):
        return _surface(shape, count)
    if shape == "far outliers":
        cube[spread(count, OUTLIERS)] = 1000 * normal[:OUTLIERS]
    return cube


def embeddings(count: int, features: int) -> Array:
    """Unit rows around 300 topics, whose variance falls off as that of a text model's does."""
    generator = np.random.default_rng(0)
    topics = generator.standard_normal((300, features), np.float32)
    rotation = np.linalg.qr(generator.normal(size=(features, features)))[0]
    rows = generator.standard_normal((count, features), np.float32)
    rows += topics[generator.integers(300, size=count)]
    rows = rows @ (rotation * np.arange(1, features + 1)[:, None] ** -0.5).astype(np.float32)
    return np.asarray(rows / np.linalg.norm(rows, axis=1, keepdims=True))


def liquid(count: int, density: float) -> tuple[Array, float]:
    """Atoms shaken about the sites of a cubic lattice, a few of them empty, and its side.

    All are multiples of 2^-10, so that images and near squared distances are exact in float32.
    Every library then agrees on which pairs are within a cutoff.
    """
    generator = np.random.default_rng(0)
    side, sites = (count / density) ** (1 / 3), int(np.ceil(count ** (1 / 3)))
    taken = np.stack(np.unravel_index(generator.permutation(sites**3)[:count], (sites,) * 3), 1)
    atoms = (taken + generator.uniform(0.4, 0.6, taken.shape)) * side / sites
    return np.round(atoms * 1024) / 1024, round(side * 1024) / 1024
