"""Searches for neighbours, on normal data and on data with the shapes that real sets have."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ..arrays import DTYPES, Array, Normal, Operand, widen
from ..limits import Limits
from ..oracle import Reference, error_bound, spread
from . import Case, Oracle, Points
from .formulas import DEFINITIONS

Data = Literal[
    "normal",
    "cube",
    "clusters",
    "surface",
    "helix",
    "digits",
    "one wide feature",
    "tight clusters",
    "one dominant feature",
    "30% zero rows",
    "scales of 1e±20",
    "TF-IDF",
    "offset 1e4",
    "queries 1e6 away",
    "a tenth NaN",
]
Method = Literal["auto", "brute", "tree", "screen"]
Metric = Literal["euclidean", "cosine", "inner", "periodic", "packed_jaccard"]


@np.errstate(invalid="ignore")
def _distances(metric: Metric, box: float, u: Array, v: Array) -> Array:
    if metric != "packed_jaccard":
        u, v = widen(u), widen(v)
    if metric in DEFINITIONS:
        return np.asarray(DEFINITIONS[metric](np, u, v))
    if metric == "inner":
        return -(v @ u)
    wraps = box * np.round((u - v) / box) if metric == "periodic" else 0
    return np.asarray(np.sqrt(np.square(u - v - wraps).sum(1)))


def _points(data: Data, shape: tuple[int, ...], normal: Normal) -> Array:
    x: Array = normal(shape, "float32")
    rows, features = shape[-2:]
    fixed = np.random.default_rng(1)
    if data == "cube":
        x = fixed.random(shape, np.float32)
    elif data == "clusters":
        centres, sizes = (
            fixed.normal(size=(100, features)),
            10 ** fixed.uniform(-2.5, -0.5, (100, 1)),
        )
        which = np.arange(rows) * 37 % 100
        x = (centres[which] + sizes[which] * x).astype(np.float32)
    elif data == "surface":  # A wavy sheet, in the order of a scanner's lines.
        side = int(rows**0.5)
        place = np.stack(np.divmod(np.arange(rows), side), 1) / side + x[:, :2] / side / 3
        x = np.sin(place @ fixed.normal(size=(2, features)) * 2 + np.arange(features)).astype(
            np.float32
        )
    elif data == "helix":
        turns = np.linspace(0, 60, rows)
        x = np.stack([np.cos(turns), np.sin(turns), turns], 1).astype(np.float32)
    elif data == "digits":  # Each image several times, with a little noise.
        from sklearn.datasets import load_digits

        x = (np.resize(load_digits().data, shape) + x * (rows > 1797)).astype(np.float32)
    elif data == "one wide feature":
        x[..., 0] *= 100
    return _awkward(data, x, fixed)


def _awkward(data: Data, x: Array, fixed: np.random.Generator) -> Array:
    """Data on which a filter discards little."""
    rows, features = x.shape[-2:]
    own = np.random.default_rng(rows)
    if data == "tight clusters":
        x[...] = fixed.normal(size=(10, features))[own.integers(10, size=rows)] + 0.01 * x
    elif data == "one dominant feature":
        x[..., 0] *= 1000
    elif data == "30% zero rows":
        x[own.random(rows) < 0.3] = 0
    elif data == "scales of 1e±20":
        x *= 10 ** own.uniform(-20, 20, (rows, 1))
    elif data == "TF-IDF":
        x[...] = 0
        x[np.arange(rows)[:, None], own.zipf(1.3, (rows, 3)) % features] = 1
    elif data == "offset 1e4":
        x += 1e4
    elif data == "a tenth NaN":
        x[own.random(rows) < 0.1] = np.nan
    return x


@dataclass(frozen=True)
class Search(Case):
    queries: int
    points: int
    features: int
    k: int = 8
    clouds: int = 1
    data: Data = "normal"
    # For `radius`, on a set with itself: about how many neighbours each point has.
    within: int = 0
    is_indexed: bool = False
    method: Method = "auto"
    metric: Metric = "euclidean"
    box: float = 1
    # The clouds are packed one after another, and found by their offsets.
    is_packed: bool = False
    # Whether the other methods are its peers.
    compares_methods: bool = False

    @property
    def name(self) -> str:
        call = "Index" if self.is_indexed else "radius" if self.within else "knn"
        clouds = f"{self.clouds} of " if self.clouds > 1 else ""
        parts = [
            f"{call} {clouds}{self.queries}×{self.points}×{self.features}",
            f"about {self.within} each" if self.within else f"k={self.k}",
            self.data if self.data != "normal" else "",
            self.method if self.method != "auto" else "",
            self.metric if self.metric != "euclidean" else "",
            f"box {self.box:.0e}" if self.box != 1 else "",
            "by offsets" if self.is_packed else "",
        ]
        return ", ".join(filter(None, parts))

    @property
    def r(self) -> float:
        return float((self.within / self.points / (4 / 3 * np.pi)) ** (1 / 3))

    def make_inputs(self, normal: Normal) -> Points:
        batch = (self.clouds,) if self.clouds > 1 else ()
        x2 = _points(self.data, (*batch, self.points, self.features), normal)
        if self.within:
            return Points(x2, x2, None)
        x1 = _points(self.data, (*batch, self.queries, self.features), normal)
        if self.data == "queries 1e6 away":
            x1 += 1e6
        if self.metric == "packed_jaccard":
            x1, x2 = np.packbits(x1 > 0, -1), np.packbits(x2 > 0, -1)
        return Points(x1, x2, None)

    def oracle(self, inputs: Points) -> Oracle:
        """For the distances of some rows of the last cloud. For `radius`, for their counts."""
        rows = np.unique(spread(self.queries, 8))
        x1, x2 = (x[-1] if self.clouds > 1 else x for x in (inputs.x1, inputs.x2))
        exact = np.stack([_distances(self.metric, self.box, row, x2) for row in x1[rows]])
        exact = (exact <= self.r).sum(1) * 1.0 if self.within else np.sort(exact)[:, : self.k]
        index = (rows,) if self.clouds == 1 else (np.full(len(rows), -1), rows)
        # Near 0 the bound of a cosine distance is that of a chord.
        sizes = abs(exact) + (np.sqrt(abs(exact)) + 1e-5 if self.metric == "cosine" else 0)
        expected = [Reference(index, exact, sizes, error_bound(DTYPES["float32"], 1), True)]

        def references(outputs: Sequence[Operand]) -> Sequence[Reference]:
            return expected

        return references

    def floor_seconds(self, limits: Limits) -> None:
        return None
