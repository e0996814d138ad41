"""What knn, softmin, pdist and their gradients may return.

As in `oracle`, nothing here imports lanefold. Where the promise starts from the computed distances,
they are an argument.
"""

from dataclasses import replace

import numpy as np
import oracle
from oracle import WIDE, Expected


def condensed(matrix):
    rows, columns = np.triu_indices(matrix.shape[-1], 1)
    return matrix[..., rows, columns]


def expected_pdist(x, p=2.0, root=True):
    exact = condensed(oracle.distances(x, x, p, root))
    return Expected(x.dtype, exact, exact * oracle.distance_bound(x.dtype, p, root))


def expected_pdist_gradient(grad, x, p=2.0, root=True):
    # A pair pulls on both of its rows, so each row's terms are those of a symmetric matrix.
    points = x.shape[-2]
    rows, columns = np.triu_indices(points, 1)
    square = np.zeros((*x.shape[:-1], points), grad.dtype)
    square[..., rows, columns] = square[..., columns, rows] = grad
    return oracle.expected_gradients(square, x, x, p, root)[0]


def nearest(distances, k, exclude_self=False):
    order = np.argsort(distances, axis=-1, kind="stable").astype(np.int64)
    if exclude_self:
        others = order != np.arange(order.shape[-1])[:, None]
        order = order[others].reshape(*order.shape[:-1], -1)
    return order[..., :k]


def _sum_to(values, shape):
    values = values.sum(axis=tuple(range(values.ndim - len(shape))))
    return values.sum(axis=tuple(i for i, n in enumerate(shape) if n == 1), keepdims=True)


def expected_knn_gradients(grad, x1, x2, index, p=2.0, root=True):
    """For finite points and indices within x2."""
    points = np.broadcast_to(x2, (*index.shape[:-2], *x2.shape[-2:]))
    where = (*np.indices(index.shape, sparse=True)[:-2], index)
    terms = oracle.gradient_terms(grad[..., None, :], x1[..., None, :], points[where], p, root)
    terms = terms[..., 0, :, :]

    def by_query(values):
        return _sum_to(values.sum(axis=-2), x1.shape)

    def by_point(values):
        total = np.zeros(points.shape, WIDE)
        np.add.at(total, where, values)
        return _sum_to(total, x2.shape)

    bound = oracle.gradient_bound(x1.dtype, p)
    return [
        Expected(x1.dtype, sign * total(terms), bound * total(np.abs(terms)), index.size)
        for total, sign in [(by_query, 1), (by_point, -1)]
    ]


def _costs(distances, bias):
    d = distances.astype(WIDE)
    b = (
        np.zeros_like(d)
        if bias is None
        else np.broadcast_to(bias.astype(WIDE)[..., None, :], d.shape)
    )
    cost = d - b
    return d, b, cost, cost.min(axis=-1, keepdims=True, initial=np.inf)


@np.errstate(all="ignore")
def expected_softmin(distances, dtype, temperature=1.0, bias=None):
    t = WIDE(temperature)
    d, b, cost, least = _costs(distances, bias)
    exact = least[..., 0] - t * np.log(np.exp((least - cost) / t).sum(axis=-1))
    exact = np.where(np.isinf(least[..., 0]), least[..., 0], exact)
    winner = np.where(cost == least, d + np.abs(b), 0).max(axis=-1, initial=0)
    return Expected(np.dtype(dtype), exact, (t + winner) * oracle.base_bound(dtype))


@np.errstate(all="ignore")
def expected_softmin_gradients(distances, grad, x1, x2, p, root, temperature, bias):
    """For rows with a point that is not masked."""
    t, info = WIDE(temperature), np.finfo(distances.dtype)
    _, _, cost, least = _costs(distances, bias)
    weights = np.exp((least - cost) / t)
    weights /= weights.sum(axis=-1, keepdims=True)
    g = grad.astype(WIDE)[..., None]

    # Rounding an exponent changes its weight in proportion, and so does rounding `d - bias`.
    exponent = cost - least + (0 if bias is None else np.abs(cost))
    drift = np.where(weights > 0, weights * info.eps * exponent / t, 0)
    drift += weights * drift.sum(axis=-1, keepdims=True)
    slack = np.abs(g) * (drift + np.where(np.isfinite(cost), info.smallest_normal, 0))

    bound = oracle.gradient_bound(x1.dtype, p)
    exact, extra = (oracle.expected_gradients(v, x1, x2, p, root) for v in (g * weights, slack))
    sides = [
        replace(a, tolerance=a.tolerance + b.tolerance / bound)
        for a, b in zip(exact, extra, strict=True)
    ]
    if bias is None:
        return [*sides, None]
    tolerance = np.abs(g) * weights * oracle.base_bound(x1.dtype) + slack
    sums = (_sum_to(v.sum(axis=-2), bias.shape) for v in (-g * weights, tolerance))
    return [*sides, Expected(x1.dtype, *sums, roundings=grad.size)]
