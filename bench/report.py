"""From rows of cases to aligned Markdown tables."""

import math
import textwrap
import traceback
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

import lanefold as lf

from .cases import PairwiseCase
from .cases.cdist import Cdist
from .cases.operators import Expression
from .memory import in_fresh_process
from .peers.registry import LANEFOLD
from .runner import ONE_THREAD, TWIN, Device, Results, Row, measure, measure_scratch, remark_on
from .settings import Settings, announce

MET, MISSED, FAILED = "met", "MISSED", "FAILED"
LEGEND = (
    "Shapes are P×R×M, and float32 unless named. 'Backward' is the forward call and both gradients."
    " The ratio is the time of what it is against over lanefold's, or lanefold's time over its"
    " twin's. 'Of limit' is the least time that the machine's measured limits allow, over"
    " lanefold's; it can pass 100% where the data fit in cache. The best peer is the fastest,"
    " whatever its error. An error is the largest on a sample: relative for a value, and relative"
    " to the sum of its terms' magnitudes for a sum or gradient; inf is a NaN, or a non-zero where"
    " the exact value is 0. MiB is the peak growth of resident memory beyond the outputs."
)
Cells = dict[str, str]


@dataclass
class Table:
    """Columns are the keys of the rows. A column with no value in any row is left out."""

    title: str
    note: str
    rows: list[dict[str, str]] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)

    def verdicts(self) -> list[bool]:
        return [cell == MET for row in self.rows for cell in row.values() if cell in (MET, MISSED)]

    def failures(self) -> int:
        return sum(FAILED in row.values() for row in self.rows)

    def __str__(self) -> str:
        keys: list[str] = []
        for row in self.rows:  # A column that earlier rows lack goes after its left neighbour.
            for left, key in zip([None, *row], row, strict=False):
                if key not in keys:
                    keys.insert(0 if left is None else keys.index(left) + 1, key)
        columns = [key for key in keys if any(row.get(key) for row in self.rows)]
        cells = [columns] + [[row.get(key, "") for key in columns] for row in self.rows]
        first, *rest = (max(3, *map(len, column)) for column in zip(*cells, strict=True))
        cells.insert(1, ["-" * first] + ["-" * (width - 1) + ":" for width in rest])
        lines = [
            "| " + " | ".join([row[0].ljust(first), *map(str.rjust, row[1:], rest)]) + " |"
            for row in cells
        ]
        if self.remarks:
            lines += ["", *(f"- {remark}" for remark in dict.fromkeys(self.remarks))]
        note = [textwrap.fill(self.note, 100), ""] if self.note else []
        return "\n".join([f"### {self.title}", "", *note, *lines])


def _three_digits(value: float) -> str:
    return f"{value:.{max(0, 2 - math.floor(math.log10(value)))}f}"


def milliseconds(seconds: float | None) -> str:
    return "" if seconds is None else _three_digits(seconds * 1e3)


def times(ratio: float | None) -> str:
    return "" if ratio is None else f"{_three_digits(ratio)}×"


def percent(share: float | None) -> str:
    return "" if share is None else f"{share:.0%}"


def mebibytes(size: float | None) -> str:
    return "" if size is None else f"{size / 2**20:.1f}"


def scientific(value: float | None) -> str:
    return "" if value is None else f"{value:.1e}" if value else "0"


def verdict(met: bool | None) -> str:
    return "" if met is None else MET if met else MISSED


def _ratio_cells(row: Row, seconds: dict[str, float]) -> Cells:
    if row.twin is not None:
        ratio = seconds[LANEFOLD] / seconds[TWIN]
        met = None if row.most is None else ratio <= row.most
        target = "" if row.most is None else f"≤ {row.most:g}×"
        return {"Ratio": times(ratio), "Target": target, "Verdict": verdict(met)}
    if any(peer not in seconds for peer in row.against):
        return {}
    peer = min(row.against, key=seconds.__getitem__)
    ratio = seconds[peer] / seconds[LANEFOLD]
    cells = {"Against": peer, "Ratio": times(ratio)}
    if row.least is None:
        return cells
    return cells | {"Target": f"≥ {row.least:g}×", "Verdict": verdict(ratio >= row.least)}


