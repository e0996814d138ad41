"""The rows of the card's tables: how each kind of case is set up, measured and judged."""

import traceback
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial

from ..cdist import case as cdist
from ..cdist.broadcast import compiled_runner
from ..cdist.libraries import lanefold_runner, torch_runner
from ..cdist.reference import references
from ..fused import case as fused
from ..fused import libraries as fused_libraries
from ..limits import Limits
from ..operators import case as operators
from ..operators import libraries as operator_libraries
from ..runners import COMPILED, LANEFOLD, TORCH, Results, Runner, Trial
from ..suite import Settings, announce
from ..table import FAILED, MISSED, Table, milliseconds, percent, ratio_cells, verdict
from .device import as_graph, device_normal, device_seconds

SAMPLED_ROWS = 32
LIBRARIES = (LANEFOLD, TORCH, COMPILED)


@dataclass(frozen=True)
class Row:
    case: cdist.Case | operators.Case | fused.Case
    share: float | None = None  # the least share of the limit
    ratio: float | None = None  # the least ratio of the peer's time to lanefold's
    peer: str = TORCH
    graph: bool = False

    @property
    def name(self) -> str:
        prefix = "cdist " if isinstance(self.case, cdist.Case) and not self.case.use else ""
        return prefix + self.case.name + (", graph replays" if self.graph else "")

    def floor_seconds(self, limits: Limits) -> float:
        if isinstance(self.case, operators.Case):
            return (self.case.read_bytes + self.case.written_bytes) / limits.copy_bytes
        return self.case.floor_seconds(limits)


def _cdist_trial(case: cdist.Case, peer: str, settings: Settings) -> Trial:
    inputs = case.make_inputs(device_normal())
    runners: dict[str, Callable[[], Runner]] = {
        LANEFOLD: partial(lanefold_runner, case, inputs, settings.threads)
    }
    # In 16 bits PyTorch has only its matrix product.
    if settings.peers and (case.dtype != "float16" or case.p == 2):
        runners[TORCH] = partial(torch_runner, case, inputs, settings.threads)
    if settings.peers and peer == COMPILED:
        runners[COMPILED] = partial(compiled_runner, case, inputs, settings.threads)
    expected = references(case, inputs, SAMPLED_ROWS)
    return Trial(case.name, lambda _: expected, runners)


def _make_trial(row: Row, settings: Settings) -> Trial:
    if isinstance(row.case, operators.Case):
        return operator_libraries.make_trial(row.case, device_normal(), settings)
    if isinstance(row.case, fused.Case):
        return fused_libraries.make_trial(row.case, device_normal(), settings)
    return _cdist_trial(row.case, row.peer, settings)


def _measure(row: Row, settings: Settings, table: Table) -> Results:
    """Finishes each library before the next starts, so that a peer cannot spoil lanefold's time."""
    trial, results = replace(_make_trial(row, settings), name=row.name), Results({}, {})
    for library, build in trial.runners.items():
        try:
            runner = as_graph(build()) if row.graph else build()
            results.errors[library] = trial.check(library, runner.outputs())
            seconds = device_seconds(runner.timed.call, settings.rounds)
            results.seconds[library] = seconds / runner.timed.repeats
        except Exception as error:
            if library == LANEFOLD:
                raise
            table.remark_on(f"{library} on {row.name}", error)
    return results


def _cells(row: Row, results: Results, limits: Limits) -> dict[str, str]:
    floor = row.floor_seconds(limits)
    share = floor / results.seconds[LANEFOLD]
    cells = results.time_cells(LIBRARIES) | {"Of limit": percent(share)}
    cells |= ratio_cells(results.ratio(row.peer), row.ratio)
    if row.share is not None:
        cells["Target"] = f"≥ {row.share:.0%}, {milliseconds(floor / row.share)} ms"
        cells["Verdict"] = verdict(share >= row.share)
    return cells | results.error_cells([LANEFOLD, TORCH])


def _failed_cells(row: Row) -> dict[str, str]:
    """With the blank ones too, which keeps the columns in order when the first row fails."""
    cells = Results({}, {}).time_cells(LIBRARIES) | {"Of limit": ""} | ratio_cells(None, None)
    has_target = row.share is not None or row.ratio is not None
    return cells | {f"{LANEFOLD} ms": FAILED, "Verdict": MISSED if has_target else ""}


def fill(table: Table, rows: Iterable[Row], limits: Limits, settings: Settings) -> Table:
    """A case that fails is marked, and the rest still run."""
    for row in rows:
        if not settings.selects(row.name):
            continue
        announce(row.name)
        try:
            cells = _cells(row, _measure(row, settings, table), limits)
        except Exception as error:
            traceback.print_exc()
            table.remark_on(row.name, error)
            cells = _failed_cells(row)
        table.rows.append({"Case": row.name} | cells)
        # A crash or a hang later on would take the table with it.
        announce("    " + ", ".join(f"{key} {cell}" for key, cell in cells.items() if cell))
    return table
