"""Without its 64-bit types JAX would round integers to float32. A call that is not traced computes
with them in float64 and rounds its results, and so does a traced one here.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp

from lanefold._formulas.recorder import holds_long_integers
from lanefold._jax.library import JaxLibrary, held_dtype
from lanefold._jax.primitives import Family, Point

Function = Callable[[Sequence[Any]], list[Any]]
_NARROWED = {"float64": "float32", "int64": "int32"}


def would_round(op: str, values: dict[str, Any]) -> bool:
    if held_dtype("float64") == "float64":
        return False
    library = JaxLibrary(op)
    arrays = [
        library.adopt(name, x)
        for name, x in values.items()
        if x is not None and type(x) not in (bool, int, float)
    ]
    return any(holds_long_integers(x) and not getattr(x, "weak_type", False) for x in arrays)


@dataclass(frozen=True, eq=False)
class _Widened(Family):
    """A function that is called, and differentiated, with the 64-bit types on."""

    function: Function
    ranks: tuple[int, ...]
    which: int = 0
    needs_64_bits = True

    def _wide_results(self, inputs: Sequence[Any]) -> list[Any]:
        if inputs[0].ndim == self.ranks[0]:
            return self.function(inputs)
        size = max(len(x) for x in inputs)
        batch = [jnp.broadcast_to(x, (size, *x.shape[1:])) for x in inputs]
        return list(jax.vmap(self._wide_results)(batch))

    def results(self, inputs: Sequence[Any]) -> list[Any]:
        with jax.enable_x64():
            found = self._wide_results(inputs)
            return [x.astype(_NARROWED.get(x.dtype.name, x.dtype)) for x in found]

    def twin(self, results: Sequence[Any], inputs: Sequence[Any]) -> Any:
        return self._wide_results(inputs)[self.which]

    def push(self, at: Point) -> Any:
        with jax.enable_x64():
            return Family.push(replace(self, which=at.which), at)

    def pull(self, at: Point, grad: Any, needs: Sequence[int]) -> list[Any]:
        with jax.enable_x64():
            return Family.pull(replace(self, which=at.which), at, grad, needs)


def in_64_bits(function: Function, values: Sequence[Any]) -> list[Any]:
    """`function(values)`, which must read no other array of JAX's."""
    places = [i for i, x in enumerate(values) if isinstance(x, jax.Array)]
    constants = [None if i in places else x for i, x in enumerate(values)]
    are_given: list[bool] = []

    def of_arrays(arrays: Sequence[Any]) -> list[Any]:
        known = dict(zip(places, arrays, strict=True))
        results = function([known.get(i, x) for i, x in enumerate(constants)])
        are_given[:] = [x is not None for x in results]
        return [x for x in results if x is not None]

    arrays = [values[i] for i in places]
    found = iter(_Widened(of_arrays, tuple(x.ndim for x in arrays))(*arrays))
    return [next(found) if is_given else None for is_given in are_given]
