"""Calls operators on NumPy arrays of any dtype, by way of PyTorch where one is complex32."""

import numpy as np
import pytest
import support
from values import COMPLEX32


def needs_torch(arguments):
    return any(isinstance(a, np.ndarray) and a.dtype == COMPLEX32 for a in arguments)


def torch_can_view(x):
    if support.backend != "cpu" and x.ctypes.data % x.itemsize:
        return False  # CUDA refuses it, and only NumPy arrays are copied on the way there.
    return all(stride >= 0 and stride % x.itemsize == 0 for stride in x.strides)


def _to_tensor(torch, x):
    """Share the memory, so that strides and overlaps reach the operator."""
    if not isinstance(x, np.ndarray):
        return x
    if x.dtype == COMPLEX32:
        return torch.from_numpy(x.view(np.int32)).view(torch.complex32)
    return torch.from_numpy(x)


def _to_array(torch, x):
    if not isinstance(x, torch.Tensor):
        return x
    return x.view(torch.int32).numpy().view(COMPLEX32) if x.dtype == torch.complex32 else x.numpy()


def call(function, *args, **keywords):
    if not needs_torch([*args, *keywords.values()]):
        return function(*args, **keywords)
    torch = pytest.importorskip("torch")
    converted = {name: _to_tensor(torch, value) for name, value in keywords.items()}
    result = function(*(_to_tensor(torch, a) for a in args), **converted)
    if "out" in keywords and result is converted["out"]:
        return keywords["out"]
    return _to_array(torch, result)
