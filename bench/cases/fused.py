"""One knn, softmin or pdist problem at p=2: its name, its data and the least time it could take."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import lanefold as lf

from ..arrays import Normal, Operand
from ..limits import Limits
from . import Call, Oracle, PairwiseCase, Points
from .cdist import Cdist
from .fused_oracle import references


@dataclass(frozen=True)
class Fused(PairwiseCase):
    op: Literal["knn", "softmin", "pdist"]
    # The distances that are never stored. softmin takes them with no bias.
    matrix: Cdist
    k: int = 0
    channel_first: bool = False
    # Again with the inputs exchanged, as a loss does. Needs a square, backward case.
    both_ways: bool = False
    temperature: float = 1.0
    # Of softmin.
    method: Literal["auto", "brute"] = "auto"

    @property
    def name(self) -> str:
        matrix = self.matrix
        rows = [matrix.rows1] if self.op == "pdist" else [matrix.rows1, matrix.rows2]
        batch = f"{matrix.batch} of " if matrix.batch > 1 else ""
        parts = [
            f"{self.op} {batch}{'×'.join(map(str, [*rows, matrix.features]))}",
            f"k={self.k}" if self.op == "knn" else "",
            "" if matrix.root else "no root",
            "" if self.temperature == 1 else f"temperature {self.temperature}",
            "one NaN row" if matrix.data == "one NaN row" else "",
            "channel-first" if self.channel_first else "",
            "both ways" if self.both_ways else "",
            self.method if self.method != "auto" else "",
            "backward" if matrix.backward else "",
        ]
        return (f"{matrix.use}: " if matrix.use else "") + ", ".join(filter(None, parts))

    def make_inputs(self, normal: Normal) -> Points:
        matrix = self.matrix
        points = replace(matrix, backward=False).make_inputs(normal)
        x1, x2 = points.x1, points.x2
        if self.channel_first:
            stored = normal(matrix.batched(matrix.features, matrix.rows1), matrix.dtype)
            x1 = stored.swapaxes(-1, -2)
            x2 = x1 if matrix.data == "with itself" else x2
        shape = (matrix.rows1, self.k) if self.op == "knn" else (matrix.rows1,)
        grad = normal(matrix.batched(*shape), matrix.dtype) if matrix.backward else None
        return Points(x1, x2, grad)

    @property
    def _softmin_options(self) -> dict[str, Any]:
        return {"root": self.matrix.root, "temperature": self.temperature, "method": self.method}

    def forward_call(self, points: Points) -> Call:
        if self.op == "pdist":
            return partial(lf.pdist, points.x1)
        if self.op == "knn":
            return partial(lf.knn, points.x1, points.x2, self.k, root=self.matrix.root)
        return partial(lf.softmin, points.x1, points.x2, **self._softmin_options)

    def backward_call(self, points: Points, results: Sequence[Operand]) -> Call:
        arguments = points.grad, points.x1, points.x2
        if self.op == "knn":
            return partial(lf.knn_backward, *arguments, results[1], root=self.matrix.root)
        return partial(lf.softmin_backward, *arguments, **self._softmin_options)

    def oracle(self, inputs: Points) -> Oracle:
        return partial(references, self, inputs)

    def ways(self, inputs: Points) -> list[Points]:
        return [inputs, replace(inputs, x1=inputs.x2, x2=inputs.x1)] if self.both_ways else [inputs]

    def floor_seconds(self, limits: Limits) -> float:
        """Forming each squared difference once, or reading the points if that takes longer."""
        terms = self.matrix.terms() / (2 if self.op == "pdist" else 1)
        return max(terms / limits.square_terms, 4 * self.matrix.input_elements / limits.read_bytes)


def knn(matrix: Cdist, k: int, channel_first: bool = False) -> Fused:
    return Fused("knn", matrix, k, channel_first)


def softmin(matrix: Cdist) -> Fused:
    return Fused("softmin", matrix)


def brute_softmin(points: int, features: int, backward: bool) -> Fused:
    """Of squared distances, over every pair."""
    matrix = Cdist(points, points, features, 2, backward, root=False)
    return Fused("softmin", matrix, method="brute")


def pdist(rows: int, features: int) -> Fused:
    return Fused("pdist", Cdist(rows, rows, features, 2, data="with itself"))
