"""One knn, softmin or pdist problem at p=2: its name, its data and the least time it could take."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeVar

from ..arrays import Normal
from ..cdist import case as cdist
from ..limits import Limits

T = TypeVar("T")


def join_ways(ways: Sequence[Sequence[T]], add: Callable[[T, T], T]) -> Sequence[T]:
    """Each way's list ends in its two gradients. Gives the forward results, then their sums."""
    if len(ways) == 1:
        return ways[0]
    (*there, there_x1, there_x2), (*back, back_x2, back_x1) = ways
    return [*there, *back, add(there_x1, back_x1), add(there_x2, back_x2)]


@dataclass(frozen=True)
class Case:
    op: Literal["knn", "softmin", "pdist"]
    # The distances that are never stored. softmin takes them at temperature 1, with no bias.
    matrix: cdist.Case
    k: int = 0
    channel_first: bool = False
    # Again with the inputs exchanged, as a loss does. Needs a square, backward case.
    both_ways: bool = False

    @property
    def name(self) -> str:
        matrix = self.matrix
        rows = [matrix.rows1] if self.op == "pdist" else [matrix.rows1, matrix.rows2]
        batch = f"{matrix.batch} of " if matrix.batch > 1 else ""
        parts = [
            f"{self.op} {batch}{'×'.join(map(str, [*rows, matrix.features]))}",
            f"k={self.k}" if self.op == "knn" else "",
            "" if matrix.root else "no root",
            "channel-first" if self.channel_first else "",
            "both ways" if self.both_ways else "",
            "backward" if matrix.backward else "",
        ]
        return (f"{matrix.use}: " if matrix.use else "") + ", ".join(filter(None, parts))

    def make_inputs(self, normal: Normal) -> cdist.Inputs:
        matrix = self.matrix
        points = replace(matrix, backward=False).make_inputs(normal)
        x1, x2 = points.x1, points.x2
        if self.channel_first:
            stored = normal(matrix.batched(matrix.features, matrix.rows1), matrix.dtype)
            x1 = stored.swapaxes(-1, -2)
            x2 = x1 if matrix.data == "with itself" else x2
        shape = (matrix.rows1, self.k) if self.op == "knn" else (matrix.rows1,)
        grad = normal(matrix.batched(*shape), matrix.dtype) if matrix.backward else None
        return cdist.Inputs(x1, x2, grad)

    def ways(self, inputs: cdist.Inputs) -> list[cdist.Inputs]:
        return [inputs, replace(inputs, x1=inputs.x2, x2=inputs.x1)] if self.both_ways else [inputs]

    def floor_seconds(self, limits: Limits) -> float:
        """Forming each squared difference once, or reading the points if that takes longer."""
        terms = self.matrix.terms() / (2 if self.op == "pdist" else 1)
        return max(terms / limits.square_terms, 4 * self.matrix.input_elements / limits.read_bytes)


def knn(matrix: cdist.Case, k: int, channel_first: bool = False) -> Case:
    return Case("knn", matrix, k, channel_first)


def softmin(matrix: cdist.Case) -> Case:
    return Case("softmin", matrix)


def pdist(rows: int, features: int) -> Case:
    return Case("pdist", cdist.Case(rows, rows, features, 2, data="with itself"))
