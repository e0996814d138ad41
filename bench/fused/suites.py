"""The fused distances' cases and their targets."""

import time
from collections.abc import Iterable
from dataclasses import replace
from math import inf

import lanefold as lf

from ..arrays import host_normal
from ..cdist.case import Case as Matrix
from ..cdist.suites import real_shape_target
from ..memory import in_fresh_process, run_watched
from ..oracle import require_right
from ..runners import LANEFOLD, TORCH, missing_remarks, run_on_host
from ..suite import Settings, announce
from ..table import Table, percent, ratio_cells, scientific, verdict
from .case import Case, knn, pdist, softmin
from .libraries import (
    KEOPS,
    LIBRARIES,
    PACKAGES,
    TREE_FEATURES,
    lanefold_backward,
    lanefold_forward,
    make_trial,
)
from .reference import references

TARGETS = [
    (knn(Matrix(20000, 10000, 3, 2), 4), 20),
    (knn(Matrix(16384, 4096, 128, 2), 1), 2.5),
    (knn(Matrix(4096, 4096, 64, 2), 20), 2),
    (softmin(Matrix(4096, 4096, 64, 2, root=False)), 6),
    (pdist(2048, 128), 3),
]

SPEED_NOTE = (
    "Shapes are P×R×M, in float32 at p=2. The ratio is PyTorch's time over lanefold's: cdist and"
    " then topk or logsumexp, or its pdist. Both ways, it reduces one matrix along each axis, with"
    " min for the nearest. The other libraries run the forward cases that have no batch, and their"
    f" times include building any index. SciPy's k-d tree runs up to {TREE_FEATURES} features, and"
    " its pdist uses one thread. 'Of limit' is the time that forming each squared difference once"
    " would take, over lanefold's time."
)
QUALITY_NOTE = (
    "The largest relative error on a sample of rows, in the result, in the true distance of a"
    " chosen neighbour or in a gradient. For softmin it is relative to 1 plus the least distance."
    " inf is a NaN, or a non-zero where the exact value is 0."
)

LARGE = Matrix(200_000, 200_000, 3, 2, backward=True)
MEMORY_BOUND_BYTES = 100e6


def real_cases(on_card: bool = False) -> list[Case]:
    """A card takes each at full size, and so runs a loss one way: the other has the same shape."""
    cloud = Matrix(1024, 1024, 3, 2, batch=32, data="with itself", use="Point cloud")
    means = Matrix(1_000_000, 4096, 128, 2, use="k-means")
    chamfer = Matrix(16384, 16384, 3, 2, backward=True, batch=48, root=False, use="Chamfer")
    sinkhorn = Matrix(4096, 4096, 64, 2, backward=True, root=False, use="Sinkhorn")
    if not on_card:
        means = replace(means, rows1=20_000, use="k-means (cut from 1000000 rows)")
        use = "Chamfer (cut from 48 of 16384 points)"
        chamfer = replace(chamfer, rows1=4096, rows2=4096, batch=3, use=use)
    return [
        knn(Matrix(1, 100_000, 768, 2, use="One query"), 10),
        knn(Matrix(768, 1024, 256, 2, use="Quantisation"), 1),
        knn(means, 1),
        *(knn(replace(cloud, features=size), 20, channel_first=True) for size in (3, 64, 128)),
        *(replace(loss, both_ways=not on_card) for loss in (knn(chamfer, 1), softmin(sinkhorn))),
    ]


def _against_peers(
    title: str, targets: Iterable[tuple[Case, float]], settings: Settings, keops_terms: float = inf
) -> list[Table]:
    speed, quality = Table(title, SPEED_NOTE), Table(f"{title}: error", QUALITY_NOTE)
    if settings.peers:
        speed.remarks += missing_remarks(PACKAGES)
    for case, target in targets:
        if not settings.selects(case.name):
            continue
        announce(case.name)
        trial = make_trial(case, host_normal(), settings)
        if case.matrix.terms() > keops_terms and KEOPS in trial.runners:
            del trial.runners[KEOPS]
            speed.remarks.append(f"{KEOPS} on {case.name}: skipped, as a call takes seconds.")
        results = run_on_host(trial, settings.rounds, speed)
        limits, seconds = settings.limits, results.seconds[LANEFOLD]
        speed.rows.append(
            {"Case": case.name}
            | results.time_cells(LIBRARIES)
            | ratio_cells(results.ratio(TORCH), target)
            | {"Of limit": percent(case.floor_seconds(limits) / seconds if limits else None)}
            | results.best_peer_cells()
        )
        quality.rows.append({"Case": case.name} | results.error_cells(LIBRARIES))
    return [speed, quality]


def fused(settings: Settings) -> list[Table]:
    """knn, softmin and pdist against PyTorch and specialised libraries"""
    return _against_peers("Fused distances", TARGETS, settings)


def fused_shapes(settings: Settings) -> list[Table]:
    """knn and softmin on shapes from real uses"""
    targets = [(case, real_shape_target(case.matrix)) for case in real_cases()]
    return _against_peers("Fused distances on shapes from real uses", targets, settings, 2**31)


def _memory_row(case: Case, threads: int) -> dict[str, str]:
    lf.set_num_threads(threads)
    inputs = case.make_inputs(host_normal())
    start = time.perf_counter()
    forward, forward_bytes = run_watched(lambda: lanefold_forward(case, inputs))
    middle = time.perf_counter()
    gradients, backward_bytes = run_watched(lambda: lanefold_backward(case, inputs, forward))
    end = time.perf_counter()
    outputs = [*forward, *gradients]
    error = require_right(case.name, references(case, inputs, outputs), outputs)
    row = {
        "Case": case.name,
        "Forward s": f"{middle - start:.2f}",
        "Backward s": f"{end - middle:.2f}",
        "Error": scientific(error),
    }
    if forward_bytes is None or backward_bytes is None:
        return row
    return row | {
        "Forward MB": f"{forward_bytes / 1e6:.1f}",
        "Backward MB": f"{backward_bytes / 1e6:.1f}",
        "Target": f"< {MEMORY_BOUND_BYTES / 1e6:g} MB",
        "Verdict": verdict(forward_bytes + backward_bytes < MEMORY_BOUND_BYTES),
    }


def fused_memory(settings: Settings) -> list[Table]:
    """peak memory of knn and softmin where the matrix would take 160 GB"""
    table = Table(
        "Memory of fused distances",
        "The peak growth of resident memory beyond inputs and outputs, in a fresh process. The"
        " verdict is on the sum of both passes, since the first may keep a buffer that the second"
        " uses. Each time is that of one cold call.",
    )
    for case in (knn(LARGE, 4), softmin(LARGE)):
        if settings.selects(case.name):
            announce(case.name)
            table.rows.append(in_fresh_process(_memory_row, case, settings.threads))
    return [table]
