"""Sums of each point against all, in which a method may leave pairs out."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Literal

import numpy as np

import lanefold as lf

from ..arrays import DTYPES, Array, Normal, Operand, widen
from ..limits import Limits
from ..oracle import Reference, WrongResultError, error_bound, spread
from . import Case, Oracle
from .clouds import OUTLIERS, Shape, cloud
from .kernels import Kernel, kernel_terms

Method = Literal["auto", "brute", "tree", "grid"]
# So spread that the outliers are among them.
CHECKED_ROWS = 3 * (OUTLIERS - 1) + 1
# The mean relative error of the masses, within which Sinkhorn's iteration counts as converged.
MASS_ERROR = 0.01
# For each output, the exact value of one row, and what its error is relative to.
Exact = list[tuple[Any, Any]]


@dataclass(frozen=True)
class Operands:
    x1: Array
    x2: Array
    # One row for each of x2: the values or the bias.
    values: Array | None = None
    grad: Array | None = None
    # Of a periodic cube.
    side: float | None = None

    def first_rows(self, count: int) -> "Operands":
        grad = None if self.grad is None else self.grad[:count]
        return replace(self, x1=self.x1[:count], grad=grad)


@dataclass(frozen=True, kw_only=True)
class PairSum(Case):
    points: int = 100_000
    features: int = 3
    data: Shape = "cube"
    dtype: str = "float32"
    method: Method = "auto"

    @abstractmethod
    def words(self) -> list[str]:
        """What is summed, and then its details."""

    @abstractmethod
    def call(self, x1: Operand, inputs: Operands) -> Sequence[Operand]:
        """lanefold's results."""

    @abstractmethod
    def exact(self, differences: Array, inputs: Operands, row: int) -> Exact:
        """`differences` are that row minus every column, in the oracle's precision."""

    @property
    def name(self) -> str:
        what, *details = self.words()
        parts = [
            f"{what} {self.points}×{self.points}×{self.features}",
            *details,
            self.data if self.data != "cube" else "",
            self.dtype if self.dtype != "float32" else "",
        ]
        return ", ".join(filter(None, parts))

    @property
    def bound(self) -> float:
        return error_bound(DTYPES[self.dtype], 1)

    def make_inputs(self, normal: Normal) -> Operands:
        x = cloud(self.data, self.points, self.features).astype(self.dtype)
        return Operands(x, x)

    def oracle(self, inputs: Operands) -> Oracle:
        """It also serves results that are only for the first rows."""

        @cache
        def references(count: int) -> list[Reference]:
            rows, x2 = spread(count, CHECKED_ROWS), widen(inputs.x2)
            found = [self.exact(inputs.x1[row] - x2, inputs, row) for row in rows]
            outputs = (np.array(output) for output in zip(*found, strict=True))
            return [Reference((rows,), x[:, 0], x[:, 1], self.bound, True) for x in outputs]

        return lambda outputs: references(len(outputs[0]))

    def floor_seconds(self, limits: Limits) -> None:
        return None


def squares_of(differences: Array) -> Array:
    return np.asarray(np.einsum("ij,ij->i", differences, differences))


