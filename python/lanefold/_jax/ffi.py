"""A native operator as a call of XLA's foreign function interface, which xla_call.cc answers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import isqrt
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from lanefold import _native
from lanefold._formulas import metric_argument, operators, pairs
from lanefold._jax.library import held_dtype
from lanefold._schema import PRIVATE_SCHEMAS, SCHEMAS, Schema

_TARGET = "lanefold"
_HANDLERS = _native.xla_handlers()
if not _HANDLERS:
    raise ImportError(
        "this lanefold was built without jaxlib, so JAX cannot trace it; install it again with "
        "pip, on Python 3.11 or newer"
    )
for _platform, _handler in _HANDLERS.items():
    jax.ffi.register_ffi_target(_TARGET, _handler, _platform)


def any_is_traced(values: Sequence[Any]) -> bool:
    return any(isinstance(x, jax.core.Tracer) for x in values)


def varying_alike(arrays: Sequence[Any], others: Sequence[Any] = ()) -> list[Any]:
    """In `shard_map`, JAX knows from this along which axes it must add up a gradient."""
    own = [jax.typeof(x).manual_axis_type.varying for x in (*arrays, *others)]
    axes = frozenset().union(*own)
    return [
        x if known == axes else jax.lax.pcast(x, tuple(axes - known), to="varying")
        for x, known in zip(arrays, own, strict=False)
    ]


@dataclass(frozen=True)
class Metric:
    """`order` counts the derivatives along tangents. Traced parameters are an array of the call."""

    given: metric_argument.Metric
    order: int = 0

    def native(self, traced: Any) -> _native.Metric:
        if traced is None:
            return metric_argument.native(self.given, self.order)
        # Any metric accepts these in place of the values, which are not known yet.
        values = np.zeros(traced.size)
        own = traced.size >> self.order
        values[: own : isqrt(own) + 1 if self.given.description == "mahalanobis" else 1] = 1
        return metric_argument.native(replace(self.given, parameters=(values,)), self.order)


def _counted(values: Any) -> list[Any]:
    return [[len(values)], values]


def _described(op: Schema, attributes: Sequence[Any]) -> tuple[str, list[Any]]:
    """The metric's text, and all else as lists of numbers."""
    text, numbers = "", [[len(attributes)]]
    for attribute, value in zip(op.attributes, attributes, strict=False):
        if attribute.kind != "metric":
            values = [] if value is None else value if isinstance(value, tuple) else [value]
            numbers += [*_counted(values), [value is not None]]
            continue
        name = "" if value in (None, "minkowski") else value  # Both leave it to p and root.
        metric = value if isinstance(value, Metric) else Metric(metric_argument.Metric(name))
        parameters = np.concatenate([[], *metric.given.parameters])
        text = metric.given.description
        numbers += [[metric.order], *_counted(parameters), *_counted(metric.given.settings)]
    return text, numbers


@dataclass(frozen=True)
class Native:
    """`form` is "public" or "private" for a built-in operator, or else "formula" or "pairs"."""

    form: str
    name: str
    text: str = ""
    reducer: str = ""

    @property
    def schema(self) -> Schema:
        if self.text:
            schema_of = pairs.schema_of if self.form == "pairs" else operators.schema_of
            return schema_of(self.text, self.reducer)
        return (SCHEMAS if self.form == "public" else PRIVATE_SCHEMAS)[self.name]

    def specs(
        self, inputs: Sequence[Any], attributes: Sequence[Any], dtype: str, parameters: Any = None
    ) -> list[Any]:
        """The shape and dtype of each result, or None. It raises what the call would."""
        op = self.schema
        blanks = [
            None if x is None else np.broadcast_to(np.zeros((), o.dtype or x.dtype), x.shape)
            for o, x in zip(op.inputs, inputs, strict=True)
        ]
        values = [x.native(parameters) if isinstance(x, Metric) else x for x in attributes]
        found: list[Any] = op.native.explain(tuple(blanks), tuple(values), None, dtype)["outputs"]
        return found

    def __call__(
        self, inputs: Sequence[Any], attributes: Sequence[Any], dtype: str, parameters: Any = None
    ) -> list[Any]:
        """The results that the call computes."""
        op, specs = self.schema, self.specs(inputs, attributes, dtype, parameters)
        kinds, arrays = [], []
        for operand, x in zip(op.inputs, inputs, strict=True):
            kinds.append(0 if x is None else 2 if operand.dtype else 1)
            if x is not None:
                # Without its 64-bit types JAX holds an int64 as two words, the low one first.
                is_narrow = operand.dtype and x.dtype.itemsize < 8
                arrays.append(jnp.stack([x, x >> 31], -1) if is_narrow else x)
        wanted = [(shape, own, held_dtype(own) != own) for shape, own in filter(None, specs)]
        for _, own, is_narrowed in wanted:
            if is_narrowed and (op.reduces or max(n for x in arrays for n in x.shape) >= 2**31):
                raise ValueError(f"{op.name}: the result needs {own}; enable JAX's 64-bit types")
        types = [
            jax.ShapeDtypeStruct(shape + (2,) * is_narrowed, jnp.dtype(held_dtype(own)))
            for shape, own, is_narrowed in wanted
        ]
        if not types:
            return []
        metric, numbers = _described(op, attributes)
        arrays = varying_alike(arrays + ([] if parameters is None else [parameters]))
        results = jax.ffi.ffi_call(_TARGET, types)(
            *arrays,
            lines="\n".join([self.form, self.name, self.text, self.reducer, dtype, metric]),
            numbers=np.concatenate([*_counted(kinds), *numbers], dtype=np.float64),
        )
        results = varying_alike(results, arrays)
        return [x[..., 0] if spec[2] else x for x, spec in zip(results, wanted, strict=True)]
