"""The front end for arrays that JAX traces, or holds on an accelerator."""

from collections.abc import Sequence
from dataclasses import replace
from math import inf
from typing import Any

import jax
import jax.numpy as jnp

from lanefold._core.arrays.convert import unify
from lanefold._core.arrays.kinds import needs_xla
from lanefold._core.arrays.library import flat_values
from lanefold._core.call import Call, Traced
from lanefold._derivatives.arrays import from_the_end
from lanefold._derivatives.formulas import Pairs, Terms, by_sides
from lanefold._derivatives.operators import cross_axis, family_of
from lanefold._derivatives.softmin import one_temperature
from lanefold._jax import ffi
from lanefold._jax.arrays import JAX, with_rank
from lanefold._jax.integers import in_64_bits, would_round
from lanefold._jax.library import JaxLibrary, gathered, held_dtype
from lanefold._jax.primitives import Function


def _joined(captured: Sequence[Any]) -> Any:
    flat = [jnp.ravel(gathered(x)) if needs_xla(x) else flat_values(x) for x in captured]
    return jnp.concatenate(flat, dtype=JAX.widest)


def _reshaped(results: Sequence[Any], specs: Sequence[Any]) -> list[Any]:
    found = iter(results)
    return [spec and next(found).reshape(spec[0]) for spec in specs]


def _spoiled_unless_positive(result: Any, values: Any) -> Any:
    """A traced value cannot be refused at the call. A factor of NaN reaches the gradients too."""
    return result * jnp.where(jnp.all((values > 0) & (values < inf)), 1, jnp.nan)


def _run_built_in(call: Call, arrays: list[Any]) -> list[Any]:
    op, parameters, temperature = call.op, None, None
    if any(map(needs_xla, call.captured)):
        parameters, call = _joined(call.captured), call.capturing(())
    if op.name == "softmin" and needs_xla(call.attributes[2]):
        temperature = call.attributes[2]
        call = replace(call, attributes=(*call.attributes[:2], 1.0, *call.attributes[3:]))
    attributes = call.frozen().read_attributes()
    specs = ffi.specs(op, arrays, list(attributes.values()), parameters)

    # With equally many batch axes, vmap can add one in front of them all.
    given = [(o, x) for o, x in zip(op.inputs, arrays, strict=True) if x is not None]
    rank = max(x.ndim - len(o.core) for o, x in given)
    inputs = {o.name: with_rank(x, rank + len(o.core)) for o, x in given}
    if op.reduces:
        attributes |= {"axis": from_the_end(attributes["axis"], rank), "keepdims": True}
    elif op.name == "cross":
        (attributes["axis"],) = from_the_end(cross_axis(attributes["axis"], *arrays), rank)
    is_whole = op.name.endswith("_backward") or any(name.startswith("lengths") for name in inputs)
    whole = list(inputs) if is_whole else ["x1"] * ("bias" in inputs)  # A bias adds no batch axis.
    inputs |= {} if parameters is None else {"parameters": parameters}
    family = family_of(op.name)(JAX, op.name, attributes)
    if temperature is not None:
        found = family.twin(inputs | {"temperature": one_temperature(temperature)}, {})
        return _reshaped([_spoiled_unless_positive(found, temperature).astype(specs[0][1])], specs)
    is_packed = "offsets1" in inputs or "offsets" in inputs
    takes_batches = not is_packed and not op.name.startswith("radius")
    results = Function(family, whole, takes_batches)(inputs)
    if "lengthscales" in inputs:  # If only derivatives are used, XLA drops the call's own check.
        results = [_spoiled_unless_positive(results[0], inputs["lengthscales"])]
    return _reshaped(results, specs)


def _run_terms(call: Call, formula: Traced, arrays: list[Any]) -> list[Any]:
    specs = ffi.specs(call.native_schema(), arrays, (*call.attributes, *formula.numbers))
    rank = max(x.ndim for x in arrays)
    axes = from_the_end(call.read_attributes()["axis"], rank) if call.reducer else ()
    family = Terms(JAX, formula.text, tuple(formula.numbers), len(specs), call.reducer, axes)
    return _reshaped(JAX.apply(family, dict(enumerate(arrays))), specs)


def _run_pairs(call: Call, formula: Traced, arrays: list[Any], dtype: str) -> list[Any]:
    wide = "float64" if formula.captures_long_integers else jnp.promote_types(dtype, jnp.float32)
    *sides, tables = call.sides(arrays)
    rows, columns = ([x.astype(wide) for x in side] for side in sides)
    if call.captured:
        captured = _joined(call.captured).astype(wide)
        rows.append(jnp.broadcast_to(captured, (rows[0].shape[-2], len(captured))))
    attributes = *call.attributes, *formula.numbers
    specs = ffi.specs(call.native_schema(), rows + columns + tables, attributes)
    width = 1 if formula.length is None else formula.length
    options = call.read_attributes().values()
    family = Pairs(JAX, formula.text, tuple(formula.numbers), width, call.reducer, *options)
    values, *index = _reshaped(JAX.apply(family, by_sides(rows, columns, tables)), specs)
    return [values.astype(dtype), *index]


def library(call: Call) -> JaxLibrary:
    return JaxLibrary(call.op.name)


def run(call: Call) -> list[Any]:
    op = call.op
    if op.name == "radius_starts" and any(isinstance(x, jax.core.Tracer) for x in call.inputs):
        raise TypeError(
            "radius: its shape depends on the data, so JAX cannot trace it; use knn with "
            "max_distance"
        )
    if call.out is not None:
        raise TypeError(f"{op.name}: JAX arrays cannot be written, so out must be None")
    if would_round(call):
        return in_64_bits(run, call)
    unified, dtype = unify(op, library(call), call.inputs)
    # Floats take the call's dtype here, so that JAX brings their gradients back from it.
    dtype = held_dtype(dtype)
    arrays = [x.astype(dtype) if x is not None and JAX.is_float(x) else x for x in unified]
    if call.formula is None:
        return _run_built_in(call, arrays)
    if op.name == "pair_reduce":
        return _run_pairs(call, call.formula, arrays, dtype)
    return _run_terms(call, call.formula, arrays)
