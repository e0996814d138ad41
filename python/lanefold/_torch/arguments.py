"""Brings a call's dtypes, attributes and `out` to the form that the operators take."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from lanefold._core.arrays.library import flat_values
from lanefold._core.call import Call
from lanefold._core.schema import Schema

HALVES = torch.float16, torch.bfloat16


def call_dtype(tensors: Sequence[Any]) -> torch.dtype:
    """For an operator on floats that converts its inputs as it reads them."""
    dtype = None
    for tensor in tensors:
        if tensor is not None and tensor.dtype is not dtype and tensor.dtype.is_floating_point:
            dtype = tensor.dtype if dtype is None else torch.promote_types(dtype, tensor.dtype)
    return torch.float64 if dtype is None else dtype


def holding_dtype(dtype: torch.dtype, arrays: Sequence[Any]) -> torch.dtype:
    """The dtype itself, or a wider one that holds the integers among the tensors."""
    for x in arrays:
        if isinstance(x, Tensor) and not x.is_floating_point() and x.dtype.itemsize > 1:
            needed = torch.float32 if x.dtype.itemsize == 2 else torch.float64
            dtype = torch.promote_types(dtype, needed)
    return dtype


def autocast(op: Schema, tensors: tuple[Any, ...]) -> tuple[Any, ...]:
    device = tensors[0].device.type
    applies = device == "cuda" if op.autocast == "on accelerators" else op.autocast == "always"
    if not applies or device == "meta" or not torch.is_autocast_enabled(device):
        return tensors
    return tuple(x.float() if x is not None and x.dtype in HALVES else x for x in tensors)


def first_device(values: Sequence[Any]) -> torch.device:
    return [x.device for x in values if isinstance(x, Tensor)][0]  # noqa: RUF015 (for the compiler)


def flat_tensor(array: Any) -> Tensor:
    """The values of an array that a formula or a metric holds, with a tensor's history."""
    if not isinstance(array, Tensor):
        # The compiler can trace NumPy's astype, but not the questions that flat_values asks.
        is_numpy = isinstance(array, np.ndarray)
        array = torch.from_numpy(
            array.astype(np.float64) if is_numpy else flat_values(array).copy()
        )
    flat: Tensor = array.reshape(-1)
    return flat


def is_learned(value: Any) -> bool:
    """Whether it is a tensor whose derivative may be asked for."""
    if not isinstance(value, Tensor):
        return False
    if value.requires_grad and torch.is_grad_enabled():
        return True
    unpack_dual: Any = torch.autograd.forward_ad.unpack_dual
    return not is_dynamo_compiling() and unpack_dual(value).tangent is not None


def read_once(call: Call, attributes: tuple[Any, ...]) -> tuple[Any, ...]:
    """Plain values, so that changing a tensor or a list after the call changes no gradient."""
    op = call.op
    for attribute, value in zip(op.attributes, attributes, strict=True):
        if is_learned(value):
            raise TypeError(
                f"{op.name}: {attribute.name} has no derivative, so it must be a plain number"
            )
    if is_dynamo_compiling():
        from lanefold._core.torch_compiler import constant_attributes

        return constant_attributes(op, attributes)
    values = (v.item() if isinstance(v, Tensor) and v.numel() == 1 else v for v in attributes)
    return call.native_schema().native.read_attributes(tuple(values))


def axis_list(axis: Any) -> Any:
    """PyTorch's schemas take a reduction's axes as a list, or None."""
    return axis if axis is None or isinstance(axis, (list, tuple)) else [axis]


def copy_to(name: str, out: Any, result: Tensor) -> Tensor:
    if not isinstance(out, Tensor):
        raise TypeError(f"{name}: out must be a tensor, got {type(out).__name__}")
    if out.shape != result.shape:
        raise ValueError(
            f"{name}: out must have shape {tuple(result.shape)}, got {tuple(out.shape)}"
        )
    if out.dtype != result.dtype or out.device != result.device:
        want, got = (f"{x.dtype} on {x.device}" for x in (result, out))
        raise TypeError(f"{name}: out must be {want}, got {got}")
    return out.copy_(result)
