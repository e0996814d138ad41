"""What a call needs from an array library. NumPy's answers are the defaults."""

import warnings
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from lanefold._core.arrays import tables
from lanefold._core.arrays.kinds import is_lazy

Allocator = Callable[[str, tuple[int, ...], str], tuple[Any, Any]]
# NumPy takes microseconds to spell a name.
_name_of = lru_cache(lambda dtype: str(dtype.name))


class Library:
    """One call's view of an array library. Errors speak in the name of the operator `op`."""

    # The module of its functions, for those that all libraries have with the same arguments.
    xp: Any = np

    def __init__(self, op: str) -> None:
        self.op = op

    def _refuse_masked(self, name: str, value: Any) -> None:
        if isinstance(value, np.ma.MaskedArray):
            raise TypeError(f"{self.op}: {name} is a masked array, whose mask would be lost")

    def adopt(self, name: str, value: Any) -> Any:
        """`value` as one of this library's arrays, with no copy where possible."""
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
        return _name_of(array.dtype)

    def promote(self, values: dict[str, Any]) -> str:
        """The dtype that the library's own rule gives these arrays and Python numbers."""
        # NumPy would hand the question to CuPy or Dask, so their arrays go by their dtypes.
        kinds = [x if type(x) is np.ndarray else getattr(x, "dtype", x) for x in values.values()]
        try:
            return _name_of(np.result_type(*kinds))
        except TypeError as error:
            names = " and ".join(values)
            raise TypeError(f"{self.op}: {names} have no common dtype: {error}") from error

    def cast(self, name: str, array: Any, dtype: str) -> Any:
        if _name_of(array.dtype) == dtype and array.dtype.isnative:
            return array
        return np.broadcast_to(without_repeats(array, array.strides).astype(dtype), array.shape)

    def cast_list(self, name: str, value: Any, adopted: Any, dtype: str) -> Any:
        """For a library that may have rounded the list's numbers as it adopted them."""
        return self.cast(name, adopted, dtype)

    def settled(self, dtype: str) -> str:
        """The dtype of the results of a call whose inputs promote to this one."""
        return dtype

    def placed(self, values: Any, dtype: str) -> Any:
        """NumPy's array, or one of this library, in that dtype and on the call's device."""
        return np.asarray(values, dtype)

    def arange(self, count: int) -> Any:
        return np.arange(count, dtype=np.int64)

    def moveaxis(self, array: Any, source: int, destination: int) -> Any:
        return self.xp.moveaxis(array, source, destination)

    def export(self, array: Any) -> Any:
        """A NumPy array or a DLPack capsule over the same memory."""
        return array

    def export_output(self, out: Any) -> Any:
        self._refuse_masked("out", out)
        if not isinstance(out, np.ndarray):
            raise TypeError(f"{self.op}: out must be a NumPy array, got {type(out).__name__}")
        return out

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

    def mark_written(self, out: Any) -> None:
        """Called after `out` has been filled."""


def without_repeats(array: Any, strides: tuple[int, ...]) -> Any:
    """One element along each broadcast axis, so that converting does not expand it."""
    return array[(*(slice(0, 1) if stride == 0 else slice(None) for stride in strides), ...)]


def host_array(array: Any) -> Any:
    """The values of any library's array, in NumPy. A tensor's 16-bit floats become float32."""
    if hasattr(array, "detach"):
        array = array.detach().cpu()
        array = array.float() if array.is_floating_point() and array.dtype.itemsize <= 2 else array
    elif hasattr(array, "__cuda_array_interface__"):
        array = array.get()
    return np.asarray(array)


def flat_values(array: Any) -> Any:
    """The same, flat and as float64."""
    return np.asarray(host_array(array), np.float64).ravel()


def host_values(op: str, name: str, value: Any, is_host: bool, device: Any) -> Any:
    """Numbers and lists follow the other arrays to their device. Arrays are never moved unasked."""
    if not is_host and hasattr(value, "__dlpack__"):
        kind = f"{type(value).__module__}.{type(value).__name__}"
        raise TypeError(f"{op}: {name} must be of the same library and on {device}, got a {kind}")
    return Library(op).adopt(name, value)
