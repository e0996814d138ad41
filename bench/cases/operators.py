"""One call of an elementwise operator, cross or a reduction: its name, data and exact result."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from ..arrays import DTYPES, Array, Normal, Operand, library_of, widen
from ..limits import Limits
from ..norms import norm, norm_error_factor
from ..oracle import Reference, error_bound, spread, ulp_bound
from . import Case, Oracle

IN_CACHE = 2**16
SAMPLED_ELEMENTS = 2**18
SAMPLED_RESULTS = 16  # at least, however many elements each one takes

INPUT_COUNTS = {"hypot": 2, "cross": 2, "expression": 3}


def _size_name(size: int) -> str:
    for divisor, suffix in ((1, ""), (3, "/3")):
        power = round(math.log2(size * divisor))
        if power >= 16 and 2**power // divisor == size:
            return f"2^{power}{suffix}"
    return str(size)


@dataclass(frozen=True)
class Buffers:
    """All libraries share them, since where data lie in memory affects the time."""

    inputs: Sequence[Operand]
    out: Operand | None


@dataclass(frozen=True)
class Operation(Case):
    op: Literal["hypot", "abs", "neg", "cross", "expression", "sum", "vector_norm"]
    shape: tuple[int, ...]  # of each input; a reduction takes a matrix
    dtype: str = "float32"
    axis: int | None = None
    p: float = 2

    @property
    def name(self) -> str:
        parts = [
            f"{self.op} {'×'.join(map(_size_name, self.shape))}",
            "" if self.axis is None else f"axis {self.axis}",
            f"p={self.p:g}" if self.op == "vector_norm" else "",
            "" if self.dtype == "float32" else self.dtype,
        ]
        return ", ".join(filter(None, parts))

    @property
    def reduces(self) -> bool:
        return self.op in ("sum", "vector_norm")

    @property
    def result_dtype(self) -> str:
        return "float32" if self.dtype == "complex64" else self.dtype

    @property
    def elements(self) -> int:
        return math.prod(self.shape)

    @property
    def results(self) -> int:
        if not self.reduces:
            return self.elements
        return 1 if self.axis is None else self.shape[1 - self.axis]

    @property
    def read_bytes(self) -> int:
        return INPUT_COUNTS.get(self.op, 1) * self.elements * DTYPES[self.dtype].itemsize

    @property
    def written_bytes(self) -> int:
        return self.results * DTYPES[self.result_dtype].itemsize

    def make_inputs(self, normal: Normal) -> Buffers:
        inputs = [normal(self.shape, self.dtype) for _ in range(INPUT_COUNTS.get(self.op, 1))]
        return Buffers(inputs, None if self.reduces else normal(self.shape, self.result_dtype))

    def oracle(self, inputs: Buffers) -> Oracle:
        expected = [_reference(self, inputs.inputs)]
        return lambda outputs: expected

    def floor_seconds(self, limits: Limits) -> float | None:
        if self.elements <= IN_CACHE:
            return None
        only_reads = self.written_bytes < self.read_bytes / 100
        rate = limits.read_bytes if only_reads else limits.copy_bytes
        return (self.read_bytes + self.written_bytes) / rate


class Expression(Operation):
    """sqrt(a*a + b*b) * c, as a user would fuse it."""


def _exact_map(op: str, wide: Sequence[Operand]) -> tuple[Operand, float]:
    """Also returns the allowed error in ULP, counting the half that correct rounding takes."""
    a, xp = wide[0], library_of(wide[0])
    if op == "neg":
        return -a, 0
    if op == "abs":
        return abs(a), 1.5 if "complex" in str(a.dtype) else 0
    if op == "hypot":
        return xp.hypot(*wide), 1.5
    if op == "cross":
        return xp.linalg.cross(*wide), 2.5
    _, b, c = wide
    return xp.sqrt(a * a + b * b) * c, 2


def _sampled_rows(case: Operation, rows: int) -> Array:
    return spread(rows, min(rows, max(SAMPLED_RESULTS, SAMPLED_ELEMENTS * rows // case.elements)))


def _reference(case: Operation, inputs: Sequence[Operand]) -> Reference:
    dtype = DTYPES[case.result_dtype]
    if not case.reduces:
        rows = _sampled_rows(case, case.shape[0])
        exact, ulps = _exact_map(case.op, [widen(x[rows]) for x in inputs])
        return Reference((rows,), exact, abs(exact), ulp_bound(dtype, ulps), True)
    (x,) = inputs
    index = () if case.axis is None else (_sampled_rows(case, case.results),)
    vectors = widen(x.reshape(-1) if case.axis is None else x.swapaxes(case.axis, 1)[index])
    if case.op == "sum":
        return Reference(index, vectors.sum(-1), abs(vectors).sum(-1), error_bound(dtype, 1), True)
    exact = norm(vectors, case.p)
    return Reference(index, exact, exact, error_bound(dtype, norm_error_factor(case.p)), True)
