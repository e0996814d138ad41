"""PyTorch as one of the array libraries."""

from typing import Any

import torch
from torch.utils.dlpack import to_dlpack  # type: ignore[attr-defined]

from lanefold import _native
from lanefold._core import torch_compat
from lanefold._core.arrays.library import Allocator, Library, host_values, without_repeats

# A second pool would compete with PyTorch's workers, which spin after each of its calls.
_native.use_torch_pool(torch_compat.parallel_for_address())


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def _is_out_of_memory(error: RuntimeError) -> bool:
    """The CPU allocator's error has no class of its own."""
    return isinstance(error, torch.OutOfMemoryError) or "DefaultCPUAllocator" in str(error)


class TorchLibrary(Library):
    """`adopt` and `cast` keep a tensor's history, and `torch.compile` can trace them."""

    xp = torch

    def __init__(self, op: str, device: Any) -> None:
        super().__init__(op)
        self._device = device
        self._is_cuda = device.type == "cuda"

    def _check(self, name: str, tensor: Any) -> None:
        if tensor.layout != torch.strided or tensor.is_nested:
            kind = "a nested tensor" if tensor.is_nested else tensor.layout
            raise TypeError(f"{self.op}: {name} must be a plain dense tensor, got {kind}")
        if tensor.device.type not in ("cpu", "cuda", "meta"):
            raise TypeError(
                f"{self.op}: {name} must be on the CPU or a CUDA device, got {tensor.device}"
            )

    def adopt(self, name: str, value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            self._check(name, value)
            return value
        if type(value) is float or (type(value) in (bool, int) and abs(value) < 2**63):
            wide = torch.float64 if type(value) is float else None
            return torch.full((), value, dtype=wide, device=self._device)
        array = host_values(self.op, name, value, self._device.type == "cpu", self._device)
        # PyTorch gives lists of floats its default dtype, where NumPy gives float64.
        source = value if isinstance(value, list | tuple) else array.copy()
        try:
            return torch.as_tensor(source, device=self._device)
        except (TypeError, ValueError, RuntimeError) as error:
            raise TypeError(f"{self.op}: {name} cannot be read as a tensor: {error}") from error

    def dtype_name(self, array: Any) -> str:
        return dtype_name(array.dtype)

    def _result_type(self, *pair: Any) -> Any:
        if not torch.compiler.is_dynamo_compiling():
            return torch.result_type(*pair)
        # The compiler cannot trace result_type, but traces this product and later drops it.
        first, second = (
            x.new_empty([1] * min(x.dim(), 1)) if isinstance(x, torch.Tensor) else x for x in pair
        )
        return (first * second).dtype

    def promote(self, values: dict[str, Any]) -> str:
        tensors = [x for x in values.values() if isinstance(x, torch.Tensor)]
        if [x.dtype is tensors[0].dtype for x in tensors].count(True) == len(values):
            return self.dtype_name(tensors[0])
        # PyTorch ranks tensors with axes above those without, and those above numbers.
        first, *rest = (
            [x for x in tensors if x.dim() > 0]
            + [x for x in tensors if x.dim() == 0]
            + [x for x in values.values() if not isinstance(x, torch.Tensor)]
        )
        shape = [1] * any(x.dim() > 0 for x in tensors)
        try:
            dtype = self._result_type(first, rest[0] if rest else first)
            for value in rest[1:]:
                model = torch.empty(shape, dtype=dtype, device=self._device)
                dtype = self._result_type(model, value)
        except RuntimeError as error:
            names = " and ".join(values)
            raise TypeError(f"{self.op}: {names} have no common dtype: {error}") from error
        return dtype_name(dtype)

    def cast(self, name: str, array: Any, dtype: str) -> Any:
        if self.dtype_name(array) == dtype:
            return array
        if (
            array.requires_grad
            or torch.compiler.is_compiling()
            or torch_compat.may_be_transformed()
        ):
            # Equal values along a broadcast axis still have derivatives of their own.
            return array.to(getattr(torch, dtype))
        compact = without_repeats(array, array.stride())
        return compact.to(getattr(torch, dtype)).expand(array.shape)

    def cast_list(self, name: str, value: Any, adopted: Any, dtype: str) -> Any:
        if self.dtype_name(adopted) == dtype:
            return adopted
        return torch.as_tensor(value, dtype=getattr(torch, dtype), device=self._device)

    def settled(self, dtype: str) -> str:
        kind, is_narrow = self._device.type, dtype.endswith("float16")
        return (
            "float32" if is_narrow and kind != "meta" and torch.is_autocast_enabled(kind) else dtype
        )

    def placed(self, values: Any, dtype: str) -> Any:
        if not isinstance(values, torch.Tensor):
            values = torch.tensor(values, dtype=torch.float64)
        return values.to(self._device, getattr(torch, dtype))

    def arange(self, count: int) -> Any:
        return torch.arange(count, device=self._device)

    def moveaxis(self, array: Any, source: int, destination: int) -> Any:
        return array.movedim(source, destination)  # vmap has no rule for its alias.

    def export(self, array: Any) -> Any:
        if array.is_meta:
            raise TypeError(f"{self.op}: a plan needs tensors on the CPU or CUDA, got meta")
        return to_dlpack(array.resolve_conj().resolve_neg())

    def export_output(self, out: Any) -> Any:
        if not isinstance(out, torch.Tensor):
            raise TypeError(f"{self.op}: out must be a tensor, got {type(out).__name__}")
        self._check("out", out)
        if out.is_conj() or out.is_neg():
            raise ValueError(f"{self.op}: out must not be a lazy conjugate or negative view")
        return self.export(out)

    def allocator(self) -> Allocator:
        def allocate(name: str, shape: tuple[int, ...], dtype: str) -> tuple[Any, Any]:
            try:
                # PyTorch reads separate extents faster than a tuple of them.
                tensor = torch.empty(
                    *shape or [()], dtype=getattr(torch, dtype), device=self._device
                )
            except RuntimeError as error:
                if not _is_out_of_memory(error):
                    raise
                raise MemoryError(f"{self.op}: cannot allocate {name} of shape {shape}") from error
            return tensor, to_dlpack(tensor)

        return allocate

    def stream(self) -> int:
        return torch_compat.current_stream(self._device.index) if self._is_cuda else 0

    def threads(self) -> int:
        return int(torch.get_num_threads())

    def mark_written(self, out: Any) -> None:
        # Autograd must learn that a tensor which it may have saved has changed.
        if not out.is_inference():
            torch.autograd.graph.increment_version(out)
