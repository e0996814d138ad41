"""The pairwise operators on Dask arrays, as lazy arrays.

Arguments are checked and formulas are traced at the call. Workers get only text and numbers.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from math import inf, isnan
from typing import Any

import numpy as np

from lanefold import _calls
from lanefold._arrays.convert import unify
from lanefold._arrays.deferred import is_lazy
from lanefold._arrays.numpy import NumPyLibrary
from lanefold._dask import blocks, merges
from lanefold._dask.blocks import Block, over_blocks
from lanefold._formulas import metric_argument, pairs
from lanefold._formulas.trace import Traced
from lanefold._schema import WITH_METRIC, Operand, Schema


class _DaskLibrary(NumPyLibrary):
    def adopt(self, name: str, value: Any) -> Any:
        if not is_lazy(value):
            return super().adopt(name, value)
        if any(map(isnan, value.shape)):
            raise ValueError(
                f"{self.op}: the chunks of {name} have unknown sizes; call "
                f"{name}.compute_chunk_sizes()"
            )
        return value

    def promote(self, values: dict[str, Any]) -> str:
        return super().promote({name: getattr(x, "dtype", x) for name, x in values.items()})

    def cast(self, name: str, array: Any, dtype: str) -> Any:
        return array.astype(dtype) if is_lazy(array) else super().cast(name, array, dtype)


def _blank(x: Any) -> Any:
    return None if x is None else np.broadcast_to(np.zeros((), x.dtype), x.shape)


def _widened(arrays: Sequence[Any], dtype: str) -> list[Any]:
    """A 16-bit call is rounded once, after its parts are merged. Bytes may be packed bits."""
    if np.dtype(dtype).itemsize > 2:
        return list(arrays)
    return [
        x if x is None or x.dtype == np.uint8 else x.astype(dtype).astype(np.float32)
        for x in arrays
    ]


def _distances(attributes: tuple[Any, ...], block: Block) -> Any:
    return _calls.run("cdist", (*block.arrays,), attributes)[0]


def _nearest(attributes: dict[str, Any], block: Block) -> Any:
    x1, x2, *clouds = block.arrays
    own = [
        None if x is None else np.clip(x - part.start, 0, len(part))
        for x, part in zip(clouds or [None] * 4, [block.rows, block.columns] * 2, strict=True)
    ]
    k = min(attributes["k"], len(block.columns) - block.excludes_self)
    changed = attributes | {"k": k, "exclude_self": block.excludes_self}
    found = _calls.run(
        "nearest" if clouds else "knn", (x1, x2, *own[: len(clouds)]), (*changed.values(),)
    )
    return merges.as_list(found[0], found[1], block.columns.start, attributes["k"])


def _sums(name: str, attributes: dict[str, Any], block: Block) -> Any:
    changed = attributes | {"exclude_self": block.excludes_self}
    (found,) = _calls.run(name, (*block.arrays,), (*changed.values(),))
    return found if name == "kernel_matmul" else found[..., None]


def _check_clouds(op: Schema, inputs: Sequence[Any]) -> None:
    """A chunk sees only its own share of the lengths and offsets, which always looks right."""
    for operand, x, points in zip(op.inputs[2:], inputs[2:], [*inputs[:2]] * 2, strict=True):
        if x is None:
            continue
        count, flat = points.shape[-2], x.ravel()
        is_bad = (flat < 0) | (flat > count)
        rule = f"be from 0 to {count}"
        if operand.core:
            is_bad[1:] |= np.diff(flat) < 0
            is_bad[[0, -1]] |= flat[[0, -1]] != [0, count]
            rule = f"rise from 0 to {count}"
        if is_bad.any():
            at = is_bad.argmax()
            raise ValueError(f"{op.name}: {operand.name} must {rule}, got {flat[at]} at entry {at}")


def run(op: Schema, inputs: tuple[Any, ...], attributes: tuple[Any, ...]) -> list[Any]:
    unified, dtype = unify(op, _DaskLibrary(op.name), inputs)
    # Lengths, offsets and lengthscales are small, and a bad one should be refused now.
    arrays = [
        x if x is None or set(o.core) & set("PR") else np.array(x)
        for o, x in zip(op.inputs, unified, strict=True)
    ]
    metric = None
    if op.name in WITH_METRIC:
        attributes, metric = metric_argument.chosen(op, attributes)
    if metric is not None:
        metric = metric_argument.copied(metric_argument.described(op, metric, tuple(arrays)))
    last = () if metric is None else (metric,)
    settled = attributes[: len(attributes) - len(last)]
    (shape, _), *_ = _calls.explain(op, (*map(_blank, arrays),), settled + last, None)["outputs"]
    values = dict(
        zip([a.name for a in op.attributes], op.native.read_attributes(settled) + last, strict=True)
    )
    if op.name in WITH_METRIC and metric is None:
        values["metric"] = attributes[-1]

    cores = [x.core for x in op.inputs]
    if op.name == "cdist":
        return [over_blocks(partial(_distances, (*values.values(),)), arrays, cores, dtype)]
    exclude_self, large = values["exclude_self"], 2 if "k" in values else len(arrays)
    arrays[:large] = _widened(arrays[:large], dtype)
    wide = np.promote_types(dtype, np.float32)
    if "k" in values:
        if op.name == "nearest":
            _check_clouds(op, arrays)
        limit = values.get("max_distance", inf)
        is_rounded = wide != dtype and abs(limit) < inf
        if is_rounded:  # The limit is for distances as they are returned, which only the end sees.
            values["max_distance"] = limit + abs(limit) / 64 + 2.0**-24
        lists = over_blocks(
            partial(_nearest, values), arrays, cores, merges.entry(wide), values["k"], exclude_self
        )
        found = blocks.merged(lists, merges.least)
        if is_rounded:
            found = found.map_blocks(partial(merges.within, limit, dtype), dtype=found.dtype)
        distances, indices = blocks.fields_of(found)
        return [distances.astype(dtype), indices]
    is_soft = op.name == "softmin"
    if not is_soft and arrays[3] is not None:
        _calls.run(
            op.name,
            (*(_blank(x)[..., :1, :] for x in arrays[:3]), arrays[3]),
            (*(values | {"exclude_self": False}).values(),),
        )
    parts = over_blocks(
        partial(_sums, op.name, values),
        arrays,
        cores,
        wide,
        1 if is_soft else shape[-1],
        exclude_self,
    )
    found = blocks.merged(
        parts, partial(merges.soft, values["temperature"]) if is_soft else merges.added
    )
    return [(found[..., 0] if is_soft else found).astype(dtype)]


def _reduced(traced: Traced, rows: int, reducer: str, block: Block) -> Any:
    sides = tuple(block.arrays[:rows]), tuple(block.arrays[rows:])
    found = pairs.run(traced, *sides, reducer, block.excludes_self)
    found = [x[..., None] if traced.length is None else x for x in found]
    if reducer not in ("min", "max"):
        return found[0]
    return merges.as_list(
        found[0] if reducer == "min" else -found[0], found[1], block.columns.start, 1
    )


def run_pairs(
    traced: Traced, rows: tuple[Any, ...], columns: tuple[Any, ...], reducer: str, exclude_self: Any
) -> list[Any]:
    names = pairs.names_of("rows", rows) + pairs.names_of("columns", columns)
    op = replace(
        pairs.schema_of(traced.text, reducer), inputs=[Operand(x, "", converts=True) for x in names]
    )
    arrays, dtype = unify(op, _DaskLibrary(op.name), rows + columns)
    traced = traced._replace(arrays=[metric_argument.host_values(x).copy() for x in traced.arrays])
    blanks = tuple(map(_blank, arrays))
    pairs.plan_traced(traced, blanks[: len(rows)], blanks[len(rows) :], reducer, exclude_self)

    wide, has_index = np.promote_types(dtype, np.float32), reducer in ("min", "max")
    parts = over_blocks(
        partial(_reduced, traced, len(rows), reducer),
        _widened(arrays, dtype),
        ["PM"] * len(rows) + ["RM"] * len(columns),
        merges.entry(wide) if has_index else wide,
        1 if traced.length is None else traced.length,
        bool(exclude_self),
    )
    if has_index:
        values, indices = (x[..., 0] for x in blocks.fields_of(blocks.merged(parts, merges.least)))
        return [(values if reducer == "min" else -values).astype(dtype), indices]
    found = blocks.merged(parts, merges.added if reducer == "sum" else partial(merges.soft, -1.0))
    return [(found[..., 0] if traced.length is None else found).astype(dtype)]
