"""One cdist problem: its name, its data and the least time it could take."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from ..arrays import DTYPES, Normal, Operand, compute_type, host_normal
from ..limits import Limits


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
    data: Literal["normal", "with itself", "identical rows", "one NaN row"] = "normal"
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
        return Inputs(x1, x2, normal(self.rows1, self.rows2) if self.backward else None)

    def terms(self) -> float:
        """In float32 terms, since a vector holds half as many float64 lanes."""
        return self.pairs * self.features * compute_type(DTYPES[self.dtype]).itemsize / 4

    def floor_seconds(self, limits: Limits) -> float:
        """The larger of the arithmetic time and the memory time, summed over the passes.

        Powers other than 2 are counted as plain absolute differences, so their floor is loose.
        """
        dtype, terms = DTYPES[self.dtype], self.terms()
        differences = terms / (limits.square_terms if self.p == 2 else limits.abs_terms)
        points, matrix = self.input_elements * dtype.itemsize, self.pairs * dtype.itemsize
        seconds = max(differences, limits.memory_seconds(points, matrix))
        if self.backward:
            # Each difference is formed again and added to two gradients. At p=1 the distances
            # need not be read.
            read = points + matrix * (1 if self.p == 1 else 2)
            seconds += max(differences, 2 * terms / limits.fma, limits.memory_seconds(read, points))
        return seconds
