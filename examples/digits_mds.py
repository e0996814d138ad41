"""Embeds 1,797 handwritten digits in the plane by weighted metric multidimensional scaling.

Points are moved until their distances match targets taken from the 64-pixel images. Each step is
one lf.cdist and one lf.cdist_backward. The labels only colour and score the finished picture.
"""

import argparse
import statistics
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib import colormaps, patheffects
from matplotlib.figure import Figure
from numpy.typing import NDArray
from sklearn.datasets import load_digits

import lanefold as lf

Floats = NDArray[np.float32]
Labels = NDArray[np.int64]

NEIGHBOURS = 10
NEIGHBOUR_SHRINK = 0.1
FAR_WEIGHT = 0.001
LEARNING_RATE = 0.05


@dataclass(frozen=True)
class Step:
    points: Floats
    stress: float
    lanefold_seconds: float


def targets_and_weights(images: Floats) -> tuple[Floats, Floats]:
    """The distance that each pair should have in the plane, and how much that matters.

    In 64 dimensions nearly all distances are alike, so matching them as they are gives one smeared
    disc. Nearest neighbours are therefore drawn closer and weigh more than other pairs.
    """
    distances = lf.cdist(images, images)
    distances /= distances.mean()
    near = distances <= np.partition(distances, NEIGHBOURS, axis=1)[:, [NEIGHBOURS]]
    near |= near.T
    targets = np.where(near, NEIGHBOUR_SHRINK * distances, distances)
    return targets, np.where(near, 1, FAR_WEIGHT).astype(np.float32)


def principal_components(images: Floats) -> Floats:
    """A start that needs no seed and has the coarse layout right, at the scale of the targets."""
    centred = images - images.mean(axis=0)
    points: Floats = centred @ np.linalg.svd(centred, full_matrices=False).Vh[:2].T
    points /= 2 * points.std()
    return points


def minimise_stress(points: Floats, targets: Floats, weights: Floats, steps: int) -> Iterator[Step]:
    """Runs Adam on the sum of weight * (distance - target)². Stress is 1 for coincident points."""
    # einsum and not a dot product, whose BLAS threads would go on spinning beside lanefold's.
    scale = np.einsum("ij,ij,ij->", weights, targets, targets, dtype=np.float64)
    mean, mean_square = np.zeros_like(points), np.zeros_like(points)
    residuals, pull = np.empty_like(targets), np.empty_like(targets)
    for step in range(1, steps + 1):
        start = time.perf_counter()
        distances = lf.cdist(points, points)
        seconds = time.perf_counter() - start

        np.subtract(distances, targets, out=residuals)
        np.multiply(weights, residuals, out=pull)
        stress = np.einsum("ij,ij->i", pull, residuals).sum() / scale

        start = time.perf_counter()
        as_x1, as_x2 = lf.cdist_backward(pull, points, points, dist=distances)
        seconds += time.perf_counter() - start
        yield Step(points, float(stress), seconds)

        assert as_x1 is not None and as_x2 is not None
        gradient = as_x1 + as_x2
        mean += 0.1 * (gradient - mean)
        mean_square += 0.01 * (gradient**2 - mean_square)
        direction = mean / (1 - 0.9**step) / (np.sqrt(mean_square / (1 - 0.99**step)) + 1e-12)
        points = (points - LEARNING_RATE * (1 - step / steps) * direction).astype(np.float32)


def neighbour_agreement(points: Floats, labels: Labels) -> float:
    """The share of points whose nearest other point shows the same digit."""
    distances = lf.cdist(points, points)
    np.fill_diagonal(distances, np.inf)
    return float(np.mean(labels[distances.argmin(axis=1)] == labels))


def plot(points: Floats, labels: Labels, path: Path) -> None:
    figure = Figure(figsize=(8, 7), layout="constrained")
    axes = figure.add_subplot(aspect="equal", xticks=[], yticks=[])
    axes.set_title(f"{len(points):,} handwritten digits, embedded with lanefold")
    halo = [patheffects.withStroke(linewidth=4, foreground="white")]
    for digit in range(10):
        own, colour = points[labels == digit], colormaps["tab10"](digit)
        axes.scatter(own[:, 0], own[:, 1], s=9, color=colour, alpha=0.8, lw=0, label=str(digit))
        x, y = np.median(own, axis=0)
        axes.text(
            x, y, str(digit), size=17, weight="bold", ha="center", va="center", path_effects=halo
        )
    figure.legend(
        loc="outside lower center", ncols=10, frameon=False, markerscale=2.5, handletextpad=0
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=120)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=100, help="default: %(default)s")
    parser.add_argument(
        "--output", type=Path, default="build/digits.png", help="default: %(default)s"
    )
    arguments = parser.parse_args()
    steps = arguments.steps
    if steps < 1:
        parser.error("--steps must be at least 1")

    pixels, labels = load_digits(return_X_y=True)
    images = pixels.astype(np.float32)
    info = lf.info()
    print(
        f"lanefold {info['version']}, CPU target {info['cpu_target']}, threads: {info['threads']}"
    )
    print(f"Embedding {len(images):,} digits: {len(images) ** 2:,} distances a step")

    initial = principal_components(images)
    targets, weights = targets_and_weights(images)
    history = []
    start = time.perf_counter()
    for done, step in enumerate(minimise_stress(initial, targets, weights, steps), start=1):
        history.append(step)
        if done in (1, steps) or done % max(1, steps // 10) == 0:
            bar = "#" * (20 * done // steps)
            print(f"  [{bar:.<20}] step {done:4}/{steps}  stress {step.stress:.4f}", flush=True)
    per_step = (time.perf_counter() - start) / steps
    in_lanefold = statistics.median(step.lanefold_seconds for step in history)
    print(f"{per_step * 1e3:.1f} ms a step, {in_lanefold * 1e3:.1f} ms of it in lanefold")

    final = history[-1].points
    before, after = (neighbour_agreement(points, labels) for points in (initial, final))
    print(f"Nearest point shows the same digit: {before:.0%} at the start, {after:.0%} at the end")
    plot(final, labels, arguments.output)
    print(f"Wrote {arguments.output}")


if __name__ == "__main__":
    main()
