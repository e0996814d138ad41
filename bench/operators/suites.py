"""The operators' cases and their targets."""

from collections.abc import Iterator
from math import inf

from ..arrays import host_normal
from ..limits import Limits
from ..runners import COMPILED, LANEFOLD, NUMPY, TORCH, run_on_host
from ..suite import Settings, announce
from ..table import Table, percent, ratio_cells, verdict
from . import expression, libraries
from .case import Case

IN_CACHE, STREAMING = 2**16, 2**24
MEMORY_TARGET = 0.85

MEMORY_NOTE = (
    " 'Of memory' is the bytes read and written per second over the measured copy rate, or over the"
    " read rate where next to nothing is written. It is shown where the data outgrow the cache, and"
    f" 'Streaming' asks for {MEMORY_TARGET:.0%}. The error is the largest on a sample."
)

# Each with the peer that it is measured against, and the least ratio of that peer's time to ours.
TARGETS: list[tuple[Case, str, float | None]] = [
    (Case("hypot", (IN_CACHE,)), TORCH, 4),
    (Case("hypot", (STREAMING,)), TORCH, 2.5),
    (Case("abs", (IN_CACHE,), "complex64"), NUMPY, 2.5),
    (Case("abs", (STREAMING,), "complex64"), NUMPY, 1.8),
    (Case("cross", (STREAMING // 3, 3)), TORCH, 4),
    (Case("neg", (STREAMING,)), TORCH, 0.95),
    (Case("sum", (4096, 4096), axis=0), TORCH, 1.7),
    (Case("sum", (4096, 4096), axis=1), TORCH, 0.95),
    (Case("sum", (2**22, 3), axis=1), TORCH, 5),
    (Case("hypot", (8,)), NUMPY, 0.33),
    (Case("vector_norm", (4096, 4096)), TORCH, None),
    (Case("vector_norm", (4096, 4096), axis=0), TORCH, None),
    *((Case("vector_norm", (4096, 4096), axis=1, p=p), TORCH, None) for p in (2, 1, inf, 3)),
    (Case("vector_norm", (2**22, 3), axis=1), TORCH, None),
]


def _memory_cells(
    case: Case, seconds: float, limits: Limits | None, judged: bool
) -> dict[str, str]:
    if limits is None or case.elements <= IN_CACHE:
        return {"Of memory": "", "Streaming": ""}
    rate = limits.read_bytes if case.written_bytes < case.read_bytes / 100 else limits.copy_bytes
    share = (case.read_bytes + case.written_bytes) / seconds / rate
    met = share >= MEMORY_TARGET if judged else None
    return {"Of memory": percent(share), "Streaming": verdict(met)}


def _built_in(settings: Settings) -> Table:
    table = Table(
        "Elementwise operators, cross and reductions",
        "float32 unless named, into a ready output where the call takes one. NumPy uses one thread."
        " The ratio is the named peer's time over lanefold's. The call on 8 elements measures"
        " overhead, in a tight loop." + MEMORY_NOTE,
    )
    for case, peer, target in TARGETS:
        if not settings.selects(case.name):
            continue
        announce(case.name)
        trial = libraries.make_trial(case, host_normal(), settings)
        results = run_on_host(trial, settings.rounds, table)
        table.rows.append(
            {"Case": case.name}
            | results.time_cells([LANEFOLD, TORCH, NUMPY])
            | {"Against": peer if peer in results.seconds else ""}
            | ratio_cells(results.ratio(peer), target)
            | _memory_cells(case, results.seconds[LANEFOLD], settings.limits, target is not None)
            | results.error_cells([LANEFOLD])
        )
    return table


def _expression(settings: Settings) -> Table:
    table = Table(
        "A user's fused expression",
        f"{expression.FORMULA} in float32, into a ready output. lanefold's is written in C++ and"
        " called through ctypes. The ratio is the time of the faster of numexpr and torch.compile"
        " over lanefold's." + MEMORY_NOTE,
    )
    for case in (Case("expression", (size,)) for size in (IN_CACHE, STREAMING)):
        if not settings.selects(case.name):
            continue
        if settings.expression is None:
            announce(f"skipping {case.name}, which needs --expression")
            continue
        announce(case.name)
        trial = expression.make_trial(case, settings.expression, settings)
        results = run_on_host(trial, settings.rounds, table)
        table.rows.append(
            {"Case": case.name}
            | results.time_cells([LANEFOLD, expression.NUMEXPR, COMPILED, TORCH, NUMPY])
            | ratio_cells(results.ratio(expression.NUMEXPR, COMPILED), 1)
            | _memory_cells(case, results.seconds[LANEFOLD], settings.limits, judged=True)
            | results.error_cells([LANEFOLD])
        )
    return table


def operators(settings: Settings) -> Iterator[Table]:
    """hypot, abs, neg, cross, reductions and a fused expression against their peers"""
    yield _built_in(settings)
    yield _expression(settings)
