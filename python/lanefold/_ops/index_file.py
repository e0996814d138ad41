"""An Index in a safetensors file, which docs/indexes.md describes."""

import json
import mmap
import os
import shutil
import tempfile
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from math import prod
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from safetensors import SafetensorError, TensorSpec, safe_open, serialize_file

from lanefold import _native
from lanefold._ops import index_format
from lanefold._ops.index_format import Arrays, Fields, Stored

FILE_FORMAT = 1
_PIECE = 1 << 24


def _checksum(header: str, arrays: Arrays) -> str:
    pieces = [x[at : at + _PIECE] for x in arrays.values() for at in range(0, len(x), _PIECE)]
    with ThreadPoolExecutor(_native.get_num_threads()) as pool:
        sums = np.array(list(pool.map(zlib.crc32, pieces)), "<u4")
    return str(zlib.crc32(sums.tobytes(), zlib.crc32(header.encode())))


def _specs(fields: Fields, arrays: Arrays) -> dict[str, Any]:
    return {
        name: TensorSpec(
            dtype=dtype, shape=shape, data_ptr=arrays[name].ctypes.data, data_len=len(arrays[name])
        )
        for name, (dtype, shape) in index_format.layout_of(fields).items()
    }


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _on_disk(path: Path, shape: tuple[int, ...], dtype: Any) -> Any:
    """Writing zeros first turns a full disk into an error. Through a map it would be a signal."""
    with path.open("wb") as file:
        for left in range(prod(shape), 0, -_PIECE):
            file.write(bytes(min(left, _PIECE)))
    return np.memmap(path, dtype, shape=shape) if prod(shape) else np.empty(shape, dtype)


def save(path: Any, is_mapped: bool, contents: Callable[[Any], tuple[Fields, Arrays]]) -> None:
    """`contents` takes what allocates. The new file takes the old one's place once it is whole."""
    target = Path(os.fsdecode(path)).resolve()
    if target.exists() and not target.is_file():
        raise OSError(f"Index: cannot save to {target}, which is not a regular file")
    with tempfile.TemporaryDirectory(prefix=".lanefold-", dir=target.parent) as name:
        folder = Path(name)
        fields, arrays = contents(
            (lambda *spec: _on_disk(folder / "rows", *spec)) if is_mapped else np.empty
        )
        header, written = json.dumps(fields), folder / "index"
        metadata = {
            "lanefold_index": str(FILE_FORMAT),
            "header": header,
            "checksum": _checksum(header, arrays),
        }
        try:
            serialize_file(_specs(fields, arrays), written, metadata)
        except SafetensorError as error:
            raise OSError(f"Index: cannot save {target}: {error}") from error
        (usual := folder / "usual").touch()
        shutil.copymode(target if target.exists() else usual, written)
        _flush(written)
        written.replace(target)
    _flush(target.parent)


def _mapped(descriptor: int) -> Any:
    """A writable map would count as memory. But PyTorch warns of an array that is read-only."""
    data = np.frombuffer(mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ), np.uint8)
    interface = data.__array_interface__ | {"data": (data.ctypes.data, False)}
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=data))


@contextmanager
def reading(path: Any) -> Iterator[Stored]:
    """Its dense points are a map of the file."""
    what = f"the file {os.fsdecode(path)}"
    with open(path, "rb") as file:
        # Through the descriptor, since a save may replace the file at any time.
        try:
            with safe_open(f"/dev/fd/{file.fileno()}", "numpy") as opened:
                metadata = opened.metadata() or {}
        except SafetensorError as error:
            raise ValueError(f"Index: {what} is damaged: {error}") from error
        data = _mapped(file.fileno())
    number = metadata.get("lanefold_index", "")
    index_format.refuse_newer(what, int(number) if number.isdecimal() else None, FILE_FORMAT)
    if number != str(FILE_FORMAT):
        raise ValueError(f"Index: {what} is damaged, or holds no Index")
    with index_format.refusing_damage(what):
        start = 8 + int(data[:8].view("<u8")[0])
        fields, listed = json.loads(metadata["header"]), json.loads(data[8:start].tobytes())
        arrays = {
            name: data[start:][slice(*listed[name]["data_offsets"])]
            for name in index_format.layout_of(fields)
        }
        if _checksum(metadata["header"], arrays) != metadata["checksum"]:
            raise ValueError("its checksum is wrong")
        try:
            specs = _specs(fields, arrays)
        except SafetensorError as error:
            raise ValueError(error) from error
        for name, spec in specs.items():
            if [spec.dtype, list(spec.shape)] != [listed[name]["dtype"], listed[name]["shape"]]:
                raise ValueError(f"its tensor {name} is not as its header says")
        yield index_format.stored_in(fields, arrays)
