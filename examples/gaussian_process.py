"""Gaussian process regression on 50,000 points by conjugate gradients, without the 20 GB matrix."""

import sys
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from scipy.sparse.linalg import LinearOperator, cg
from tqdm.auto import tqdm

import lanefold as lf

LENGTHSCALE, NOISE = 0.25, 0.3


def terrain(points: Any) -> Any:
    x, y = points.T
    return np.sin(9 * x * y) + np.cos(7 * x) * np.exp(-2 * y)


def survey(count: int) -> tuple[Any, Any]:
    rng = np.random.default_rng(0)
    points = rng.random((count, 2))
    return points, terrain(points) + NOISE * rng.standard_normal(count)


def times_kernel(x1: Any, x2: Any, values: Any) -> Any:
    return lf.kernel_matmul(x1, x2, values, "matern52", lengthscale=LENGTHSCALE)


def preconditioner(points: Any) -> LinearOperator:
    """Inverts the noise plus a low-rank kernel matrix, by Nyström's and Woodbury's formulas."""
    landmarks = points[: min(300, len(points) // 4)]
    values, vectors = np.linalg.eigh(times_kernel(landmarks, landmarks, np.eye(len(landmarks))))
    factor = times_kernel(points, landmarks, vectors / np.sqrt(np.maximum(values, 1e-9)))
    inner = np.linalg.inv(factor.T @ factor + NOISE**2 * np.eye(len(landmarks)))
    return LinearOperator(
        (len(points),) * 2, lambda b: (b - factor @ (inner @ (factor.T @ b))) / NOISE**2
    )


def fit(points: Any, heights: Any, tolerance: float) -> Any:
    """The weights whose kernel sums are the posterior mean."""
    matrix = LinearOperator(
        (len(points),) * 2, lambda v: times_kernel(points, points, v) + NOISE**2 * v, dtype=float
    )
    with tqdm(desc=f"Conjugate gradients on {len(points):,} points", unit="step") as bar:
        weights, status = cg(
            matrix,
            heights,
            rtol=tolerance,
            M=preconditioner(points),
            callback=lambda _: bar.update(),
        )
    assert status == 0
    return weights


def check_against_dense() -> None:
    points, heights = survey(400)
    a = 5**0.5 * np.linalg.norm(points[:, None] - points, axis=-1) / LENGTHSCALE
    dense = (1 + a + a**2 / 3) * np.exp(-a) + NOISE**2 * np.eye(len(points))
    np.testing.assert_allclose(
        fit(points, heights, 1e-11), np.linalg.solve(dense, heights), atol=1e-7
    )


def main(path: Path, count: int = 50_000) -> float:
    """Returns the error of the posterior mean."""
    check_against_dense()
    points, heights = survey(count)
    grid = np.stack(np.meshgrid(*[np.linspace(0, 1, 150)] * 2), -1).reshape(-1, 2)
    mean = times_kernel(grid, points, fit(points, heights, 1e-4))
    error = float(np.sqrt(np.mean((mean - terrain(grid)) ** 2)))

    figure = Figure((10, 4.8), layout="constrained")
    measured, fitted = figure.subplots(1, 2)
    measured.scatter(*points.T, c=heights, s=1, vmin=-2, vmax=2)
    measured.set(title=f"{count:,} heights with noise {NOISE}", aspect=1, xlim=(0, 1), ylim=(0, 1))
    figure.colorbar(
        fitted.imshow(mean.reshape(150, 150), origin="lower", extent=(0, 1, 0, 1), vmin=-2, vmax=2)
    )
    fitted.set(title=f"The posterior mean, with error {error:.3f}")
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path)
    print(f"400 points match a dense solve. The mean is off by {error:.3f}. Wrote {path}")
    return error


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "build/gaussian_process.png"))
