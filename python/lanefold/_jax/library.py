"""JAX as one of the array libraries, as far as dtypes go. XLA makes the calls."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from lanefold._core.arrays.library import Library


def held_dtype(dtype: str) -> str:
    """JAX holds only 32 bits unless it is told otherwise."""
    return str(jax.dtypes.canonicalize_dtype(jnp.dtype(dtype)).name)


def gathered(array: Any) -> Any:
    """Where a mesh's axes are part of an array's type, XLA does not gather it unasked."""
    sharding = jax.typeof(array).sharding
    if not any(sharding.spec):
        return array
    return jax.sharding.reshard(array, jax.NamedSharding(sharding.mesh, jax.P()))


class JaxLibrary(Library):
    xp = jnp

    def settled(self, dtype: str) -> str:
        return held_dtype(dtype)

    def placed(self, values: Any, dtype: str) -> Any:
        return jnp.asarray(values, held_dtype(dtype))

    def adopt(self, name: str, value: Any) -> Any:
        return gathered(value) if isinstance(value, jax.Array) else super().adopt(name, value)

    def promote(self, values: dict[str, Any]) -> str:
        dtype = jnp.result_type(*values.values())
        # As in a call that is not traced, floats widen to hold an array of integers.
        for x in values.values() if jnp.issubdtype(dtype, jnp.floating) else ():
            if hasattr(x, "dtype") and x.dtype.kind in "iu" and not getattr(x, "weak_type", False):
                needed = np.promote_types(x.dtype, np.float16)
                dtype = needed if needed.itemsize > dtype.itemsize else dtype
        return str(dtype.name)

    def cast(self, name: str, array: Any, dtype: str) -> Any:
        held = held_dtype(dtype)
        if isinstance(array, jax.Array):
            return array.astype(held)
        converted = array.astype(held)
        if converted.dtype.kind in "iu" and not np.array_equal(converted, array):
            raise ValueError(f"{self.op}: {name} does not fit {held}; enable JAX's 64-bit types")
        return jnp.asarray(converted)
