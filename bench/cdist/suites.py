"""The cdist cases and their targets."""

from dataclasses import replace
from math import inf

import numpy as np

import lanefold as lf

from ..suite import Settings, Suite
from ..table import Table
from .case import Case
from .report import Family, against_base, against_memory_bound, against_one_thread, against_peers

NORMS = (1, inf, 2, 3, 1.7)


def wide(p: float, backward: bool = False) -> Case:
    return Case(1024, 1024, 128, p, backward)


def narrow(p: float, backward: bool = False) -> Case:
    return Case(2048, 2048, 3, p, backward)


def usual_cases() -> list[Case]:
    return [
        case
        for backward in (False, True)
        for case in (*(wide(p, backward) for p in NORMS), narrow(2, backward))
    ]


def headline_targets() -> list[tuple[Case, float]]:
    return [
        (wide(1), 10),
        (wide(inf), 10),
        (wide(2), 0.8),
        (wide(3), 100),
        (wide(1.7), 15),
        (narrow(1), 10),
        (narrow(2), 3),
        (Case(900, 100, 4, 1), 5),
        (wide(1, backward=True), 7),
        (wide(inf, backward=True), 7),
        (wide(2, backward=True), 0.9),
        (wide(3, backward=True), 100),
        (wide(1.7, backward=True), 15),
        (narrow(2, backward=True), 6),
    ]


def headline(settings: Settings) -> list[Table]:
    """each norm against PyTorch and SciPy, with and without gradients"""
    return against_peers("cdist against its peers", headline_targets(), settings)


def real_cases(full_size: bool = False) -> list[Case]:
    triplet = Case(64, 64, 128, 2, data="with itself", use="Triplet loss")
    graph = Case(2048, 15000, 50, 1, use="Knowledge graph")
    protein = Case(4608, 4608, 3, 2, batch=16, data="with itself", use="Protein maps")
    # PyTorch's backward pass holds several matrices, of 1.4 GB each at the full size.
    quarter = replace(protein, batch=4, use="Protein maps (a quarter of the batch)")
    process = Case(30, 5, 1000, 2, batch=1600, dtype="float64", root=False, use="Gaussian process")
    return [
        *(Case(900, boxes, 4, 1, use="Box matching") for boxes in (0, 1, 10, 100)),
        triplet,
        replace(triplet, backward=True),
        graph,
        replace(graph, backward=True),
        Case(16, 262144, 144, 1, use="Adder network"),
        protein,
        replace(protein if full_size else quarter, backward=True),
        process,
        replace(process, backward=True),
        Case(1, 100000, 768, 2, use="One query"),
    ]


def real_shape_target(case: Case) -> float:
    # At p=2 PyTorch's default is an inexact matrix product, which has half the arithmetic.
    return 0.7 if case.p == 2 and case.features >= 64 else 1


def shapes(settings: Settings) -> list[Table]:
    """shapes from real uses, against PyTorch and SciPy"""
    targets = [(case, real_shape_target(case)) for case in real_cases()]
    return against_peers("cdist on shapes from real uses", targets, settings)


def dtypes(settings: Settings) -> list[Table]:
    """float16, bfloat16 and float64 against float32"""

    def family(base: Case) -> Family:
        half = 1.6 if base.backward else 1.25
        double = 2.5 if base.p == inf or base.p % 1 == 0 else 4.5
        most = {"float16": half, "bfloat16": half, "float64": double}
        return Family(base, [(replace(base, dtype=name), most[name]) for name in most])

    table = Table("Other dtypes", "The base is the same case in float32.")
    return against_base(table, map(family, usual_cases()), settings)


def special(settings: Settings) -> list[Table]:
    """identical rows, one NaN row and p=50 against ordinary data"""

    def kernel(p: float) -> object:
        case = wide(p)
        x = np.zeros((case.rows1, case.features), np.float32)
        return lf.explain(lf.cdist, x, x, p).kernel

    families = [
        Family(
            base,
            [(replace(base, data="identical rows"), 4), (replace(base, data="one NaN row"), 4)],
        )
        for base in usual_cases()
    ]
    ordinary = 3 if kernel(50) == kernel(3) else 3.5
    families += [Family(wide(ordinary, both), [(wide(50, both), 4)]) for both in (False, True)]
    table = Table(
        "Special values",
        f"The base is the same case on normal data. For p=50 it is p={ordinary}, an ordinary use of"
        " that kernel. With identical rows every distance is 0.",
    )
    return against_base(table, families, settings)


def threads(settings: Settings) -> list[Table]:
    """two threads against one"""
    awkward = [
        Case(1, 1_000_000, 16, 2, use="One row"),
        Case(4, 4, 8, 2, batch=70_000, use="Tiny batches"),
        Case(1, 1, 2**20, 2, use="One long row"),
    ]
    cases = usual_cases() + awkward + [replace(case, backward=True) for case in awkward]
    return against_one_thread(cases, 1.7, settings)


def growth(settings: Settings) -> list[Table]:
    """ten times the pairs against the usual size"""
    bases = [
        Case(1024, 1024, features, p, backward)
        for backward in (False, True)
        for features in (64, 128)
        for p in (1, 2)
    ]
    families = [
        Family(
            base, [(replace(base, rows1=a, rows2=b), 12) for a, b in [(2560, 4096), (1024, 10240)]]
        )
        for base in bases
    ]
    table = Table("Ten times the pairs", "The base is 1024×1024 with the same features.")
    return against_base(table, families, settings)


def scratch(settings: Settings) -> list[Table]:
    """scratch memory against its bound, at the usual size and ten times the pairs"""
    usual = [
        case
        for both in (False, True)
        for case in (
            wide(1, both),
            wide(2, both),
            wide(1.7, both),
            replace(wide(2, both), dtype="float16"),
            narrow(2, both),
            Case(100, 100_000, 8, 2, both),
        )
    ]
    cases = [replace(case, rows2=case.rows2 * factor) for case in usual for factor in (1, 10)]
    return against_memory_bound(cases, settings)


SUITES: dict[str, Suite] = {
    suite.__name__: suite for suite in (headline, shapes, dtypes, special, threads, growth, scratch)
}
