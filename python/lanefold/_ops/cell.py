"""A periodic cell in `pair_reduce`. It adds one array to each side, from which the formula finds
the image of a column that is nearest to a row. If further images may be near enough, the columns
are repeated for them.
"""

from dataclasses import replace
from math import inf, nan, prod
from typing import Any

import numpy as np

from lanefold import _native
from lanefold._core import lattice
from lanefold._core.arrays.convert import unify
from lanefold._core.arrays.kinds import is_compiling, is_tensor, needs_xla
from lanefold._core.arrays.library import Library
from lanefold._core.arrays.values import detached, known_values
from lanefold._core.call import Call
from lanefold._core.schema import PAIR_OUTLINES
from lanefold._formulas.reach import Images

_NAME = "pair_reduce"
# What a pair's coordinate along a vector may gain by rounding: a part of it, and of the cell.
_SLACK, _LEAST_SLACK = 2.0**-10, 2.0**-16
# float32 holds the whole numbers up to this.
_DIGIT = 2**24


def periodic_axes(periodic: Any, features: int) -> list[int]:
    flags = periodic.tolist() if hasattr(periodic, "tolist") else periodic
    flags = flags if isinstance(flags, (list, tuple)) else [flags] * max(features, 1)
    if not all([isinstance(x, (int, np.bool_)) and x in (0, 1) for x in flags]):  # noqa: C419
        raise TypeError(f"{_NAME}: periodic must be a flag, or one for each axis, got {periodic!r}")
    if len(flags) != max(features, 1):
        raise ValueError(f"{_NAME}: periodic needs {features} flags, got {len(flags)}")
    return [axis for axis in range(features) if flags[axis]]


def _as_array(cell: Any) -> Any:
    if is_compiling():
        import torch

        return cell if is_tensor(cell) else torch.as_tensor(cell, dtype=torch.float64)
    if not (is_tensor(cell) or needs_xla(cell) or hasattr(cell, "__cuda_array_interface__")):
        cell = Library(_NAME).adopt("cell", cell)
    if not any(kind in str(cell.dtype) for kind in ("float", "int")):
        raise TypeError(f"{_NAME}: cell must hold real numbers, got {cell.dtype}")
    return cell if is_tensor(cell) or needs_xla(cell) else known_values(cell)


def _vectors(cell: Any, is_box: bool, axes: Any) -> Any:
    return (cell[..., None] * np.eye(cell.shape[-1]) if is_box else cell)[..., axes, :]


def _surveyed(cell: Any, is_box: bool, axes: tuple[int, ...], distance: float) -> Any:
    """The entries of the matrices that reduce the lattice, if any, and the images on each axis."""
    values = known_values(cell)
    if values is None:
        return (), (1,) * len(axes)
    if not np.isfinite(values).all():
        raise ValueError(f"{_NAME}: cell must be finite, got {values[~np.isfinite(values)][0]}")
    if not axes:
        return (), ()
    vectors = _vectors(values, is_box, list(axes))
    whole = lattice.reducing(vectors)
    if whole is None:
        raise ValueError(f"{_NAME}: cell has no volume: its periodic vectors must be independent")
    scale = np.abs(vectors).max(initial=np.finfo(float).tiny)
    with np.errstate(all="ignore"):
        spans = [lattice.spans(x, distance / scale) for x in lattice.duals(whole @ vectors / scale)]
        most = [np.fmin(np.max(x, initial=0) * (1 + _SLACK) + _LEAST_SLACK, 2.0**62) for x in spans]
    is_reduced = (whole == np.eye(len(axes))).all()
    return () if is_reduced else tuple(whole.ravel().tolist()), tuple(int(2 * x) + 1 for x in most)


