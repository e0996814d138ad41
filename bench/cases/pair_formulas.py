"""Formulas in pair_reduce: two that end at a distance, and one that never does."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

import lanefold as lf

from ..arrays import Array, Normal, Operand
from .clouds import liquid
from .skipping import Exact, Operands, PairSum, squares_of

DENSITY, CUTOFF = 0.84, 2.5
SOFTENING = 0.01


def lennard_jones(squares: Any, repulsion: int = 1) -> tuple[Any, Any]:
    """The energy, and the force over the difference. A repulsion of -1 adds up both parts."""
    inverse = 1 / squares
    sixth = inverse * inverse * inverse
    return 4 * sixth * (repulsion * sixth - 1), 24 * inverse * sixth * (2 * repulsion * sixth - 1)


def nearest_image(difference: Any, side: float | None) -> Any:
    return difference if side is None else difference - side * np.rint(difference / side)


@dataclass(frozen=True)
class LennardJones(PairSum):
    """Each atom's energy and force. With `where`, the formula finds the nearest image itself."""

    cut_by: Literal["where", "max_distance"]
    is_periodic: bool = False

    def words(self) -> list[str]:
        return ["Lennard-Jones", f"by {self.cut_by}", "in a cell" if self.is_periodic else "open"]

    def make_inputs(self, normal: Normal) -> Operands:
        atoms, side = liquid(self.points, DENSITY)
        atoms = atoms.astype(self.dtype)
        return Operands(atoms, atoms, side=side if self.is_periodic else None)

    def call(self, x1: Operand, inputs: Operands) -> Sequence[Operand]:
        def plain(u: Any, v: Any) -> Any:
            energy, push = lennard_jones((u - v) @ (u - v))
            return energy, push * (u - v)

        def cut(u: Any, v: Any) -> Any:
            difference = nearest_image(u - v, inputs.side)
            squares = difference @ difference
            energy, push = (np.where(squares <= CUTOFF**2, x, 0) for x in lennard_jones(squares))
            return energy, push * difference

        options: dict[str, Any] = {"exclude_self": True, "method": self.method}
        if self.cut_by == "where":
            return list(lf.pair_reduce(cut, x1, inputs.x2, **options))
        cell = None if inputs.side is None else [inputs.side] * 3
        return list(lf.pair_reduce(plain, x1, inputs.x2, max_distance=CUTOFF, cell=cell, **options))

    def exact(self, differences: Array, inputs: Operands, row: int) -> Exact:
        differences = np.delete(nearest_image(differences, inputs.side), row, 0)
        near = differences[squares_of(differences) <= CUTOFF**2]
        energy, push = lennard_jones(squares_of(near))
        # A term's own error is relative to its two parts, which may cancel.
        energies, pushes = lennard_jones(squares_of(near), -1)
        return [(energy.sum(), -energies.sum()), (push @ near, -pushes @ abs(near))]


@dataclass(frozen=True)
class Epanechnikov(PairSum):
    """The density at each point, in the plane."""

    bandwidth: float

    def words(self) -> list[str]:
        return ["Epanechnikov density", f"bandwidth {self.bandwidth}"]

    @property
    def height(self) -> float:
        return 2 / (np.pi * self.bandwidth**2 * self.points)

    def call(self, x1: Operand, inputs: Operands) -> Sequence[Operand]:
        def bump(u: Any, v: Any) -> Any:
            return np.maximum(1 - (u - v) @ (u - v) * self.bandwidth**-2, 0)

        return [lf.pair_reduce(bump, x1, inputs.x2, method=self.method) * self.height]

    def exact(self, differences: Array, inputs: Operands, row: int) -> Exact:
        terms = np.maximum(1 - squares_of(differences) / self.bandwidth**2, 0)
        return [(terms.sum() * self.height,) * 2]


@dataclass(frozen=True)
class Gravity(PairSum):
    """The softened potential, to which every pair matters."""

    def words(self) -> list[str]:
        return ["Gravity"]

    def call(self, x1: Operand, inputs: Operands) -> Sequence[Operand]:
        def potential(u: Any, v: Any) -> Any:
            return 1 / np.sqrt((u - v) @ (u - v) + SOFTENING**2)

        return [lf.pair_reduce(potential, x1, inputs.x2, method=self.method)]

    def exact(self, differences: Array, inputs: Operands, row: int) -> Exact:
        return [(((squares_of(differences) + SOFTENING**2) ** -0.5).sum(),) * 2]
