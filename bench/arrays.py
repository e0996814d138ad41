"""NumPy arrays and PyTorch tensors alike, so that one case and one oracle serve host and card."""

import importlib
from collections.abc import Callable
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
# An array, or a tensor on any device.
Operand: TypeAlias = Any
# Gives normal data of a shape and a dtype.
Normal = Callable[[tuple[int, ...], str], Operand]

DTYPES: dict[str, np.dtype[Any]] = {
    "float16": np.dtype(np.float16),
    "bfloat16": np.dtype(ml_dtypes.bfloat16),
    "float32": np.dtype(np.float32),
    "float64": np.dtype(np.float64),
    "complex64": np.dtype(np.complex64),
}


def compute_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return DTYPES["float64" if dtype.itemsize == 8 else "float32"]


def host_normal() -> Normal:
    generator = np.random.default_rng(0)

    def normal(shape: tuple[int, ...], dtype: str) -> Operand:
        if dtype == "complex64":
            return normal((*shape, 2), "float32").view(np.complex64)[..., 0]
        values: Array = generator.standard_normal(shape, dtype=compute_type(DTYPES[dtype]))
        return values.astype(DTYPES[dtype], copy=False)

    return normal


def _is_numpy(x: Operand) -> bool:
    return isinstance(x, np.ndarray | np.generic)


def library_of(x: Operand) -> Any:
    return np if _is_numpy(x) else importlib.import_module("torch")


def to_host(x: Operand) -> Array:
    return np.asarray(x if _is_numpy(x) else x.detach().cpu().numpy())


def to_tensor(x: Operand) -> Operand:
    """A new tensor over the same memory, so that asking for its gradient leaves `x` alone."""
    return importlib.import_module("torch").from_numpy(x) if _is_numpy(x) else x.detach()


def to_compute_type(x: Operand) -> Operand:
    if _is_numpy(x):
        return x.astype(compute_type(x.dtype), copy=False)
    return x if x.dtype.itemsize == 8 else x.float()


def widen(x: Operand) -> Operand:
    """In the oracle's precision. PyTorch has nothing wider than float64."""
    if not _is_numpy(x):
        return x.cdouble() if x.is_complex() else x.double()
    if x.dtype.kind == "c":
        return x.astype(np.complex128)
    return x.astype(np.longdouble if x.dtype.itemsize == 8 else np.float64)
