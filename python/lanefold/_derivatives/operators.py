"""The family of each built-in operator."""

import operator
from collections.abc import Collection
from math import inf, prod
from typing import Any

import numpy as np

from lanefold._core.schema import KERNELS, PRIVATE_SCHEMAS, SCHEMAS, backward_name
from lanefold._derivatives import views
from lanefold._derivatives.arrays import Parts, summed, working_dtype
from lanefold._derivatives.built_in import BuiltIn, Distances, WithBackward, cdist_of
from lanefold._derivatives.family import Point, apply, linear, value_of
from lanefold._derivatives.formulas import Pairs, Terms, by_sides, tables_in
from lanefold._derivatives.softmin import SoftMin
from lanefold._formulas.trace import text_of

_HYPOT = text_of(lambda x1, x2: np.hypot(x1, x2))
_MAGNITUDE = text_of(lambda x: abs(x))
_IF_WEIGHTED = text_of(lambda x, weight: np.where(weight != 0, x, 0))


class _Linear(BuiltIn):
    """`sum` and `neg`."""

    def push(self, at: Point) -> Parts:
        return {0: self.results(at.directions[0])[0]} if len(at.directions) == 1 else {}

    def pull(self, at: Point, grads: Parts, needs: Collection[str]) -> Parts:
        if at.directions:
            return {}
        if self.name == "sum":
            return {"x": self.xp.broadcast_to(grads[0], at.inputs["x"].shape)}
        # PyTorch's own negation is quicker, but lacks complex32.
        return {
            "x": self.results({"x": grads[0]})[0] if self.xp.is_complex(grads[0]) else -grads[0]
        }


class _Cross(BuiltIn):
    """It is linear in each input, so each direction takes the place of one input."""

    def push(self, at: Point) -> Parts:
        first, second, *more = (*at.directions, at.inputs)[: max(len(at.directions), 2)]
        ways = [(a, b) for a, b in ((first, second), (second, first)) if "x1" in a and "x2" in b]
        return summed([{0: self._cross(a["x1"], b["x2"])} for a, b in ways if not more])

    def pull(self, at: Point, grads: Parts, needs: Collection[str]) -> Parts:
        (given, *more), grad, found = at.directions or (at.inputs,), grads[0], {}
        for name, other in ("x1", "x2"), ("x2", "x1"):
            if name in needs and other in given and not more:
                x = given[other].conj()
                pair = (x, grad) if name == "x1" else (grad, x)
                found[name] = self._where_weighted(self._cross(*pair), grad)
        return found

    def _where_weighted(self, x: Any, grad: Any) -> Any:
        """A vector whose incoming gradient is 0 adds 0, even if it holds NaN or infinity."""
        axis = self.attributes["axis"]
        if self.xp.is_complex(grad):  # Formulas are quicker, but take only real numbers.
            return self.xp.np.where((grad != 0).any(axis, keepdims=True), x, 0)
        (weight,) = Terms(self.xp, _MAGNITUDE, reducer="sum", axes=(axis,)).results({0: grad})
        return Terms(self.xp, _IF_WEIGHTED).results({0: x, 1: weight})[0]

    def _cross(self, x1: Any, x2: Any) -> Any:
        return self.results({"x1": x1, "x2": x2})[0]


class _Hypot(BuiltIn):
    """The operator `hypot_share` gives first derivatives that are right over the whole range."""

    def _shares(self, inputs: Parts, weights: Parts) -> Parts:
        found = {}
        for name, weight in weights.items():
            sides = {"x1": inputs[name], "x2": inputs["x2" if name == "x1" else "x1"]}
            (found[name],) = self.xp.operator("hypot_share", {"grad": weight, **sides}).values()
        return found

    def twin(self, inputs: Parts, results: Parts) -> Any:
        return apply(Terms(self.xp, _HYPOT), {0: inputs["x1"], 1: inputs["x2"]})

    def push(self, at: Point) -> Parts:
        if len(at.directions) > 1:
            return super().push(at)
        return summed([{0: x} for x in self._shares(at.inputs, at.directions[0]).values()])

    def pull(self, at: Point, grads: Parts, needs: Collection[str]) -> Parts:
        if at.directions:
            return super().pull(at, grads, needs)
        return self._shares(at.inputs, dict.fromkeys(needs, grads[0]))


