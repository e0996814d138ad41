"""What lanefold needs from each array library."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from lanefold import _tables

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

    def cast_list(self, name: str, value: Any, adopted: Any, dtype: str) -> Any:
        """For a library that may have rounded the list's numbers as it adopted them."""
        return self.cast(name, adopted, dtype)

    @abstractmethod
    def export(self, array: Any) -> Any:
        """A NumPy array or a DLPack capsule over the same memory."""

    @abstractmethod
    def export_output(self, out: Any) -> Any: ...

    def allocator(self) -> Allocator | None:
        """Makes the results; without one they are NumPy arrays."""
        return None

    def stream(self) -> int:
        """The library's current CUDA stream on the arrays' device, on which the work is queued."""
        return 0

    def threads(self) -> int:
        """The threads of the library's own pool, or 0 for lanefold's setting and pool."""
        return 0

    def wrap(self, result: Any) -> Any:
        return result

    def mark_written(self, out: Any) -> None:  # noqa: B027 (most libraries need nothing)
        """Called after `out` has been filled."""


def without_repeats(array: Any, strides: tuple[int, ...]) -> Any:
    """One element along each broadcast axis, so that converting does not expand it."""
    return array[(*(slice(0, 1) if stride == 0 else slice(None) for stride in strides), ...)]


class NumPyLibrary(Library):
    def _refuse_masked(self, name: str, value: Any) -> None:
        if isinstance(value, np.ma.MaskedArray):
            raise TypeError(f"{self.op}: {name} is a masked array, whose mask would be lost")

    def adopt(self, name: str, value: Any) -> Any:
        self._refuse_masked(name, value)
        _tables.refuse_sparse(self.op, name, value)
        # One dtype for all columns is the quick case, and needs no copy.
        if _tables.is_frame(value) and not _tables.has_one_plain_dtype(value):
            return _tables.frame_values(self.op, name, value)
        try:
            array = np.asarray(value)
        except (TypeError, ValueError) as error:
            kind = TypeError if isinstance(error, TypeError) else ValueError
            raise kind(f"{self.op}: {name} cannot be read as an array: {error}") from error
        if array.dtype.kind == "O":
            raise _tables.objects_error(self.op, name, value, array)
        return array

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
        return np.broadcast_to(without_repeats(array, array.strides).astype(dtype), array.shape)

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
        self._device = getattr(model, "device", None)

    def _device_kind(self, name: str, value: Any) -> int:
        try:
            return int(value.__dlpack_device__()[0])
        except BufferError as error:
            raise TypeError(f"{self.op}: {name} must be on one device: {error}") from error

    def adopt(self, name: str, value: Any) -> Any:
        _tables.refuse_sparse(self.op, name, value)
        if self.owns(value):
            if hasattr(value, "__dlpack_device__") and self._device_kind(name, value) != 1:
                raise TypeError(
                    f"{self.op}: {name} must be on the CPU, or a PyTorch or CuPy array, "
                    f"got one on {value.device}"
                )
            if not hasattr(value, "__array__"):
                return np.from_dlpack(value)
        return super().adopt(name, value)

    def wrap(self, result: Any) -> Any:
        array = self._namespace.asarray(result)
        # JAX holds only 32 bits unless it is told otherwise, and drops the rest in silence.
        if result.dtype.kind in "iu":
            held = self._namespace.iinfo(array.dtype)
            if held.bits < 8 * result.itemsize and np.any(
                (result < held.min) | (result > held.max)
            ):
                raise ValueError(
                    f"{self.op}: the result needs {result.dtype}, and {self._namespace.__name__} "
                    f"would narrow it to {array.dtype}; enable its 64-bit types"
                )
        return (
            array
            if getattr(array, "device", None) == self._device
            else array.to_device(self._device)
        )


def host_values(op: str, name: str, value: Any, is_host: bool, device: Any) -> Any:
    """Numbers and lists follow the other arrays to their device. Arrays are never moved unasked."""
    if not is_host and hasattr(value, "__dlpack__"):
        kind = f"{type(value).__module__}.{type(value).__name__}"
        raise TypeError(f"{op}: {name} must be of the same library and on {device}, got a {kind}")
    return NumPyLibrary(op).adopt(name, value)


class CuPyLibrary(NumPyLibrary):
    def __init__(self, op: str, cupy: ModuleType, device: Any) -> None:
        super().__init__(op)
        self._cupy = cupy
        self._device = device
        with device:
            self._stream = int(cupy.cuda.get_current_stream().ptr)

    def adopt(self, name: str, value: Any) -> Any:
        if isinstance(value, self._cupy.ndarray):
            return value
        array = host_values(self.op, name, value, False, f"cuda:{self._device.id}")
        with self._device:
            return self._cupy.asarray(array)

    def promote(self, values: dict[str, Any]) -> str:
        return super().promote({name: getattr(v, "dtype", v) for name, v in values.items()})

    def cast(self, name: str, array: Any, dtype: str) -> Any:
        if array.dtype.name == dtype:
            return array
        with array.device:
            compact = without_repeats(array, array.strides).astype(dtype)
            return self._cupy.broadcast_to(compact, array.shape)

    def export(self, array: Any) -> Any:
        # DLPack writes the default stream as 1.
        with array.device:
            return array.__dlpack__(stream=self._stream or 1)

    def export_output(self, out: Any) -> Any:
        if not isinstance(out, self._cupy.ndarray):
            raise TypeError(f"{self.op}: out must be a CuPy array, got {type(out).__name__}")
        return self.export(out)

    def allocator(self) -> Allocator:
        def allocate(name: str, shape: tuple[int, ...], dtype: str) -> tuple[Any, Any]:
            try:
                with self._device:
                    array = self._cupy.empty(shape, dtype)
            except MemoryError as error:
                raise MemoryError(f"{self.op}: cannot allocate {name} of shape {shape}") from error
            return array, self.export(array)

        return allocate

    def stream(self) -> int:
        return self._stream
