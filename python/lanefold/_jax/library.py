"""JAX as one of the array libraries, as far as dtypes go. XLA makes the calls."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from lanefold._arrays.numpy import NumPyLibrary


def held_dtype(dtype: str) -> str:
    """JAX holds only 32 bits unless it is told otherwise."""
    return str(jax.dtypes.canonicalize_dtype(jnp.dtype(dtype)).name)


class JaxLibrary(NumPyLibrary):
    def adopt(self, name: str, value: Any) -> Any:
        return value if isinstance(value, jax.Array) else super().adopt(name, value)

    def promote(self, values: dict[str, Any]) -> str:
        return str(jnp.result_type(*values.values()).name)

    def cast(self, name: str, array: Any, dtype: str) -> Any:
        held = held_dtype(dtype)
        if isinstance(array, jax.Array):
            return array.astype(held)
        converted = array.astype(held)
        if converted.dtype.kind in "iu" and not np.array_equal(converted, array):
            raise ValueError(f"{self.op}: {name} does not fit {held}; enable JAX's 64-bit types")
        return jnp.asarray(converted)
