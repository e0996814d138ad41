"""Formulas, whose derivatives are the same formulas with a few more words at the end."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import accumulate
from typing import Any

import jax.numpy as jnp
from jax.lax import stop_gradient

from lanefold._formulas.operators import MOST_ARRAYS
from lanefold._formulas.pairs import MOST_ARRAYS as MOST_PAIR_ARRAYS
from lanefold._formulas.texts import mask
from lanefold._jax import ffi
from lanefold._jax.primitives import Family, Point


def widened(x: Any) -> Any:
    return x.astype(jnp.promote_types(x.dtype, jnp.float32))


def _spread_axes(shape: Sequence[int], whole: Sequence[int]) -> tuple[int, ...]:
    return tuple(i - len(shape) for i, n in enumerate(shape) if n != whole[i])


def summed_to(x: Any, shape: Sequence[int]) -> Any:
    """It has the same rank."""
    axes = _spread_axes(shape, x.shape)
    return Terms("1 1 0 0 x 0 = 1 0", (), "sum", axes).results([x])[0] if axes else x


def _log(x: Any) -> Any:
    """Unlike in JAX's own, a factor of 0 wins in its derivative."""
    return Terms("1 1 0 0 x 0 log 0 = 1 1")(x)[0]


def rows_at(points: Any, index: Any) -> Any:
    """From `[..., R, M]` and `[..., P, k]` to `[..., P, k, M]`."""
    if points.shape[-2] == 0:
        return jnp.zeros((*index.shape, points.shape[-1]), points.dtype)
    return jnp.take_along_axis(points[..., None, :, :], jnp.maximum(index, 0)[..., None], -2)


@dataclass(frozen=True, eq=False)
class Terms(Family):
    """An elementwise formula, or with a reducer a reduction that keeps its axes."""

    text: str
    numbers: tuple[float, ...] = ()
    reducer: str = ""
    axes: tuple[int, ...] = ()

    @property
    def native(self) -> ffi.Native:
        name = "reduction" if self.reducer else "elementwise"
        return ffi.Native("formula", name, self.text, self.reducer)

    def results(self, inputs: Sequence[Any]) -> list[Any]:
        options = (self.axes, True) if self.reducer else ()
        return self.native(inputs, (*options, *self.numbers), inputs[0].dtype.name)

    def twin(self, results: Sequence[Any], inputs: Sequence[Any]) -> Any:
        (peak,) = results
        if peak.dtype.itemsize == 2:  # Rounded to 16 bits, it would equal none of its terms.
            inputs = [widened(x) for x in inputs]
            (peak,) = self(*stop_gradient(inputs))
        is_soft = self.reducer == "logsumexp"
        weights = replace(
            self, text=f"{self.text} {'softness' if is_soft else 'ties'}", reducer="sum"
        )
        (total,) = weights(*inputs, peak)
        return _log(total) if is_soft else total / stop_gradient(jnp.where(total == 0, 1, total))

    def _parts(self, at: Point, more: int) -> list[tuple[str, list[Any]]]:
        """The text and the inputs of each part of the derivative, with room for `more` arrays."""
        parts = [(f"{self.text} keep {1 << at.which}", list(at.inputs))]
        room = MOST_ARRAYS - more - len(at.inputs)
        if room < len(at.directions):
            raise NotImplementedError(
                f"a formula reads and writes at most {MOST_ARRAYS} arrays, and this derivative "
                "needs more"
            )
        for direction in at.directions:
            places, most = sorted(direction), room // len(at.directions)
            parts = [
                (f"{text} push {mask(group)}", inputs + [direction[i] for i in group])
                for text, inputs in parts
                for group in (places[i : i + most] for i in range(0, len(places), most))
            ]
        return parts

    def push(self, at: Point) -> Any:
        if self.reducer not in ("", "sum"):
            return super().push(at)
        parts = [replace(self, text=text).results(x)[0] for text, x in self._parts(at, 1)]
        return reduce(jnp.add, parts)

    def pull(self, at: Point, grad: Any, needs: Sequence[int]) -> list[Any]:
        if self.reducer not in ("", "sum"):
            return super().pull(at, grad, needs)
        whole = jnp.broadcast_shapes(*(x.shape for x in at.inputs))

        def gradient(i: int, text: str, inputs: list[Any]) -> Any:
            # A broadcast input's gradient is summed as it is computed.
            axes = _spread_axes(at.inputs[i].shape, whole)
            terms = Terms(f"{text} pull 1 {1 << i}", self.numbers, "sum" if axes else "", axes)
            return terms.results([*inputs, grad])[0]

        return [reduce(jnp.add, [gradient(i, *part) for part in self._parts(at, 2)]) for i in needs]


