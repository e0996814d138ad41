"""The operators on arrays that JAX traces, or holds on an accelerator."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import jax.numpy as jnp

from lanefold._arrays.convert import unify
from lanefold._arrays.deferred import needs_xla
from lanefold._formulas import metric_argument, operators, pairs
from lanefold._formulas.trace import Traced
from lanefold._jax import ffi, twins
from lanefold._jax.built_in import BuiltIn
from lanefold._jax.formulas import Pairs, Terms, widened
from lanefold._jax.integers import in_64_bits, would_round
from lanefold._jax.library import JaxLibrary, gathered, held_dtype
from lanefold._schema import WITH_METRIC, Operand, Schema


def _refuse_out(op: Schema, out: Any) -> None:
    if out is not None:
        raise TypeError(f"{op.name}: JAX arrays cannot be written, so out must be None")


def _unified(op: Schema, inputs: Sequence[Any]) -> tuple[list[Any], str]:
    """Floats take the call's dtype here, so that JAX brings their gradients back from it."""
    arrays, dtype = unify(op, JaxLibrary(op.name), tuple(inputs))
    return [
        x.astype(held_dtype(dtype))
        if x is not None and jnp.issubdtype(x.dtype, jnp.floating)
        else x
        for x in arrays
    ], held_dtype(dtype)


def _joined(parameters: Sequence[Any]) -> Any:
    flat = [
        jnp.ravel(gathered(x)) if needs_xla(x) else metric_argument.host_values(x)
        for x in parameters
    ]
    return jnp.concatenate(flat, dtype=held_dtype("float64"))


def _aligned(op: Schema, arrays: Sequence[Any]) -> list[Any]:
    """With equally many batch axes, so that vmap can add one in front of them all."""
    given = [(o, x) for o, x in zip(op.inputs, arrays, strict=True) if x is not None]
    rank = max(x.ndim - len(o.core) for o, x in given)
    return [
        None if x is None else x.reshape((1,) * (rank + len(o.core) - x.ndim) + x.shape)
        for o, x in zip(op.inputs, arrays, strict=True)
    ]


def _from_the_end(axis: Any, rank: int) -> tuple[int, ...]:
    axes = range(rank) if axis is None else axis if isinstance(axis, tuple) else [axis]
    return tuple(sorted(a % rank - rank for a in axes))


def _reshaped(results: Sequence[Any], specs: Sequence[Any]) -> list[Any]:
    found = iter(results)
    return [spec and next(found).reshape(spec[0]) for spec in specs]


def _run_widened(
    op: Schema, inputs: tuple[Any, ...], attributes: tuple[Any, ...], metric: Any
) -> list[Any]:
    """`metric` is described already, since its function may not be called again later."""
    parameters = () if metric is None else metric.parameters

    def function(values: Sequence[Any]) -> list[Any]:
        rest = iter(values)
        own_inputs, own_attributes = ([next(rest) for _ in part] for part in (inputs, attributes))
        if metric is not None:
            own_attributes[-1] = replace(metric, parameters=tuple(rest))
        return run(op, tuple(own_inputs), tuple(own_attributes), None)

    return in_64_bits(function, [*inputs, *attributes, *parameters])


