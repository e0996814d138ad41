"""Native operators on tensors that are nothing but memory, with PyTorch's allocator and threads."""

from collections.abc import Sequence
from contextvars import ContextVar
from functools import cache
from typing import Any

import torch
from torch.utils.dlpack import to_dlpack  # type: ignore[attr-defined]

from lanefold._core.arrays.library import Allocator
from lanefold._core.arrays.torch import TorchLibrary, dtype_name
from lanefold._core.prepared import PreparedPoints, native_arguments
from lanefold._core.progress import Report
from lanefold._core.schema import Schema

# A callable cannot be an argument of a PyTorch operator, so it travels beside the call.
progress: ContextVar[Report | None] = ContextVar("progress", default=None)
_known_name = cache(dtype_name)


@cache
def _library(name: str, device: torch.device) -> tuple[TorchLibrary, Allocator]:
    library = TorchLibrary(name, device)
    return library, library.allocator()


def launch(
    op: Schema,
    tensors: Sequence[Any],
    attributes: tuple[Any, ...],
    dtype: torch.dtype | None = None,
    index: PreparedPoints | None = None,
    out: Any = None,
) -> list[Any]:
    """The inputs are converted to `dtype` as they are read. `index` holds the points of `x2`."""
    library, allocate = _library(op.name, tensors[0].device)
    report = progress.get()
    if report is not None:
        progress.set(None)  # Or a call that the callback makes would report to that callback.
    operands = tuple([None if tensor is None else to_dlpack(tensor) for tensor in tensors])
    operands, attributes = native_arguments(operands, attributes, index)
    return op.native.run(
        operands,
        attributes,
        None if out is None else to_dlpack(out),
        allocate,
        library.stream(),
        library.threads(),
        report,
        None if dtype is None else _known_name(dtype),
    )
