"""JAX as the derivative rules see it. `Arrays` describes each method."""

from collections.abc import Collection, Sequence
from typing import Any

import jax
import jax.numpy as jnp

from lanefold._core.schema import NEEDS, PRIVATE_SCHEMAS, SCHEMAS, TABLE_OPERANDS, formula_schema
from lanefold._derivatives.arrays import Parts, Shape, Step, kahan_step, spread_axes
from lanefold._derivatives.formulas import Pairs, Terms
from lanefold._formulas.trace import text_of
from lanefold._jax import ffi
from lanefold._jax.library import held_dtype
from lanefold._jax.primitives import Function

_ITSELF = text_of(lambda x: x)
# The axes that each table has more than an array of points.
_TABLE_AXES = {x.name: len(x.core) - 2 for x in TABLE_OPERANDS}


def with_rank(x: Any, rank: int) -> Any:
    return x.reshape((1,) * (rank - x.ndim) + x.shape)


class JaxArrays:
    np = jnp
    broadcast_to, moveaxis = staticmethod(jnp.broadcast_to), staticmethod(jnp.moveaxis)
    concatenate = staticmethod(jnp.concatenate)
    complex = staticmethod(jax.lax.complex)
    is_complex = staticmethod(jnp.iscomplexobj)
    stop_gradient = staticmethod(jax.lax.stop_gradient)

    @property
    def widest(self) -> Any:
        return jnp.dtype(held_dtype("float64"))

    def apply(self, family: Any, inputs: Parts) -> list[Any]:
        others = [key for key in inputs if key not in _TABLE_AXES]
        rank = max(inputs[key].ndim for key in others)
        aligned = {
            key: x if key == "parameters" else with_rank(x, rank + _TABLE_AXES.get(key, 0))
            for key, x in inputs.items()
        }
        # A table adds no batch axis.
        return Function(family, others if len(others) < len(inputs) else ())(aligned)

    def sealed(self, slabs: Any) -> Any:
        return slabs  # JAX never differentiates the inside of a primitive.

    def operator(self, name: str, arguments: Parts, needs: Collection[str] = ()) -> Parts:
        # Only an operator's private form gives the gradient of a metric's parameters.
        schemas = SCHEMAS | PRIVATE_SCHEMAS if "parameters" in needs else PRIVATE_SCHEMAS | SCHEMAS
        op = schemas[name]
        if needs:
            arguments = arguments | {NEEDS + x.name: x.name in needs for x in op.inputs}
        inputs = [arguments.get(x.name) for x in op.inputs]
        attributes = [arguments[a.name] for a in op.attributes]
        found = ffi.run(op, inputs, attributes, arguments.get("parameters"))
        return {name.removeprefix("grad_"): x for name, x in found.items()}

    def terms(self, family: Terms, inputs: Sequence[Any]) -> list[Any]:
        name = "reduction" if family.reducer else "elementwise"
        options = (family.axes, True) if family.reducer else ()
        op = formula_schema(name, family.text, family.reducer)
        return list(ffi.run(op, inputs, (*options, *family.numbers)).values())

    def pairs(
        self, family: Pairs, rows: Sequence[Any], columns: Sequence[Any], tables: Parts
    ) -> list[Any]:
        op = formula_schema("pair_reduce", family.text, family.reducer)
        inputs = [*rows, *columns, *map(tables.get, _TABLE_AXES)]
        found = ffi.run(op, inputs, (*family.attributes, *family.numbers))
        return [x if op.outputs[0].core == "PE" else x[..., None] for x in found.values()]

    def over_blocks(self, step: Step, rows: int, height: int) -> tuple[Parts, Parts]:
        def block(first: Any, count: int) -> tuple[Parts, Parts]:
            return step(lambda x: jax.lax.dynamic_slice_in_dim(x, first, count, x.ndim - 2))

        def next_block(sums: tuple[Parts, Parts], first: Any) -> tuple[Any, Parts]:
            own, shared = block(first, height)
            return kahan_step(self, *sums, shared), own

        # The first block takes the odd rows, so that one loop of XLA serves all the others.
        odd = rows % height or min(rows, height)
        joined, totals = block(0, odd)
        if odd < rows:
            sums = totals, jax.tree.map(jnp.zeros_like, totals)
            (totals, _), others = jax.lax.scan(next_block, sums, jnp.arange(odd, rows, height))
            for key, x in others.items():
                rest = jnp.moveaxis(x, 0, -3).reshape(*x.shape[1:-2], rows - odd, x.shape[-1])
                joined[key] = jnp.concatenate([joined[key], rest], -2)
        return joined, totals

    def times_sign(self, factor: Any, x: Any) -> Any:
        return jnp.where((factor == 0) | (x == 0), 0, factor * jnp.sign(x))

    def is_float(self, x: Any) -> bool:
        return bool(jnp.issubdtype(x.dtype, jnp.floating))

    def sum_to(self, x: Any, shape: Shape) -> Any:
        axes = spread_axes(shape, x.shape)
        if axes and self.is_complex(x):
            return x.sum(axes).reshape(shape)
        total = self.terms(Terms(self, _ITSELF, (), 1, "sum", axes), [x])[0] if axes else x
        return total.reshape(shape)

    def cast(self, x: Any, model: Any) -> Any:
        return x.astype(model.dtype)

    def full(self, model: Any, shape: Shape, value: float, dtype: Any = None) -> Any:
        return jnp.full(shape, value, model.dtype if dtype is None else dtype)

    def arange(self, model: Any, count: int) -> Any:
        return jnp.arange(count)

    def add_rows(self, total: Any, places: Any, rows: Any) -> Any:
        return total.at[places].add(rows)

    def unsharded(self, x: Any, axes: Sequence[int]) -> Any:
        return x


JAX = JaxArrays()
