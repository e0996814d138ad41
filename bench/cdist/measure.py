"""Checking a case's results and watching its memory, before anything is timed."""

from collections.abc import Mapping
from dataclasses import dataclass

import lanefold as lf

from ..arrays import DTYPES, compute_type
from ..memory import run_watched
from ..oracle import Reference, largest_error, require_right
from ..runners import LANEFOLD, Results, Runner
from ..suite import Settings
from ..table import Table
from ..timing import Contender, median_seconds
from .case import Case, Inputs
from .libraries import lanefold_runner, planned_workspace
from .peers import peer_runners
from .reference import SAMPLED_ROWS, references

SCRATCH_BYTES_PER_THREAD = 16 * 2**20


@dataclass(frozen=True)
class Checked:
    """One library on one case, ready to be timed."""

    timed: Contender
    error: float
    scratch_bytes: int | None
    planned_bytes: int | None


def _check_lanefold(case: Case, inputs: Inputs, expected: list[Reference], threads: int) -> Checked:
    runner = lanefold_runner(case, inputs, threads)
    runner.timed.prepare()
    outputs, scratch = run_watched(runner.outputs)
    error = require_right(case.name, expected, outputs)
    return Checked(runner.timed, error, scratch, max(planned_workspace(case, inputs, outputs[0])))


def _check_peer(runner: Runner, expected: list[Reference]) -> Checked:
    runner.timed.prepare()
    outputs, scratch = run_watched(runner.outputs)
    return Checked(runner.timed, largest_error(expected, outputs), scratch, None)


def check_alone(case: Case, threads: int) -> Checked:
    """Runs lanefold once. Raises WrongResultError if it is outside its bound."""
    inputs = case.make_inputs()
    return _check_lanefold(case, inputs, references(case, inputs), threads)


def check(
    case: Case, settings: Settings, table: Table, sampled_rows: int = SAMPLED_ROWS
) -> dict[str, Checked | None]:
    """The same with the peers. One that cannot run gives None, and a remark under the table."""
    inputs = case.make_inputs()
    expected = references(case, inputs, sampled_rows)
    checked: dict[str, Checked | None] = {
        LANEFOLD: _check_lanefold(case, inputs, expected, settings.threads)
    }
    for library, build in peer_runners(case, inputs, settings).items():
        try:
            checked[library] = _check_peer(build(), expected)
        except Exception as error:
            checked[library] = None
            table.remark_on(f"{library} on {case.name}", error)
    return checked


def time_checked(checked: Mapping[str, Checked | None], rounds: int) -> Results:
    ready = {library: entry for library, entry in checked.items() if entry}
    medians = median_seconds([entry.timed for entry in ready.values()], rounds)
    errors = {library: entry.error for library, entry in ready.items()}
    return Results(dict(zip(ready, medians, strict=True)), errors)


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
