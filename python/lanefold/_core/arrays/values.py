"""The values of an array that a library may be tracing or differentiating."""

import sys
from typing import Any

import numpy as np

from lanefold._core.arrays.kinds import is_tensor, needs_xla
from lanefold._core.arrays.library import flat_values


def detached(array: Any) -> Any:
    if needs_xla(array):
        return sys.modules["jax"].lax.stop_gradient(array)
    return array.detach() if is_tensor(array) else array


def _of_tensor(tensor: Any) -> Any:
    torch = sys.modules["torch"]
    if tensor.is_cuda and torch.cuda.is_current_stream_capturing():
        return None
    if type(tensor.detach()) is not torch.Tensor:  # Such as the fake tensor of `torch.export`.
        return None
    try:
        return np.array(tensor.detach().tolist(), np.float64).reshape(tensor.shape)
    except RuntimeError:  # Under vmap it has no one value.
        return None


def known_values(array: Any) -> Any:
    """As float64 on the host, or None if they are not known yet."""
    if is_tensor(array):
        return _of_tensor(array)
    if needs_xla(array) and isinstance(array, sys.modules["jax"].core.Tracer):
        array = array.to_concrete_value()
    return None if array is None else flat_values(array).reshape(array.shape)
