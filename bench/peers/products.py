"""Every job that a matrix product can do, in NumPy. The results are inexact.

NumPy's other functions use one thread, so each thread takes whole blocks of rows.
"""

import importlib
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np

from ..arrays import Array
from ..cases import Points
from ..cases.cdist import Cdist
from ..cases.formulas import MetricMatrix
from ..cases.fused import Fused
from ..cases.gradients import Gradients
from ..cases.kernels import KernelSum
from ..cases.neighbours import Search
from ..settings import Settings
from .registry import NUMPY, Runner, openmp_runner, runs

# Calls a function on each block of rows, and gives its results.
Spread = Callable[[Callable[[slice], Any]], list[Any]]


def _blocked(
    rows: int,
    columns: int,
    features: int,
    settings: Settings,
    job: Callable[[Spread], Sequence[Array]],
) -> Runner:
    """Blocks stay in the cache, unless there are so many features that the product is all."""
    size = min(max(2**18 // max(columns, 1), 4 * features, 16), -(-rows // settings.threads))
    if rows * columns < 2**18 or rows < 16 * settings.threads:
        return openmp_runner(lambda: job(lambda work: [work(slice(None))]), settings)
    pool, blocks = (
        ThreadPoolExecutor(settings.threads),
        [slice(i, i + size) for i in range(0, rows, size)],
    )
    runner = openmp_runner(lambda: job(lambda work: list(pool.map(work, blocks))), settings)
    limit = importlib.import_module("threadpoolctl").threadpool_limits
    return replace(runner, timed=replace(runner.timed, prepare=lambda: limit(1)))


def _squares(x: Array) -> Array:
    found: Array = np.einsum("...i,...i->...", x, x)[..., None]
    return found


def _with_ones(x: Array) -> Array:
    return np.concatenate([x, np.ones_like(x[..., :1])], -1)


def _factors(x1: Array, x2: Array, scale: float = 1) -> tuple[Array, Array]:
    """Their product is the squared distances times `scale`."""
    left = np.concatenate(
        [x1 * (-2 * scale), np.full_like(x1[..., :1], scale), _squares(x1) * scale], -1
    )
    return left, np.concatenate([x2, _squares(x2), np.ones_like(x2[..., :1])], -1).swapaxes(-1, -2)


def _pulled(weights: Array, own: Array, others_with_ones: Array) -> Array:
    """The weighted sums of differences."""
    sums = weights @ others_with_ones
    found: Array = own * sums[..., -1:] - sums[..., :-1]
    return found


def _gradients(parts: list[Any]) -> list[Array]:
    """From each block's rows of the first, and its share of the second."""
    return [np.concatenate([x[0] for x in parts], -2), sum((x[1] for x in parts[1:]), parts[0][1])]


def _is_product(case: Cdist) -> bool:
    return case.p == 2 and case.dtype in ("float32", "float64") and not case.gradients_alone


@runs(NUMPY, Cdist, _is_product, is_apart=True)
def _cdist(case: Cdist, inputs: Points, settings: Settings) -> Runner:
    x1, x2, grad = inputs.x1, inputs.x2, inputs.grad

    def job(spread: Spread) -> Sequence[Array]:
        (left, right), dist = (
            _factors(x1, x2),
            np.empty(case.batched(case.rows1, case.rows2), x1.dtype),
        )
        ones1, ones2 = (x1, x2) if grad is None else map(_with_ones, (x1, x2))

        def work(rows: slice) -> Any:
            part = np.matmul(left[..., rows, :], right, out=dist[..., rows, :])
            np.abs(part, out=part)  # It is quicker than a maximum with 0.
            if case.root:
                np.sqrt(part, out=part)
            if grad is None:
                return None
            with np.errstate(all="ignore"):
                weights = grad[..., rows, :] / part if case.root else 2 * grad[..., rows, :]
                return _pulled(weights, x1[..., rows, :], ones2), _pulled(
                    weights.swapaxes(-1, -2), x2, ones1[..., rows, :]
                )

        parts = spread(work)
        return [dist] if grad is None else [dist, *_gradients(parts)]

    return _blocked(case.rows1, case.rows2, case.features, settings, job)


@runs(
    NUMPY,
    MetricMatrix,
    lambda case: case.metric == "cosine" and not case.is_interpreted,
    is_apart=True,
)
def _cosine(case: MetricMatrix, inputs: Points, settings: Settings) -> Runner:
    def call() -> Sequence[Array]:
        left, right = (
            _with_ones(x * (sign / np.sqrt(_squares(x))))
            for x, sign in ((inputs.x1, -1), (inputs.x2, 1))
        )
        return [left @ right.T]

    def scaling_the_product() -> Sequence[Array]:
        lengths = np.sqrt(_squares(inputs.x1) * _squares(inputs.x2).T)
        return [1 - inputs.x1 @ inputs.x2.T / lengths]

    return openmp_runner(scaling_the_product if case.few else call, settings)


@runs(NUMPY, MetricMatrix, lambda case: case.metric == "inner", is_apart=True)
def _inner(case: MetricMatrix, inputs: Points, settings: Settings) -> Runner:
    return openmp_runner(lambda: [-inputs.x1 @ inputs.x2.T], settings)


def _is_two_products(case: Gradients) -> bool:
    return case.metric in ("euclidean", "inner") and case.dtype == "float32" and not case.through


@runs(NUMPY, Gradients, _is_two_products, is_apart=True)
def _two_products(case: Gradients, inputs: Points, settings: Settings) -> Runner:
    x1, x2, grad = inputs.x1, inputs.x2, np.asarray(inputs.grad)
    if case.metric == "inner":
        return openmp_runner(lambda: [grad @ -x2, grad.T @ -x1], settings)
    dist = np.sqrt(abs(np.matmul(*_factors(x1, x2))))

    def job(spread: Spread) -> Sequence[Array]:
        ones1, ones2 = _with_ones(x1), _with_ones(x2)

        def work(rows: slice) -> tuple[Array, Array]:
            weights = grad[rows] / dist[rows]
            return _pulled(weights, x1[rows], ones2), _pulled(weights.T, x2, ones1[rows])

        return _gradients(spread(work))

    return _blocked(case.rows, case.rows, case.features, settings, job)


@runs(
    NUMPY, KernelSum, lambda case: case.kernel == "gaussian" and not case.as_formula, is_apart=True
)
def _gaussian(case: KernelSum, inputs: Sequence[Array], settings: Settings) -> Runner:
    x1, x2, values, grad = inputs

    def job(spread: Spread) -> Sequence[Array]:
        (left, right), ones = _factors(x1, x2, -0.5 / case.lengthscale**2), _with_ones(x2)

        def work(rows: slice) -> list[Array]:
            entries = left[rows] @ right
            found = [np.exp(entries, out=entries) @ values]
            if case.backward:
                entries *= grad[rows] * values.T if case.vectors == 1 else grad[rows] @ values.T
                found.append(_pulled(entries, x1[rows], ones) / -(case.lengthscale**2))
            return found

        return [np.concatenate(parts) for parts in zip(*spread(work), strict=True)]

    return _blocked(case.points, case.points, case.features, settings, job)


def _nearest(x1: Array, x2: Array, k: int, is_indexed: bool, settings: Settings) -> Runner:
    kept = _squares(x2)[:, 0]

    def job(spread: Spread) -> Sequence[Array]:
        own = kept if is_indexed else _squares(x2)[:, 0]

        def work(rows: slice) -> tuple[Array, Array]:
            scores = (x1[rows] * -2) @ x2.T
            scores += own
            chosen = scores.argmin(1)[:, None] if k == 1 else scores.argpartition(k - 1)[:, :k]
            least = np.take_along_axis(scores, chosen, 1)
            order = least.argsort()
            squares = np.take_along_axis(least, order, 1) + _squares(x1[rows])
            return np.sqrt(abs(squares)), np.take_along_axis(chosen, order, 1)

        return [np.concatenate(parts) for parts in zip(*spread(work), strict=True)]

    return _blocked(len(x1), len(x2), x1.shape[1] // 4, settings, job)


def _suits_products(case: Search) -> bool:
    """With few features a tree is far quicker."""
    return case.features > 8 and case.clouds == 1 and not (case.compares_methods or case.within)


@runs(NUMPY, Search, _suits_products, is_apart=True)
def _search(case: Search, inputs: Points, settings: Settings) -> Runner:
    runner = _nearest(inputs.x1, inputs.x2, case.k, case.is_indexed, settings)
    return replace(runner, outputs=lambda: runner.outputs()[:1])


def _is_one_way(case: Fused) -> bool:
    matrix = case.matrix
    is_offered = not matrix.root if case.op == "softmin" else matrix.root and not matrix.backward
    return is_offered and matrix.batch == 1 and not case.both_ways


@runs(NUMPY, Fused, _is_one_way, is_apart=True)
def _fused(case: Fused, inputs: Points, settings: Settings) -> Runner:
    x1, x2, grad = inputs.x1, inputs.x2, inputs.grad
    if case.op == "knn":
        return _nearest(x1, x2, case.k, False, settings)

    def triangle(spread: Spread) -> Sequence[Array]:
        left, right = _factors(x1, x1)

        def work(rows: slice) -> Array:
            squares = left[rows] @ right[:, rows.start or 0 :]
            found = np.concatenate([row[i + 1 :] for i, row in enumerate(squares)])
            return np.sqrt(np.abs(found, out=found), out=found)

        return [np.concatenate(spread(work))]

    def softmin(spread: Spread) -> Sequence[Array]:
        (left, right), ones1, ones2 = _factors(x1, x2, -1), _with_ones(x1), _with_ones(x2)

        def work(rows: slice) -> tuple[Array, ...]:
            weights = left[rows] @ right
            top = weights.max(1, keepdims=True)
            weights -= top
            total = np.exp(weights, out=weights) @ ones2[:, -1:]
            result = -(top + np.log(total))[:, 0]
            if grad is None:
                return (result,)
            weights *= 2 * grad[rows, None] / total
            return _pulled(weights, x1[rows], ones2), _pulled(weights.T, x2, ones1[rows]), result

        parts = spread(work)
        return [
            np.concatenate([x[-1] for x in parts]),
            *([] if grad is None else _gradients(parts)),
        ]

    return _blocked(
        len(x1), len(x2), x1.shape[1], settings, triangle if case.op == "pdist" else softmin
    )
