"""One task for each chunk of rows against each chunk of columns, and a tree that merges them."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate, pairwise
from operator import itemgetter
from typing import Any, NamedTuple

import dask.array
import numpy as np

from lanefold._core.arrays.kinds import is_lazy
from lanefold._core.schema import Schema

da: Any = dask.array
# This number is fixed, so that the order of a sum follows from the chunks alone.
_MERGED_AT_ONCE = 8


class Block(NamedTuple):
    arrays: list[Any]
    rows: range
    columns: range
    excludes_self: bool


def _run(function: Callable[[Block], Any], exclude_self: bool, reduces: bool, *chunks: Any) -> Any:
    rows, columns = (range(x[0], x[-1] + 1) if len(x) else range(0) for x in chunks[:2])
    # An axis that the result lacks comes as a list, of its one chunk.
    arrays = [x[0] if isinstance(x, list) else x for x in chunks[2:]]
    found = function(Block(arrays, rows, columns, exclude_self and rows == columns and bool(rows)))
    return found[..., None, :] if reduces else found


def _labels(array: Any, core: str, place: int) -> list[Any]:
    """Batch axes count from the end. A core axis other than P and R is the array's own."""
    batch = map(str, range(len(core) - array.ndim, 0))
    return [*batch, *(a if a in "PR" else f"{a}{place}" for a in core)]


def _common_chunks(labelled: Sequence[tuple[Any, Any]], labels: Sequence[Any], size: int) -> Any:
    cuts = {0, size}
    for array, own in labelled:
        for axis, label in enumerate(own if is_lazy(array) else ()):
            if label in labels and array.shape[axis] == size:
                cuts.update(accumulate(array.chunks[axis]))
    return tuple(end - start for start, end in pairwise(sorted(cuts))) or (0,)


def over_blocks(
    function: Callable[[Block], Any],
    op: Schema,
    arrays: Sequence[Any],
    dtype: Any,
    width: int | None = None,
    exclude_self: bool = False,
) -> Any:
    """Gives `[..., P, R]`, or with a `width` for each block's rows `[..., P, blocks, width]`."""
    labelled = [
        (x, None if x is None else _labels(x, operand.core, place))
        for place, (x, operand) in enumerate(zip(arrays, op.inputs, strict=True))
    ]

    def chunks(label: Any, size: int) -> Any:
        # If rows and columns are cut alike, a row meets its own column only on the diagonal.
        alike = ["P", "R"] if exclude_self and label in ("P", "R") else [label]
        is_cut = label[0] == "-" or label in ("P", "R")
        return _common_chunks(labelled if is_cut else [], alike, size)

    sizes = {a: n for x, own in labelled if own for a, n in zip(own, x.shape, strict=True)}
    operands: list[Any] = []
    for label in "PR":
        operands += da.arange(sizes[label], chunks=(chunks(label, sizes[label]),)), [label]
    for x, own in labelled:
        if x is not None:
            cut = tuple(map(chunks, own or [], x.shape))
            x = x.rechunk(cut) if is_lazy(x) else da.from_array(x, cut, name=False)
        operands += x, own
    index = [
        *sorted((a for a in sizes if a[0] == "-"), key=int),
        "P",
        "R",
        *["E"] * (width is not None),
    ]
    return da.blockwise(
        partial(_run, function, exclude_self, width is not None),
        index,
        *operands,
        token="lanefold",
        meta=np.empty((0,) * len(index), dtype),
        new_axes={} if width is None else {"E": width},
        adjust_chunks={} if width is None else {"R": 1},
    )


def _unchanged(parts: Any, axis: Any, keepdims: bool) -> Any:
    return parts


def _merge(merge: Callable[[Any], Any], parts: Any, axis: Any, keepdims: bool) -> Any:
    return merge(parts)[..., None, :] if keepdims else merge(parts)


def merged(parts: Any, merge: Callable[[Any], Any]) -> Any:
    """`merge` takes `[..., P, blocks, width]` to `[..., P, width]`."""
    if parts.shape[-2] == 1:
        return parts[..., 0, :]
    dtype = parts.dtype if parts.dtype.names else np.dtype(np.float64)
    return da.reduction(
        parts,
        _unchanged,
        partial(_merge, merge),
        axis=parts.ndim - 2,
        dtype=dtype,
        split_every=_MERGED_AT_ONCE,
        name="lanefold-merge",
        meta=np.empty((0,) * (parts.ndim - 1), dtype),
    )


def fields_of(entries: Any) -> list[Any]:
    """Dask's own indexing by a field's name is missing under `array.query-planning`."""
    return [
        entries.map_blocks(itemgetter(name), dtype=entries.dtype[name])
        for name in entries.dtype.names
    ]
