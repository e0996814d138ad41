"""Every private PyTorch name that lanefold uses, each with a public way to do without it.

A release may drop any of them. Calls then get slower, and keep their results.
"""

import ctypes
from collections.abc import Callable, Sequence
from functools import reduce
from operator import or_
from pkgutil import resolve_name
from typing import Any

import torch
from torch.compiler import is_dynamo_compiling
from torch.overrides import has_torch_function


def _find(path: str) -> Any:
    try:
        return resolve_name(path)
    except (AttributeError, ImportError):
        return None


def _all_found(*things: Any) -> bool:
    return all(thing is not None for thing in things)


# What it takes to record one level of autograd, as PyTorch's own operators do.
SingleLevelFunction = _find("torch.autograd.function:_SingleLevelFunction")
allow_single_level = _find("torch._functorch.utils:enable_single_level_autograd_function")
below_autograd = _find("torch._C:_AutoDispatchBelowAutograd")
keys_after_autograd = _find("torch._C:_after_autograd_keyset")
is_forward_mode_enabled = _find("torch._C:_is_fwd_grad_enabled")
set_forward_mode = _find("torch.autograd.forward_ad:_set_fwd_grad_enabled")
are_transforms_active = _find("torch._C:_are_functorch_transforms_active")
_forward_ad = torch.autograd.forward_ad
RECORDS_SINGLE_LEVELS = _all_found(
    SingleLevelFunction,
    allow_single_level,
    below_autograd,
    keys_after_autograd,
    is_forward_mode_enabled,
    set_forward_mode,
    are_transforms_active,
    _find("torch.autograd.forward_ad:_current_level"),
)


def may_have_tangents() -> bool:
    return not RECORDS_SINGLE_LEVELS or _forward_ad._current_level >= 0


def may_be_transformed() -> bool:
    """Whether forward mode or one of `torch.func`'s transforms may be following the call."""
    return not RECORDS_SINGLE_LEVELS or _forward_ad._current_level >= 0 or are_transforms_active()


_keys_of_tensor = _find("torch._C:_dispatch_keys")
_keys_of_thread = _find("torch._C:_dispatch_tls_local_include_set")
_key_set = _find("torch._C:DispatchKeySet")
_PLAIN_KEYS = [
    _find(f"torch._C:DispatchKey.{name}")
    for name in (
        *("CPU", "AutogradCPU", "AutocastCPU", "CUDA", "AutogradCUDA", "AutocastCUDA"),
        *("ADInplaceOrView", "BackendSelect"),
    )
]
_READS_KEYS = RECORDS_SINGLE_LEVELS and _all_found(
    _keys_of_tensor, _keys_of_thread, _find("torch._C:DispatchKeySet.raw_repr"), *_PLAIN_KEYS
)
_OTHER_KEYS = ~reduce(or_, (_key_set(key).raw_repr() for key in _PLAIN_KEYS)) if _READS_KEYS else 0


def is_memory(tensors: Sequence[Any]) -> bool:
    """Whether a kernel may read them as they are: no view flag, wrapper, mode or tracer."""
    if not _READS_KEYS:
        return all(
            type(x).__torch_dispatch__ is torch.Tensor.__torch_dispatch__
            and not (x.is_meta or x.is_neg())
            for x in tensors
            if x is not None
        )
    keys = _keys_of_thread().raw_repr()
    for tensor in tensors:
        if tensor is not None:
            keys |= _keys_of_tensor(tensor).raw_repr()
    return not keys & _OTHER_KEYS


def is_plain(tensors: Sequence[Any]) -> bool:
    """Whether the dispatcher would add only autograd to a call on them."""
    if not _READS_KEYS or is_dynamo_compiling() or has_torch_function(tensors):
        return False
    return is_memory(tensors)


_COUNTS_VERSIONS = _find("torch:Tensor._version") is not None


def version_of(tensor: Any) -> Any:
    """How often the tensor has been changed in place, or None if that is not counted."""
    is_counted = _COUNTS_VERSIONS and (is_dynamo_compiling() or not tensor.is_inference())
    return tensor._version if is_counted else None


# Asserts a condition on symbolic numbers, even ones that are not known until the graph runs.
assert_traced: Callable[[Any], None] | None = _find("torch:_check")

# PyTorch's public function builds a Stream object, which takes as long as a launch.
current_stream: Callable[[int], int] = _find("torch._C:_cuda_getCurrentRawStream") or (
    lambda device: torch.cuda.current_stream(device).cuda_stream
)


def parallel_for_address() -> int:
    """The entry to PyTorch's thread pool, or 0."""
    # A lookup in the extension module searches the libraries that it has loaded too.
    entry = getattr(ctypes.CDLL(_find("torch._C:__file__")), "torch_parallel_for", None)
    return 0 if entry is None else ctypes.cast(entry, ctypes.c_void_p).value or 0


def cache_sharding_by_attributes(op: Any, first_attribute: int) -> bool:
    """DTensor caches a choice without regard to flags or axes. False if that cannot be changed."""
    info = _find("torch.distributed.tensor._op_schema:RuntimeSchemaInfo")
    infos = _find(
        "torch.distributed.tensor:DTensor._op_dispatcher.sharding_propagator.op_to_schema_info"
    )
    if info is None or infos is None:
        return False
    infos[op] = info(static_argnum=first_attribute)
    return True
