"""A native operator as a call of XLA's foreign function interface, which xla_call.cc answers."""

from collections.abc import Sequence
from dataclasses import replace
from math import isqrt
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from lanefold import _native
from lanefold._core.metric import Metric, native_metric
from lanefold._core.schema import Schema
from lanefold._jax.library import held_dtype

_TARGET = "lanefold"
_HANDLERS = _native.xla_handlers()
if not _HANDLERS:
    raise ImportError(
        "this lanefold was built without jaxlib, so JAX cannot trace it; install it again with "
        "pip, on Python 3.11 or newer"
    )
for _platform, _handler in _HANDLERS.items():
    jax.ffi.register_ffi_target(_TARGET, _handler, _platform)


def varying_alike(arrays: Sequence[Any], others: Sequence[Any] = ()) -> list[Any]:
    """In `shard_map`, JAX knows from this along which axes it must add up a gradient."""
    own = [jax.typeof(x).manual_axis_type.varying for x in (*arrays, *others)]
    axes = frozenset().union(*own)
    return [
        x if known == axes else jax.lax.pcast(x, tuple(axes - known), to="varying")
        for x, known in zip(arrays, own, strict=False)
    ]


def _constant_values(metric: Metric) -> Any:
    """The metric's values, and then their tangents, which are 0."""
    values = np.concatenate([[], *metric.parameters])
    return np.pad(values, (0, len(values) * (2**metric.order - 1)))


def _for_planning(metric: Metric, traced: Any) -> _native.Metric:
    values = _constant_values(metric)
    if traced is not None:  # Its values are not known yet. Any metric accepts these in their place.
        values, own = np.zeros(traced.size), traced.size >> metric.order
        values[: own : isqrt(own) + 1 if metric.description == "mahalanobis" else 1] = 1
    return native_metric(replace(metric, parameters=(values,)))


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
        name = "" if value in (None, "minkowski") else value  # Both leave the metric to p and root.
        metric = value if isinstance(value, Metric) else Metric(name)
        text = metric.description
        numbers += [[metric.order], *_counted(_constant_values(metric)), *_counted(metric.settings)]
    return text, numbers


def _call_dtype(op: Schema, inputs: Sequence[Any]) -> str:
    dtypes = [
        x.dtype for o, x in zip(op.inputs, inputs, strict=True) if x is not None and not o.dtype
    ]
    floats = [dtype for dtype in dtypes if jnp.issubdtype(dtype, jnp.inexact)]
    if floats or not op.inputs[0].converts:
        return str(jnp.result_type(*floats or dtypes).name)
    return held_dtype("float64")


def specs(op: Schema, inputs: Sequence[Any], attributes: Sequence[Any], traced: Any = None) -> Any:
    """The shape and dtype of each result, or None. It raises what the call would.

    `traced` holds the metric's values, if they are an array of the call.
    """
    blanks = [
        None if x is None else np.broadcast_to(np.zeros((), o.dtype or x.dtype), x.shape)
        for o, x in zip(op.inputs, inputs, strict=True)
    ]
    values = [_for_planning(x, traced) if isinstance(x, Metric) else x for x in attributes]
    return op.native.explain(tuple(blanks), tuple(values), None, _call_dtype(op, inputs))["outputs"]


def run(op: Schema, inputs: Sequence[Any], attributes: Sequence[Any], traced: Any = None) -> Any:
    """The results that the call computes, by their names."""
    kinds, arrays = [], []
    for operand, x in zip(op.inputs, inputs, strict=True):
        # The handler's kinds of input: 0 is left out, 1 holds values and 2 holds indices.
        kinds.append(0 if x is None else 2 if operand.dtype else 1)
        if x is not None:
            # Without its 64-bit types JAX holds an int64 as two words, the low one first.
            is_narrow = operand.dtype and x.dtype.itemsize < 8
            arrays.append(jnp.stack([x, x >> 31], -1) if is_narrow else x)
    types, are_narrowed = [], {}
    for output, spec in zip(op.outputs, specs(op, inputs, attributes, traced), strict=True):
        if spec is None:
            continue
        shape, dtype = spec
        is_narrowed = are_narrowed[output.name] = held_dtype(dtype) != dtype
        if is_narrowed and (op.reduces or max(n for x in arrays for n in x.shape) >= 2**31):
            raise ValueError(f"{op.name}: the result needs {dtype}; enable JAX's 64-bit types")
        types.append(jax.ShapeDtypeStruct(shape + (2,) * is_narrowed, jnp.dtype(held_dtype(dtype))))
    if not types:
        return {}
    (form, text, reducer), (metric, numbers) = op.source, _described(op, attributes)
    arrays = varying_alike(arrays + ([] if traced is None else [traced]))
    results = jax.ffi.ffi_call(_TARGET, types)(
        *arrays,
        lines="\n".join([form, op.name, text, reducer, _call_dtype(op, inputs), metric]),
        numbers=np.concatenate([*_counted(kinds), *numbers], dtype=np.float64),
    )
    found = zip(are_narrowed.items(), varying_alike(results, arrays), strict=True)
    return {name: x[..., 0] if is_narrowed else x for (name, is_narrowed), x in found}
