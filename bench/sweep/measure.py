"""Checking and timing one point in a few milliseconds, and the least time it could take."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from math import inf, prod

import numpy as np

import lanefold as lf

from ..arrays import DTYPES, Array, compute_type, host_normal
from ..cases import Points
from ..cases.cdist import Cdist
from ..cases.sample import Sample
from ..limits import Limits
from ..oracle import Reference, require_right, spread
from ..timing import least_seconds
from .calls import CALLS
from .curve import CURVES, LARGEST

# Every point's share rests on the calibrations, so they get far longer than a point.
CALIBRATION_SECONDS = 0.1
PEAK_SHAPE = (256, 256, 128)
SAMPLED_COLUMNS = 8


@cache
def _pools(dtype: str) -> list[Array]:
    """For x1, x2, the incoming gradient and the distances. Drawing data would outlast a call."""
    cases = [curve.case(LARGEST) for curve in CURVES]
    points, pairs = max(case.input_elements for case in cases), max(case.pairs for case in cases)
    normal = host_normal()
    return [normal((size,), dtype) for size in (points, points, pairs, pairs)]


def _operands(case: Cdist) -> list[Array]:
    matrix = (case.rows1, case.rows2)
    shapes = [(case.rows1, case.features), (case.rows2, case.features), matrix, matrix]
    pools = _pools(case.dtype)
    return [pool[: prod(shape)].reshape(shape) for pool, shape in zip(pools, shapes, strict=True)]


def _last_row(case: Cdist, own: Array, other: Array) -> Sample:
    """It lies in the partial tile. In float64, since powers in long double would take minutes."""
    # At p=inf, ties are defined on differences as rounded in the compute type.
    dtype = compute_type(own.dtype) if case.p == inf else DTYPES["float64"]
    differences = (own[-1].astype(dtype) - other.astype(dtype)).astype(np.float64, copy=False)
    return Sample(case, np.array([0]), np.array([len(own) - 1]), differences[None])


def _references(case: Cdist, inputs: Points) -> list[Reference]:
    x1, x2, grad = inputs.x1, inputs.x2, inputs.grad
    if grad is not None:
        return [
            _last_row(case, own, other).gradient(weights[-1:].astype(np.float64))
            for own, other, weights in ((x1, x2, grad), (x2, x1, grad.T))
        ]
    columns = spread(case.rows2, SAMPLED_COLUMNS)
    return [_last_row(case, x1, x2[columns]).distances_at(columns)]


def _call_seconds(case: Cdist, budget_seconds: float) -> float:
    """Checks against the last row alone in float64, which takes other kernels and tiles."""
    x1, x2, pairs, _ = _operands(case)
    x1, x2, call = abs(x1), abs(x2), CALLS[case.use]
    exact = call(*(x.astype(np.float64) for x in (x1[-1:], x2, pairs[-1:])))
    # Gradients cancel, so each value is held against the largest.
    scale = np.full_like(exact, abs(exact).max() + 1)
    require_right(
        case.name, [Reference((np.array([-1]),), exact, scale, 1e-4, True)], [call(x1, x2, pairs)]
    )
    return least_seconds(lambda: call(x1, x2, pairs), budget_seconds)


def checked_seconds(case: Cdist, budget_seconds: float) -> float:
    """Raises WrongResultError if the last row of a result is outside its bound."""
    if case.use:
        return _call_seconds(case, budget_seconds)
    x1, x2, grad, dist = _operands(case)
    dist[-1] = np.nan  # or an earlier point's result could pass for this one's

    def forward() -> Sequence[Array]:
        return (lf.cdist(x1, x2, case.p, out=dist),)

    def backward() -> Sequence[Array]:
        return lf.cdist_backward(grad, x1, x2, case.p, dist=dist)

    call: Callable[[], Sequence[Array]] = backward if case.backward else forward
    if case.backward:
        forward()
    expected = _references(case, Points(x1, x2, grad if case.backward else None))
    require_right(case.name, expected, call())
    return least_seconds(call, budget_seconds)


@cache
def overhead_seconds(backward: bool) -> float:
    return checked_seconds(Cdist(1, 1, 1, 1, backward), CALIBRATION_SECONDS)


@cache
def _peak_rate(p: float, backward: bool, dtype: str) -> float:
    case = Cdist(*PEAK_SHAPE, p, backward, dtype=dtype)
    return case.terms() / checked_seconds(case, CALIBRATION_SECONDS)


@cache
def _usual_seconds(call: str) -> list[float]:
    """Of a call itself, of each pair, and of each of its features."""
    shapes = (1, 1, 1), (*PEAK_SHAPE[:2], 1), PEAK_SHAPE
    alone, narrow, wide = (
        checked_seconds(Cdist(*shape, 2, use=call), CALIBRATION_SECONDS) for shape in shapes
    )
    # A radius finds more pairs among narrow rows, which can then take longer than wide ones.
    narrow = min(narrow, wide)
    return [alone, (narrow - alone) / prod(shapes[1]), (wide - narrow) / prod(PEAK_SHAPE)]


def floor_seconds(case: Cdist, limits: Limits) -> float:
    if case.use:
        alone, pair, feature = _usual_seconds(case.use)
        return alone + case.pairs * (pair + case.features * feature)
    if case.p != inf and case.p % 1:
        dtype = compute_type(DTYPES[case.dtype]).name
        limits = replace(limits, abs_terms=_peak_rate(case.p, case.backward, dtype))
    work = case.gradient_floor_seconds if case.backward else case.forward_floor_seconds
    return overhead_seconds(case.backward) + work(limits)
