"""`offsets=(None, o2)` sets every row against each cloud. It runs as a call on packed clouds."""

from dataclasses import replace
from typing import Any

from lanefold._core.arrays.convert import unify
from lanefold._core.arrays.library import Library
from lanefold._core.arrays.sparse import SparseLibrary
from lanefold._core.call import Call
from lanefold._core.schema import SUMS, TABLES

_OFFERED = ("nearest", *SUMS)


def applies(name: str, inputs: tuple[Any, ...]) -> bool:
    return name in _OFFERED and inputs[-1] is not None and inputs[-2] is None


class EachCloud:
    """`call` has a copy of the rows for each cloud, and `unpacked` gives the copies their axis.

    The copies follow one another. But a row that skips its own column must keep its number, so with
    `exclude_self` they are batch entries instead.
    """

    def __init__(self, call: Call, library: Library) -> None:
        op, self._library = call.op, library
        if isinstance(library, SparseLibrary):
            raise TypeError(f"{op.name}: sparse rows need offsets for both sides")
        arrays, _ = unify(op, library, call.arrays)
        given = [(o, arrays[i]) for i, o in enumerate(op.inputs) if arrays[i] is not None]
        points = [(o, x) for o, x in given if o.name not in (*TABLES, "grad")]
        ends = arrays[-1]
        for o, x in points:
            if x.ndim < len(o.core):
                raise ValueError(
                    f"{op.name}: {o.name} needs at least {len(o.core)} dimensions, got shape "
                    f"{tuple(x.shape)}"
                )
        self._rank = max([x.ndim - len(o.core) for o, x in points])
        if not 1 <= ends.ndim <= self._rank + 1 or ends.shape[-1] == 0:
            raise ValueError(
                f"{op.name}: offsets2 needs one row number more than there are clouds, after at "
                f"most the batch's axes, got shape {tuple(ends.shape)}"
            )
        self._model = points[0][1]
        self.clouds, self.rows = ends.shape[-1] - 1, self._model.shape[-2]
        self._in_batch = bool(
            call.attributes[[a.name for a in op.attributes].index("exclude_self")]
        )
        inputs = list(call.inputs)
        for i, o in enumerate(op.inputs):
            if o.core[:1] == "P":
                inputs[i] = (
                    self._grad(op.name, arrays[i]) if o.name == "grad" else self._copies(arrays[i])
                )
        inputs[-2:] = self._tables(ends)
        self.call = replace(call, inputs=tuple(inputs))

    def _joined(self, x: Any, core: int) -> Any:
        """From `[B, ..., P]` and `core - 1` more axes, to `[..., B * P]` and those."""
        if self._in_batch:
            return x
        axis = x.ndim - core
        shape = *x.shape[1:axis], self.clouds * x.shape[axis], *x.shape[axis + 1 :]
        return self._library.moveaxis(x, 0, axis - 1).reshape(shape)

    def _copies(self, x: Any) -> Any:
        ones = [1] * (self._rank + 2 - x.ndim) * self._in_batch
        return self._joined(self._library.xp.broadcast_to(x, (self.clouds, *ones, *x.shape)), 2)

    def _grad(self, name: str, grad: Any) -> Any:
        ends = self.clouds, self.rows
        if grad.ndim != self._rank + 2 or (grad.shape[0], grad.shape[-1]) != ends:
            raise ValueError(
                f"{name}: grad must have the result's shape, with {self.clouds} clouds first and "
                f"{self.rows} rows last, got {tuple(grad.shape)}"
            )
        return self._joined(grad, 1)

    def _tables(self, ends: Any) -> list[Any]:
        library, xp = self._library, self._library.xp
        if not self._in_batch:
            return [library.arange(self.clouds + 1) * self.rows, ends]
        # Each entry has three clouds, and all its rows are in the middle one.
        ends = ends.reshape((*[1] * (self._rank + 1 - ends.ndim), *ends.shape))
        first, last = (
            xp.broadcast_to(x, ends[..., 1:].shape) for x in (ends[..., :1], ends[..., -1:])
        )
        own = xp.stack([first, ends[..., :-1], ends[..., 1:], last], -1)
        return [library.arange(4) // 2 * self.rows, library.moveaxis(own, -2, 0)]

    def shape(self, packed: tuple[int, ...]) -> tuple[int, ...]:
        """That of an unpacked result."""
        if self._in_batch:
            return packed
        return self.clouds, *packed[: self._rank], self.rows, *packed[self._rank + 1 :]

    def _split(self, x: Any, axis: int) -> Any:
        if self._in_batch:
            return x
        shape = *x.shape[:axis], self.clouds, self.rows, *x.shape[axis + 1 :]
        return self._library.moveaxis(x.reshape(shape), axis, 0)

    def unpacked(self, results: list[Any]) -> list[Any]:
        library, name = self._library, "a result"
        if not self.call.op.name.endswith("_backward"):
            return [library.wrap(self._split(library.adopt(name, x), self._rank)) for x in results]
        if results[0] is None:
            return results
        parts = self._split(library.adopt(name, results[0]), self._model.ndim - 2)
        total = library.cast(name, parts, "float64").sum(0).reshape(self._model.shape)
        return [library.wrap(library.cast(name, total, library.dtype_name(parts))), *results[1:]]

    def explained(self, plan: dict[str, Any]) -> dict[str, Any]:
        outputs = plan["outputs"]
        if not self.call.op.name.endswith("_backward"):
            return plan | {"outputs": [(self.shape(shape), dtype) for shape, dtype in outputs]}
        first = outputs[0] and (tuple(self._model.shape), outputs[0][1])
        return plan | {"outputs": [first, *outputs[1:]]}