class Cell:
    """`distance` is the largest that a pair may have, and `ends` are the offsets of the columns."""

    def __init__(
        self, given: Any, features: int, periodic: Any, distance: float, ends: Any
    ) -> None:
        cell = self.array = _as_array(given)
        self._axes, self._distance = periodic_axes(periodic, features), distance
        shape, square = tuple(cell.shape), (features, features)
        if not 1 <= features <= 3:
            raise ValueError(f"{_NAME}: a cell needs points of 1 to 3 features, got {features}")
        own = (ends.shape[0] - 1,) if ends is not None and ends.ndim == 1 else ()
        if shape not in (square, square[1:], own + square, own + square[1:]):
            raise ValueError(
                f"{_NAME}: cell must have shape {square} or {square[1:]}, or with offsets of one "
                f"axis one such for each cloud, got {shape}"
            )
        self._is_box = shape not in (square, own + square)
        if isinstance(cell, np.ndarray) and not self._is_box:  # A box takes fewer instructions.
            sides = np.diagonal(cell, 0, -2, -1)
            if np.count_nonzero(sides) == np.count_nonzero(cell):
                self.array, self._is_box = sides, True
        arguments = self.array, self._is_box, tuple(self._axes), distance
        if is_compiling():
            from lanefold._core.torch_compiler import computed_now

            self._reducing, self._counts = computed_now(_surveyed, *arguments)
        else:
            self._reducing, self._counts = _surveyed(*arguments)
        self._features, self.copies = features, prod(self._counts)
        # Set by `applied`: the results' dtype, and for a cell that a graph may change, whether the
        # images are enough for it.
        self._dtype = ""
        self._holds: Any = None

    @property
    def is_periodic(self) -> bool:
        return len(self._axes) > 0

    def images(self, numbered: int) -> Images:
        """`numbered` points tell their own column by number, or none."""
        vectors = 0 if self._is_box else len(self._axes)
        return Images(
            self._features, vectors, self.copies > 1, (numbered > 0) + (numbered > _DIGIT)
        )

    def _require_room(self, columns: list[Any], added: int) -> None:
        values = sum([prod(x.shape) for x in columns]) + (columns[0].shape[-2] + 1) * added
        try:
            _native.require_room(_NAME, min(self.copies * values, 2**59), 8)
        except MemoryError:
            raise MemoryError(
                f"{_NAME}: max_distance reaches {self.copies} images of each of the "
                f"{columns[0].shape[-2]} columns in this cell, which cannot fit"
            ) from None

    def _lattice(self, library: Library) -> tuple[Any, Any]:
        """For each cell, what `Images` says that a row holds, and the duals."""
        is_fixed = isinstance(self.array, np.ndarray)
        own = Library(_NAME) if is_fixed else library
        xp, cell, count = own.xp, own.placed(self.array, "float64"), len(self._axes)
        if self._is_box:
            is_periodic = own.placed(
                [float(k in self._axes) for k in range(self._features)], "float64"
            )
            vectors = cell * is_periodic
            duals = is_periodic / (detached(vectors) + (1 - is_periodic))
            spans, counts = abs(duals) * self._distance, self._box_counts()
        else:
            basis = xp.stack([cell[..., k, :] for k in self._axes], -2)
            if self._reducing:
                whole = own.placed(self._reducing, "float64").reshape((*basis.shape[:-1], count))
                basis = (whole[..., None] * basis[..., None, :, :]).sum(-2)
            # In this unit no square leaves the range.
            unit = abs(detached(basis)).sum(-1).sum(-1)[..., None]
            each = lattice.duals(detached(basis) / unit[..., None])
            vectors = basis.reshape((*basis.shape[:-2], count * self._features))
            duals = xp.concatenate(each, -1) / unit
            spans = xp.concatenate([lattice.spans(x, self._distance) for x in each], -1) / unit
            counts = list(self._counts)
        if not is_fixed:
            fits = 2 * spans * (1 + _SLACK / 2) < own.placed(counts, "float64")
            self._holds = fits.all() & (abs(vectors) < inf).all()
        return xp.concatenate([vectors, duals, spans * (1 + _SLACK) + _LEAST_SLACK], -1), duals

    def _box_counts(self) -> list[int]:
        counts = [1] * self._features
        for place, axis in enumerate(self._axes):
            counts[axis] = self._counts[place]
        return counts

    def _shifts(self, library: Library, dtype: str) -> Any:
        """`[copies, axes]`, evenly around 0."""
        counts = self._box_counts() if self._is_box else list(self._counts)
        numbers = library.arange(self.copies)
        each = [
            library.placed(numbers // prod(counts[k + 1 :]) % count, dtype) - (count - 1) / 2
            for k, count in enumerate(counts)
        ]
        return library.xp.stack(each, -1)

    def applied(self, call: Call, library: Library, numbered: int) -> Call:
        """The call of a formula that was traced with `images(numbered)`."""
        images = self.images(numbered)
        xp, (arrays, dtype) = library.xp, unify(call.op, library, call.inputs)
        self._dtype = library.settled(dtype)
        wide = "float64" if self._dtype == "float64" else "float32"
        rows, columns, tables = call.sides(arrays)
        if self.copies > 1 and not is_compiling():
            self._require_room(columns, images.widths[1])

        def for_points(table: Any, count: int, ends: Any) -> list[Any]:
            table, numbers = library.placed(table, wide), library.arange(count)
            if table.ndim == 1:
                parts = [xp.broadcast_to(table, (count, table.shape[0]))]
            else:
                parts = [table[xp.searchsorted(ends[1:-1], numbers, side="right")]]
            digits = [numbers % numbered // _DIGIT**i % _DIGIT for i in range(images.digits)]
            return parts + [library.placed(x, wide)[:, None] for x in digits]

        def repeated(x: Any) -> Any:
            *batch, count, width = x.shape
            spread = xp.broadcast_to(x[..., None, :], (*batch, count, self.copies, width))
            return spread.reshape((*batch, count * self.copies, width))

        of_rows, duals = self._lattice(library)
        count = columns[0].shape[-2]
        own = for_points(of_rows, rows[0].shape[-2], tables[2]), for_points(duals, count, tables[3])
        if self.copies > 1:
            columns, own[1][:] = [repeated(x) for x in columns], [repeated(x) for x in own[1]]
            own[1].insert(1, xp.tile(self._shifts(library, wide), (count, 1)))
            for i in 1, 3:
                tables[i] = None if tables[i] is None else tables[i] * self.copies
        for side, parts in (rows, own[0]), (columns, own[1]):
            side.append(parts[0] if len(parts) == 1 else xp.concatenate(parts, -1))
        op = PAIR_OUTLINES[len(rows), len(columns)]
        return replace(call, op=op, inputs=(*rows, *columns, *tables))

    def explain_counts(self, error: Exception) -> None:
        """The operator checks the columns' table after it has been scaled for the images."""
        if self.copies > 1 and str(error).startswith((f"{_NAME}: lengths2", f"{_NAME}: offsets2")):
            error.args = (f"{error}; each column counts {self.copies} times here, for its images",)

    def finished(self, results: list[Any], library: Library) -> list[Any]:
        values, *index = results
        if self._holds is not None:  # A graph cannot refuse its cell. NaN reaches gradients too.
            values = values * library.xp.where(self._holds, 1, nan)
        if self.copies > 1:
            index = [x // self.copies for x in index]
        return [library.wrap(x) for x in (library.cast("a result", values, self._dtype), *index)]

    def explained(self, plan: dict[str, Any]) -> dict[str, Any]:
        (shape, _), *index = plan["outputs"]
        return plan | {"outputs": [(shape, self._dtype), *index]}
