"""Inputs on which a distance is easily slow, each beside an ordinary twin."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

import lanefold as lf

from ..oracle import require_right
from ..runners import lanefold_contender
from ..suite import Settings, announce
from ..table import Table, milliseconds, times, verdict
from ..timing import median_seconds
from .case import Case, Inputs
from .reference import references


@dataclass(frozen=True)
class Cliff:
    """Where the inputs have a `grad`, only the gradients are timed."""

    name: str
    case: Case
    # From ordinary inputs to the awkward ones and their twin.
    make: Callable[[Case, Inputs], tuple[Inputs, Inputs]]
    most: float


def _gaussian_weights(case: Case, inputs: Inputs) -> tuple[Inputs, Inputs]:
    dist = lf.cdist(inputs.x1, inputs.x2, case.p)
    # As exp(-dist / 0.12) does at p=2, this puts the typical weight at e^-94.
    return replace(inputs, grad=np.exp(dist * (-94 / np.median(dist)))), inputs


def _subnormal_points(case: Case, inputs: Inputs) -> tuple[Inputs, Inputs]:
    scale = 1e-40 if case.dtype == "float32" else 1e-310
    return replace(inputs, x1=inputs.x1 * scale, x2=inputs.x2 * scale), inputs


def _against_forward(case: Case, inputs: Inputs) -> tuple[Inputs, Inputs]:
    return inputs, replace(inputs, grad=None)


def _points_stored_as(dtype: str, case: Case, inputs: Inputs) -> tuple[Inputs, Inputs]:
    points = abs(inputs.x2 * 20).astype(dtype)
    return replace(inputs, x2=points), replace(inputs, x2=points.astype(case.dtype))


def _cliffs() -> Iterator[Cliff]:
    square = Case(1000, 1000, 64, 2)
    for p in (2, 1, 3, 1.7):
        yield Cliff("Subnormal products", replace(square, p=p, backward=True), _gaussian_weights, 3)
    for case in (
        *(replace(square, p=p) for p in (2, 1, 3, 1.7)),
        replace(square, dtype="float64"),
        replace(square, backward=True),
    ):
        yield Cliff("Subnormal input", case, _subnormal_points, 10)
    tiny = Case(1, 1, 3, 2, backward=True, batch=1_000_000)
    yield Cliff("Tiny entries, against forward", tiny, _against_forward, 10)
    for stored in ("float32", "uint8"):
        for rows, columns in ((1, 200_000), (1000, 10_000)):
            case = Case(rows, columns, 128, 2, dtype="float64")
            # The margin is the noise of equal times.
            yield Cliff(f"{stored} points", case, partial(_points_stored_as, stored), 1.1)


def _checked_call(name: str, case: Case, inputs: Inputs) -> Callable[[], Any]:
    forward = partial(lf.cdist, inputs.x1, inputs.x2, case.p)
    dist = forward()
    if inputs.grad is None:
        require_right(name, references(case, inputs), [dist])
        return forward
    backward = partial(lf.cdist_backward, inputs.grad, inputs.x1, inputs.x2, case.p, dist=dist)
    require_right(name, references(case, inputs), [dist, *backward()])
    return backward


def _planned_threads(settings: Settings) -> Table:
    allowed = 64
    table = Table("Threads as rows grow", f"What a backward plan takes of {allowed} threads.")
    lf.set_num_threads(allowed)
    for features in (3, 16, 128):
        for rows in (4096, 60_000):
            name = Case(rows, rows, features, 2, backward=True).name
            if settings.selects(name):
                x, grad = (np.broadcast_to(np.float32(1), (rows, n)) for n in (features, rows))
                threads = lf.explain(lf.cdist_backward, grad, x, x, dist=grad).threads
                row = {
                    "Case": name,
                    "Threads": str(threads),
                    "Verdict": verdict(threads == allowed),
                }
                table.rows.append(row)
    lf.set_num_threads(settings.threads)
    return table


def cliffs(settings: Settings) -> list[Table]:
    """subnormal numbers, tiny batch entries, mixed dtypes and many rows, against ordinary twins"""
    table = Table("Cliffs", "Here a backward case is the gradients alone.")
    for cliff in _cliffs():
        name = f"{cliff.name}: {cliff.case.name}"
        if not settings.selects(name):
            continue
        announce(name)
        both = cliff.make(cliff.case, cliff.case.make_inputs())
        calls = [_checked_call(name, cliff.case, inputs) for inputs in both]
        contenders = [lanefold_contender(call, settings.threads) for call in calls]
        awkward, twin = median_seconds(contenders, settings.rounds)
        table.rows.append(
            {
                "Case": name,
                "ms": milliseconds(awkward),
                "Twin ms": milliseconds(twin),
                "Ratio": times(awkward / twin),
                "Target": f"≤ {cliff.most:g}×",
                "Verdict": verdict(awkward <= cliff.most * twin),
            }
        )
    return [table, _planned_threads(settings)]
