"""Metrics beside the p-norms, and formulas that are written in Python."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import DTYPES, Normal, Operand, library_of, widen
from ..limits import Limits
from ..oracle import Reference, error_bound, spread
from . import Case, Oracle, Points
from .operators import Buffers

# A metric in any array library, on rows that broadcast.
Formula = Callable[[Any, Operand, Operand], Operand]


def _cosine(xp: Any, u: Operand, v: Operand) -> Operand:
    return 1 - (u * v).sum(-1) / xp.sqrt((u * u).sum(-1) * (v * v).sum(-1))


def _jensenshannon(xp: Any, u: Operand, v: Operand) -> Operand:
    p, q = u / u.sum(-1)[..., None], v / v.sum(-1)[..., None]
    return xp.sqrt((p * xp.log(2 * p / (p + q)) + q * xp.log(2 * q / (p + q))).sum(-1) / 2)


def _packed_jaccard(xp: Any, u: Operand, v: Operand) -> Operand:
    return xp.bitwise_count(u ^ v).sum(-1) / xp.bitwise_count(u | v).sum(-1)


SQUARES, DOT = "Python formula sum((u - v)**2)", "Python formula (u - v) @ (u - v)"
DEFINITIONS: dict[str, Formula] = {
    **dict.fromkeys([SQUARES, DOT], lambda xp, u, v: ((u - v) ** 2).sum(-1)),
    "cosine": _cosine,
    "inner": lambda xp, u, v: -(u * v).sum(-1),
    "canberra": lambda xp, u, v: (abs(u - v) / (abs(u) + abs(v))).sum(-1),
    "braycurtis": lambda xp, u, v: abs(u - v).sum(-1) / abs(u + v).sum(-1),
    "jensenshannon": _jensenshannon,
    "packed_jaccard": _packed_jaccard,
}


def _suffix(is_interpreted: bool) -> str:
    return ", interpreted" if is_interpreted else ""


@dataclass(frozen=True)
class MetricMatrix(Case):
    metric: str
    rows: int = 1024
    features: int = 128
    is_interpreted: bool = False
    # The rows of x1, if it has fewer than x2.
    few: int = 0

    @property
    def queries(self) -> int:
        return self.few or self.rows

    @property
    def name(self) -> str:
        shape = f"{self.queries}×{self.rows}×{self.features}"
        return f"{self.metric} {shape}{_suffix(self.is_interpreted)}"

    def make_inputs(self, normal: Normal) -> Points:
        x1, x2 = (normal((n, self.features), "float32") for n in (self.queries, self.rows))
        if self.metric == "jensenshannon":
            x1, x2 = abs(x1), abs(x2)
        if self.metric == "packed_jaccard":
            x1, x2 = np.packbits(x1 > 0, -1), np.packbits(x2 > 0, -1)
        return Points(x1, x2, None)

    def oracle(self, inputs: Points) -> Oracle:
        rows = spread(self.queries, 4)
        x1, x2 = (
            x if self.metric == "packed_jaccard" else widen(x) for x in (inputs.x1[rows], inputs.x2)
        )
        exact = DEFINITIONS[self.metric](library_of(x1), x1[:, None], x2)
        scale = abs(x1) @ abs(x2).T if self.metric == "inner" else exact
        expected = [Reference((rows,), exact, scale, error_bound(DTYPES["float32"], 1), True)]
        return lambda outputs: expected

    def floor_seconds(self, limits: Limits) -> float | None:
        is_euclidean = self.metric in (SQUARES, DOT, "cosine", "inner")
        terms = self.queries * self.rows * self.features
        return terms / limits.square_terms if is_euclidean else None


def swiglu(xp: Any, x: Operand, gate: Operand) -> Operand:
    return x * gate / (1 + xp.exp(-gate))


@dataclass(frozen=True)
class Swiglu(Case):
    power: int = 22
    is_interpreted: bool = False

    @property
    def name(self) -> str:
        return f"Python formula for SwiGLU 2^{self.power}{_suffix(self.is_interpreted)}"

    def make_inputs(self, normal: Normal) -> Buffers:
        x, gate, out = (normal((2**self.power,), "float32") for _ in range(3))
        return Buffers([x, gate], out)

    def oracle(self, inputs: Buffers) -> Oracle:
        places = spread(2**self.power, 2**14)
        exact = swiglu(np, *(widen(x[places]) for x in inputs.inputs))
        expected = [
            Reference((places,), exact, abs(exact), error_bound(DTYPES["float32"], 0.1), True)
        ]
        return lambda outputs: expected

    def floor_seconds(self, limits: Limits) -> float | None:
        return float(3 * 4 * 2**self.power / limits.copy_bytes) if self.power > 16 else None


def new_formula(xp: Any, number: int) -> Callable[[Operand], Operand]:
    """30 nodes, whose signs spell `number`, so that no cache knows it. All give about the same."""

    def formula(x: Operand) -> Operand:
        step, total = xp.exp(-(x * x)) * 1e-12, xp.sqrt(x * x + 2)
        for bit in range(22):
            total = total + step if number >> bit & 1 else total - step
        return total

    return formula


@dataclass(frozen=True)
class FirstCall(Case):
    @property
    def name(self) -> str:
        return "First call of a new formula of 30 nodes"

    def make_inputs(self, normal: Normal) -> Operand:
        return normal((256,), "float32")

    def oracle(self, inputs: Operand) -> Oracle:
        exact = new_formula(np, 0)(widen(inputs))
        expected = [Reference((), exact, exact, error_bound(DTYPES["float32"], 1), True)]
        return lambda outputs: expected

    def floor_seconds(self, limits: Limits) -> None:
        return None
