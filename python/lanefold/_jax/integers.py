"""Without its 64-bit types JAX would round integers to float32. A call that is not traced computes
with them in float64 and rounds its results, and so does a traced one here.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import jax
import jax.numpy as jnp

from lanefold._core.arrays.kinds import needs_xla
from lanefold._core.call import Call
from lanefold._derivatives.arrays import Parts
from lanefold._derivatives.family import Family, Point
from lanefold._formulas.recorder import holds_long_integers
from lanefold._jax.arrays import JAX
from lanefold._jax.library import JaxLibrary, held_dtype
from lanefold._jax.primitives import Function

_NARROWED = {"float64": "float32", "int64": "int32"}


def would_round(call: Call) -> bool:
    if held_dtype("float64") == "float64" or "int64" in call.op.dtypes:
        return False
    library = JaxLibrary(call.op.name)
    arrays = [x for x in call.captured if needs_xla(x)] + [
        library.adopt(operand.name, x)
        for operand, x in zip(call.op.inputs, call.inputs, strict=True)
        if x is not None and type(x) not in (bool, int, float) and not operand.dtype
    ]
    return (call.formula is not None and call.formula.captures_long_integers) or any(
        holds_long_integers(x) and not getattr(x, "weak_type", False) for x in arrays
    )


def _slope(function: Callable[[Parts], Parts], direction: Parts, inputs: Parts) -> Any:
    start = {key: inputs[key] for key in direction}
    return jax.jvp(lambda moved: function(inputs | moved), (start,), (direction,))[1]


@dataclass(eq=False)
class _Widened(Family):
    """A function that is called, and differentiated by JAX, with the 64-bit types on."""

    function: Callable[[Parts], list[Any]]
    # The rank of the first input, above which vmap has added axes.
    rank: int
    xp = JAX

    def results(self, inputs: Parts) -> list[Any]:
        with jax.enable_x64():
            if next(iter(inputs.values())).ndim == self.rank:
                found = self.function(inputs)
                return [x.astype(_NARROWED.get(x.dtype.name, x.dtype)) for x in found]
            size = max(len(x) for x in inputs.values())
            batch = {key: jnp.broadcast_to(x, (size, *x.shape[1:])) for key, x in inputs.items()}
            return list(jax.vmap(self.results)(batch))

    def _derived(self, at: Point, places: Collection[int]) -> Callable[[Parts], Parts]:
        def chosen(inputs: Parts) -> Parts:
            return {i: x for i, x in enumerate(self.results(inputs)) if i in places}

        return reduce(partial(partial, _slope), at.directions, chosen)

    def push(self, at: Point) -> Parts:
        floats = [i for i, x in at.results.items() if JAX.is_float(x)]
        with jax.enable_x64():
            return self._derived(at, floats)(at.inputs)

    def pull(self, at: Point, grads: Parts, needs: Collection[int]) -> Parts:
        with jax.enable_x64():
            derived, start = self._derived(at, grads), {key: at.inputs[key] for key in needs}
            found: Parts = jax.vjp(lambda moved: derived(at.inputs | moved), start)[1](grads)[0]
            return found


def in_64_bits(run: Callable[[Call], list[Any]], call: Call) -> list[Any]:
    values = [*call.inputs, *call.attributes, *call.captured]
    arrays = {i: x for i, x in enumerate(values) if isinstance(x, jax.Array)}
    count, end = len(call.inputs), len(call.inputs) + len(call.attributes)
    are_given: list[bool] = []

    def of_arrays(own: Parts) -> list[Any]:
        given = tuple(own.get(i, x) for i, x in enumerate(values))
        moved = replace(call, inputs=given[:count], attributes=given[count:end])
        results = run(moved.capturing(given[end:]))
        are_given[:] = [x is not None for x in results]
        return [x for x in results if x is not None]

    family = _Widened(of_arrays, next(iter(arrays.values())).ndim)
    found = iter(Function(family, needs_64_bits=True)(arrays))
    return [next(found) if is_given else None for is_given in are_given]
