"""The card's cases and their targets."""

from collections.abc import Iterator
from dataclasses import replace
from math import inf

from ..cdist import suites as cdist_suites
from ..cdist.case import Case as Distances
from ..fused import suites as fused_suites
from ..operators.case import Case as Operation
from ..runners import COMPILED
from ..suite import Settings
from ..table import Table
from .device import describe, measure_limits
from .rows import Row, fill

ELEMENTS = 2**28
FLAT, SQUARE, TRIPLES = (ELEMENTS,), (2**14, 2**14), (ELEMENTS // 3, 3)
WIDE = Distances(8192, 8192, 128, 2)
NARROW = Distances(16384, 16384, 3, 2)
BACKWARD = Distances(4096, 4096, 128, 1, backward=True)
BOXES = Distances(7200, 176, 4, 1)

NOTE = (
    " Times come from CUDA events around back-to-back calls from Python, so a small case shows the"
    " cost of the call, which graph replays leave out. 'Backward' is the forward call and both"
    " gradients. 'Of limit' is the least possible time over lanefold's: the bytes moved at the copy"
    " rate or, for distances, the longer of two instructions a term and the memory traffic. The"
    " ratio is the time of torch.compile's broadcast formula where shown, else of PyTorch's default"
    " call, over lanefold's. At p=2 that default is an inexact matrix product. Errors are the"
    " largest on a sample, against float64."
)


def target_rows() -> list[Row]:
    streaming = [
        Operation("hypot", FLAT),
        Operation("abs", FLAT),
        Operation("abs", FLAT, "complex64"),
        Operation("neg", FLAT),
        Operation("cross", TRIPLES),
        *(Operation("sum", SQUARE, axis=axis) for axis in (None, 0, 1)),
    ]
    return [
        *(Row(case, share=0.85) for case in streaming),
        *(Row(replace(WIDE, p=p), share=0.6) for p in (1, 2, inf)),
        *(Row(replace(NARROW, p=p), share=0.7) for p in (1, 2)),
        Row(BACKWARD, ratio=10),
        *(Row(BOXES, ratio=1, peer=COMPILED, graph=graph) for graph in (False, True)),
    ]


def other_rows() -> list[Row]:
    dtypes = ("float16", "float64")
    operations = [
        *(Operation("hypot", FLAT, dtype) for dtype in dtypes),
        *(Operation("sum", SQUARE, dtype, axis=1) for dtype in dtypes),
        Operation("sum", TRIPLES, axis=1),
        *(Operation("vector_norm", SQUARE, axis=axis) for axis in (None, 0, 1)),
    ]
    distances = [
        *(replace(WIDE, p=p) for p in (3, 1.7)),
        *(replace(WIDE, p=p, dtype=dtype) for dtype in dtypes for p in (1, 2)),
        *(replace(BACKWARD, p=p) for p in (2, inf, 3, 1.7)),
        *(replace(BACKWARD, p=2, dtype=dtype) for dtype in dtypes),
        *cdist_suites.real_cases(full_size=True),
    ]
    return [
        *map(Row, operations),
        *map(Row, distances),
        *map(Row, fused_suites.real_cases(on_card=True)),
    ]


def tables(settings: Settings) -> Iterator[Table]:
    limits = measure_limits(settings.rounds)
    yield fill(Table("CUDA targets", describe(limits) + NOTE), target_rows(), limits, settings)
    note = (
        "Measured as for the targets. The limit counts float64 at half the float32 rate, and any"
        " power as free; for knn and softmin it covers the forward differences only. PyTorch is"
        " left out where it lacks the dtype or could not store the matrix."
    )
    yield fill(Table("CUDA: other norms, dtypes and shapes", note), other_rows(), limits, settings)
