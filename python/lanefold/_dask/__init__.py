"""The front end for Dask arrays, which gives lazy arrays for the pairwise operators.

Arguments are checked and formulas are traced at the call. Workers get only text and numbers.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from math import inf, isnan
from typing import Any

import numpy as np

from lanefold._core import host
from lanefold._core.arrays.convert import unify
from lanefold._core.arrays.kinds import is_lazy
from lanefold._core.arrays.library import Library
from lanefold._core.call import Call
from lanefold._core.schema import NO_TABLES, SCHEMAS, TABLES, Schema
from lanefold._dask import blocks, merges
from lanefold._dask.blocks import Block, over_blocks


class _DaskLibrary(Library):
    def adopt(self, name: str, value: Any) -> Any:
        if not is_lazy(value):
            return super().adopt(name, value)
        if any(map(isnan, value.shape)):
            raise ValueError(
                f"{self.op}: the chunks of {name} have unknown sizes; call "
                f"{name}.compute_chunk_sizes()"
            )
        return value

    def cast(self, name: str, array: Any, dtype: str) -> Any:
        return array.astype(dtype) if is_lazy(array) else super().cast(name, array, dtype)


def _blank(x: Any) -> Any:
    return None if x is None else np.broadcast_to(np.zeros((), x.dtype), x.shape)


def _widened(x: Any, dtype: str) -> Any:
    """A 16-bit call is rounded once, after its parts are merged. Bytes may be packed bits."""
    is_kept = x is None or x.dtype == np.uint8 or np.dtype(dtype).itemsize > 2
    return x if is_kept else x.astype(dtype).astype(np.float32)


def _run(call: Call, arrays: Sequence[Any], attributes: dict[str, Any]) -> list[Any]:
    """On a worker. The call came with no native operator, since that cannot be pickled."""
    op = SCHEMAS.get(call.op.name, call.op)
    return host.run(replace(call, op=op, inputs=tuple(arrays), attributes=(*attributes.values(),)))


def _distances(call: Call, attributes: dict[str, Any], block: Block) -> Any:
    return _run(call, block.arrays, attributes)[0]


def _in_block(op: Schema, block: Block) -> list[Any]:
    """The block's arrays, with lengths and offsets that count from its own first row and column."""
    return [
        np.clip(x - part.start, 0, len(part)) if x is not None and o.name in TABLES else x
        for o, x in zip(op.inputs, block.arrays, strict=True)
        for part in [block.rows if o.name.endswith("1") else block.columns]
    ]


def _nearest(call: Call, attributes: dict[str, Any], block: Block) -> Any:
    k = min(attributes["k"], len(block.columns) - block.excludes_self)
    own = {"k": k, "exclude_self": block.excludes_self}
    found = _run(call, _in_block(call.op, block), attributes | own)
    return merges.as_list(found[0], found[1], block.columns.start, attributes["k"])


def _reduced(
    call: Call, attributes: dict[str, Any], is_vector: bool, sign: int, block: Block
) -> Any:
    own = {"exclude_self": block.excludes_self}
    found = _run(call, _in_block(call.op, block), attributes | own)
    values, *index = [x if is_vector else x[..., None] for x in found]
    return (
        merges.as_list(sign * values, index[0], block.columns.start, 1) if index else sign * values
    )


def _check_clouds(op: Schema, inputs: Sequence[Any]) -> None:
    """A chunk sees only its own share of the lengths and offsets, which always looks right."""
    given = [(o, x) for o, x in zip(op.inputs, inputs, strict=True) if x is not None]
    counts = {o.core[0]: x.shape[-2] for o, x in given if len(o.core) == 2}
    for operand, x in [(o, x) for o, x in given if o.name in TABLES]:
        count, flat = counts["P" if operand.name.endswith("1") else "R"], x.ravel()
        is_bad = (flat < 0) | (flat > count)
        rule = f"be from 0 to {count}"
        if operand.core:
            by_entry = is_bad.reshape(x.shape)
            by_entry[..., 1:] |= np.diff(x) < 0
            by_entry[..., [0, -1]] |= x[..., [0, -1]] != [0, count]
            rule = f"rise from 0 to {count}"
        if is_bad.any():
            at = is_bad.argmax()
            raise ValueError(f"{op.name}: {operand.name} must {rule}, got {flat[at]} at entry {at}")


