"""Points that are hard for a tree or a grid, and exact sums over them."""

import numpy as np
import oracle
from kernel_oracles import entries
from oracle import WIDE, Expected

import lanefold as lf


def _blobs(rng, count, features):
    centres = rng.random((7, features))
    return centres[rng.integers(7, size=count)] + 0.02 * rng.standard_normal((count, features))


def _sphere(rng, count, features):
    points = rng.standard_normal((count, features))
    return points / np.linalg.norm(points, axis=1, keepdims=True) / 2


def _with_outliers(rng, count, features):
    points = rng.random((count, features))
    points[::97] *= 10.0 ** rng.integers(1, 7, (len(points[::97]), 1))
    return points


def _flat(rng, count, features):
    points = rng.random((count, features))
    points[:, -1] = 0.25
    return points


SHAPES = {
    "cube": lambda rng, count, features: rng.random((count, features)),
    "blobs": _blobs,
    "sphere": _sphere,
    "outliers": _with_outliers,
    "flat": _flat,
    "lattice": lambda rng, count, features: rng.integers(6, size=(count, features)) / 8,
    "offset": lambda rng, count, features: 1000 + rng.random((count, features)),
}


def _one_huge(rng, shape):
    values = rng.random(shape)
    values[0] = 1e20
    return values


VALUES = {
    "positive": lambda rng, shape: rng.random(shape),
    "signed": lambda rng, shape: rng.standard_normal(shape),
    "sparse": lambda rng, shape: rng.standard_normal(shape) * (rng.random(shape) < 0.02),
    "spread": lambda rng, shape: np.exp(10 * rng.standard_normal(shape)),
    "one huge": _one_huge,
}


def expected_moments(x1, x2, weights, lengthscale, power, exclude_self=False):
    """The Gaussian sums of `weights[j] * (x1[i, k] - x2[j, k]) ** power`, for each `k`."""
    differences = x1.astype(WIDE)[:, None] - x2.astype(WIDE)
    matrix, exponents = entries("gaussian", ((differences / WIDE(lengthscale)) ** 2).sum(-1))
    if exclude_self:
        np.fill_diagonal(matrix, 0)
    factors = weights.astype(WIDE)[:, None] * differences**power
    flushed = 1e4 * WIDE(np.finfo(x1.dtype).smallest_normal)
    errors = oracle.base_bound(x1.dtype) * matrix * (1 + exponents) + flushed
    sizes = (errors[..., None] * abs(factors)).sum(1)
    return Expected(x1.dtype, (matrix[..., None] * factors).sum(1), sizes)


def on_each_thread_count(call):
    results = []
    for threads in 1, 2, 5:
        lf.set_num_threads(threads)
        results.append(call())
    return results