class _HypotShare(BuiltIn):
    def twin(self, inputs: Parts, results: Parts) -> Any:
        terms = inputs["x1"], inputs["x2"], inputs["grad"]
        return apply(Terms(self.xp, f"{_HYPOT} pull 1 1"), dict(enumerate(terms)))


class _Abs(BuiltIn):
    """The magnitude of a complex number is the hypot of its parts."""

    def _of_parts(self, at: Point) -> tuple[_Hypot, Point]:
        parts = [{"x1": z["x"].real, "x2": z["x"].imag} for z in (at.inputs, *at.directions)]
        return _Hypot(self.xp, "hypot", {}), Point(parts[0], {}, tuple(parts[1:]))

    def push(self, at: Point) -> Parts:
        if self.xp.is_complex(x := at.inputs["x"]):
            return _Hypot.push(*self._of_parts(at))
        return {0: self.xp.times_sign(at.directions[0]["x"], x)} if len(at.directions) == 1 else {}

    def pull(self, at: Point, grads: Parts, needs: Collection[str]) -> Parts:
        if self.xp.is_complex(x := at.inputs["x"]):
            found = _Hypot.pull(*self._of_parts(at), grads, ("x1", "x2"))
            return {"x": self.xp.complex(found["x1"], found["x2"])}
        return {} if at.directions else {"x": self.xp.times_sign(grads[0], x)}


class _VectorNorm(BuiltIn):
    """A norm is the distance from the origin, so cdist's derivatives serve it, range included."""

    def twin(self, inputs: Parts, results: Parts) -> Any:
        xp, x, p, axes = self.xp, inputs["x"], self.attributes["p"], self.attributes["axis"]
        shape, last = value_of(x).shape, tuple(range(-len(axes), 0))
        kept = [n for i, n in enumerate(shape, -len(shape)) if i not in axes]
        moved, rows = (*kept, *[shape[axis] for axis in axes]), kept or [1]
        if axes != last:
            x = views.moved(xp, x, axes, last)
        if len(axes) != 1 or not kept:
            flat = (*rows, prod(moved[len(kept) :]))
            x = linear(x, lambda v: xp.unsharded(v, last).reshape(flat), lambda g: g.reshape(moved))
        points = value_of(x)
        cdist = Distances(xp, "cdist", {"p": p, "root": True, "metric": None})
        found = apply(cdist, {"x1": x, "x2": xp.full(points, (1, points.shape[-1]), 0)})
        if p == inf and points.shape[-1]:  # Ties share the gradient; in cdist each gets all of it.
            sizes = abs(xp.stop_gradient(points))
            ties = (sizes == xp.np.amax(sizes, -1)[..., None]).sum(-1, keepdims=True).clip(1)
            if points.dtype.itemsize == 2:  # A count can overflow float16.
                ties = xp.cast(ties, xp.full(points, (), 0, xp.np.float32))
            found = linear(found, lambda v: v / ties, lambda grad: grad / ties)
        ones = [1 if i in axes else n for i, n in enumerate(shape, -len(shape))]
        return found if axes == (-1,) and kept else views.reshaped(found, (*rows, 1), ones)


class _Nearest(WithBackward):
    """The neighbours are held fixed. Each query becomes a batch entry, with its own as `x2`."""

    def twin(self, inputs: Parts, results: Parts) -> Any:
        xp, x2, index = self.xp, inputs["x2"], results[1]
        places = index.clip(0) + views.first_rows(xp, value_of(x2))[..., None]
        points = views.as_row(inputs["x1"]), views.rows_at(xp, x2, places)

        def without_empty_slots(x: Any) -> Any:
            return xp.np.where(index < 0, 0, x)

        found = views.only_row(apply(*cdist_of(self, inputs, *points)))
        return linear(found, without_empty_slots, without_empty_slots)


