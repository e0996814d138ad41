"""Native operators on tensors that are nothing but memory, with PyTorch's allocator and threads."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache
from typing import Any

import torch
from torch.utils.dlpack import to_dlpack  # type: ignore[attr-defined]

from lanefold import _native
from lanefold._arrays.library import Allocator
from lanefold._progress import Report
from lanefold._schema import Schema
from lanefold.torch._compat import parallel_for_address
from lanefold.torch._library import TorchLibrary

# A callable cannot be an argument of a PyTorch operator, so it travels beside the call.
progress: ContextVar[Report | None] = ContextVar("progress", default=None)
# The same for an Index, whose operators take the place of those with their names.
stand_ins: ContextVar[dict[str, Schema] | None] = ContextVar("stand_ins", default=None)
# A second pool would compete with PyTorch's workers, which spin after each of its calls.
_native.use_torch_pool(parallel_for_address())


def reporting(report: Report | None) -> AbstractContextManager[None]:
    """The next launch within it reports its progress. A compiled graph reports none."""
    return (
        nullcontext() if report is None or torch.compiler.is_dynamo_compiling() else _set_to(report)
    )


@contextmanager
def _set_to(report: Report) -> Iterator[None]:
    token = progress.set(report)
    try:
        yield
    finally:
        progress.reset(token)


@cache
def _library(name: str, device: torch.device) -> tuple[TorchLibrary, Allocator]:
    library = TorchLibrary(name, device)
    return library, library.allocator()


def launch(
    op: Schema,
    tensors: Sequence[Any],
    attributes: tuple[Any, ...],
    out: Any = None,
    dtype: str | None = None,
) -> list[Any]:
    library, allocate = _library(op.name, tensors[0].device)
    report = progress.get()
    if report is not None:
        progress.set(None)  # Or it would report to itself on any call that it makes.
    if (others := stand_ins.get()) is not None:
        stand_ins.set(None)
        op = others.get(op.name, op)
    return op.native.run(
        tuple([None if tensor is None else to_dlpack(tensor) for tensor in tensors]),
        attributes,
        None if out is None else to_dlpack(out),
        allocate,
        library.stream(),
        library.threads(),
        report,
        dtype,
    )
