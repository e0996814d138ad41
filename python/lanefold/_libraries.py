"""What lanefold needs from each array library."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

Allocator = Callable[[str, tuple[int, ...], str], tuple[Any, Any]]


class Library(ABC):
    """One call's view of an array library. Errors speak in the name of the operator `op`."""

    def __init__(self, op: str) -> None:
        self.op = op

    @abstractmethod
    def adopt(self, name: str, value: Any) -> Any:
        """`value` as one of this library's arrays, with no copy where possible."""

    @abstractmethod
    def dtype_name(self, array: Any) -> str: ...

    @abstractmethod
    def promote(self, values: dict[str, Any]) -> str:
        """The dtype that the library's own rule gives these arrays and Python numbers."""

    @abstractmethod
    def cast(self, name: str, array: Any, dtype: str) -> Any: ...

    @abstractmethod
    def export(self, array: Any) -> Any:
        """A NumPy array or a DLPack capsule over the same memory."""

    @abstractmethod
    def export_output(self, out: Any) -> Any: ...

    def allocator(self) -> Allocator | None:
        """Makes the results; without one they are NumPy arrays."""
        return None

    def wrap(self, result: Any) -> Any:
        return result

    def mark_written(self, out: Any) -> None:  # noqa: B027 (most libraries need nothing)
        """Called after `out` has been filled."""


def _without_repeats(array: Any, strides: tuple[int, ...]) -> Any:
    """One element along each broadcast axis, so that converting does not expand it."""
    return array[(*(slice(0, 1) if stride == 0 else slice(None) for stride in strides), ...)]


class NumPyLibrary(Library):
    def _refuse_masked(self, name: str, value: Any) -> None:
        if isinstance(value, np.ma.MaskedArray):
            raise TypeError(f"{self.op}: {name} is a masked array, whose mask would be lost")

    def adopt(self, name: str, value: Any) -> Any:
        self._refuse_masked(name, value)
        try:
            return np.asarray(value)
        except (TypeError, ValueError) as error:
            kind = TypeError if isinstance(error, TypeError) else ValueError
            raise kind(f"{self.op}: {name} cannot be read as an array: {error}") from error

    def dtype_name(self, array: Any) -> str:
        return str(array.dtype.name)

    def promote(self, values: dict[str, Any]) -> str:
        try:
            return str(np.result_type(*values.values()).name)
        except TypeError as error:
            names = " and ".join(values)
            raise TypeError(f"{self.op}: {names} have no common dtype: {error}") from error

    def cast(self, name: str, array: Any, dtype: str) -> Any:
        if array.dtype.name == dtype and array.dtype.isnative:
            return array
        return np.broadcast_to(_without_repeats(array, array.strides).astype(dtype), array.shape)

    def export(self, array: Any) -> Any:
        return array

    def export_output(self, out: Any) -> Any:
        self._refuse_masked("out", out)
        if not isinstance(out, np.ndarray):
            raise TypeError(f"{self.op}: out must be a NumPy array, got {type(out).__name__}")
        return out


class ArrayApiLibrary(NumPyLibrary):
    """Host arrays of any other array API library, such as JAX, by way of NumPy."""

    @staticmethod
    def owns(array: Any) -> bool:
        return hasattr(array, "__array_namespace__") and not isinstance(
            array, np.ndarray | np.generic
        )

    def __init__(self, op: str, model: Any) -> None:
        super().__init__(op)
        self._namespace = model.__array_namespace__()

    def adopt(self, name: str, value: Any) -> Any:
        if self.owns(value):
            if hasattr(value, "__dlpack_device__") and value.__dlpack_device__()[0] != 1:
                raise TypeError(f"{self.op}: {name} must be on the CPU, got {value.device}")
            if not hasattr(value, "__array__"):
                return np.from_dlpack(value)
        return super().adopt(name, value)

    def wrap(self, result: Any) -> Any:
        return self._namespace.asarray(result)


class TorchLibrary(Library):
    def __init__(self, op: str, torch: ModuleType, device: Any) -> None:
        super().__init__(op)
        self._torch = torch
        self._device = device

    def _check(self, name: str, tensor: Any) -> None:
        if tensor.requires_grad and self._torch.is_grad_enabled():
            raise TypeError(
                f"{self.op}: {name} requires a gradient, which this call would drop; detach it"
            )
        if tensor.layout != self._torch.strided or tensor.is_nested or tensor.is_quantized:
            raise TypeError(f"{self.op}: {name} must be a plain dense tensor, got {tensor.layout}")
        if tensor.device.type != "cpu":
            raise TypeError(f"{self.op}: {name} must be on the CPU, got {tensor.device}")

    def adopt(self, name: str, value: Any) -> Any:
        if isinstance(value, self._torch.Tensor):
            self._check(name, value)
            return value.detach().resolve_conj().resolve_neg()
        array = NumPyLibrary(self.op).adopt(name, value)
        # PyTorch gives lists of floats its default dtype, where NumPy gives float64.
        source = value if isinstance(value, list | tuple) else array.copy()
        try:
            return self._torch.as_tensor(source, device=self._device)
        except (TypeError, ValueError, RuntimeError) as error:
            raise TypeError(f"{self.op}: {name} cannot be read as a tensor: {error}") from error

    def dtype_name(self, array: Any) -> str:
        return str(array.dtype).removeprefix("torch.")

    def promote(self, values: dict[str, Any]) -> str:
        first, *rest = values.values()
        try:
            dtype = self._torch.result_type(first, rest[0] if rest else first)
            for value in rest[1:]:
                dtype = self._torch.result_type(self._torch.empty(1, dtype=dtype), value)
        except RuntimeError as error:
            names = " and ".join(values)
            raise TypeError(f"{self.op}: {names} have no common dtype: {error}") from error
        return str(dtype).removeprefix("torch.")

    def cast(self, name: str, array: Any, dtype: str) -> Any:
        if self.dtype_name(array) == dtype:
            return array
        compact = _without_repeats(array, array.stride())
        return compact.to(getattr(self._torch, dtype)).expand(array.shape)

    def export(self, array: Any) -> Any:
        return self._torch.utils.dlpack.to_dlpack(array)

    def export_output(self, out: Any) -> Any:
        if not isinstance(out, self._torch.Tensor):
            raise TypeError(f"{self.op}: out must be a tensor, got {type(out).__name__}")
        self._check("out", out)
        if out.is_conj() or out.is_neg():
            raise ValueError(f"{self.op}: out must not be a lazy conjugate or negative view")
        return self.export(out.detach())

    def allocator(self) -> Allocator:
        def allocate(name: str, shape: tuple[int, ...], dtype: str) -> tuple[Any, Any]:
            torch = self._torch
            try:
                tensor = torch.empty(shape, dtype=getattr(torch, dtype), device=self._device)
            except RuntimeError as error:
                raise MemoryError(f"{self.op}: cannot allocate {name} of shape {shape}") from error
            return tensor, self.export(tensor)

        return allocate

    def mark_written(self, out: Any) -> None:
        # Autograd must learn that a tensor which it may have saved has changed.
        if not out.is_inference():
            self._torch.autograd.graph.increment_version(out)
