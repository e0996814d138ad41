"""A melting crystal of 100,000 Lennard-Jones atoms in a periodic cell, with no neighbour list."""

import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from tqdm.auto import tqdm

import lanefold as lf

DENSITY, TEMPERATURE, CUTOFF, DT = 0.84, 2.0, 2.5, 0.004
# From positions and the cell's sides, to each atom's energy and force.
Field = Callable[[Any, Any], Any]


def lennard_jones(r: Any) -> tuple[Any, Any]:
    """The energy, and the force that pushes apart."""
    inverse = 1 / r
    square = inverse * inverse
    sixth = square * square * square
    return 4 * sixth * (sixth - 1), 24 * sixth * (2 * sixth - 1) * inverse


def interaction(x: Any, y: Any) -> tuple[Any, Any]:
    """Half the pair's energy, and the force on `x`. Both are shifted to reach 0 at the cutoff."""
    r = np.linalg.norm(x - y)
    (energy, push), (last_energy, last_push) = lennard_jones(r), lennard_jones(CUTOFF)
    return (energy - last_energy + (r - CUTOFF) * last_push) / 2, (push - last_push) / r * (x - y)


def field(positions: Any, sides: Any) -> Any:
    return lf.pair_reduce(
        interaction, positions, positions, max_distance=CUTOFF, cell=sides, exclude_self=True
    )


def looped_field(positions: Any, sides: Any) -> Any:
    energies, forces = np.zeros(len(positions)), np.zeros_like(positions)
    for i, x in enumerate(positions):
        others = np.delete(positions, i, 0)
        images = others + sides * np.rint((x - others) / sides)
        for y in images[np.linalg.norm(x - images, axis=1) <= CUTOFF]:
            energy, force = interaction(x, y)
            energies[i] += energy
            forces[i] += force
    return energies, forces


def crystal(cells: tuple[int, int, int], dtype: str) -> tuple[Any, Any, Any]:
    """The positions and velocities of a face-centred cubic lattice, and its sides."""
    spacing = (4 / DENSITY) ** (1 / 3)
    basis = np.array([[0, 0, 0], [0, 1, 1], [1, 0, 1], [1, 1, 0]]) / 2
    positions = (np.indices(cells).reshape(3, -1, 1).T + basis[:, None]).reshape(-1, 3) * spacing
    velocities = np.random.default_rng(0).normal(0, TEMPERATURE**0.5, positions.shape)
    return positions.astype(dtype), velocities.astype(dtype), spacing * np.array(cells)


def simulate(
    field: Field, positions: Any, velocities: Any, sides: Any, steps: int
) -> Iterator[tuple[float, float]]:
    """Velocity Verlet. Gives an atom's mean potential and kinetic energy after each step."""
    _, forces = field(positions, sides)
    for _ in range(steps):
        velocities = velocities + DT / 2 * forces
        positions = positions + DT * velocities
        energies, forces = field(positions, sides)
        velocities = velocities + DT / 2 * forces
        yield energies.mean(dtype=float), 1.5 * (velocities**2).mean(dtype=float)


def check_against_loop() -> None:
    few = crystal((3, 3, 4), "float64")
    fused, looped = (list(simulate(x, *few, steps=4)) for x in (field, looped_field))
    np.testing.assert_allclose(fused, looped, rtol=1e-11)


def main(path: Path, cells: tuple[int, int, int] = (25, 25, 40), steps: int = 300) -> float:
    """Returns the range of the total energy, as a share of that of the kinetic energy."""
    check_against_loop()
    positions, velocities, sides = crystal(cells, "float32")
    run = simulate(field, positions, velocities, sides, steps)
    title = f"{len(positions):,} atoms"
    potential, kinetic = np.array(list(tqdm(run, title, steps, unit="step"))).T
    total, times = potential + kinetic, DT * np.arange(1, steps + 1)

    figure = Figure((10, 4.2), layout="constrained")
    parts, whole = figure.subplots(1, 2)
    for label, energy in ("Kinetic", kinetic), ("Total", total), ("Potential", potential):
        parts.plot(times, energy, label=label)
    parts.set(title=title, xlabel="Time", ylabel="Energy of an atom")
    parts.legend()
    whole.plot(times, total - total[0], color="C1")
    whole.set(title="The change in the total, magnified", xlabel="Time")
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path)
    print(
        f"144 atoms match a NumPy loop. An atom's kinetic energy moves by {np.ptp(kinetic):.2f}, "
        f"and its total by {np.ptp(total):.4f}. Wrote {path}"
    )
    return float(np.ptp(total) / np.ptp(kinetic))


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "build/molecular_dynamics.png"))
