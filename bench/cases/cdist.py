"""One cdist problem: its name, its data and the least time it could take."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np

import lanefold as lf

from ..arrays import DTYPES, Normal, Operand, compute_type
from ..limits import Limits
from . import Call, Oracle, PairwiseCase, Points
from .sample import references

Data = Literal[
    "normal",
    "with itself",
    "identical rows",
    "one NaN row",
    "far from the origin",
    "subnormal input",
    "subnormal products",
]


@dataclass(frozen=True)
class Cdist(PairwiseCase):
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
    x2_dtype: str = ""  # where it is not `dtype`
    gradients_alone: bool = False  # leaves the forward call out of the time
    sampled_rows: int = 6

    @property
    def name(self) -> str:
        batch = f"{self.batch} of " if self.batch > 1 else ""
        parts = [
            f"{batch}{self.rows1}×{self.rows2}×{self.features}",
            f"p={self.p:g}",
            "gradients alone"
            if self.gradients_alone
            else "backward"
            if self.backward
            else "forward",
            "" if self.root else "no root",
            "" if self.dtype == "float32" else self.dtype,
            self.x2_dtype and f"x2 in {self.x2_dtype}",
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

    def make_inputs(self, normal: Normal) -> Points:
        def draw(*shape: int) -> Operand:
            return normal(self.batched(*shape), self.dtype)

        x1 = draw(self.rows1, self.features)
        x2 = x1 if self.data == "with itself" else draw(self.rows2, self.features)
        if self.data == "identical rows":
            x1[...] = x2[...] = x1[..., :1, :].copy()
        elif self.data == "one NaN row":
            x1[..., 0, :] = np.nan
        elif self.data == "far from the origin":
            x1, x2 = 1000 + 10 * x1, 1000 + 10 * x2
        elif self.data == "subnormal input":
            x1, x2 = (x * (np.finfo(x.dtype).smallest_normal / 100) for x in (x1, x2))
        if self.x2_dtype:
            x2 = abs(x2 * 20).astype(self.x2_dtype)
        if self.data == "subnormal products":
            # As exp(-dist / 0.12) does at p=2, this puts the typical weight at e^-94.
            dist = lf.cdist(x1, x2, self.p)
            return Points(x1, x2, np.exp(dist * (-94 / np.median(dist))))
        return Points(x1, x2, draw(self.rows1, self.rows2) if self.backward else None)

    def forward_call(self, points: Points) -> Call:
        return partial(lf.cdist, points.x1, points.x2, self.p, root=self.root)

    def backward_call(self, points: Points, results: Sequence[Operand]) -> Call:
        arguments = points.grad, points.x1, points.x2, self.p
        return partial(lf.cdist_backward, *arguments, dist=results[0], root=self.root)

    def oracle(self, inputs: Points) -> Oracle:
        expected = references(self, inputs)
        return lambda outputs: expected

    def scratch_bound(self, threads: int) -> int:
        """The inputs and outputs in the compute type, and 16 MiB for each thread."""
        elements = (self.input_elements + self.pairs) * (2 if self.backward else 1)
        return elements * compute_type(DTYPES[self.dtype]).itemsize + threads * 16 * 2**20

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
        return gradients + (0 if self.gradients_alone else self.forward_floor_seconds(limits))


class Autograd(Cdist):
    """The same as one step of a PyTorch model. A set against itself is one tensor there."""

    def oracle(self, inputs: Points) -> Oracle:
        if not self.backward or inputs.x1 is not inputs.x2:
            return super().oracle(inputs)
        distances, first, second = references(self, inputs)
        total = replace(first, exact=first.exact + second.exact, scale=first.scale + second.scale)
        return lambda outputs: (distances, total)
