"""NumPy, and whatever it can read."""

import warnings
from typing import Any

import numpy as np

from lanefold._arrays import tables
from lanefold._arrays.deferred import is_lazy
from lanefold._arrays.library import Library, without_repeats


class NumPyLibrary(Library):
    def _refuse_masked(self, name: str, value: Any) -> None:
        if isinstance(value, np.ma.MaskedArray):
            raise TypeError(f"{self.op}: {name} is a masked array, whose mask would be lost")

    def adopt(self, name: str, value: Any) -> Any:
        self._refuse_masked(name, value)
        tables.refuse_sparse(self.op, name, value)
        if is_lazy(value):
            warnings.warn(
                f"{self.op}: the Dask array {name} is loaded whole; pass {name}.compute() if that "
                "is what you want",
                stacklevel=1,
            )
        # One dtype for all columns is the quick case, and needs no copy.
        if tables.is_frame(value) and not tables.has_one_plain_dtype(value):
            return tables.frame_values(self.op, name, value)
        try:
            array = tables.as_numbers(np.asarray(value))
        except (TypeError, ValueError) as error:
            kind = TypeError if isinstance(error, TypeError) else ValueError
            raise kind(f"{self.op}: {name} cannot be read as an array: {error}") from error
        if array.dtype.kind == "O":
            raise tables.objects_error(self.op, name, value, array)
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

    def repeated(self, row: Any, count: int) -> Any:
        return np.broadcast_to(row, (count, len(row)))

    def export(self, array: Any) -> Any:
        return array

    def export_output(self, out: Any) -> Any:
        self._refuse_masked("out", out)
        if not isinstance(out, np.ndarray):
            raise TypeError(f"{self.op}: out must be a NumPy array, got {type(out).__name__}")
        return out


def host_values(op: str, name: str, value: Any, is_host: bool, device: Any) -> Any:
    """Numbers and lists follow the other arrays to their device. Arrays are never moved unasked."""
    if not is_host and hasattr(value, "__dlpack__"):
        kind = f"{type(value).__module__}.{type(value).__name__}"
        raise TypeError(f"{op}: {name} must be of the same library and on {device}, got a {kind}")
    return NumPyLibrary(op).adopt(name, value)