def _search(call: Call, arrays: list[Any], attributes: dict[str, Any], dtype: str) -> list[Any]:
    limit, wide = attributes.get("max_distance", inf), np.promote_types(dtype, np.float32)
    # The limit applies to distances as they are returned, and only the last step rounds them.
    is_rounded = wide != dtype and abs(limit) < inf
    if is_rounded:
        attributes["max_distance"] = limit + abs(limit) / 64 + 2.0**-24
    task, width = partial(_nearest, call, attributes), attributes["k"]
    lists = over_blocks(
        task, call.op, arrays, merges.entry(wide), width, attributes["exclude_self"]
    )
    found = blocks.merged(lists, merges.least)
    if is_rounded:
        found = found.map_blocks(partial(merges.within, limit, dtype), dtype=found.dtype)
    distances, indices = blocks.fields_of(found)
    return [distances.astype(dtype), indices]


def _reduce(call: Call, arrays: list[Any], attributes: dict[str, Any], dtype: str) -> list[Any]:
    if call.op.name == "kernel_matmul":  # Only a run reads the lengthscales, and refuses bad ones.
        one_pair = [_blank(x)[..., :1, :] for x in arrays[:3]]
        _run(call, (*one_pair, arrays[3], *NO_TABLES), attributes | {"exclude_self": False})
        width = arrays[2].shape[-1]
    else:
        width = call.formula and call.formula.length
    # With this sign, a maximum is merged as a minimum, and a log-sum-exp as a soft minimum.
    sign = -1 if call.reducer in ("max", "logsumexp") else 1
    wide, has_index = np.promote_types(dtype, np.float32), call.reducer in ("min", "max")
    parts = over_blocks(
        partial(_reduced, call, attributes, width is not None, sign),
        call.op,
        arrays,
        merges.entry(wide) if has_index else wide,
        1 if width is None else width,
        attributes["exclude_self"],
    )
    if has_index:
        found = blocks.fields_of(blocks.merged(parts, merges.least))
    elif call.op.name == "softmin" or call.reducer == "logsumexp":
        found = [blocks.merged(parts, partial(merges.soft, attributes.get("temperature", 1.0)))]
    else:
        found = [blocks.merged(parts, merges.added)]
    values, *index = [x[..., 0] if width is None else x for x in found]
    return [(values if sign > 0 else -values).astype(dtype), *index]


def library(call: Call) -> Library:
    return _DaskLibrary(call.op.name)


def run(call: Call) -> list[Any]:
    op = call.op
    unified, dtype = unify(op, library(call), call.inputs)
    # Lengths, offsets and lengthscales are small, and a bad one should be refused now.
    arrays = [
        x if x is None or set(o.core) & set("PR") else np.array(x)
        for o, x in zip(op.inputs, unified, strict=True)
    ]
    call = replace(call.frozen(), inputs=tuple(map(_blank, arrays)), progress=None)
    host.plan(call)
    _check_clouds(op, arrays)
    attributes = call.read_attributes()
    call = replace(call, op=replace(op, native=None), inputs=(), attributes=())  # type: ignore[arg-type]
    if op.name == "cdist":
        return [over_blocks(partial(_distances, call, attributes), op, arrays, dtype)]
    arrays = [x if o.dtype else _widened(x, dtype) for o, x in zip(op.inputs, arrays, strict=True)]
    return (_search if "k" in attributes else _reduce)(call, arrays, attributes, dtype)