@dataclass(frozen=True)
class KernelProduct(PairSum):
    lengthscale: float
    kernel: Kernel = "gaussian"
    vectors: int = 1
    is_signed: bool = False
    through: Literal["NumPy", "autograd", "jax.jit"] = "NumPy"
    # With the gradient for x1, which NumPy's arrays cannot give.
    backward: bool = False
    # What a peer that approximates is allowed.
    peer_error: float = 1e-4

    def words(self) -> list[str]:
        return [
            self.kernel.capitalize(),
            f"lengthscale {self.lengthscale:.2g}",
            f"{self.vectors} vectors" if self.vectors > 1 else "",
            "signed" if self.is_signed else "",
            self.through if self.through != "NumPy" else "",
            "backward" if self.backward else "",
        ]

    def make_inputs(self, normal: Normal) -> Operands:
        values, grad = (normal((self.points, self.vectors), self.dtype) for _ in range(2))
        return replace(
            super().make_inputs(normal),
            values=values if self.is_signed else abs(values),
            grad=grad if self.backward else None,
        )

    def call(self, x1: Operand, inputs: Operands) -> Sequence[Operand]:
        options: dict[str, Any] = {"lengthscale": self.lengthscale, "method": self.method}
        return [lf.kernel_matmul(x1, inputs.x2, inputs.values, self.kernel, **options)]

    def exact(self, differences: Array, inputs: Operands, row: int) -> Exact:
        assert inputs.values is not None
        squares = squares_of(differences) / self.lengthscale**2
        exponents, entries, falls = kernel_terms(self.kernel, squares)
        kind = np.finfo(self.dtype)

        def sizes(terms: Array) -> Array:
            # One below the normal range may count as 0, which then weighs as one rounding.
            return np.asarray(terms * (1 + exponents) + np.minimum(terms, kind.tiny) / kind.eps)

        found: Exact = [(entries @ inputs.values, sizes(entries) @ abs(inputs.values))]
        if inputs.grad is not None:
            grad, slopes = widen(inputs.grad[row]), differences / -(self.lengthscale**2)
            weights, most = inputs.values @ grad, abs(inputs.values) @ abs(grad)
            found.append(((falls * weights) @ slopes, (sizes(falls) * most) @ abs(slopes)))
        return found


def _sinkhorn_bias(x1: Array, x2: Array, temperature: float) -> Array:
    """The potential on x2. It cools on a few of the points, then settles on more and more."""
    cooling = [(1500, t) for t in np.geomspace(0.1, temperature, 400)]
    settling = [(6000, temperature)] * 100 + [(25_000, temperature)] * 30
    bias = np.zeros(1500, x2.dtype)
    for count, t in [*cooling, *settling, *[(len(x2), temperature)] * 10]:
        rows, known = x1[:count], x2[: len(bias)]
        potential = lf.softmin(rows, known, root=False, temperature=t, bias=bias)
        last, bias = bias, lf.softmin(x2[:count], rows, root=False, temperature=t, bias=potential)
    error = abs(np.expm1((last - bias) / temperature)).mean()
    if not error <= MASS_ERROR:
        raise WrongResultError(f"Sinkhorn's iteration leaves the masses off by {error:.2g}")
    return bias


@dataclass(frozen=True)
class Softmin(PairSum):
    temperature: float
    # The columns have this shape, and the bias of Sinkhorn's iteration.
    towards: Shape | None = None

    def words(self) -> list[str]:
        sinkhorn = f"Sinkhorn's bias on a {self.towards}" if self.towards else ""
        return ["softmin", "no root", f"temperature {self.temperature:.2g}", sinkhorn]

    def make_inputs(self, normal: Normal) -> Operands:
        inputs = super().make_inputs(normal)
        if self.towards is None:
            return inputs
        x2 = cloud(self.towards, self.points, self.features).astype(self.dtype)
        return Operands(inputs.x1, x2, _sinkhorn_bias(inputs.x1, x2, self.temperature))

    def call(self, x1: Operand, inputs: Operands) -> Sequence[Operand]:
        options: dict[str, Any] = {"temperature": self.temperature, "method": self.method}
        return [lf.softmin(x1, inputs.x2, root=False, bias=inputs.values, **options)]

    def exact(self, differences: Array, inputs: Operands, row: int) -> Exact:
        t, squares = self.temperature, squares_of(differences)
        bias = np.zeros_like(squares) if inputs.values is None else inputs.values
        costs = squares - bias
        winner = costs.argmin()
        soft = costs[winner] - t * np.log(np.exp((costs[winner] - costs) / t).sum())
        # The documented bound takes the computed distances as given, so theirs comes on top.
        return [(soft, t + 3 * squares[winner] + abs(bias[winner]))]
