"""The other metrics, methods and reductions that are swept."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import csr_array

import lanefold as lf

from ..arrays import Array

# From x1, x2 and a value for each pair, to a result with a row for each row of x1.
Call = Callable[[Array, Array, Array], Any]


def _capped(u: Any, v: Any) -> Any:
    return np.sum(np.minimum(abs(u - v), 1))


def _matrix(metric: Any, x1: Array, x2: Array, pairs: Array) -> Any:
    return lf.cdist(x1, x2, metric)


def _gradient(metric: Any, x1: Array, x2: Array, pairs: Array) -> Any:
    return lf.cdist_backward(pairs, x1, x2, metric)[0]


def _nearest(method: Any, x1: Array, x2: Array, pairs: Array) -> Any:
    return lf.knn(x1, x2, min(8, len(x2)), method=method).distances


def _reach(x: Array) -> float:
    return 0.5 * float(np.sqrt(x.shape[1]))


def _changed(x1: Array, x2: Array, pairs: Array) -> Any:
    index = lf.Index(x2)
    index.remove(index.add(x2[:9])[1:])
    return index.knn(x1, min(8, len(x2))).distances


def _sparse(x1: Array, x2: Array, pairs: Array) -> Any:
    x1, x2 = (csr_array(x * (x > 1.5)) for x in (x1, x2))
    return lf.knn(x1, x2, min(8, x2.shape[0])).distances


def _product(method: Any, x1: Array, x2: Array, pairs: Array) -> Any:
    return lf.kernel_matmul(x1, x2, x2[:, 0], lengthscale=30, method=method)


CALLS: dict[str, Call] = {
    **{name: partial(_matrix, name) for name in ("cosine", "canberra", "jensenshannon", "hamming")},
    "Python metric": partial(_matrix, _capped),
    **{f"{name} gradients": partial(_gradient, name) for name in ("cosine", "canberra")},
    **{f"knn {name}": partial(_nearest, name) for name in ("auto", "brute", "tree", "screen")},
    "count_within": lambda x1, x2, pairs: lf.count_within(x1, x2, _reach(x1)) * 1.0,
    "radius": lambda x1, x2, pairs: np.diff(lf.radius(x1, x2, _reach(x1)).starts) * 1.0,
    "knn of a changed Index": _changed,
    "knn of sparse rows": _sparse,
    "softmin": lambda x1, x2, pairs: lf.softmin(x1, x2),
    "softmin gradients": lambda x1, x2, pairs: lf.softmin_backward(pairs[:, 0], x1, x2)[0],
    **{f"kernel_matmul {name}": partial(_product, name) for name in ("auto", "brute")},
    "pair_reduce": lambda x1, x2, pairs: lf.pair_reduce(_capped, x1, x2, "logsumexp"),
}

# Operators on one set of points, each reduced to a number. They are swept on x2.
OF_ONE_SET: dict[str, Callable[[Array], Any]] = {
    "pairs": lambda x: lf.pairs(x, 0.2 * _reach(x), "d")[0].sum(dtype=np.float64),
    "farthest_points": lambda x: lf.farthest_points(x, min(32, len(x))).distances[1:].sum(),
    "spanning_tree": lambda x: lf.spanning_tree(x).distances.sum(),
    "dbscan": lambda x: lf.dbscan(x, 0.2 * _reach(x), 2).is_core.sum(),
    "kmeans": lambda x: lf.kmeans(x, x[:8], iterations=1).inertia,
}


def _for_each_row(number_of: Callable[[Array], Any], x1: Array, x2: Array, pairs: Array) -> Any:
    return np.full(len(x1), number_of(x2), np.float64)


CALLS |= {name: partial(_for_each_row, call) for name, call in OF_ONE_SET.items()}
