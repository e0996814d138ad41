"""Host arrays of any other array API library, such as JAX, by way of NumPy."""

from typing import Any

import numpy as np

from lanefold._core.arrays import tables
from lanefold._core.arrays.kinds import needs_xla
from lanefold._core.arrays.library import Library


class ArrayApiLibrary(Library):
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
        tables.refuse_sparse(self.op, name, value)
        if needs_xla(value):
            raise TypeError(
                f"{self.op}: {name} must be on the CPU and have values, which under JAX's "
                "transformations it has not; Index and explain work only outside them"
            )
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
        is_in_place = getattr(array, "device", None) == self._device
        return array if is_in_place else array.to_device(self._device)
