"""What is stored of an Index, in a pickle or a file. docs/indexes.md describes both.

Its structure is built anew, so nothing that is read back is trusted as a pointer.
"""

import importlib
import json
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from lanefold._core.arrays.kinds import is_tensor
from lanefold._core.arrays.library import host_array
from lanefold._core.arrays.sparse import SparseRows, compressed
from lanefold._core.metric import Metric
from lanefold._core.prepared import PreparedPoints, points_in

# An index is pickled in the lowest format that holds it.
PICKLE_FORMAT = 3
# The operators cannot address an array of this size, so no Index has had one.
_MOST_BYTES = 2**60
_OPTIONS, _POINTS = ("p", "root", "method", "metric"), ("library", "device", "dtype", "shape")
Fields = dict[str, Any]
# The bytes of each array, as flat uint8.
Arrays = dict[str, Any]


@dataclass(frozen=True)
class Stored:
    points: Any
    # The keywords of `Index`.
    options: Fields
    columns: tuple[str, ...]
    # None if they are the rows' numbers.
    ids: Any
    next_id: int


def layout_of(fields: Fields) -> dict[str, tuple[str, list[int]]]:
    """The dtype and shape of each array, in their order."""
    dtype, shape = fields["dtype"], fields["shape"]
    layout = {"ids": ("int64", shape[-2:-1])} if "next_id" in fields else {}
    if "entries" not in fields:
        return layout | {"points": (dtype, shape)}
    entries, starts = [fields["entries"]], [shape[0] + 1]
    return layout | {
        "starts": ("int64", starts),
        "columns": ("int64", entries),
        "values": (dtype, entries),
    }


def _bytes_of(array: Any) -> Any:
    if is_tensor(array):
        return array.cpu().reshape(-1).view(importlib.import_module("torch").uint8).numpy()
    return host_array(array).reshape(-1).view(np.uint8)


def contents_of(
    prepared: PreparedPoints, columns: tuple[str, ...], options: Fields, allocate: Any = np.empty
) -> tuple[Fields, Arrays]:
    """`allocate` gives the memory in which the rows of a changed index are joined."""
    points, native = prepared.points, prepared.native
    library = (
        "scipy" if isinstance(points, SparseRows) else type(points).__module__.partition(".")[0]
    )
    fields: Fields = {
        "library": library,
        "device": str(points.device) if library == "torch" else None,
        "dtype": str(points.dtype).removeprefix("torch."),
        "shape": list(points.shape),
    }
    arrays = {}
    if columns:
        fields["columns"] = columns
    if native.next_id != native.rows:
        fields["next_id"], arrays["ids"] = native.next_id, native.ids()
    if library == "scipy":
        values, arrays["columns"], arrays["starts"] = native.compressed_rows()
        fields["entries"], arrays["values"] = len(values), values.astype(points.dtype)
    else:
        arrays["points"] = prepared.rows(native.rows, allocate) if prepared.has_changed else points
    fields |= options
    if isinstance(metric := options["metric"], Metric):
        fields["metric"] = {
            "description": metric.description,
            "values": [x.tolist() for x in metric.parameters],
            "settings": list(metric.settings),
        }
    return fields, {name: _bytes_of(arrays[name]) for name in layout_of(fields)}


def _dtype(name: str) -> Any:
    return np.dtype(importlib.import_module("ml_dtypes").bfloat16 if name == "bfloat16" else name)


def _points(arrays: Arrays, library: str, device: str, dtype: str, shape: list[int]) -> Any:
    if min(shape, default=0) < 0:
        raise ValueError(f"its points cannot have the shape {shape}")
    if "points" not in arrays:
        # No stored bytes bound the width of sparse rows.
        if shape[0] * shape[1] * _dtype(dtype).itemsize >= _MOST_BYTES:
            raise ValueError(f"its points cannot have the shape {shape}")
        columns, starts = arrays["columns"].view(np.int64), arrays["starts"].view(np.int64)
        return compressed(arrays["values"].view(_dtype(dtype)), columns, starts, shape[1])
    if library == "torch":
        torch_dtype = getattr(importlib.import_module("torch"), dtype)
        if prod(shape) * torch_dtype.itemsize != len(arrays["points"]):
            raise ValueError(f"its points do not have the shape {shape}")
        if not re.fullmatch(r"cpu|cuda(:\d+)?", device):
            raise ValueError(f"its points cannot be on the device {device!r}")
        return points_in(arrays["points"], torch_dtype, shape).to(device)
    array = points_in(arrays["points"], _dtype(dtype), shape)
    return importlib.import_module("cupy").asarray(array) if library == "cupy" else array


def stored_in(fields: Fields, arrays: Arrays) -> Stored:
    """Anything in it may be nonsense."""
    if unknown := fields.keys() - {*_OPTIONS, *_POINTS, "columns", "next_id", "entries"}:
        raise ValueError(f"its header has the keys {sorted(unknown)}")
    options = {name: fields[name] for name in _OPTIONS}
    if isinstance(metric := options["metric"], dict):
        values = tuple(np.array(x, np.float64) for x in metric["values"])
        # With a setting, mahalanobis does not ask again whether its matrix is definite enough.
        settings = [1.0] if metric["description"] == "mahalanobis" else metric["settings"]
        options["metric"] = Metric(metric["description"], values, tuple(settings))
    points = _points(arrays, *[fields[name] for name in _POINTS])
    columns = tuple(map(str, fields.get("columns", ())))
    ids = arrays["ids"].view(np.int64) if "ids" in arrays else None
    return Stored(points, options, columns, ids, fields.get("next_id", 0))


@contextmanager
def refusing_damage(what: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError) as error:
        raise ValueError(f"Index: {what} is damaged: {error}") from error


def refuse_newer(what: str, number: Any, latest: int) -> None:
    if isinstance(number, int) and number > latest:
        raise ValueError(
            f"Index: {what} has format {number}, and this lanefold reads up to {latest}; "
            "upgrade lanefold"
        )


def _checksum(header: str, points: bytes) -> int:
    return zlib.crc32(points, zlib.crc32(header.encode()))


def state_of(fields: Fields, arrays: Arrays) -> dict[str, Any]:
    header, data = json.dumps(fields), b"".join(arrays.values())
    number = 3 if list(arrays) != ["points"] else 2 if "columns" in fields else 1
    return {"format": number, "header": header, "points": data, "checksum": _checksum(header, data)}


@contextmanager
def reading(state: Any) -> Iterator[Stored]:
    found = state if isinstance(state, dict) else {}
    number, header, data = found.get("format"), found.get("header"), found.get("points")
    refuse_newer("this pickle", number, PICKLE_FORMAT)
    if not (
        number in (1, 2, 3)
        and isinstance(header, str)
        and isinstance(data, bytes)
        and found.get("checksum") == _checksum(header, data)
    ):
        raise ValueError("Index: this pickle is damaged")
    with refusing_damage("this pickle"):
        layout = layout_of(fields := json.loads(header))
        # All arrays but the last are int64.
        ends = np.cumsum([8 * prod(shape) for _, shape in layout.values()][:-1], dtype=np.int64)
        parts = np.split(np.frombuffer(data, np.uint8).copy(), ends)
        yield stored_in(fields, dict(zip(layout, parts, strict=True)))