def run(op: Schema, inputs: tuple[Any, ...], attributes: tuple[Any, ...], out: Any) -> list[Any]:
    if op.name == "radius_starts" and ffi.any_is_traced(inputs):
        raise TypeError(
            "radius: its shape depends on the data, so JAX cannot trace it; use knn with "
            "max_distance"
        )
    _refuse_out(op, out)
    given = metric = parameters = None
    if op.name in WITH_METRIC:
        attributes, given = metric_argument.chosen(op, attributes)
    if given is not None:
        points = [
            x if x is None or "M" not in o.core else JaxLibrary(op.name).adopt(o.name, x)
            for o, x in zip(op.inputs, inputs, strict=True)
        ]
        given = metric_argument.described(op, given, tuple(points))
    numbers = {o.name: x for o, x in zip(op.inputs, inputs, strict=True) if not o.dtype}
    numbers |= {
        f"parameter {i}": x for i, x in enumerate(given.parameters if given else ()) if needs_xla(x)
    }
    if "int64" not in op.dtypes and would_round(op.name, numbers):
        return _run_widened(op, inputs, attributes, given)
    arrays, dtype = _unified(op, inputs)
    if given is not None:
        is_traced = any(map(needs_xla, given.parameters))
        parameters = _joined(given.parameters) if is_traced else None
        metric = replace(given, parameters=()) if is_traced else metric_argument.copied(given)
    temperature = attributes[2] if op.name == "softmin" and needs_xla(attributes[2]) else None
    if temperature is not None:
        attributes = *attributes[:2], 1.0, *attributes[3:]
    native = ffi.Native("public", op.name)
    last = () if metric is None else (ffi.Metric(metric),)
    specs = native.specs(
        arrays, attributes[: len(attributes) - len(last)] + last, dtype, parameters
    )

    values = dict(zip([a.name for a in op.attributes], attributes, strict=True))
    values = dict(zip(values, op.native.read_attributes(attributes), strict=True)) | {
        name: x for name, x in values.items() if name == "metric"
    }
    arrays = _aligned(op, arrays)
    if op.reduces:
        values |= {"axis": _from_the_end(values["axis"], arrays[0].ndim), "keepdims": True}
    elif "axis" in values:
        axis = specs[0][0].index(3) if values["axis"] is None else values["axis"]
        values["axis"] = _from_the_end(axis, arrays[0].ndim)[0]
    family = BuiltIn(op, arrays, values, dtype, metric, parameters is not None)
    present = [x for x in (*arrays, parameters) if x is not None]
    if temperature is not None:
        return [twins.softmin_at(family.named(present), temperature).reshape(specs[0][0])]
    return _reshaped(family(*present), specs)


def run_formula(traced: Traced, reducer: str, options: tuple[Any, ...], out: Any) -> list[Any]:
    op = operators.schema_of(traced.text, reducer)
    _refuse_out(op, out)
    if would_round(op.name, dict(zip([x.name for x in op.inputs], traced.arrays, strict=True))):
        return in_64_bits(
            lambda arrays: run_formula(
                traced._replace(arrays=list(arrays)), reducer, options, None
            ),
            traced.arrays,
        )
    arrays, dtype = _unified(op, traced.arrays)
    family = Terms(traced.text, tuple(traced.numbers), reducer)
    specs = family.native.specs(arrays, (*options, *traced.numbers), dtype)
    arrays = _aligned(op, arrays)
    if reducer:
        axis, _ = op.native.read_attributes(options)
        family = replace(family, axes=_from_the_end(axis, arrays[0].ndim))
    return _reshaped(family(*arrays), specs)


def run_pairs(
    traced: Traced, rows: Sequence[Any], columns: Sequence[Any], reducer: str, exclude_self: Any
) -> list[Any]:
    op = pairs.schema_of(traced.text, reducer)
    names = pairs.names_of("rows", tuple(rows)) + pairs.names_of("columns", tuple(columns))
    given = replace(op, inputs=[Operand(name, "") for name in names])
    count, end = len(rows), len(names)
    is_narrow = traced.captures_long_integers and held_dtype("float64") != "float64"
    if is_narrow or would_round(op.name, dict(zip(names, [*rows, *columns], strict=True))):
        return in_64_bits(
            lambda x: run_pairs(
                traced._replace(arrays=list(x[end:])),
                x[:count],
                x[count:end],
                reducer,
                exclude_self,
            ),
            [*rows, *columns, *traced.arrays],
        )
    arrays, dtype = _unified(given, [*rows, *columns])
    arrays = [x.astype("float64") if traced.captures_long_integers else widened(x) for x in arrays]
    if traced.arrays:
        captured = _joined(traced.arrays).astype(arrays[0].dtype)
        arrays.insert(count, jnp.broadcast_to(captured, (arrays[0].shape[-2], len(captured))))
        count += 1
    native = ffi.Native("pairs", op.name, traced.text, reducer)
    specs = native.specs(arrays, (exclude_self, *traced.numbers), arrays[0].dtype.name)
    family = Pairs(traced.text, tuple(traced.numbers), reducer, count, bool(exclude_self))
    values, *index = _reshaped(family(*arrays), specs)
    return [values.astype(dtype), *index]
