"""Brings arrays as people hold them to one library and one dtype."""

import sys
from collections.abc import Sequence
from typing import Any

from lanefold._core.arrays import sparse, tables
from lanefold._core.arrays.array_api import ArrayApiLibrary
from lanefold._core.arrays.cupy import CuPyLibrary
from lanefold._core.arrays.kinds import is_lazy, is_sparse, needs_xla
from lanefold._core.arrays.library import Library
from lanefold._core.schema import Operand, Schema

_INTEGER_KINDS = ("int", "uint", "bool")
# For an input with a dtype of its own: the kinds that may be converted to it, and those in words.
_FIXED = {
    "int64": (("int", "uint"), "be int64, or another integer dtype"),
    "float64": (("int", "uint", "float", "bfloat"), "hold real numbers"),
    "bool": (_INTEGER_KINDS, "hold flags"),
}
# The distances that a backward call may be given. They only save work, so they are left out if
# they have another dtype than the call, and with it other digits.
_EARLIER_RESULT = "dist"
# As one `r` is, these are rounded to the call's dtype, and have no say in it.
_RADII = "radii"


def library_of(op: str, arrays: Sequence[Any]) -> Library:
    # A tensor can exist only if its library is loaded, so none is ever imported here.
    torch = sys.modules.get("torch")
    cupy = sys.modules.get("cupy")
    for array in arrays:
        if torch is not None and isinstance(array, torch.Tensor):
            from lanefold._core.arrays.torch import TorchLibrary

            return TorchLibrary(op, array.device)
        if cupy is not None and isinstance(array, cupy.ndarray):
            return CuPyLibrary(op, cupy, array.device)
    for array in arrays if op in sparse.OPERATORS else ():
        if is_sparse(array) or isinstance(array, sparse.SparseRows):
            return sparse.SparseLibrary(op)
    for array in arrays:
        if ArrayApiLibrary.owns(array):
            return ArrayApiLibrary(op, array)
    return Library(op)


def with_shape(op: str, name: str, value: Any, others: Sequence[Any]) -> Any:
    """`value` as an array. A Dask array or a traced one is left as it is, for its front end."""
    if is_lazy(value) or needs_xla(value):
        return value
    return library_of(op, [value, *others]).adopt(name, value)


def _check_dtype(op: Schema, name: str, dtype: str) -> None:
    if name == "bias" and dtype == "bool":
        raise TypeError(
            f"{op.name}: bias must hold numbers, got bool; to mask a point give it a bias of -inf, "
            "as in where(keep, 0, -inf)"
        )
    if dtype not in op.dtypes and not dtype.startswith(_INTEGER_KINDS):
        *others, last = op.dtypes
        raise TypeError(f"{op.name}: {name} must be {', '.join(others)} or {last}, got {dtype}")


def _check_fixed(op: str, operand: Operand, dtype: str) -> None:
    kinds, wanted = _FIXED[str(operand.dtype)]
    if not dtype.startswith(kinds):
        raise TypeError(f"{op}: {operand.name} must {wanted}, got {dtype}")


def convert(
    op: Schema, inputs: tuple[Any, ...], out: Any
) -> tuple[Library, tuple[Any, ...], Any, str]:
    """The library of the results, and the inputs, `out` and dtype as the native call takes them."""
    library = library_of(op.name, [*inputs, out])
    arrays, dtype = unify(op, library, inputs)
    operands = tuple(None if x is None else library.export(x) for x in arrays)
    return library, operands, None if out is None else library.export_output(out), dtype


def unify(op: Schema, library: Library, inputs: tuple[Any, ...]) -> tuple[tuple[Any, ...], str]:
    """The inputs as the library's arrays, and the call's dtype.

    They have that dtype, except for those that the operator converts as it reads them.
    """
    arrays: dict[str, Any] = {}
    required = []
    given = {operand.name: value for operand, value in zip(op.inputs, inputs, strict=True)}
    if any([hasattr(x, "to_numpy") for x in inputs]):  # noqa: C419
        labels = {name: tables.columns_of(x) for name, x in given.items()}
        tables.refuse_other_order(
            op.name, labels | {"lengthscale": tables.entries_of(given.get("lengthscales"))}
        )
    for operand in op.inputs:
        name, value = operand.name, given[operand.name]
        if value is None and operand.optional:
            continue
        arrays[name] = library.adopt(name, value)
        if operand.dtype:
            _check_fixed(op.name, operand, library.dtype_name(arrays[name]))
            continue
        _check_dtype(op, name, library.dtype_name(arrays[name]))
        if name not in (_EARLIER_RESULT, _RADII) or not operand.optional:
            required.append(name)

    # Python's own numbers go in as they came, because they promote more weakly than arrays.
    dtype = library.promote(
        {n: given[n] if type(given[n]) in (bool, int, float) else arrays[n] for n in required}
    )
    if dtype.startswith(_INTEGER_KINDS) and "int64" not in op.dtypes:
        dtype = "float64"

    operands: list[Any] = []
    for operand in op.inputs:
        name, array = operand.name, arrays.get(operand.name)
        keeps_integers = (
            operand.converts and array is not None and "int" in library.dtype_name(array)
        )
        if array is None:
            operands.append(None)
        elif name == _RADII:
            operands.append(_rounded_radii(library, given[name], array, dtype))
        elif isinstance(given[name], (list, tuple)) and name in required and not keeps_integers:
            operands.append(library.cast_list(name, given[name], array, dtype))
        elif operand.converts and array.ndim > 0:
            operands.append(library.cast(name, array, library.dtype_name(array)))  # Byte order.
        elif name in required or operand.dtype or library.dtype_name(array) == dtype:
            operands.append(library.cast(name, array, operand.dtype or dtype))
        else:
            _check_same_shape(op.name, name, array, arrays[required[0]])
            operands.append(None)
    return tuple(operands), dtype


def _rounded_radii(library: Library, given: Any, array: Any, dtype: str) -> Any:
    if isinstance(given, (list, tuple)):
        return library.cast_list("r", given, array, dtype)
    return library.cast("r", array, dtype)


def _check_same_shape(op: str, name: str, array: Any, model: Any) -> None:
    if tuple(array.shape) != tuple(model.shape):
        raise ValueError(
            f"{op}: {name} must have shape {tuple(model.shape)}, got {tuple(array.shape)}"
        )
