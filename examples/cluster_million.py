"""Clusters a million points in rings, spirals and blobs with three methods, and draws them."""

import sys
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from sklearn.metrics import adjusted_rand_score

from lanefold.sklearn import DBSCAN, HDBSCAN, KMeans

SHAPES, NOISE, PIXELS = 6, 0.05, 600


def scene(count: int) -> tuple[Any, Any]:
    """Points in the unit square, and the shape of each, or -1 for noise."""
    generator = np.random.default_rng(0)
    along, blur = generator.random(count), generator.normal(size=(count, 2)) @ [1, 1j]
    turn = np.exp(2j * np.pi * along)
    arm = (0.05 + 0.17 * along) * turn
    shapes = [
        0.27 + 0.73j + 0.2 * turn + 0.006 * blur,
        0.27 + 0.73j + 0.1 * turn + 0.006 * blur,
        0.72 + 0.28j + arm + 0.005 * blur,
        0.72 + 0.28j - arm + 0.005 * blur,
        0.75 + 0.75j + 0.045 * blur,
        0.22 + 0.22j + 0.02 * blur,
        generator.random((count, 2)) @ [1, 1j],
    ]
    truth = np.where(generator.random(count) < NOISE, -1, generator.integers(SHAPES, size=count))
    points = np.array(shapes)[truth, np.arange(count)]
    return np.stack([points.real, points.imag], 1).astype(np.float32), truth


def picture(points: Any, labels: Any) -> Any:
    image, is_noise = np.ones((PIXELS, PIXELS, 4)), labels < 0
    x, y = (points.T * PIXELS).astype(int).clip(0, PIXELS - 1)
    image[y[is_noise], x[is_noise]] = 0.8, 0.8, 0.8, 1
    image[y[~is_noise], x[~is_noise]] = colormaps["tab10"](labels[~is_noise] % 10)
    return image


def main(path: Path, count: int = 1_000_000) -> list[float]:
    """Returns each method's agreement with the shapes, which is 1 at best."""
    points, truth = scene(count)
    estimators: list[Any] = [
        KMeans(SHAPES, random_state=0),
        DBSCAN(4 / count**0.5, min_samples=30),
        HDBSCAN(count // 50, min_samples=10),
    ]
    figure, scores = Figure((15, 5.4), layout="constrained"), []
    for estimator, axes in zip(estimators, figure.subplots(1, 3), strict=True):
        start = perf_counter()
        labels = estimator.fit_predict(points)
        title = f"{type(estimator).__name__}: {count:,} points in {perf_counter() - start:.2f} s"
        scores.append(adjusted_rand_score(truth[truth >= 0], labels[truth >= 0]))
        print(f"{title}, with an adjusted Rand index of {scores[-1]:.3f}")
        axes.imshow(picture(points, labels), origin="lower")
        axes.set(title=title, xticks=[], yticks=[])
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path)
    print(f"Wrote {path}")
    return scores


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "build/clusters.png"))
