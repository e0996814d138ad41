"""Checking a case's results and watching its memory, before anything is timed."""

from dataclasses import dataclass

import lanefold as lf

from ..arrays import DTYPES, compute_type
from ..memory import run_watched
from ..oracle import largest_error, require_right
from ..runners import LANEFOLD
from ..suite import Settings
from ..timing import Contender
from .case import Case
from .libraries import lanefold_runner, peer_runners, planned_workspace
from .reference import references

SCRATCH_BYTES_PER_THREAD = 16 * 2**20


@dataclass(frozen=True)
class Checked:
    """One library on one case, ready to be timed."""

    timed: Contender
    error: float
    scratch_bytes: int | None
    planned_bytes: int | None


def check(case: Case, settings: Settings) -> dict[str, Checked]:
    """Runs each library once. Raises WrongResultError if lanefold is outside its bound."""
    inputs = case.make_inputs()
    expected = references(case, inputs)
    runners = {LANEFOLD: lanefold_runner(case, inputs, settings.threads)}
    runners |= peer_runners(case, inputs, settings)
    checked = {}
    for library, runner in runners.items():
        runner.timed.prepare()
        outputs, scratch = run_watched(runner.outputs)
        if library == LANEFOLD:
            error = require_right(case.name, expected, outputs)
            planned = max(planned_workspace(case, inputs, outputs[0]))
        else:
            error, planned = largest_error(expected, outputs), None
        checked[library] = Checked(runner.timed, error, scratch, planned)
        del outputs  # or two libraries' gigabytes would be held at once
    return checked


@dataclass(frozen=True)
class Scratch:
    measured_bytes: int | None
    planned_bytes: int
    allowed_bytes: int


def measure_scratch(case: Case, threads: int) -> Scratch:
    """Scratch memory of the case's last call alone: cdist_backward if it has one, else cdist."""
    lf.set_num_threads(threads)
    inputs = case.make_inputs()
    x1, x2, grad = inputs.x1, inputs.x2, inputs.grad
    (dist,), measured = run_watched(lambda: [lf.cdist(x1, x2, case.p, root=case.root)])
    elements = case.input_elements + case.pairs
    if grad is not None:
        _, measured = run_watched(
            lambda: [
                gradient
                for gradient in lf.cdist_backward(grad, x1, x2, case.p, dist=dist, root=case.root)
                if gradient is not None
            ]
        )
        elements *= 2  # the incoming gradient and the two results
    allowed = elements * compute_type(DTYPES[case.dtype]).itemsize
    planned = planned_workspace(case, inputs, dist)[-1]
    return Scratch(measured, planned, allowed + threads * SCRATCH_BYTES_PER_THREAD)
