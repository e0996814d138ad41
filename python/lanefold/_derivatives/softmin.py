"""softmin as a log-sum-exp over pairs. No derivative holds the matrix of pairs."""

import operator
from collections.abc import Callable, Collection
from math import inf, prod
from typing import Any

import numpy as np

from lanefold._core.metric import WIDE, is_formula
from lanefold._derivatives import views
from lanefold._derivatives.arrays import Parts, working_dtype
from lanefold._derivatives.built_in import BuiltIn, WithBackward, cdist_of
from lanefold._derivatives.family import Point, apply, linear, value_of
from lanefold._derivatives.formulas import Pairs, Terms, by_sides, tables_in
from lanefold._formulas.trace import text_of

# The named metrics that a formula over pairs can call. The others read values when they are
# planned, or need a wider type or whole rows, so they run on slabs.
_CALLABLE = "p_norm braycurtis canberra correlation cosine inner jensenshannon nan_euclidean"
# About how many pairs a slab holds.
_SLAB = 2**18
# The inputs of Slabs that have a value for each row.
_OF_ROWS = ("x1", "shift")
# A formula over pairs that gives the one value of its column.
_OF_COLUMN = "1 0 0 0 row 0 1 column 0 1 at 1 0 = 1 2"
_EXPONENT = text_of(
    lambda distance, bias, shift, temperature: np.where(
        (bias == -inf) | (shift == -inf), -inf, (bias + shift - distance) / temperature
    )
)
_SOFTMIN = text_of(
    lambda logs, least, temperature: np.where(
        np.isinf(logs), np.where(logs > 0, -inf, inf), least - temperature * logs
    )
)


class _Slab(BuiltIn):
    """Reduces the exponents of a few rows. Where `shift` is -inf, it masks a pair."""

    def twin(self, inputs: Parts, results: Parts) -> Any:
        xp, shift = self.xp, inputs["shift"]
        distances = apply(*cdist_of(self, inputs, inputs["x1"], inputs["x2"]))
        bias = linear(inputs["bias"], lambda v: v[..., None, :, 0], lambda g: g[..., 0, :, None])
        terms = views.cast(xp, distances, shift), bias, shift, inputs["temperature"]
        exponents = Terms(xp, _EXPONENT, (), 1, self.attributes["reduce"], (-1,))
        return apply(exponents, dict(enumerate(terms)))


