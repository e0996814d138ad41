"""Formulas. A derivative of one is the same formula, with a few more words at the end of its text.

docs/architecture-formulas.md explains those words.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lanefold._core.schema import MOST_ARRAYS, TABLES
from lanefold._derivatives import views
from lanefold._derivatives.arrays import Arrays, Parts, spread_axes, summed, working_dtype
from lanefold._derivatives.family import Family, Point, Value, apply, linear, value_of
from lanefold._formulas.trace import text_of

# PyTorch's operators hold this many results, and this many arrays on each side of the pairs.
MOST_RESULTS = 4
SIDE_ARRAYS = 5
# A row whose terms are all masked has the total 0, and no derivative.
_LOG = text_of(lambda total: np.log(np.where(total == 0, 1, total)))


def _mask(places: Collection[int]) -> int:
    return sum([1 << place for place in places])


def _groups(places: Collection[int], most: int) -> list[list[int]]:
    ordered = sorted(places)
    return [ordered[first : first + most] for first in range(0, len(ordered), most)]


def _centred(family: "Terms | Pairs", at: Point, order: int) -> Point:
    """For a derivative of this order, the point with the slopes of a log-sum-exp among its results.

    The twin's peak then moves with them. That changes no higher derivative, but it then sums each
    term's slope less the mean. Two plain sums would cancel where one term has all the weight.
    """
    if family.reducer != "logsumexp" or order < 2:
        return at
    results = at.results or dict(enumerate(family.results(at.inputs)))
    pushed = [family.push(Point(at.inputs, results, (u,))) for u in at.directions]
    slopes = {1 << i: x[0] for i, x in enumerate(pushed) if x}
    return Point(at.inputs, results | {"slopes": slopes}, at.directions)


def _moving(peak: Any, slopes: Parts | None) -> Any:
    return Value({0: peak, **slopes}, ()) if slopes else peak


@dataclass(eq=False)
class Terms(Family):
    """An elementwise formula with `count` results, or a reduction that keeps its `axes`.

    Its inputs go by their places, and have one dtype.
    """

    xp: Arrays
    text: str
    numbers: Sequence[float] = ()
    count: int = 1
    reducer: str = ""
    axes: tuple[int, ...] = ()

    def _run(self, text: str, inputs: list[Any], count: int, reducer: str, axes: Any) -> list[Any]:
        """More results than one call can give are split among several."""
        most = max(min(MOST_RESULTS, MOST_ARRAYS - len(inputs)), 1)
        found = []
        for kept in _groups(range(count), most):
            part = text if count <= most else f"{text} keep {_mask(kept)}"
            family = Terms(self.xp, part, self.numbers, len(kept), reducer, axes)
            found += self.xp.terms(family, inputs)
        return found

    def results(self, inputs: Parts) -> list[Any]:
        return self._run(self.text, list(inputs.values()), self.count, self.reducer, self.axes)

    def twin(self, inputs: Parts, results: Parts) -> Any:
        """`logsumexp` has the derivative of the log of its weights' sum, and `max` that of the
        mean of the terms that tie.
        """
        xp, first, slopes = self.xp, value_of(inputs[0]), results.get("slopes")
        if first.dtype.itemsize == 2:  # A result in 16 bits would equal none of its terms.
            wide, results = xp.full(first, (), 0, xp.np.float32), {}
            inputs = {key: views.cast(xp, x, wide) for key, x in inputs.items()}
        fixed = {key: xp.stop_gradient(value_of(x)) for key, x in inputs.items()}
        top = xp.stop_gradient(results[0]) if results else self.results(fixed)[0]
        peak = {len(inputs): _moving(top, slopes)}
        word = "softness" if self.reducer == "logsumexp" else "ties"
        weights = Terms(xp, f"{self.text} {word}", self.numbers, 1, "sum", self.axes)
        if self.reducer == "logsumexp":
            return apply(Terms(xp, _LOG), {0: apply(weights, inputs | peak)})
        ties = weights.results(fixed | peak)[0].clip(1)
        return linear(apply(weights, inputs | peak), lambda v: v / ties, lambda grad: grad / ties)

    def _pushed(self, at: Point, spare: int) -> list[tuple[str, list[Any]]]:
        """The text and the inputs of each part of the derivative, with room for `spare` arrays."""
        parts = [(self.text, list(at.inputs.values()))]
        room = MOST_ARRAYS - spare - len(at.inputs)
        if room < len(at.directions):
            raise NotImplementedError(
                f"a formula reads and writes at most {MOST_ARRAYS} arrays, and this derivative "
                "needs more"
            )
        for direction in at.directions:
            u = {i: self.xp.cast(x, at.inputs[0]) for i, x in direction.items()}
            parts = [
                (f"{text} push {_mask(group)}", inputs + [u[i] for i in group])
                for text, inputs in parts
                for group in _groups(u, room // len(at.directions))
            ]
        return parts

    def push(self, at: Point) -> Parts:
        if self.reducer not in ("", "sum"):
            return super().push(_centred(self, at, len(at.directions)))
        parts, options = self._pushed(at, 1), (self.count, self.reducer, self.axes)
        return summed([dict(enumerate(self._run(text, x, *options))) for text, x in parts])

    def pull(self, at: Point, grads: Parts, needs: Collection[int]) -> Parts:
        if self.reducer not in ("", "sum"):
            return super().pull(_centred(self, at, len(at.directions) + 1), grads, needs)
        shapes, grad = [x.shape for x in at.inputs.values()], next(iter(grads.values()))
        shape = self.xp.np.broadcast_shapes(*shapes) if self.reducer else grad.shape
        whole = sorted(i for i in needs if shapes[i] == shape)
        terms = []
        for text, inputs in self._pushed(at, 2):
            for given in _groups(grads, MOST_ARRAYS - 1 - len(inputs)):
                arrays = inputs + [self.xp.cast(grads[i], inputs[0]) for i in given]
                start = f"{text} pull {_mask(given)}"
                found = self._run(f"{start} {_mask(whole)}", arrays, len(whole), "", ())
                terms.append(dict(zip(whole, found, strict=True)))
                # A broadcast input's gradient is summed as it is computed.
                for i in (i for i in needs if i not in whole):
                    axes = spread_axes(shapes[i], shape)
                    (total,) = self._run(f"{start} {1 << i}", arrays, 1, "sum", axes)
                    terms[-1][i] = total.reshape(shapes[i])
        return summed(terms)


def by_sides(rows: Sequence[Any], columns: Sequence[Any], tables: Sequence[Any] = ()) -> Parts:
    """The inputs of Pairs. An array goes by its side, 0 or 1, and its place on that side."""
    arrays = {(side, i): x for side, own in enumerate((rows, columns)) for i, x in enumerate(own)}
    return arrays | tables_in(dict(zip(TABLES, tables, strict=False)))


def _sides(inputs: Parts) -> list[list[Any]]:
    return [[x for key, x in inputs.items() if key[0] == side] for side in (0, 1)]


def tables_in(inputs: Parts) -> Parts:
    """The lengths or offsets among a family's inputs, where they go by name."""
    return {name: inputs[name] for name in TABLES if inputs.get(name) is not None}


