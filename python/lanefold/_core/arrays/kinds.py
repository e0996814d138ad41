"""Tells the arrays that have front ends of their own.

Such an array can exist only if its library is loaded, so no library is ever imported here.
"""

import sys
from typing import Any


def is_tensor(value: Any) -> bool:
    return (torch := sys.modules.get("torch")) is not None and isinstance(value, torch.Tensor)


def has_proxy(*values: Any) -> bool:
    """Whether one of them stands for a tensor in a trace of `torch.fx`."""
    torch = sys.modules.get("torch")
    return torch is not None and any(isinstance(x, torch.fx.Proxy) for x in values)


def is_compiling() -> bool:
    """Whether `torch.compile` is tracing this very code."""
    torch = sys.modules.get("torch")
    return torch is not None and torch.compiler.is_dynamo_compiling()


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


def is_sparse(value: Any) -> bool:
    """Whether it is one of SciPy's sparse arrays or matrices."""
    issparse = getattr(sys.modules.get("scipy.sparse"), "issparse", None)
    return issparse is not None and bool(issparse(value))