def _joined(arrays: Sequence[Any]) -> Any:
    shape = jnp.broadcast_shapes(*(x.shape[:-1] for x in arrays))
    return jnp.concatenate([jnp.broadcast_to(x, (*shape, x.shape[-1])) for x in arrays], -1)


@dataclass(frozen=True, eq=False)
class Pairs(Family):
    """A reduction over pairs, to `[..., P, E]`. Its first `rows` inputs are those of the rows."""

    text: str
    numbers: tuple[float, ...]
    reducer: str
    rows: int
    exclude_self: bool

    def __call__(self, *inputs: Any) -> list[Any]:
        rank = max(x.ndim for x in inputs)
        return super().__call__(*(x.reshape((1,) * (rank - x.ndim) + x.shape) for x in inputs))

    def _reduced(self, text: str, rows: Sequence[Any], columns: Sequence[Any]) -> list[Any]:
        inputs = [*rows, *columns]
        if len(inputs) > MOST_PAIR_ARRAYS:
            text, inputs = f"{text} join", [_joined(rows), _joined(columns)]
        native = ffi.Native("pairs", "pair_reduce", text, self.reducer)
        results = native(inputs, (self.exclude_self, *self.numbers), inputs[0].dtype.name)
        return [x if native.schema.outputs[0].core == "PE" else x[..., None] for x in results]

    def results(self, inputs: Sequence[Any]) -> list[Any]:
        return self._reduced(self.text, inputs[: self.rows], inputs[self.rows :])

    def twin(self, results: Sequence[Any], inputs: Sequence[Any]) -> Any:
        rows, columns = inputs[: self.rows], inputs[self.rows :]
        if self.reducer == "logsumexp":
            weights = replace(self, text=f"{self.text} softness", reducer="sum", rows=self.rows + 1)
            return _log(weights(*rows, results[0], *columns)[0])
        if columns[0].shape[-2] <= self.exclude_self:
            return jnp.zeros_like(results[0])
        # Each row is a batch entry of its own, whose one column is its winner.
        winners = [x[..., None, :] for x in rows] + [rows_at(x, results[1]) for x in columns]
        return replace(self, reducer="sum", exclude_self=False)(*winners)[0][..., 0]

    def _by_side(self, places: Sequence[int]) -> list[list[int]]:
        return [sorted(i for i in places if (i >= self.rows) == side) for side in (False, True)]

    def _mask(self, side: int, places: Sequence[int]) -> int:
        return mask(places) >> (side * self.rows)

    def _pushed(self, at: Point) -> tuple[str, list[list[Any]]]:
        text, sides = self.text, [list(at.inputs[: self.rows]), list(at.inputs[self.rows :])]
        for direction in at.directions:
            text += " push"
            for side, places in enumerate(self._by_side(list(direction))):
                text += f" {self._mask(side, places)}"
                sides[side] += [direction[i] for i in places]
        return text, sides

    def push(self, at: Point) -> Any:
        if self.reducer != "sum":
            return super().push(at)
        text, sides = self._pushed(at)
        return self._reduced(text, *sides)[0]

    def pull(self, at: Point, grad: Any, needs: Sequence[int]) -> list[Any]:
        if self.reducer != "sum":
            return super().pull(at, grad, needs)
        text, sides = self._pushed(at)
        found: dict[int, Any] = {}
        sides[0].append(grad)
        for side, places in enumerate(self._by_side(needs)):
            if not places:
                continue
            pulled = f"{text} pull {side} {self._mask(side, places)}"
            (total,) = self._reduced(pulled, sides[side], sides[1 - side])
            ends = list(accumulate(at.inputs[i].shape[-1] for i in places))
            found |= dict(zip(places, jnp.split(total, ends[:-1], -1), strict=True))
        return [summed_to(found[i], at.inputs[i].shape) for i in needs]