def _limit_cells(row: Row, results: Results, settings: Settings, device: Device) -> Cells:
    seconds, limits = results.seconds[LANEFOLD], device.limits
    if limits and results.pace:
        limits = limits.at_pace(results.pace)
    floor = row.case.floor_seconds(limits) if limits else None
    # A row of thread scaling runs on two threads, whatever the limits were measured on.
    if floor is None or (ONE_THREAD in row.against and settings.threads != 2):
        return {}
    cells = {"Of limit": percent(floor / seconds)}
    if row.share is None:
        return cells
    return cells | {"Least": percent(row.share), "Share": verdict(floor / seconds >= row.share)}


def _best_peer_cells(results: Results) -> Cells:
    peers = [name for name in results.seconds if name not in (LANEFOLD, TWIN, ONE_THREAD)]
    if not peers:
        return {}
    best = min(peers, key=results.seconds.__getitem__)
    ratio = results.seconds[best] / results.seconds[LANEFOLD]
    return {"Best peer": best, "Against it": times(ratio) + (", a loss" if ratio < 1 else "")}


def timed_cells(row: Row, settings: Settings, device: Device, remarks: list[str]) -> list[Cells]:
    """For a table of speed, and one of error and scratch memory."""
    results = measure(row, settings, device)
    remarks += results.remarks
    speed = {f"{name} ms": milliseconds(seconds) for name, seconds in results.seconds.items()}
    speed |= _ratio_cells(row, results.seconds)
    speed |= _limit_cells(row, results, settings, device)
    errors = {f"{name} error": scientific(error) for name, error in results.errors.items()}
    scratch = {f"{name} MiB": mebibytes(size) for name, size in results.scratch_bytes.items()}
    return [speed | _best_peer_cells(results), errors | scratch]


def scratch_cells(row: Row, settings: Settings, device: Device, remarks: list[str]) -> list[Cells]:
    assert isinstance(row.case, PairwiseCase)
    scratch = in_fresh_process(measure_scratch, row.case, settings.threads)
    bound = (
        row.case.scratch_bound(settings.threads) if isinstance(row.case, Cdist) else row.most_bytes
    )
    assert bound is not None
    used = max(scratch.planned_bytes, sum(size or 0 for size in scratch.measured_bytes))
    passes = zip(("Forward MiB", "Backward MiB"), scratch.measured_bytes, strict=False)
    return [
        {name: mebibytes(size) for name, size in passes}
        | {"Planned MiB": mebibytes(scratch.planned_bytes), "Bound MiB": mebibytes(bound)}
        | {"Verdict": verdict(used <= bound), "Error": scientific(scratch.error)}
    ]


def planned_thread_cells(
    row: Row, settings: Settings, device: Device, remarks: list[str]
) -> list[Cells]:
    allowed = 64
    assert isinstance(row.case, Cdist)
    points = row.case.make_inputs(lambda shape, dtype: np.broadcast_to(np.ones((), dtype), shape))
    call = row.case.backward_call(points, [points.grad])
    lf.set_num_threads(allowed)
    threads = lf.explain(call.func, *call.args, **call.keywords).threads
    lf.set_num_threads(settings.threads)
    return [{"Threads": str(threads), "Verdict": verdict(threads == allowed)}]


@dataclass(frozen=True)
class Section:
    title: str
    note: str
    rows: Sequence[Row]
    cells: Callable[[Row, Settings, Device, list[str]], list[Cells]] = timed_cells

    def tables(self, settings: Settings, device: Device) -> Iterator[Table]:
        """On a card a case that fails is marked, and the rest still run."""
        first = Table(self.title, f"{device.description} {self.note}".strip())
        second = Table(f"{self.title}: error and scratch memory", "")
        for row in self.rows:
            if not settings.selects(row.name):
                continue
            if isinstance(row.case, Expression) and settings.expression is None:
                announce(f"skipping {row.name}, which needs --expression")
                continue
            announce(row.name)
            try:
                found = self.cells(row, settings, device, first.remarks)
            except Exception as error:
                if not device.is_card:
                    raise
                traceback.print_exc()
                first.remarks.append(remark_on(row.name, error))
                has_target = row.least is not None or row.share is not None
                found = [{f"{LANEFOLD} ms": FAILED, "Verdict": MISSED if has_target else ""}]
            for table, cells in zip((first, second), found, strict=False):
                table.rows.append({"Case": row.name} | cells)
            if device.is_card:  # A crash or a hang later on would take the table with it.
                announce("    " + ", ".join(f"{key} {cell}" for key, cell in found[0].items()))
        yield from (first, second)
