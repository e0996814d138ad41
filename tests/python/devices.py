"""Runs calls on host arrays on a CUDA device or its emulator, in the same layout and aliasing."""

import ctypes
import math
from dataclasses import dataclass

import numpy as np
from dlpack import Tensor

from lanefold import _dispatch
from lanefold._core import host
from lanefold._core.arrays.convert import convert, library_of
from lanefold._core.prepared import native_arguments

POISON = 0xFF  # NaN in every floating-point type.


def host_bytes(address, size):
    return np.frombuffer((ctypes.c_uint8 * size).from_address(address), np.uint8)


class CardMemory:
    """Bytes on the card, between guards that show a stray write."""

    GUARD = 512

    def __init__(self, size, content=None, skew=0):
        import torch

        self._inside = slice(self.GUARD + skew, self.GUARD + skew + size)
        total = self._inside.stop + self.GUARD
        if content is None and size > 2**20:
            try:
                self._tensor = torch.full((total,), POISON, dtype=torch.uint8, device="cuda")
            except torch.OutOfMemoryError as error:
                raise MemoryError from error
        else:
            staged = np.full(total, POISON, np.uint8)
            if content is not None:
                staged[self._inside] = content
            self._tensor = torch.from_numpy(staged).cuda()
        self.address = self._tensor.data_ptr() + self._inside.start

    def read(self):
        whole = self._tensor.cpu().numpy()
        guards = whole[: self._inside.start], whole[self._inside.stop :]
        assert all((guard == POISON).all() for guard in guards), "written outside a tensor"
        return whole[self._inside]


@dataclass
class _Span:
    """Host memory that one or more operands share."""

    start: int
    stop: int
    written: bool = False
    memory: object = None


def _spans(tensors, out):
    spans = []
    for tensor in sorted(tensors, key=Tensor.bounds):
        start, stop = tensor.bounds()
        if spans and start < spans[-1].stop:
            spans[-1].stop = max(spans[-1].stop, stop)
        else:
            spans.append(_Span(start, stop))
        spans[-1].written |= tensor is out
    return spans


def _is_legal(array):
    """CUDA refuses the rest by design."""
    strides = [s for s, n in zip(array.strides, array.shape, strict=True) if n > 1]
    return all(value % array.itemsize == 0 for value in [array.ctypes.data, *strides])


def _legal(native, operands, attributes, output, dtype):
    """Return the operands and the output as ones that DLPack can describe."""
    given = [*operands, output]
    odd = [isinstance(a, np.ndarray) and not _is_legal(a) for a in given]
    if odd[-1] or (
        isinstance(output, np.ndarray)
        and not (output.flags.writeable and output.dtype.isnative and output.dtype.kind in "iufcV")
    ):
        native.explain(operands, attributes, output, dtype)  # A copy would hide these faults.
    return [a.copy() if copy else a for a, copy in zip(given, odd, strict=True)]


def _describe(operands):
    return [None if a is None else Tensor.of(a) for a in operands]


def _on_host(library):
    device = getattr(library, "_device", None)
    return device is None or getattr(device, "type", None) == "cpu"


class Device:
    """`memory` makes the device's bytes, as CardMemory does."""

    def __init__(self, memory):
        self._memory = memory
        self._front_end_of = _dispatch.front_end_of
        self._run, self._plan = host.run_converted, host.plan_converted

    def take_over(self, monkeypatch):
        monkeypatch.setattr(_dispatch, "front_end_of", self.front_end_of)
        # Small calls on the host would take a short cut past the front ends.
        monkeypatch.setattr(_dispatch, "is_tensor", lambda x: getattr(x, "is_cuda", False))
        monkeypatch.setattr(host, "run_plain", lambda *arguments: None)
        monkeypatch.setattr(host, "run_converted", self.run)
        monkeypatch.setattr(host, "plan_converted", self.plan)

    def front_end_of(self, call):
        """A built-in operator moves the tensors that are on the host too."""
        is_built_in = call.formula is None and call.index is None
        if is_built_in and _on_host(library_of(call.op.name, [*call.inputs, call.out])):
            return host
        return self._front_end_of(call)

    def plan(self, call):
        library, operands, output, dtype = convert(call.op, call.arrays, call.out)
        if not _on_host(library):
            return self._plan(call)
        native = call.op.native
        _, attributes = native_arguments(operands, call.attributes, call.index)
        tensors = _describe(_legal(native, operands, attributes, output, dtype))
        *capsules, out = (t and t.on_cuda(t.address) for t in tensors)
        return native.explain(tuple(capsules), attributes, out, dtype)

    def run(self, call):
        op, out = call.op, call.out
        library, operands, output, dtype = convert(op, call.arrays, out)
        if not _on_host(library):
            return self._run(call)
        native, attributes = op.native, native_arguments(operands, call.attributes, call.index)[1]
        legal = _legal(native, operands, attributes, output, dtype)
        tensors = _describe(legal)
        spans = _spans([t for t in tensors if t and t.count], tensors[-1])
        for span in spans:
            size = span.stop - span.start
            span.memory = self._memory(size, host_bytes(span.start, size), span.start % 16)

        def move(tensor):
            if tensor.count == 0:
                return tensor.on_cuda(0)
            span = next(s for s in spans if s.start <= tensor.address < s.stop)
            return tensor.on_cuda(span.memory.address + tensor.address - span.start)

        made = []

        def allocate(name, shape, dtype):
            tensor = Tensor.contiguous(shape, dtype)
            try:
                memory = self._memory(math.prod(shape) * tensor.itemsize)
            except MemoryError:
                raise MemoryError(f"{op.name}: cannot allocate {name} of shape {shape}") from None
            made.append(tensor)
            return (name, tensor, memory), tensor.on_cuda(memory.address)

        *capsules, target = (t and move(t) for t in tensors)
        results = native.run(
            tuple(capsules), attributes, target, allocate, 0, progress=call.progress, dtype=dtype
        )
        for span in spans:
            own = host_bytes(span.start, span.stop - span.start)
            if span.written:
                own[...] = span.memory.read()
            else:
                assert np.array_equal(own, span.memory.read()), "an input was written"
        if out is None:
            return [r and _to_host(library, *r) for r in results]
        if legal[-1] is not output:
            output[...] = legal[-1]
        library.mark_written(out)
        return [out]


def _to_host(library, name, tensor, memory):
    if allocate := library.allocator():
        result, exported = allocate(name, tensor.shape, tensor.dtype)
    else:
        result = exported = np.empty(tensor.shape, tensor.dtype)
    if tensor.count:
        host_bytes(Tensor.of(exported).address, tensor.count * tensor.itemsize)[...] = memory.read()
    return library.wrap(result[()] if result is exported and not tensor.shape else result)
