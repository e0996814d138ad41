"""CuPy, which is passed in rather than imported."""

from types import ModuleType
from typing import Any

from lanefold._core.arrays.library import Allocator, Library, host_values, without_repeats


class CuPyLibrary(Library):
    def __init__(self, op: str, cupy: ModuleType, device: Any) -> None:
        super().__init__(op)
        self.xp = self._cupy = cupy
        self._device = device
        with device:
            self._stream = int(cupy.cuda.get_current_stream().ptr)

    def adopt(self, name: str, value: Any) -> Any:
        if isinstance(value, self._cupy.ndarray):
            return value
        array = host_values(self.op, name, value, False, f"cuda:{self._device.id}")
        with self._device:
            return self._cupy.asarray(array)

    def cast(self, name: str, array: Any, dtype: str) -> Any:
        if array.dtype.name == dtype:
            return array
        with array.device:
            compact = without_repeats(array, array.strides).astype(dtype)
            return self._cupy.broadcast_to(compact, array.shape)

    def placed(self, values: Any, dtype: str) -> Any:
        with self._device:
            return self._cupy.asarray(values, dtype)

    def arange(self, count: int) -> Any:
        with self._device:
            return self._cupy.arange(count, dtype="int64")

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
