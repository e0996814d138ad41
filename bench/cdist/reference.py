"""Distances and gradients from their definitions, in higher precision, on a sample of rows."""

import numpy as np

from ..oracle import DTYPES, Array, Reference, compute_type, error_bound, oracle_type
from .case import Case, Inputs

SAMPLED_ROWS = 6
SAMPLED_TERMS = 2**18  # per row of distances; a gradient needs every term of its row


def _spread(size: int, count: int) -> Array:
    """Evenly spread indices with both ends, where partial tiles lie."""
    return np.linspace(0, size - 1, count).round().astype(np.intp)


def _sample(batches: int, rows: int) -> tuple[Array, Array]:
    count = min(SAMPLED_ROWS, max(batches, rows))
    return _spread(batches, count), _spread(rows, count)


def _differences(case: Case, rows: Array, others: Array) -> Array:
    """[S, M] and [S, N, M] give [S, N, M]."""
    wide = oracle_type(rows.dtype)
    # At p=inf, ties are defined on differences as rounded in the compute type.
    working = compute_type(rows.dtype) if case.p == np.inf else wide
    differences: Array = rows.astype(working)[:, None, :] - others.astype(working)
    return differences.astype(wide, copy=False)


def _distances(case: Case, differences: Array) -> Array:
    size = np.abs(differences)
    if case.p == np.inf:
        return np.asarray(size.max(axis=-1))
    total = (size**case.p).sum(axis=-1)
    return np.asarray(total ** (1 / total.dtype.type(case.p)) if case.root else total)


def _distance_reference(case: Case, x1: Array, x2: Array) -> Reference:
    batches, rows = _sample(case.batch, case.rows1)
    columns = _spread(case.rows2, min(case.rows2, max(2, SAMPLED_TERMS // case.features)))
    exact = _distances(case, _differences(case, x1[batches, rows], x2[batches[:, None], columns]))
    factor = max(1, 1 / case.p) * (1 if case.root or case.p == np.inf else max(1, case.p))
    index = (batches[:, None], rows[:, None], columns)
    bound = error_bound(DTYPES[case.dtype], factor)
    return Reference(index if case.batch > 1 else index[1:], exact, exact, bound, True)


def _gradient_reference(case: Case, own: Array, other: Array, grad: Array) -> Reference:
    batches, rows = _sample(case.batch, own.shape[1])
    differences = _differences(case, own[batches, rows], other[batches])
    size, distance = np.abs(differences), _distances(case, differences)[..., None]
    with np.errstate(divide="ignore", invalid="ignore"):
        if case.p == np.inf:
            slope = size == distance
        elif case.root:
            slope = (size / distance) ** (case.p - 1)
        else:
            slope = case.p * size ** (case.p - 1)
        weight = grad[batches, rows].astype(size.dtype)[..., None]
        terms = np.where(size == 0, 0, weight * np.sign(differences) * slope)
    factor = 1 if case.p == np.inf else max(case.p, 1 / case.p)
    index = (batches, rows) if case.batch > 1 else (rows,)
    bound = error_bound(DTYPES[case.dtype], factor)
    return Reference(index, terms.sum(axis=1), np.abs(terms).sum(axis=1), bound, False)


def references(case: Case, inputs: Inputs) -> list[Reference]:
    """One for the distances and, for a backward case, one for each gradient. Needs p > 0."""
    x1 = inputs.x1.reshape(case.batch, case.rows1, case.features)
    x2 = inputs.x2.reshape(case.batch, case.rows2, case.features)
    found = [_distance_reference(case, x1, x2)]
    if inputs.grad is not None:
        grad = inputs.grad.reshape(case.batch, case.rows1, case.rows2)
        found.append(_gradient_reference(case, x1, x2, grad))
        found.append(_gradient_reference(case, x2, x1, grad.swapaxes(1, 2)))
    return found
