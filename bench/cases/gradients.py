"""The gradients of cdist under a named metric, called directly or through a framework."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from ..arrays import DTYPES, Normal, Operand, library_of, widen
from ..limits import Limits
from ..oracle import Reference, error_bound, spread
from . import Case, Oracle, Points


def _length(xp: Any, u: Operand) -> Operand:
    return xp.sqrt((u * u).sum(-1))[..., None]


def _cosine(xp: Any, u: Operand, v: Operand) -> tuple[Operand, ...]:
    a, b = u / _length(xp, u), v / _length(xp, v)
    along = (a * b).sum(-1)[..., None] - 1
    return (a - b) / _length(xp, u), a * along / _length(xp, u)


def _canberra(xp: Any, u: Operand, v: Operand) -> tuple[Operand, ...]:
    size = abs(u) + abs(v)
    return xp.sign(u - v) / size, -xp.sign(u) * abs(u - v) / size**2


# The terms of the derivative in `u`. Each metric is symmetric, so they serve `v` too.
SLOPES: dict[str, Callable[[Any, Operand, Operand], tuple[Operand, ...]]] = {
    "euclidean": lambda xp, u, v: ((u - v) / _length(xp, u - v),),
    "cosine": _cosine,
    "inner": lambda xp, u, v: (-v,),
    "canberra": _canberra,
}


@dataclass(frozen=True)
class Gradients(Case):
    metric: str
    rows: int = 1024
    features: int = 128
    dtype: str = "float32"
    # With a library, the time includes the forward call. Without one, `dist` is given.
    through: Literal["", "NumPy", "autograd", "jax.jit"] = ""

    @property
    def name(self) -> str:
        parts = [
            f"{self.metric} {self.rows}×{self.rows}×{self.features}",
            f"backward through {self.through}" if self.through else "gradients alone",
            "" if self.dtype == "float32" else self.dtype,
        ]
        return ", ".join(filter(None, parts))

    def make_inputs(self, normal: Normal) -> Points:
        x1, x2 = (normal((self.rows, self.features), self.dtype) for _ in range(2))
        return Points(x1, x2, normal((self.rows, self.rows), self.dtype))

    def oracle(self, inputs: Points) -> Oracle:
        rows, bound = spread(self.rows, 4), error_bound(DTYPES[self.dtype], 1)

        def reference(own: Operand, others: Operand, grad: Any) -> Reference:
            u, v, weights = widen(own[rows])[:, None], widen(others), widen(grad[rows])[..., None]
            terms = [weights * term for term in SLOPES[self.metric](library_of(v), u, v)]
            exact, scale = (sum(f(term).sum(1) for term in terms) for f in (lambda x: x, abs))
            return Reference((rows,), exact, scale, bound, True)

        assert inputs.grad is not None
        expected = [
            reference(inputs.x1, inputs.x2, inputs.grad),
            reference(inputs.x2, inputs.x1, inputs.grad.T),
        ]
        return lambda outputs: expected

    def floor_seconds(self, limits: Limits) -> float | None:
        is_two_products = self.metric != "canberra" and not self.through
        return 2 * self.rows**2 * self.features / limits.fma if is_two_products else None
