"""One cdist problem: its name, its data and the least time it could take."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from ..limits import Limits
from ..oracle import DTYPES, Array, compute_type


@dataclass(frozen=True)
class Inputs:
    x1: Array
    x2: Array
    grad: Array | None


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

    def make_inputs(self) -> Inputs:
        generator = np.random.default_rng(0)
        dtype = DTYPES[self.dtype]

        def normal(*shape: int) -> Array:
            shape = (self.batch, *shape) if self.batch > 1 else shape
            values: Array = generator.standard_normal(shape, dtype=compute_type(dtype))
            return values.astype(dtype, copy=False)

        x1 = normal(self.rows1, self.features)
        x2 = x1 if self.data == "with itself" else normal(self.rows2, self.features)
        if self.data == "identical rows":
            x1[...] = x2[...] = x1[..., :1, :].copy()
        elif self.data == "one NaN row":
            x1[..., 0, :] = np.nan
        return Inputs(x1, x2, normal(self.rows1, self.rows2) if self.backward else None)

    def floor_seconds(self, limits: Limits) -> float:
        """The larger of the arithmetic time and the memory time, summed over the passes.

        Powers other than 2 are counted as plain absolute differences, so their floor is loose.
        """
        dtype = DTYPES[self.dtype]
        # A vector holds half as many float64 lanes as the limits were measured with.
        terms = self.pairs * self.features * compute_type(dtype).itemsize / 4
        differences = terms / (limits.square_terms if self.p == 2 else limits.abs_terms)
        points, matrix = self.input_elements * dtype.itemsize, self.pairs * dtype.itemsize
        seconds = max(differences, limits.memory_seconds(points, matrix))
        if self.backward:
            # Each difference is formed again and added to two gradients. At p=1 the distances
            # need not be read.
            read = points + matrix * (1 if self.p == 1 else 2)
            seconds += max(differences, 2 * terms / limits.fma, limits.memory_seconds(read, points))
        return seconds