class Slabs(BuiltIn):
    """Reduces `(bias + shift - distance) / temperature` to `[..., P, 1]`, a few rows at a time.

    `shift` is a constant. With clouds, the first and the count of its row's columns follow it.
    """

    def _over_slabs(self, at: Point, step: Callable[..., tuple[Parts, Parts]]) -> Parts:
        """`step` takes a slab's family, its point, and the function that cuts out its rows."""
        xp, x1, x2 = self.xp, at.inputs["x1"], at.inputs["x2"]
        rows, columns = xp.arange(x1, x1.shape[-2])[:, None], xp.arange(x1, x2.shape[-2])
        batch = xp.np.broadcast_shapes(*[x.shape[:-2] for x in (x1, x2, at.inputs["bias"])])

        def on_slab(cut: Callable[[Any], Any]) -> tuple[Parts, Parts]:
            inputs, *directions = [
                {name: cut(x) if name in _OF_ROWS else x for name, x in parts.items()}
                for parts in (at.inputs, *at.directions)
            ]
            if inputs["shift"].shape[-1] > 1:
                shift, first, count = (inputs["shift"][..., i : i + 1] for i in range(3))
                is_kept = (columns >= first) & (columns < first + count)
                inputs["shift"] = xp.np.where(is_kept, shift, -inf)
            if self.attributes["exclude_self"]:
                inputs["shift"] = xp.np.where(cut(rows) == columns, -inf, inputs["shift"])
            slab = _Slab(xp, self.name, self.attributes)
            return step(slab, Point(inputs, {}, tuple(directions)), cut)

        height = max(_SLAB // max(prod(batch) * len(columns), 1), 1)
        own, shared = xp.over_blocks(on_slab, len(rows), height)
        return own | shared

    def results(self, inputs: Parts) -> list[Any]:
        at = Point(inputs, {})
        return [self._over_slabs(at, lambda slab, at, _: ({0: slab.twin(at.inputs, {})}, {}))[0]]

    def push(self, at: Point) -> Parts:
        return self._over_slabs(at, lambda slab, at, _: (slab.push(at), {}))

    def pull(self, at: Point, grads: Parts, needs: Collection[str]) -> Parts:
        def step(slab: _Slab, at: Point, cut: Callable[[Any], Any]) -> tuple[Parts, Parts]:
            found = slab.pull(at, {0: cut(grads[0])}, needs)
            return {name: found.pop(name) for name in _OF_ROWS if name in found}, found

        return self._over_slabs(at, step)


def one_temperature(given: Any) -> Any:
    """A learned or traced temperature, in the shape that the twin takes."""
    if prod(given.shape) != 1:
        raise ValueError(f"softmin: temperature must be one number, got shape {tuple(given.shape)}")
    return given.reshape(1)


class SoftMin(WithBackward):
    """Its twin also takes the temperature as an input, of shape `[1]`."""

    def _with_columns(self, inputs: Parts, tables: Parts) -> Any:
        """The shift, and with clouds the first and the count of each row's columns beside it."""
        xp, shift = self.xp, inputs["shift"]
        if not tables:
            return shift
        x1, x2 = value_of(inputs["x1"]), value_of(inputs["x2"])
        if x2.shape[-2] * float(xp.np.finfo(shift.dtype).eps) > 2:
            raise NotImplementedError(
                "softmin: with this metric and clouds, this derivative takes at most 2**24 rows in "
                "x2 unless it is float64"
            )
        ones = [xp.broadcast_to(xp.full(shift, (), 1), (*x.shape[:-1], 1)) for x in (x1, x2)]
        arrays = by_sides(ones[:1], ones[1:]) | tables
        _, first = xp.apply(Pairs(xp, _OF_COLUMN, (), 1, "min", False), arrays)
        (count,) = xp.apply(Pairs(xp, _OF_COLUMN, (), 1, "sum", False), arrays)
        parts = [shift, xp.cast(first, shift), count]
        return xp.concatenate([xp.broadcast_to(x, count.shape) for x in parts], -1)

    def _exponents(self, inputs: Parts, reducer: str) -> Any:
        """Reduces `(bias + shift - distance) / temperature` to `[..., P, 1]`."""
        xp, metric, exclude_self = self.xp, self.metric, self.attributes["exclude_self"]
        tables = tables_in(inputs)
        if not (is_formula(metric) or metric.description in _CALLABLE.split()):
            attributes = {"p": 2.0, "root": True, "metric": metric, "reduce": reducer, "E": 1}
            slabs = Slabs(xp, "softmin_slabs", attributes | {"exclude_self": exclude_self})
            # Integers stay as they are, since to a packed metric bytes are bits and not numbers.
            floats = [name for name in ("x1", "x2") if xp.is_float(value_of(inputs[name]))]
            widened = {name: views.cast(xp, inputs[name], inputs["shift"]) for name in floats}
            temperature = views.as_row(inputs["temperature"])
            own = {name: x for name, x in inputs.items() if name not in tables}
            own |= widened | {"temperature": temperature}
            return apply(xp.sealed(slabs), own | {"shift": self._with_columns(inputs, tables)})
        shift, (count, features) = inputs["shift"], value_of(inputs["x1"]).shape[-2:]
        captured = inputs.get("parameters")
        if captured is None:
            captured = xp.concatenate([xp.full(shift, (0,), 0), *metric.parameters], 0)
        numbers, settings = (metric.settings, ()) if is_formula(metric) else ((), metric.settings)
        called = [len(metric.description.split()), metric.description, len(settings), *settings]
        features, values = operator.index(features), operator.index(value_of(captured).shape[-1])
        # Nodes 0 to 5 are x1, the shift, the temperature, the parameters, x2 and the bias. The rest
        # is where(bias == -inf, -inf, (bias + shift - distance) / temperature).
        text = (
            f"1 0 {values} {len(numbers)} row 0 {features} row 1 1 row 2 1 parameters "
            f"column 0 {features} column 1 1 call {' '.join([str(x) for x in called])} 3 0 4 3 "
            "at 1 0 at 2 0 at 5 0 + 9 7 - 10 6 / 11 8 constant -inf == 9 13 where 14 13 12 = 1 15"
        )
        shared = inputs["temperature"], views.cast(xp, captured, shift)
        rows = inputs["x1"], shift, *[views.repeated(xp, x, count) for x in shared]
        pairs = Pairs(xp, text, numbers, 1, reducer, exclude_self, self.attributes["method"])
        return apply(pairs, by_sides(rows, (inputs["x2"], inputs["bias"])) | tables)

    def twin(self, inputs: Parts, results: Parts) -> Any:
        xp, given = self.xp, {name: value_of(x) for name, x in inputs.items()}
        dtype = working_dtype(xp, [given[name] for name in ("x1", "x2", "bias") if name in given])
        if self.metric.description.endswith(WIDE):
            dtype = xp.widest
        zeros = xp.full(given["x1"], (given["x1"].shape[-2], 1), 0, dtype)
        bias = inputs["bias"] if "bias" in inputs else xp.full(zeros, given["x2"].shape[-2:-1], 0)
        bias = linear(bias, lambda v: xp.cast(v, zeros)[..., None], lambda grad: grad[..., 0])
        if "temperature" in inputs:
            temperature = views.cast(xp, inputs["temperature"], zeros)
        else:
            info = xp.np.finfo(dtype)
            clamped = min(max(self.attributes["temperature"], float(info.tiny)), float(info.max))
            temperature = xp.full(zeros, (1,), clamped)
        # Taking each row's least cost from the bias first keeps the digits of a large bias.
        given |= {"bias": value_of(bias), "shift": zeros, "temperature": xp.full(zeros, (1,), 1)}
        least = -self._exponents({name: xp.stop_gradient(x) for name, x in given.items()}, "max")
        least = xp.np.nan_to_num(least, nan=0, posinf=0, neginf=0)
        shifted = inputs | {"bias": bias, "shift": least, "temperature": temperature}
        terms = self._exponents(shifted, "logsumexp"), least, temperature
        found = apply(Terms(xp, _SOFTMIN), dict(enumerate(terms)))
        return linear(found, lambda v: v[..., 0], lambda grad: grad[..., None])
