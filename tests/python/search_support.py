"""Hard data for searches, and their oracle: a stable sort of the rows of cdist."""

import ml_dtypes
import numpy as np
import support
from oracle import assert_same_bits

import lanefold as lf

M = lf.metrics


def draw_points(rng, kind, rows, features, dtype):
    x = rng.normal(size=(rows, features))
    digits = 300 if dtype == np.float64 else 4 if dtype == np.float16 else 37
    if kind == "clusters":
        x = x * 10.0 ** rng.integers(-4, 0, (rows, 1)) + rng.integers(3, size=(rows, 1))
    elif kind == "lattice":
        x = np.round(x * 1.5)
    elif kind == "duplicates":
        x = np.cos(rng.integers(4, size=(rows, 1)) + np.arange(features))
    elif kind == "far":
        x += 1 / np.sqrt(np.finfo(np.float64 if dtype == np.float64 else np.float32).eps) * 4
    elif kind == "line":
        x = np.linspace(0, 1, rows)[:, None] * (1 + np.arange(features))
    elif kind == "any scale":
        x *= 10.0 ** rng.integers(-digits - 7, digits, (rows, 1))
    elif kind in ("huge", "tiny"):
        x *= 10.0 ** (digits if kind == "huge" else -digits - 3)
    elif kind == "specials":
        is_special = rng.random(x.shape) < 0.1 / max(features, 1)
        x[is_special] = rng.choice([np.nan, np.inf, -np.inf, 10.0**digits], is_special.sum())
        x[rng.random(rows) < 0.03] = 0
    elif kind == "one wide feature":
        x[:, :1] *= 1000
    with np.errstate(over="ignore"):
        return x.astype(dtype)


KINDS = [
    *("normal", "clusters", "lattice", "duplicates", "far", "line", "any scale", "huge", "tiny"),
    *("specials", "one wide feature"),
]
ALL, TREE, SCREEN, NEITHER = ("tree", "screen"), ("tree",), ("screen",), ()
# From a generator and a length to the keywords, and the methods that serve them.
METRICS = {
    "l2": (lambda rng, n: {}, ALL),
    "squares": (lambda rng, n: {"root": False}, ALL),
    "l1": (lambda rng, n: {"p": 1}, TREE),
    "linf": (lambda rng, n: {"p": np.inf}, TREE),
    "any p": (
        lambda rng, n: {"p": rng.choice([0.01, 0.5, 3, 50]), "root": rng.random() < 0.5},
        TREE,
    ),
    "l0": (lambda rng, n: {"p": 0}, NEITHER),
    "weighted": (
        lambda rng, n: {"p": M.minkowski(rng.choice([0.7, 1, 2]), rng.integers(3, size=n) / 3)},
        TREE,
    ),
    "seuclidean": (lambda rng, n: {"p": M.seuclidean(10.0 ** rng.normal(size=n))}, ALL),
    "mahalanobis": (
        lambda rng, n: {"p": M.mahalanobis(np.cov(rng.normal(size=(n, 9))).reshape(n, n))},
        ALL,
    ),
    "periodic": (
        lambda rng, n: {
            "p": M.periodic(rng.choice([0.7, 3, np.inf], n), rng.choice([1, 2, np.inf]))
        },
        TREE,
    ),
    "haversine": (lambda rng, n: {"p": "haversine"}, ALL),
    "cosine": (lambda rng, n: {"p": "cosine"}, ALL),
    "correlation": (lambda rng, n: {"p": "correlation"}, ALL),
    "inner": (lambda rng, n: {"p": "inner"}, SCREEN),
    "canberra": (lambda rng, n: {"p": "canberra"}, NEITHER),
    "jaccard": (lambda rng, n: {"p": "jaccard"}, NEITHER),
    "formula": (lambda rng, n: {"p": lambda u, v: np.sum(u - v * v)}, NEITHER),
}


def methods(others=ALL):
    return ["auto", "brute", *(others if support.backend == "cpu" else ())]


def sorted_rows(x1, x2, allowed=True, limit=None, exclude_self=False, **metric):
    """Each row's distances in the compute type, and their columns."""
    computed = np.result_type(x1, x2, np.float16) if x1.dtype != x2.dtype else x1.dtype
    computed = np.float32 if computed.itemsize <= 4 and computed.kind in "fV" else np.float64
    matrix = lf.cdist(x1.astype(computed), x2.astype(computed), **metric)
    keep = np.broadcast_to(allowed, matrix.shape).copy()
    if exclude_self:
        keep &= ~np.eye(matrix.shape[-1], dtype=bool)
    if limit is not None:
        with np.errstate(over="ignore"):
            stored = x1.dtype if x1.dtype == x2.dtype and x1.dtype.kind in "fV" else computed
            largest = float(ml_dtypes.finfo(stored).max)
            if np.dtype(stored).itemsize == 2 and np.isfinite(limit):
                limit = np.clip(limit, -largest, largest)
            keep &= matrix.astype(stored) <= np.float64(limit).astype(stored)
    rows = []
    for place in np.ndindex(matrix.shape[:-1]):
        (columns,) = keep[place].nonzero()
        columns = columns[np.argsort(matrix[place][columns], kind="stable")]
        rows.append((matrix[place][columns], columns))
    return rows


def _rounded(values, like):
    with np.errstate(over="ignore"):
        return values.astype(like.dtype)


def assert_lists(found, rows, k, label=""):
    distances, indices = np.full((len(rows), k), np.inf), np.full((len(rows), k), -1)
    for i, (values, columns) in enumerate(rows):
        distances[i, : len(values)], indices[i, : len(values)] = values[:k], columns[:k]
    np.testing.assert_array_equal(found.indices.reshape(indices.shape), indices, label)
    got = found.distances.reshape(indices.shape)
    assert_same_bits(got, _rounded(distances, got), label)


def assert_counts(found, rows, label=""):
    assert found.dtype == np.int64, label
    assert found.ravel().tolist() == [len(distances) for distances, _ in rows], label


def assert_rows(found, rows, label=""):
    np.testing.assert_array_equal(found.starts, np.cumsum([0] + [len(x) for x, _ in rows]), label)
    distances, indices = (np.concatenate([[], *(row[i] for row in rows)]) for i in (0, 1))
    np.testing.assert_array_equal(found.indices, indices, label)
    assert_same_bits(found.distances, _rounded(distances, found.distances), label)
