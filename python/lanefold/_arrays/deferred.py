"""Arrays whose values a call cannot read, and which have front ends of their own.

Such an array can exist only if its library is loaded, so none is ever imported here.
"""

import sys
from collections.abc import Sequence
from typing import Any


def needs_xla(value: Any) -> bool:
    """Whether JAX is tracing it, or holds it on an accelerator."""
    jax = sys.modules.get("jax")
    array: Any = value
    if jax is None or not isinstance(value, getattr(jax, "Array", ())):
        return False
    return isinstance(value, jax.core.Tracer) or next(iter(array.devices())).platform != "cpu"


def is_lazy(value: Any) -> bool:
    """Whether it is a Dask array."""
    dask = sys.modules.get("dask.array")
    return dask is not None and isinstance(value, getattr(dask, "Array", ()))


def any_needs_xla(values: Sequence[Any]) -> bool:
    return "jax" in sys.modules and any(needs_xla(x) for x in values)


def any_is_lazy(values: Sequence[Any]) -> bool:
    return "dask.array" in sys.modules and any(is_lazy(x) for x in values)
