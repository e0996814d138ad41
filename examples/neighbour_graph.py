"""Joins each of a million points on a spiral galaxy to its nearest six, and draws a small part."""

import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

import lanefold as lf


def galaxy(count: int) -> Any:
    rng = np.random.default_rng(0)
    radius = rng.gamma(2, size=count)
    angle = 2.5 * np.log1p(radius) + np.pi * rng.integers(2, size=count)
    arms = np.stack([radius * np.cos(angle), radius * np.sin(angle), 0 * radius], 1)
    return (arms + rng.normal(size=(count, 3)) * [0.2, 0.2, 0.002]).astype(np.float32)


def draw(points: Any, graph: lf.Neighbours, path: Path) -> None:
    middle = np.array([[-1.9, -4.4, 0]], np.float32)
    shown = lf.knn(middle, points, 1500).indices[0]
    starts = np.repeat(points[shown, :2], graph.indices.shape[1], 0)
    ends = points[graph.indices[shown].ravel(), :2]

    figure = Figure((10, 5), layout="constrained")
    whole, part = figure.subplots(1, 2)
    whole.hist2d(*points[:, :2].T, bins=400, range=[[-9, 9]] * 2, norm="log", cmap="Blues")
    whole.plot(*starts.T, ",", color="#D55E00")
    part.add_collection(LineCollection(list(np.stack([starts, ends], 1)), linewidths=0.4))
    part.plot(*starts.T, ".", color="#D55E00", markersize=2)
    whole.set(title=f"{len(points):,} points", aspect=1)
    part.set(title="The graph of those in orange", aspect=1)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path)


def main(path: Path, count: int = 1_000_000) -> None:
    points = galaxy(count)
    started = time.perf_counter()
    graph = lf.knn(points, points, 6, exclude_self=True)
    print(f"{graph.indices.size:,} edges in {time.perf_counter() - started:.2f} s")

    rows = np.arange(0, count, count // 10)
    distances = lf.cdist(points[rows], points)
    distances[np.arange(len(rows)), rows] = np.inf
    np.testing.assert_array_equal(graph.indices[rows], np.argsort(distances, kind="stable")[:, :6])
    draw(points, graph, path)
    print(f"{len(rows)} rows match a sort of cdist. Wrote {path}")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "build/neighbour_graph.png"))
