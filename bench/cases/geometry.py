"""Pair lists, counts, SciPy's trees and samples. A list is checked by the sums along some rows."""

from abc import abstractmethod
from dataclasses import dataclass
from itertools import product
from typing import Any, Literal

import numpy as np

from ..arrays import Array, Normal, widen
from ..limits import Limits
from ..oracle import Reference, error_bound, spread
from . import Case, Oracle
from .clouds import cloud

CHECKED_ROWS = 12
ATOM_CUTOFF = 5.0
# Points are multiples of this, so that their squared distances are exact.
GRAIN = 2.0**-12


def between_ties(r: float) -> float:
    """A radius near `r` that is far, by the measure of rounding, from any distance."""
    return float(np.sqrt(np.floor((r / GRAIN) ** 2) + 0.5) * GRAIN)


def grained(count: int, dtype: str) -> Array:
    return np.asarray(np.floor(cloud("cube", count, 3) / GRAIN) * GRAIN, dtype)


def lengths_of(vectors: Array) -> Array:
    return np.asarray(np.sqrt((vectors**2).sum(-1)))


class ByRows(Case):
    """It has one output, with a value or a vector for each row."""

    dtype: str = "float64"

    @abstractmethod
    def exact(self, inputs: Any, row: int) -> tuple[Any, Any]:
        """The value, and what its error is relative to."""

    def oracle(self, inputs: Any) -> Oracle:
        def references(outputs: Any) -> list[Reference]:
            rows = spread(len(outputs[0]), CHECKED_ROWS)
            exact, scale = map(np.array, zip(*[self.exact(inputs, i) for i in rows], strict=True))
            return [Reference((rows,), exact, scale, error_bound(np.dtype(self.dtype), 1), True)]

        return references

    def floor_seconds(self, limits: Limits) -> None:
        return None


@dataclass(frozen=True)
class Structures:
    atoms: Array
    cells: Array
    offsets: Array

    def total_lengths(self, quantities: str, i: Array, j: Array, last: Array) -> list[Array]:
        """From a list of "ijd" or "ijS"."""
        if quantities == "ijS":
            cells = self.cells[np.searchsorted(self.offsets, i, "right") - 1]
            last = lengths_of(self.atoms[j] - self.atoms[i] + np.einsum("pa,pab->pb", last, cells))
        return [np.bincount(i, last, len(self.atoms))]


@dataclass(frozen=True)
class PairList(ByRows):
    quantities: Literal["ijd", "ijS"]
    # Cubic cells of diamond along each side. Without them, 64 small structures.
    cells: int | None = 16
    is_skewed: bool = False

    @property
    def name(self) -> str:
        what = f"{8 * self.cells**3} atoms" if self.cells else "64 structures of 20 to 200 atoms"
        return f"pairs, {what}, {self.quantities}" + ", skewed" * self.is_skewed

    def make_inputs(self, normal: Normal) -> Structures:
        generator = np.random.default_rng(0)
        if self.cells is None:
            sizes = generator.integers(20, 201, 64)
            shapes = np.eye(3) + generator.normal(0, 0.1, (64, 3, 3))
            cells = shapes * np.cbrt(11 * sizes)[:, None, None]
            atoms = [generator.random((n, 3)) @ cell for n, cell in zip(sizes, cells, strict=True)]
            return Structures(np.concatenate(atoms), cells, np.cumsum([0, *sizes]))
        faces = np.array([[0, 0, 0], [0, 2, 2], [2, 0, 2], [2, 2, 0]])
        corners = np.indices((self.cells,) * 3).reshape(3, -1).T
        sites = (corners[:, None] + np.concatenate([faces, faces + 1]) / 4).reshape(-1, 3)
        cell = self.cells * (np.eye(3) + np.diag([0.5, 0.25], -1) * self.is_skewed)
        shaken = 3.567 * sites + generator.normal(0, 0.01, sites.shape)
        return Structures(shaken, 3.567 * cell[None], np.array([0, len(sites)]))

    def exact(self, inputs: Structures, row: int) -> tuple[Any, Any]:
        own = np.searchsorted(inputs.offsets, row, "right") - 1
        apart = widen(inputs.atoms[slice(*inputs.offsets[own : own + 2])]) - inputs.atoms[row]
        shifts = np.array(list(product(range(-2, 3), repeat=3))) @ widen(inputs.cells[own])
        lengths = (lengths_of(apart + shift) for shift in shifts)
        total = sum(d[d <= ATOM_CUTOFF].sum() for d in lengths)
        return total, total


@dataclass(frozen=True)
class BoxRadius(ByRows):
    """About 27 neighbours each. Backward, it is the gradient alone."""

    is_periodic: bool
    backward: bool = False
    dtype: str = "float32"
    r: float = between_ties(0.04)

    @property
    def name(self) -> str:
        what = "radius_backward" if self.backward else "radius"
        return f"{what} 100000×100000×3" + ", periodic" * self.is_periodic

    def make_inputs(self, normal: Normal) -> Array:
        return grained(100_000, self.dtype)

    def exact(self, inputs: Array, row: int) -> tuple[Any, Any]:
        apart = inputs[row] - widen(inputs)
        apart -= np.rint(apart) * self.is_periodic
        lengths = lengths_of(apart)
        near = (lengths > 0) & (lengths <= self.r)
        terms = apart[near] / lengths[near, None] if self.backward else lengths[near]
        return terms.sum(0), abs(terms).sum(0)


@dataclass(frozen=True)
class TreeCall(ByRows):
    """On 500,000 points. Only "build and query" and "count_within" include building the tree."""

    call: Literal["build and query", "one query", "query_pairs", "count_within"]

    @property
    def name(self) -> str:
        if self.call == "count_within":
            return "count_within 20000×500000×3, about 1,800 each"
        return f"KDTree of 500000×3, {self.call}"

    @property
    def r(self) -> float:
        return between_ties(0.1 if self.call == "count_within" else 0.01)

    def make_inputs(self, normal: Normal) -> tuple[Array, Array]:
        """The points and the queries."""
        points = grained(500_000, self.dtype)
        counts = {"build and query": len(points), "one query": 1000, "count_within": 20_000}
        return points, points if self.call == "query_pairs" else 1 - points[: counts[self.call]]

    def exact(self, inputs: tuple[Array, Array], row: int) -> tuple[Any, Any]:
        lengths = lengths_of(widen(inputs[0]) - inputs[1][row])
        if self.call in ("build and query", "one query"):
            return lengths.min(), lengths.min()
        return float((lengths <= self.r).sum() - (self.call == "query_pairs")), 1.0


@dataclass(frozen=True)
class Farthest(ByRows):
    k: int
    points: int
    clouds: int = 1
    dtype: str = "float32"

    @property
    def name(self) -> str:
        clouds = f", {self.clouds} clouds" if self.clouds > 1 else ""
        return f"farthest_points, {self.k} of {self.points}{clouds}"

    def make_inputs(self, normal: Normal) -> Array:
        points = cloud("cube", self.clouds * self.points, 3).astype(self.dtype)
        return points.reshape(self.clouds, -1, 3)

    def shares(self, x: Array, indices: Array) -> list[Array]:
        """At some steps in the last cloud: the sample's distance over the largest of any point."""
        from scipy.spatial import KDTree

        found = []
        for step in 1 + spread(self.k - 1, 4):
            distances, _ = KDTree(x[-1, indices[-1, :step]]).query(x[-1], workers=-1)
            found.append(distances[indices[-1, step]] / distances.max())
        return [np.array(found)]

    def exact(self, inputs: Array, row: int) -> tuple[Any, Any]:
        return 1.0, 1.0
