"""One cdist problem: its name, its data and the least time it could take."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from ..arrays import DTYPES, Normal, Operand, compute_type, host_normal
from ..limits import Limits

Data = Literal["normal", "with itself", "identical rows", "one NaN row", "far from the origin"]


@dataclass(frozen=True)
class Inputs:
    x1: Operand
    x2: Operand
    grad: Operand | None


@dataclass(frozen=True)
class Case:
    rows1: int
    rows2: int
    features: int
    p: float
    backward: bool = False  # the forward call and both gradients
    batch: int = 1
    dtype: str = "float32"
    root: bool = True
    data: Data = "normal"
    use: str = ""

    @property
    def name(self) -> str:
        batch = f"{self.batch} of " if self.batch > 1 else ""
        parts = [
            f"{batch}{self.rows1}×{self.rows2}×{self.features}",
            f"p={self.p:g}",
            "backward" if self.backward else "forward",
            "" if self.root else "no root",
            "" if self.dtype == "float32" else self.dtype,
            "" if self.data == "normal" else self.data,
        ]
        return (f"{self.use}: " if self.use else "") + ", ".join(filter(None, parts))

    @property
    def pairs(self) -> int:
        return self.batch * self.rows1 * self.rows2

    @property
    def input_elements(self) -> int:
        return self.batch * (self.rows1 + self.rows2) * self.features

    def batched(self, *shape: int) -> tuple[int, ...]:
        return (self.batch, *shape) if self.batch > 1 else shape

    def make_inputs(self, source: Normal | None = None) -> Inputs:
        draw = source or host_normal()

        def normal(*shape: int) -> Operand:
            return draw(self.batched(*shape), self.dtype)

        x1 = normal(self.rows1, self.features)
        x2 = x1 if self.data == "with itself" else normal(self.rows2, self.features)
        if self.data == "identical rows":
            x1[...] = x2[...] = x1[..., :1, :].copy()
        elif self.data == "one NaN row":
            x1[..., 0, :] = np.nan
        elif self.data == "far from the origin":
            x1, x2 = 1000 + 10 * x1, 1000 + 10 * x2
        return Inputs(x1, x2, normal(self.rows1, self.rows2) if self.backward else None)

    def terms(self) -> float:
        """In float32 terms, since a vector holds half as many float64 lanes."""
        return self.pairs * self.features * compute_type(DTYPES[self.dtype]).itemsize / 4

    def _difference_seconds(self, limits: Limits) -> float:
        """Powers other than 2 are counted as plain absolute differences, so theirs is loose."""
        return self.terms() / (limits.square_terms if self.p == 2 else limits.abs_terms)

    def _points_and_matrix_bytes(self) -> tuple[int, int]:
        itemsize = DTYPES[self.dtype].itemsize
        return self.input_elements * itemsize, self.pairs * itemsize

    def forward_floor_seconds(self, limits: Limits) -> float:
        memory = limits.memory_seconds(*self._points_and_matrix_bytes())
        return max(self._difference_seconds(limits), memory)

    def gradient_floor_seconds(self, limits: Limits) -> float:
        points, matrix = self._points_and_matrix_bytes()
        if self.p == 0:  # both gradients are zero
            return limits.memory_seconds(0, points)
        # Each difference is formed again and added to two gradients. At p=1 the distances need
        # not be read.
        memory = limits.memory_seconds(points + matrix * (1 if self.p == 1 else 2), points)
        return max(self._difference_seconds(limits), 2 * self.terms() / limits.fma, memory)

    def floor_seconds(self, limits: Limits) -> float:
        """The larger of the arithmetic time and the memory time, summed over the passes."""
        gradients = self.gradient_floor_seconds(limits) if self.backward else 0
        return self.forward_floor_seconds(limits) + gradients
