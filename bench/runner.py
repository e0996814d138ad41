"""Runs one row of a table: each library's result is checked, and then its call is timed."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import lanefold as lf

from . import peers  # noqa: F401 (they register)
from .apart import runner_apart
from .arrays import Normal, Operand, host_normal
from .cases import Call, Case, Oracle, PairwiseCase, results_of
from .limits import Limits, measure_pace
from .memory import run_watched
from .oracle import WrongResultError, largest_error, require_right
from .peers.registry import FORCED, LANEFOLD, TORCH, Runner, is_installed, ways_for
from .settings import Settings
from .timing import Contender, median_seconds

TWIN, ONE_THREAD = "Twin", "1 thread"
_MOST_ATTEMPTS = 3


def target_scale() -> float:
    """Without AVX-512, a target against a peer is two thirds of its figure."""
    return 1 if lf.info()["cpu_target"] == "avx512" else 2 / 3


@dataclass(frozen=True)
class Row:
    case: Case
    # The least ratio of the fastest time in `against` to lanefold's.
    least: float | None = None
    against: tuple[str, ...] = (TORCH,)
    # In place of peers: another case, and the most that lanefold may take of its time on that.
    twin: Case | None = None
    most: float | None = None
    # The least share of the machine's limit.
    share: float | None = None
    # For a table of memory: the most scratch.
    most_bytes: float | None = None
    without: tuple[str, ...] = ()
    graph: bool = False
    prefix: str = ""

    @property
    def name(self) -> str:
        return self.prefix + self.case.name + (", graph replays" if self.graph else "")


@dataclass(frozen=True)
class Device:
    limits: Limits | None
    normal: Callable[[], Normal] = host_normal
    seconds: Callable[[Sequence[Contender], int], list[float]] = median_seconds
    # Only a card has these.
    as_graph: Callable[[Runner], Runner] | None = None
    description: str = ""

    @property
    def is_card(self) -> bool:
        return self.as_graph is not None


@dataclass
class Results:
    """By library. A peer that could not run has a remark instead."""

    seconds: dict[str, float] = field(default_factory=dict)
    errors: dict[str, float] = field(default_factory=dict)
    scratch_bytes: dict[str, int | None] = field(default_factory=dict)
    remarks: list[str] = field(default_factory=list)
    # The host's rate of squared differences while they were timed.
    pace: float | None = None


def remark_on(subject: str, error: Exception) -> str:
    first_line = str(error).strip().partition("\n")[0].removeprefix(f"{subject}: ")
    return f"{subject}: {type(error).__name__}: {first_line}"


def _entrants(
    row: Row, settings: Settings, device: Device
) -> Iterator[tuple[str, Callable[[], Runner], Oracle]]:
    """Runners are built late, since building one can fail too."""
    inputs = row.case.make_inputs(device.normal())
    oracle = row.case.oracle(inputs)
    own, *others = ways_for(row.case, settings, row.against, device.is_card)
    yield LANEFOLD, partial(own.build, row.case, inputs, settings), oracle
    if row.twin is not None:
        inputs = row.twin.make_inputs(device.normal())
        twin, *_ = ways_for(row.twin, settings, row.against, device.is_card)
        yield TWIN, partial(twin.build, row.twin, inputs, settings), row.twin.oracle(inputs)
    elif ONE_THREAD in row.against:
        # The same data for both, since where it lies in memory affects the time.
        yield ONE_THREAD, partial(own.build, row.case, inputs, replace(settings, threads=1)), oracle
    else:
        for way in others:
            if way.library not in row.without:
                start = partial(runner_apart, way.library) if way.is_apart else way.build
                yield way.library, partial(start, row.case, inputs, settings), oracle


def measure(row: Row, settings: Settings, device: Device) -> Results:
    """Raises WrongResultError if lanefold is outside its bound."""
    if ONE_THREAD in row.against:
        settings = replace(settings, threads=2)
    results = Results()
    waiting: dict[str, Contender] = {}

    def time_waiting() -> None:
        seconds = device.seconds(list(waiting.values()), settings.rounds) if waiting else []
        results.seconds |= zip(waiting, seconds, strict=True)
        waiting.clear()

    for library, build, oracle in _entrants(row, settings, device):
        is_own = library in (LANEFOLD, TWIN, ONE_THREAD)
        if not is_installed(library):
            results.remarks.append(f"{library} is not installed, so it is left out.")
            continue
        try:
            runner = device.as_graph(build()) if row.graph and device.as_graph else build()
            runner.timed.prepare()
            outputs, scratch = run_watched(runner.outputs)
            judge = (
                partial(require_right, row.name) if is_own or library in FORCED else largest_error
            )
            results.errors[library] = judge(oracle(outputs), outputs)
        except Exception as error:
            if is_own or isinstance(error, WrongResultError):
                raise
            results.remarks.append(remark_on(f"{library} on {row.name}", error))
            continue
        del outputs
        waiting[library] = runner.timed
        if device.is_card:  # A peer's fault would spoil all later work there.
            time_waiting()
        else:
            results.scratch_bytes[library] = (
                scratch if runner.scratch_bytes is None else runner.scratch_bytes
            )
    if device.is_card or settings.limits_program is None:
        time_waiting()
        return results
    # Others may be using the host's cores, so a row is timed again if the pace changes meanwhile.
    pace, contenders = (
        partial(measure_pace, settings.limits_program, settings.threads),
        dict(waiting),
    )
    for _ in range(_MOST_ATTEMPTS):
        time.sleep(max(x.settle_seconds for x in contenders.values()))
        waiting |= contenders
        before = pace()
        time_waiting()
        after = pace()
        results.pace = (before + after) / 2
        if abs(before - after) <= results.pace / 10:
            return results
    results.remarks.append(
        f"The host's pace changed by over a tenth in each attempt at {row.name}."
    )
    return results


@dataclass(frozen=True)
class Scratch:
    """The peak growth of resident memory in each pass, and the largest planned workspace."""

    measured_bytes: list[int | None]
    planned_bytes: int
    error: float


def measure_scratch(case: PairwiseCase, threads: int) -> Scratch:
    lf.set_num_threads(threads)
    points = case.make_inputs(host_normal())
    outputs: list[Operand] = []
    measured, planned = [], []

    def run(call: Call) -> None:
        planned.append(lf.explain(call.func, *call.args, **call.keywords).workspace_bytes)
        results, growth = run_watched(partial(results_of, call))
        outputs.extend(results)
        measured.append(growth)

    run(case.forward_call(points))
    if points.grad is not None:
        run(case.backward_call(points, outputs))
    return Scratch(
        measured, max(planned), require_right(case.name, case.oracle(points)(outputs), outputs)
    )
