"""Clusterings. A whole one is too large to compute again, so some rows are checked in float64."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from ..arrays import Array, Normal, widen
from ..oracle import spread
from .clouds import cloud, embeddings
from .geometry import ByRows, lengths_of

MIN_SAMPLES = 10
_CHECKED_POINTS = 12


@dataclass(frozen=True)
class _Clustering(ByRows):
    rows: int
    features: int
    data: Literal["normal", "blobs", "embeddings"]
    dtype: str = "float32"

    @property
    def points(self) -> str:
        return f"{self.rows}×{self.features} {self.data}"

    def make_inputs(self, normal: Normal) -> Array:
        if self.data == "blobs":
            return cloud("blobs", self.rows, self.features).astype(self.dtype)
        if self.data == "embeddings":
            return embeddings(self.rows, self.features)
        return np.asarray(normal((self.rows, self.features), self.dtype))

    def exact(self, inputs: Array, row: int) -> tuple[Any, Any]:
        return 1.0, 1.0


def _from_row(x: Array, row: int) -> Array:
    return lengths_of(widen(x) - x[row])


class Tree(_Clustering):
    @property
    def name(self) -> str:
        return f"spanning_tree {self.points}"

    def lightest_edges(self, weights: Array, edges: Array) -> list[Array]:
        lightest = np.full(self.rows, np.inf)
        np.minimum.at(lightest, edges, weights[:, None])
        return [lightest]

    def exact(self, inputs: Array, row: int) -> tuple[Any, Any]:
        return (np.partition(_from_row(inputs, row), 1)[1],) * 2


class Hierarchy(_Clustering):
    @property
    def name(self) -> str:
        return f"HDBSCAN {self.points}"

    def agreements(self, x: Array, labels: Array) -> list[Array]:
        """Whether a point of a cluster shares it with the nearest other that is in one."""
        x, labels = x[labels >= 0], labels[labels >= 0]
        nearest = (np.argsort(_from_row(x, row))[:2] for row in spread(len(x), _CHECKED_POINTS))
        return [np.array([float(labels[a] == labels[b] and labels.max() > 0) for a, b in nearest])]


class Dense(_Clustering):
    @property
    def name(self) -> str:
        return f"dbscan {self.points}"

    @property
    def r(self) -> float:
        return float(0.004 * (1e6 / self.rows) ** (1 / self.features))

    def exact(self, inputs: Array, row: int) -> tuple[Any, Any]:
        return float((_from_row(inputs, row) <= self.r).sum() >= MIN_SAMPLES), 1.0


@dataclass(frozen=True)
class Means(_Clustering):
    centres: int = 1000
    steps: int = 10
    # The estimator chooses its start by k-means++.
    is_estimator: bool = False

    @property
    def name(self) -> str:
        call = "KMeans" if self.is_estimator else "kmeans"
        return f"{call} {self.points}, {self.centres} centres, {self.steps} steps"

    def excesses(self, x: Array, centres: Array, labels: Array) -> list[Array]:
        """A point's distance to its own centre, over that to the nearest."""
        rows = spread(len(x), _CHECKED_POINTS)
        lengths = lengths_of(widen(x[rows, None]) - centres) + 1e-30
        return [lengths[np.arange(len(rows)), labels[rows]] / lengths.min(1)]


class Silhouette(_Clustering):
    @property
    def name(self) -> str:
        return f"silhouette_score {self.points}"

    @staticmethod
    def labels(x: Array) -> Array:
        return np.asarray(x[:, :20].argmax(1))

    def exact(self, inputs: Array, row: int) -> tuple[Any, Any]:
        labels = self.labels(inputs)
        totals, sizes = np.bincount(labels, _from_row(inputs, row)), np.bincount(labels)
        own = totals[labels[row]] / (sizes[labels[row]] - 1)
        other = np.delete(totals / sizes, labels[row]).min()
        return (other - own) / max(own, other), 1.0
