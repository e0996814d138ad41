"""The kinds of comparison: with peers, with lanefold itself, and with the memory bound."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import lanefold as lf

from ..memory import in_fresh_process
from ..runners import LANEFOLD, TORCH
from ..suite import Settings, announce
from ..table import Table, mebibytes, milliseconds, percent, ratio_cells, scientific, times, verdict
from ..timing import median_seconds
from .case import Case
from .measure import Checked, check, check_alone, measure_scratch, time_checked
from .peers import LIBRARIES, missing_peers

SPEED_NOTE = (
    "Shapes are P×R×M, and float32 unless named. 'Backward' is the forward call and both gradients."
    " The ratio is the time of PyTorch's default call over lanefold's. PyTorch's exact mode differs"
    " from its default only at p=2. SciPy uses one thread and float64, and has no gradient."
    " 'Of limit' is the least time that the machine's measured limits allow, over lanefold's time."
    " It counts a power other than 2 as free, and can pass 100% where the data fit in cache."
    " The best peer is the fastest, whatever its error."
)
ALL_PEERS_NOTE = (
    " torch.compile and JAX compile the broadcast expression for each shape, outside the timing."
    " NumKong has only p=2 and no gradient, and gives float64."
)
QUALITY_NOTE = (
    "The error is the largest on a sample of rows: relative for a distance, and relative to the sum"
    " of its terms' magnitudes for a gradient; inf is a NaN, or a non-zero where the exact value is"
    " 0. Scratch is the peak growth of resident memory beyond the outputs; 'planned' is the"
    " workspace that lf.explain reports."
)


def _share(case: Case, seconds: float, settings: Settings) -> str:
    return percent(case.floor_seconds(settings.limits) / seconds if settings.limits else None)


def _scratch_cells(checked: dict[str, Checked | None]) -> dict[str, str]:
    ready = {name: entry for name, entry in checked.items() if entry}
    scratch = {name: entry.scratch_bytes for name, entry in ready.items()}
    cells = {f"{name} MiB": mebibytes(scratch.get(name)) for name in LIBRARIES}
    return {"Planned MiB": mebibytes(ready[LANEFOLD].planned_bytes)} | cells


def against_peers(
    title: str, targets: Iterable[tuple[Case, float]], settings: Settings
) -> list[Table]:
    """Each case comes with the least ratio of PyTorch's time to lanefold's."""
    speed = Table(title, SPEED_NOTE + ALL_PEERS_NOTE * settings.all_peers)
    speed.remarks += missing_peers(settings)
    quality = Table(f"{title}: error and scratch memory", QUALITY_NOTE)
    for case, target in targets:
        if not settings.selects(case.name):
            continue
        announce(case.name)
        checked = check(case, settings, speed)
        results = time_checked(checked, settings.rounds)
        speed.rows.append(
            {"Case": case.name}
            | results.time_cells(LIBRARIES)
            | {f"{name} ms": "skipped" for name, entry in checked.items() if not entry}
            | ratio_cells(results.ratio(TORCH), target)
            | {"Of limit": _share(case, results.seconds[LANEFOLD], settings)}
            | results.best_peer_cells()
        )
        errors = results.error_cells(LIBRARIES)
        quality.rows.append({"Case": case.name} | errors | _scratch_cells(checked))
    return [speed, quality]


def _own_columns(checked: Checked) -> dict[str, str]:
    return {
        "Error": scientific(checked.error),
        "Planned MiB": mebibytes(checked.planned_bytes),
        "Scratch MiB": mebibytes(checked.scratch_bytes),
    }


@dataclass(frozen=True)
class Family:
    """An ordinary case, and variants that may each take some multiple of its time."""

    base: Case
    variants: Sequence[tuple[Case, float]]


def against_base(table: Table, families: Iterable[Family], settings: Settings) -> list[Table]:
    for family in families:
        variants = [(case, most) for case, most in family.variants if settings.selects(case.name)]
        if not variants:
            continue
        announce(f"variants of {family.base.name}")
        base = check_alone(family.base, settings.threads)
        checked = [check_alone(case, settings.threads) for case, _ in variants]
        base_seconds, *medians = median_seconds(
            [c.timed for c in (base, *checked)], settings.rounds
        )
        for (case, most), entry, seconds in zip(variants, checked, medians, strict=True):
            table.rows.append(
                {
                    "Case": case.name,
                    "ms": milliseconds(seconds),
                    "Base ms": milliseconds(base_seconds),
                    "Ratio": times(seconds / base_seconds),
                    "Target": f"≤ {most:g}×",
                    "Verdict": verdict(seconds / base_seconds <= most),
                    "Of limit": _share(case, seconds, settings),
                }
                | _own_columns(entry)
            )
    return [table]


def against_one_thread(cases: Iterable[Case], target: float, settings: Settings) -> list[Table]:
    table = Table("Thread scaling", "The ratio is the time on one thread over the time on two.")
    for case in cases:
        if not settings.selects(case.name):
            continue
        announce(case.name)
        checked = check_alone(case, threads=2)
        # The same data for both, since where it lies in memory affects the time.
        single = replace(checked.timed, prepare=lambda: lf.set_num_threads(1))
        one, two = median_seconds([single, checked.timed], settings.rounds)
        table.rows.append(
            {
                "Case": case.name,
                "1 thread ms": milliseconds(one),
                "2 threads ms": milliseconds(two),
                "Ratio": times(one / two),
                "Target": f"≥ {target:g}×",
                "Verdict": verdict(one / two >= target),
                "Of limit": _share(case, two, settings) if settings.threads == 2 else "",
            }
            | _own_columns(checked)
        )
    return [table]


def against_memory_bound(cases: Iterable[Case], settings: Settings) -> list[Table]:
    table = Table(
        "Scratch memory",
        "Each case runs in a fresh process, and 'backward' here is cdist_backward alone. The bound"
        " is the size of the inputs and outputs in the compute type, plus 16 MiB a thread. Both the"
        " planned and the measured size must be inside it.",
    )
    for case in cases:
        if not settings.selects(case.name):
            continue
        announce(case.name)
        scratch = in_fresh_process(measure_scratch, case, settings.threads)
        used = max(scratch.planned_bytes, scratch.measured_bytes or 0)
        table.rows.append(
            {
                "Case": case.name,
                "Planned MiB": mebibytes(scratch.planned_bytes),
                "Scratch MiB": mebibytes(scratch.measured_bytes),
                "Bound MiB": mebibytes(scratch.allowed_bytes),
                "Verdict": verdict(used <= scratch.allowed_bytes),
            }
        )
    return [table]
