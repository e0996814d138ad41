"""A collapsing cluster of stars. Its forces are the gradient of a potential written in Python."""

from typing import Any

import torch
from torch import Tensor

import lanefold as lf

SOFTENING = 0.05


def pair_energy(x: Any, mass: Any, y: Any, other_mass: Any) -> Any:
    return -mass[..., 0] * other_mass[..., 0] / torch.sqrt(((x - y) ** 2).sum(-1) + SOFTENING**2)


def potential(positions: Tensor, masses: Tensor) -> Any:
    stars = positions, masses
    return lf.pair_reduce(pair_energy, stars, stars, exclude_self=True).sum() / 2


def dense_potential(positions: Tensor, masses: Tensor) -> Any:
    return pair_energy(positions[:, None], masses[:, None], positions, masses).triu(1).sum()


def cluster(count: int, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    generator = torch.Generator().manual_seed(0)
    masses = torch.rand(count, 1, dtype=dtype, generator=generator) + 0.5
    return torch.randn(count, 3, dtype=dtype, generator=generator), masses / masses.sum()


def main(count: int = 10_000, steps: int = 100, dt: float = 0.02) -> float:
    """Returns the relative drift of the total energy."""
    slope = torch.func.grad(potential)
    few = cluster(200, torch.float64)
    torch.testing.assert_close(
        slope(*few), torch.func.grad(dense_potential)(*few), rtol=1e-11, atol=1e-16
    )
    print("The forces on 200 stars match those from the dense matrix.")

    positions, masses = cluster(count, torch.float32)
    velocities, start = torch.zeros_like(positions), potential(positions, masses)
    for step in range(1, steps + 1):  # Leapfrog.
        positions = positions + dt / 2 * velocities
        velocities = velocities - dt * slope(positions, masses) / masses
        positions = positions + dt / 2 * velocities
        if step % (steps // 5) == 0:
            energy = potential(positions, masses) + (masses * velocities**2).sum() / 2
            radius = positions.norm(dim=-1).median()
            print(
                f"t = {step * dt:.1f}: half of {count:,} stars within {radius:.2f}, "
                f"energy {energy:.5f}"
            )
    return abs(float(energy / start) - 1)


if __name__ == "__main__":
    main()
