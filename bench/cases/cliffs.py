"""Inputs that take a rare branch, and batches of tiny sets."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import Array, Normal, widen
from ..limits import Limits
from ..oracle import Reference, spread
from . import Case, Oracle

FUNCTIONS: dict[str, Callable[[Any], Any]] = {
    "sin(x)": np.sin,
    "x % 0.7": lambda x: x % np.float32(0.7).item(),
}


@dataclass(frozen=True)
class LargeArguments(Case):
    function: str
    largest: float

    @property
    def name(self) -> str:
        return f"{self.function} of 2000000 values up to {self.largest:.0e}"

    def make_inputs(self, normal: Normal) -> Array:
        return np.random.default_rng(0).random(2_000_000, np.float32) * np.float32(self.largest)

    def oracle(self, inputs: Array) -> Oracle:
        places = spread(len(inputs), 2**14)
        exact = FUNCTIONS[self.function](widen(inputs[places]))
        return lambda outputs: [Reference((places,), exact, abs(exact), 1e-6, True)]

    def floor_seconds(self, limits: Limits) -> None:
        return None


@dataclass(frozen=True)
class TinySums(Case):
    """Gaussian sums over 16 million pairs of points with 3 features."""

    points: int

    @property
    def batch(self) -> int:
        return 16_000_000 // self.points**2

    @property
    def name(self) -> str:
        return f"Gaussian {self.batch} of {self.points}×{self.points}×3"

    def make_inputs(self, normal: Normal) -> list[Array]:
        return [normal((self.batch, self.points, width), "float32") for width in (3, 3, 1)]

    def oracle(self, inputs: list[Array]) -> Oracle:
        entries = spread(self.batch, 64)
        x1, x2, values = (widen(x[entries]) for x in inputs)
        exponents = ((x1[:, :, None] - x2[:, None]) ** 2).sum(-1) / 2
        sizes = (np.exp(-exponents) * (1 + exponents)) @ abs(values)
        return lambda outputs: [
            Reference((entries,), np.exp(-exponents) @ values, sizes, 1e-5, True)
        ]

    def floor_seconds(self, limits: Limits) -> None:
        return None
