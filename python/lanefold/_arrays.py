"""Brings arrays as people hold them to one library and one dtype."""

import sys
from typing import Any, Protocol

from lanefold import _native
from lanefold._libraries import ArrayApiLibrary, CuPyLibrary, Library, NumPyLibrary

_INTEGER_KINDS = ("int", "uint", "bool")
# An optional input that only saves work. In another dtype it has other digits, and is left out.
_EARLIER_RESULT = "dist"


class Schema(Protocol):
    """What conversion reads of an operator."""

    @property
    def name(self) -> str: ...
    @property
    def inputs(self) -> list[str]: ...
    @property
    def optional(self) -> list[bool]: ...
    @property
    def converts(self) -> list[bool]: ...
    @property
    def dtypes(self) -> list[str]: ...
    @property
    def own_dtypes(self) -> list[str | None]: ...


def _library_of(op: str, arrays: list[Any]) -> Library:
    # A tensor can exist only if its library is loaded, so none is ever imported here.
    torch = sys.modules.get("torch")
    cupy = sys.modules.get("cupy")
    for array in arrays:
        if torch is not None and isinstance(array, torch.Tensor):
            from lanefold.torch._library import TorchLibrary

            return TorchLibrary(op, array.device)
        if cupy is not None and isinstance(array, cupy.ndarray):
            return CuPyLibrary(op, cupy, array.device)
    for array in arrays:
        if ArrayApiLibrary.owns(array):
            return ArrayApiLibrary(op, array)
    return NumPyLibrary(op)


def _check_dtype(op: Schema, name: str, dtype: str) -> None:
    if name == "bias" and dtype == "bool":
        raise TypeError(
            f"{op.name}: bias must hold numbers, got bool; to mask a point give it a bias of -inf, "
            "as in where(keep, 0, -inf)"
        )
    if dtype not in op.dtypes and not dtype.startswith(_INTEGER_KINDS):
        *others, last = op.dtypes
        raise TypeError(f"{op.name}: {name} must be {', '.join(others)} or {last}, got {dtype}")


def _check_integers(op: str, name: str, dtype: str) -> None:
    if not dtype.startswith(("int", "uint")):
        raise TypeError(f"{op}: {name} must be int64, or another integer dtype, got {dtype}")


def convert(
    op: _native.Operator, inputs: tuple[Any, ...], out: Any
) -> tuple[Library, tuple[Any, ...], Any, str]:
    """The library of the results, and the inputs, `out` and dtype as the native call takes them."""
    library = _library_of(op.name, [*inputs, out])
    arrays, dtype = unify(op, library, inputs)
    operands = tuple(None if x is None else library.export(x) for x in arrays)
    return library, operands, None if out is None else library.export_output(out), dtype


def unify(op: Schema, library: Library, inputs: tuple[Any, ...]) -> tuple[tuple[Any, ...], str]:
    """The inputs as the library's arrays, and the call's dtype.

    They have that dtype, except for those that the operator converts as it reads them.
    """
    arrays: dict[str, Any] = {}
    required = []
    own_dtypes = dict(zip(op.inputs, op.own_dtypes, strict=True))
    for name, optional, value in zip(op.inputs, op.optional, inputs, strict=True):
        if value is None and optional:
            continue
        arrays[name] = library.adopt(name, value)
        if own_dtypes[name]:
            _check_integers(op.name, name, library.dtype_name(arrays[name]))
            continue
        _check_dtype(op, name, library.dtype_name(arrays[name]))
        if name != _EARLIER_RESULT or not optional:
            required.append(name)

    # Python's own numbers go in as they came, because they promote more weakly than arrays.
    given = dict(zip(op.inputs, inputs, strict=True))
    dtype = library.promote(
        {n: given[n] if type(given[n]) in (bool, int, float) else arrays[n] for n in required}
    )
    if dtype.startswith(_INTEGER_KINDS) and "int64" not in op.dtypes:
        dtype = "float64"

    operands: list[Any] = []
    for name, converts in zip(op.inputs, op.converts, strict=True):
        array = arrays.get(name)
        if array is None:
            operands.append(None)
        elif isinstance(given[name], (list, tuple)) and name in required:
            operands.append(library.cast_list(name, given[name], array, dtype))
        elif converts and array.ndim > 0:
            operands.append(library.cast(name, array, library.dtype_name(array)))  # Byte order.
        elif name in required or own_dtypes[name] or library.dtype_name(array) == dtype:
            operands.append(library.cast(name, array, own_dtypes[name] or dtype))
        else:
            _check_same_shape(op.name, name, array, arrays[required[0]])
            operands.append(None)
    return tuple(operands), dtype


def _check_same_shape(op: str, name: str, array: Any, model: Any) -> None:
    if tuple(array.shape) != tuple(model.shape):
        raise ValueError(
            f"{op}: {name} must have shape {tuple(model.shape)}, got {tuple(array.shape)}"
        )
