"""The points of an Index as an operand. This is the only code that knows how C++ takes one."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from lanefold import _native
from lanefold._core.arrays.convert import library_of
from lanefold._core.arrays.kinds import is_tensor, needs_xla
from lanefold._core.arrays.library import Library, host_array
from lanefold._core.arrays.sparse import SparseRows
from lanefold._core.metric import with_native_metric

Arguments = tuple[Any, ...]


@dataclass(frozen=True, slots=True)
class PreparedPoints:
    """Stands as `x2` in a search: an array of points, and what C++ has made of them."""

    # Once they have changed, it only has their shape and dtype.
    points: Any
    native: _native.Index
    # None for points that only have a filter.
    metric: _native.Metric | None
    has_changed: bool = False
    is_filtered: bool = False

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.points.shape)

    def changed_to(self, native: _native.Index) -> "PreparedPoints":
        points, shape = self.points, (native.rows, self.shape[-1])
        if isinstance(points, SparseRows):
            points = SparseRows(native, shape, points.dtype)
        elif is_tensor(points):
            points = points.new_zeros(()).expand(shape)
        else:
            points = as_strided(np.zeros((), points.dtype), shape, (0, 0))
        return PreparedPoints(points, native, self.metric, True)

    def among(self, op: str, allowed: Any) -> "PreparedPoints":
        native = _native.among(op, self.native, ids_of(op, "allowed", allowed))
        return replace(self, native=native, is_filtered=True)

    def rows(self, count: int, allocate: Any = np.empty) -> Any:
        """A copy of the `count` dense rows that it shows, in the points' library."""
        dtype, features = self.points.dtype, self.shape[-1]
        data = allocate((count, features * dtype.itemsize), np.uint8)
        self.native.copy_rows(data)
        return points_in(data.reshape(-1), dtype, (count, features))


def points_in(data: Any, dtype: Any, shape: Sequence[int]) -> Any:
    """A view of flat bytes. It is a tensor if the dtype is PyTorch's."""
    if isinstance(dtype, np.dtype):
        return data.view(dtype).reshape(shape)
    torch = sys.modules["torch"]
    flat = torch.from_numpy(data) if len(data) else torch.empty(0, dtype=torch.uint8)
    return flat.view(dtype).view(shape)


def ids_of(op: str, name: str, value: Any) -> Any:
    """Bools stay, and other integers become int64."""
    if needs_xla(value):
        raise TypeError(
            f"{op}: {name} must be on the CPU and have values, which a traced array has not"
        )
    if type(value) is not np.ndarray:
        value = host_array(value) if hasattr(value, "__dlpack__") else value
        value = Library(op).adopt(
            name, list(value) if isinstance(value, set | frozenset) else value
        )
    if value.dtype.kind not in "iub" and value.size != 0:
        raise TypeError(f"{op}: {name} must hold integers, got {value.dtype}")
    return value if value.dtype.kind == "b" else value.astype(np.int64, copy=False)


def filtered(op: str, x1: Any, x2: Any, allowed: Any) -> PreparedPoints:
    if not isinstance(x2, PreparedPoints):
        library = library_of(op, [x2, x1])
        points = library.adopt("x2", x2)
        points = library.cast("x2", points, library.dtype_name(points))  # Byte order.
        native = _native.among(op, library.export(points), ids_of(op, "allowed", allowed))
        return PreparedPoints(points, native, None, is_filtered=True)
    return x2.among(op, allowed)


def native_arguments(
    operands: Arguments, attributes: Arguments, index: PreparedPoints | None
) -> tuple[Arguments, Arguments]:
    if index is None:
        return operands, with_native_metric(attributes)
    x1, x2, *tables = operands
    # Beside queries on another device, x2 is a copy of the points, which has no structure.
    if x2 is index.points or type(x2) is _native.Index or index.native.is_on_device_of(x2):
        x2 = index.native
    else:
        require_plain(index, "on the CPU")
    if index.metric is None:
        return (x1, x2, *tables), with_native_metric(attributes)
    return (x1, x2, *tables), (2.0, True, *attributes[2:-1], index.metric)


def require_plain(index: PreparedPoints, needed: str) -> None:
    """For a search that would see only the array of points."""
    if index.has_changed or index.is_filtered:
        raise TypeError(f"Index: with allowed, or after a change, the queries must be {needed}")
