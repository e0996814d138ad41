"""A kernel matrix, of lengthscale `sqrt(features) / 2`, times some vectors, over every pair."""

from dataclasses import dataclass
from typing import Any, Literal

from ..arrays import Normal, Operand, library_of, widen
from ..limits import Limits
from ..oracle import Reference, spread
from . import Case, Oracle

Kernel = Literal["gaussian", "matern52"]


def kernel_terms(kernel: Kernel, squares: Operand) -> tuple[Operand, Operand, Operand]:
    """The exponents' magnitudes, the entries, and their slopes over minus the scaled difference."""
    xp = library_of(squares)
    exponents = squares / 2 if kernel == "gaussian" else xp.sqrt(5 * squares)
    decays = xp.exp(-exponents)
    if kernel == "gaussian":
        return exponents, decays, decays
    return exponents, (1 + exponents + exponents**2 / 3) * decays, (1 + exponents) * decays * 5 / 3


@dataclass(frozen=True)
class KernelSum(Case):
    points: int
    features: int
    vectors: int = 1
    # With the gradient for x1.
    backward: bool = False
    as_formula: bool = False
    kernel: Kernel = "gaussian"

    @property
    def name(self) -> str:
        parts = [
            f"{self.kernel.capitalize()} {self.points}×{self.points}×{self.features}",
            f"{self.vectors} vectors" if self.vectors > 1 else "",
            "as a formula in pair_reduce" if self.as_formula else "",
            "brute",
            "backward" if self.backward else "",
        ]
        return ", ".join(filter(None, parts))

    @property
    def lengthscale(self) -> float:
        return float(self.features**0.5 / 2)

    def make_inputs(self, normal: Normal) -> list[Operand]:
        """x1, x2, the values and the incoming gradient."""
        widths = self.features, self.features, self.vectors, self.vectors
        return [normal((self.points, width), "float32") for width in widths]

    def oracle(self, inputs: Any) -> Oracle:
        rows = spread(self.points, 16)
        x1, x2, values, grad = map(widen, inputs)
        scaled = (x1[rows][:, None] - x2) / self.lengthscale
        exponents, entries, falls = kernel_terms(self.kernel, (scaled**2).sum(-1))
        sizes = (entries * (1 + exponents)) @ abs(values)
        found = [Reference((rows,), entries @ values, sizes, 1e-5, True)]
        if self.backward:
            slopes = -scaled / self.lengthscale * falls[..., None]
            exact = ((grad[rows] @ values.T)[..., None] * slopes).sum(1)
            weights = (1 + exponents) * (abs(grad[rows]) @ abs(values.T))
            found.append(
                Reference((rows,), exact, (weights[..., None] * abs(slopes)).sum(1), 1e-5, False)
            )
        return lambda outputs: found

    def floor_seconds(self, limits: Limits) -> float:
        """Forming each squared difference once."""
        return self.points**2 * self.features / limits.square_terms