class _Radius(WithBackward):
    """The neighbours are held fixed. Each pair becomes a batch entry of its own."""

    def twin(self, inputs: Parts, results: Parts) -> Any:
        xp, index = self.xp, results[1]
        x1, x2 = value_of(inputs["x1"]), value_of(inputs["x2"])
        pairs, rows = xp.arange(index, len(index)), xp.arange(index, x1.shape[-2])
        owners = xp.np.searchsorted(inputs["starts"], pairs, side="right") - 1
        # For each row of the broadcast batch: its place in x1, and where its points start in x2.
        own, others = views.first_rows(xp, x1) + rows, views.first_rows(xp, x2)
        own, others = ((a + 0 * b).reshape(-1)[owners] for a, b in ((own, others), (others, own)))
        first = views.rows_at(xp, inputs["x1"], own[:, None])
        second = views.rows_at(xp, inputs["x2"], (others + index)[:, None])
        found = apply(*cdist_of(self, inputs, first, second))
        return views.reshaped(found, (len(index), 1, 1), index.shape)


class _KernelMatmul(BuiltIn):
    def twin(self, inputs: Parts, results: Parts) -> Any:
        xp, tables = self.xp, tables_in(inputs)
        given = {name: value_of(x) for name, x in inputs.items() if name not in tables}
        x1, x2, dtype = given["x1"], given["x2"], working_dtype(xp, given.values())
        scales = xp.full(x1, (1,), self.attributes["lengthscale"], dtype)
        if "lengthscales" in inputs:
            scales = views.cast(xp, inputs["lengthscales"], scales)
        fixed = xp.stop_gradient(value_of(scales))
        features, count, width = [operator.index(x.shape[-1]) for x in (x1, fixed, given["values"])]
        # The columns hold the lengthscales too, so that each side is scaled once and not each pair.
        text = (
            f"1 0 0 0 row 0 {features} row 1 {count} column 0 {features} column 1 {width} column 2 "
            f"{count} call 1 {KERNELS[self.attributes['kernel']]} 0 4 0 2 1 4 times 5 3 = 1 6"
        )
        rows = inputs["x1"], views.repeated(xp, scales, x1.shape[-2])
        columns = inputs["x2"], inputs["values"], views.repeated(xp, fixed, x2.shape[-2])
        options = self.attributes["exclude_self"], self.attributes["method"]
        return apply(Pairs(xp, text, (), width, "sum", *options), by_sides(rows, columns) | tables)


_FAMILIES: dict[str, type[BuiltIn]] = {
    "abs": _Abs,
    "cdist": Distances,
    "cross": _Cross,
    "hypot": _Hypot,
    "hypot_share": _HypotShare,
    "kernel_matmul": _KernelMatmul,
    "knn": _Nearest,
    "nearest": _Nearest,
    "neg": _Linear,
    "pdist": Distances,
    "radius": _Radius,
    "softmin": SoftMin,
    "sum": _Linear,
    "vector_norm": _VectorNorm,
}
# The derivatives of these read no more of the input than its shape.
LINEAR = ("neg", "sum")


def family_of(name: str) -> type[BuiltIn]:
    """A reduction's family takes its axes counted from the end, and keeps them."""
    has_backward = backward_name(name) in SCHEMAS | PRIVATE_SCHEMAS
    return _FAMILIES.get(name, WithBackward if has_backward else BuiltIn)


def cross_axis(axis: int | None, x1: Any, x2: Any) -> int:
    """In a derivative another axis may be the first of length 3, so the call settles it."""
    if axis is not None:
        return axis
    for dim in range(-min(x1.ndim, x2.ndim), 0):
        if x1.shape[dim] == 3 and x2.shape[dim] == 3:
            return dim
    shapes = f"{tuple(x1.shape)} and {tuple(x2.shape)}"
    raise ValueError(f"cross: x1 and x2 need length 3 along some axis, got {shapes}")
