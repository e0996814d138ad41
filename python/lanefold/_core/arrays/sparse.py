"""SciPy's sparse arrays and matrices as operands. Beside one, dense points become sparse too."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from lanefold import _native
from lanefold._core.arrays.kinds import is_sparse
from lanefold._core.arrays.library import Library
from lanefold._core.schema import SCHEMAS

_INPUTS = [(op.name, x.name) for op in SCHEMAS.values() for x in op.inputs if x.takes_sparse]
OPERATORS = {"Index", *(op for op, _ in _INPUTS)}
_POINTS = {"points", *(name for _, name in _INPUTS)}


@dataclass(frozen=True)
class SparseRows:
    """A checked copy, which C++ holds."""

    native: _native.Index
    shape: tuple[int, int]
    dtype: Any
    ndim = 2


def checked_csr(op: str, name: str, matrix: Any) -> Any:
    """SciPy reads through index arrays with no check, so new objects check them first."""
    if matrix.ndim != 2:
        raise ValueError(f"{op}: the sparse {name} must have 2 dimensions, got {matrix.shape}")
    try:
        if matrix.format in ("dok", "lil", "dia"):
            matrix = matrix.tocsr()
        if matrix.format == "coo":
            return type(matrix)((matrix.data, (matrix.row, matrix.col)), matrix.shape).tocsr()
        same = type(matrix)((matrix.data, matrix.indices, matrix.indptr), matrix.shape)
        same.check_format()
        if (np.diff(same.indptr) < 0).any():  # SciPy looks only if there are entries.
            raise ValueError("indptr must not fall")
        return same.tocsr()
    except ValueError as error:
        raise ValueError(f"{op}: the sparse {name} is broken: {error}") from None


def _floats(op: str, name: str, values: Any) -> Any:
    if values.dtype.kind not in "fiub" or values.dtype.itemsize > 8:
        raise TypeError(f"{op}: {name} must hold float32, float64 or integers, got {values.dtype}")
    if (
        values.dtype.kind in "iu"
        and max(-int(values.min(initial=0)), values.max(initial=0)) > 2**53
    ):
        raise ValueError(f"{op}: as sparse rows, the integers of {name} must be within 2^53")
    is_narrow = values.dtype.kind == "f" and values.dtype.itemsize <= 4
    return values.astype(np.float32 if is_narrow else np.float64, copy=False)


def compressed(values: Any, columns: Any, starts: Any, features: int) -> SparseRows:
    native = _native.sparse_rows(values, columns, starts, features)
    return SparseRows(native, (native.rows, features), values.dtype)


class SparseLibrary(Library):
    def adopt(self, name: str, value: Any) -> Any:
        if isinstance(value, SparseRows):
            return value
        if name not in _POINTS:
            return super().adopt(name, value)
        if is_sparse(value):
            rows = checked_csr(self.op, name, value)
            if rows.dtype.kind != "f":  # Duplicates add up in their own dtype.
                (rows := rows.copy()).sum_duplicates()
            values = _floats(self.op, name, rows.data)
            return compressed(values, rows.indices, rows.indptr, rows.shape[1])
        dense = super().adopt(name, value)
        if dense.ndim != 2:
            raise ValueError(
                f"{self.op}: beside sparse rows, {name} must have 2 dimensions, got {dense.shape}"
            )
        rows, columns = dense.nonzero()
        starts = rows.searchsorted(np.arange(len(dense) + 1))
        return compressed(
            _floats(self.op, name, dense[rows, columns]), columns, starts, dense.shape[1]
        )

    def cast(self, name: str, array: Any, dtype: str) -> Any:
        return array if isinstance(array, SparseRows) else super().cast(name, array, dtype)

    def export(self, array: Any) -> Any:
        return array.native if isinstance(array, SparseRows) else array