def _exchanged(tables: Parts) -> Parts:
    return {name[:-1] + ("2" if name[-1] == "1" else "1"): x for name, x in tables.items()}


@dataclass(eq=False)
class Pairs(Family):
    """A formula over pairs, reduced to `[..., P, width]`. `min` and `max` also give the index."""

    xp: Arrays
    text: str
    numbers: Sequence[float]
    width: int
    reducer: str
    exclude_self: bool
    method: int = 0
    # Whether a method that cannot serve is refused. A derivative never insists.
    insists: bool = False

    @property
    def attributes(self) -> tuple[Any, ...]:
        return self.exclude_self, self.method, self.insists

    def _derived(self, text: str, width: int) -> "Pairs":
        return Pairs(self.xp, text, self.numbers, width, "sum", self.exclude_self, self.method)

    def _run(self, rows: list[Any], columns: list[Any], tables: Parts) -> list[Any]:
        xp, family = self.xp, self
        # A fold has room for its arrays, its results and its tables.
        is_full = len(rows) + len(columns) + (4 if tables else 2) > MOST_ARRAYS
        if is_full or max(len(rows), len(columns)) > SIDE_ARRAYS:
            model = xp.full(rows[0], (), 0, working_dtype(xp, rows + columns))
            rows, columns = self._joined(rows, model), self._joined(columns, model)
            family = replace(self, text=f"{self.text} join")
        return xp.pairs(family, rows, columns, tables)

    def _joined(self, arrays: list[Any], model: Any) -> list[Any]:
        xp = self.xp
        shape = xp.np.broadcast_shapes(*[x.shape[:-1] for x in arrays])
        spread = [xp.broadcast_to(xp.cast(x, model), (*shape, x.shape[-1])) for x in arrays]
        return [xp.concatenate(spread, -1)]

    def results(self, inputs: Parts) -> list[Any]:
        rows, columns = _sides(inputs)
        return self._run(rows, columns, tables_in(inputs))

    def twin(self, inputs: Parts, results: Parts) -> Any:
        xp, (rows, columns), tables = self.xp, _sides(inputs), tables_in(inputs)
        fixed = {key: value_of(x) for key, x in inputs.items()}
        results = results or dict(enumerate(self.results(fixed)))
        if self.reducer == "logsumexp":
            peak = results[0]
            if peak.dtype.itemsize == 2:  # A result in 16 bits is too far from its terms.
                wide = xp.cast(fixed[0, 0], xp.full(peak, (), 0, xp.np.float32))
                (peak,) = self.results(fixed | {(0, 0): wide})
            weights = self._derived(f"{self.text} softness", 1)
            peak = _moving(xp.stop_gradient(peak), results.get("slopes"))
            total = apply(weights, by_sides([*rows, peak], columns) | tables)
            return apply(Terms(xp, _LOG), {0: total})
        if value_of(columns[0]).shape[-2] <= int(self.exclude_self):  # No row has a winner.
            return apply(self._derived(self.text, 1), inputs)
        # Each row becomes a batch entry of its own, whose one column is its winner, if it has one.
        index = results[1].clip(0)
        places = [index + views.first_rows(xp, value_of(x))[..., None] for x in columns]
        winners = [views.rows_at(xp, x, own) for x, own in zip(columns, places, strict=True)]
        own = by_sides([views.as_row(x) for x in rows], winners)
        if tables or " only " in self.text:
            own["lengths2"] = (results[1][..., 0] + 1).clip(0, 1)
        return views.only_row(apply(Pairs(xp, self.text, self.numbers, 1, "sum", False), own))

    def _pushed(self, at: Point) -> tuple[str, list[list[Any]]]:
        text, sides = self.text, _sides(at.inputs)
        for u in at.directions:
            text += " push"
            for side in 0, 1:
                places = sorted(i for own, i in u if own == side)
                text += f" {_mask(places)}"
                sides[side] += [u[side, i] for i in places]
        return text, sides

    def push(self, at: Point) -> Parts:
        if self.reducer != "sum":
            return super().push(_centred(self, at, len(at.directions)))
        text, (rows, columns) = self._pushed(at)
        return {0: self._derived(text, self.width)._run(rows, columns, tables_in(at.inputs))[0]}

    def pull(self, at: Point, grads: Parts, needs: Collection[tuple[int, int]]) -> Parts:
        if self.reducer != "sum":
            return super().pull(_centred(self, at, len(at.directions) + 1), grads, needs)
        text, sides = self._pushed(at)
        sides[0].append(grads[0])
        found, tables = {}, tables_in(at.inputs)
        for side in sorted({side for side, _ in needs}):
            shapes = {i: at.inputs[own, i].shape for own, i in sorted(needs) if own == side}
            width = sum([shape[-1] for shape in shapes.values()])
            pulled = self._derived(f"{text} pull {side} {_mask(shapes)}", width)
            own_tables = _exchanged(tables) if side else tables
            (total,), end = pulled._run(sides[side], sides[1 - side], own_tables), 0
            for i, shape in shapes.items():  # The gradients of one side come side by side.
                own = total if len(shapes) == 1 else total[..., end : (end := end + shape[-1])]
                found[side, i] = self.xp.sum_to(own, shape)
        return found
