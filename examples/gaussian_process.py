"""Gaussian process regression on a million points by conjugate gradients, with no 4 TB matrix."""

import sys
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from scipy.sparse.linalg import LinearOperator, cg
from tqdm.auto import tqdm

import lanefold as lf

# The lengthscale is 1. More points cover more ground at this density, so the matrix's condition
# number stays the same, and with it the number of steps.
DENSITY, NOISE = 6, 0.3
PIXELS, CORNER = 500, 25


def terrain(points: Any) -> Any:
    """Waves of all sizes, from hundreds of lengthscales down to a few."""
    rng = np.random.default_rng(1)
    rates = np.geomspace(0.015, 1.2, 40)
    turns, phases = 2 * np.pi * rng.random((2, len(rates)))
    x, y = points.T
    return sum(
        0.13 * rate**-0.2 * np.sin(rate * (x * np.cos(turn) + y * np.sin(turn)) + phase)
        for rate, turn, phase in zip(rates, turns, phases, strict=True)
    )


def survey(count: int, dtype: str) -> tuple[Any, Any]:
    rng = np.random.default_rng(0)
    points = rng.uniform(0, (count / DENSITY) ** 0.5, (count, 2))
    heights = terrain(points) + NOISE * rng.standard_normal(count)
    return points.astype(dtype), heights.astype(dtype)


def fit(points: Any, heights: Any, tolerance: float) -> Any:
    """The weights whose kernel sums are the posterior mean."""
    matrix = LinearOperator(
        (len(points),) * 2,
        lambda v: lf.kernel_matmul(points, points, v) + NOISE**2 * v,
        dtype=points.dtype,
    )
    with tqdm(desc=f"Conjugate gradients on {len(points):,} points", unit="step") as bar:
        weights, status = cg(matrix, heights, rtol=tolerance, callback=lambda _: bar.update())
    assert status == 0
    return weights


def check_against_dense() -> None:
    points, heights = survey(400, "float64")
    squares = ((points[:, None] - points) ** 2).sum(-1)
    dense = np.exp(-squares / 2) + NOISE**2 * np.eye(len(points))
    np.testing.assert_allclose(
        fit(points, heights, 1e-11), np.linalg.solve(dense, heights), atol=1e-7
    )


def pixels(side: float) -> Any:
    ticks = np.linspace(0, side, PIXELS, dtype=np.float32)
    return np.stack(np.meshgrid(ticks, ticks), -1).reshape(-1, 2)


def main(path: Path, count: int = 1_000_000) -> float:
    """Returns the error of the posterior mean."""
    check_against_dense()
    points, heights = survey(count, "float32")
    weights, side = fit(points, heights, 1e-3), points.max()
    close, mean = (lf.kernel_matmul(pixels(x), points, weights) for x in (CORNER, side))
    error = float(np.sqrt(np.mean((mean - terrain(pixels(side))) ** 2)))

    figure = Figure((13, 4.2), layout="constrained")
    measured, corner, whole = figure.subplots(1, 3)
    shown = points.max(1) < CORNER
    colours = {"vmin": mean.min(), "vmax": mean.max()}
    measured.scatter(*points[shown].T, c=heights[shown], s=8, **colours)
    measured.set(aspect=1, xlim=(0, CORNER), ylim=(0, CORNER))
    measured.set(title=f"A corner of {count:,} heights with noise {NOISE}")
    for panel, values, end in (corner, close, CORNER), (whole, mean, side):
        image = panel.imshow(
            values.reshape(PIXELS, -1), origin="lower", extent=(0, end, 0, end), **colours
        )
    corner.set(title="The posterior mean there")
    whole.set(title=f"All of it, with error {error:.3f}")
    figure.colorbar(image)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path)
    print(f"400 points match a dense solve. The mean is off by {error:.3f}. Wrote {path}")
    return error


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "build/gaussian_process.png"))
