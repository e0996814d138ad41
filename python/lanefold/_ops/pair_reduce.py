"""A Python formula over pairs of rows, reduced over the columns."""

# mypy: disable-error-code="overload-overlap"
import operator
from dataclasses import replace
from math import inf
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypedDict, TypeVar, overload

from lanefold import _dispatch
from lanefold._core import each_cloud
from lanefold._core.arrays.convert import unify, with_shape
from lanefold._core.arrays.kinds import is_compiling, is_tensor, needs_xla
from lanefold._core.call import Call
from lanefold._core.progress import Progress
from lanefold._core.schema import MOST_PAIR_ARRAYS, PAIR_OUTLINES, side_names
from lanefold._formulas import trace
from lanefold._formulas.reach import Reach
from lanefold._formulas.trace import Formula
from lanefold._ops.cell import Cell
from lanefold._ops.declare import PLANNERS, method_number, tables_of
from lanefold._ops.typing import A, Host, Lazy, Own, Pair, SumMethod

if TYPE_CHECKING:
    from typing_extensions import Unpack

_Total = Literal["sum", "logsumexp"]
_Winner = Literal["min", "max"]
_T = TypeVar("_T")
_Side: TypeAlias = tuple[_T, ...] | _T
Reducer = Literal["sum", "min", "max", "logsumexp"]
Arrays = tuple[Any, ...]
_NAME = "pair_reduce"


def _with_shapes(side: str, given: Arrays, others: Arrays) -> Arrays:
    if not given:
        raise ValueError(f"{_NAME}: {side} needs at least one array")
    names = side_names(side, len(given))
    arrays = tuple(
        [with_shape(_NAME, name, x, given + others) for name, x in zip(names, given, strict=True)]
    )
    for name, x in zip(names, arrays, strict=True):
        if x.ndim < 2:
            raise ValueError(
                f"{_NAME}: {name} needs at least 2 dimensions, got shape {tuple(x.shape)}; use "
                f"{name}.reshape(1, -1) for one point as a row, or {name}.reshape(-1, 1) for a "
                "column of points with one feature"
            )
        if x.shape[-2] != arrays[0].shape[-2]:
            shapes = f"{tuple(arrays[0].shape)} and {tuple(x.shape)}"
            raise ValueError(
                f"{_NAME}: {names[0]} and {name} need as many rows, got shapes {shapes}"
            )
    return arrays


def _is_one_real(x: Any) -> bool:
    dtype = str(getattr(x, "dtype", ""))
    return getattr(x, "ndim", None) == 0 and ("float" in dtype or "int" in dtype)


def _limit_of(max_distance: Any) -> float:
    if type(max_distance) not in (int, float):
        if needs_xla(max_distance) or (is_tensor(max_distance) and max_distance.requires_grad):
            raise TypeError(
                f"{_NAME}: max_distance has no derivative, so it must be a plain number"
            )
        if not isinstance(max_distance, float) and not _is_one_real(max_distance):
            raise TypeError(
                f"{_NAME}: max_distance must be a real number, got {type(max_distance).__name__}"
            )
        if is_compiling():
            from lanefold._core.torch_compiler import constant

            max_distance = constant(max_distance)
    if not max_distance >= 0:
        raise ValueError(f"{_NAME}: max_distance must be 0 or more, got {max_distance}")
    if type(max_distance) is int and max_distance >= 2**1024 - 2**970:  # No float holds it.
        return inf
    # The detour makes torch.compile settle on one value, which a cell's images depend on.
    return float.fromhex(float(max_distance).hex())


def _rounding(call: Call, rows: Arrays, columns: Arrays) -> str:
    """The dtype of a 16-bit call. Front ends may widen its arrays, but not what `radius` keeps."""
    if rows[0].shape[-1] != columns[0].shape[-1]:
        raise ValueError(
            f"{_NAME}: max_distance needs as many features in the first arrays of rows and "
            f"columns, got shapes {tuple(rows[0].shape)} and {tuple(columns[0].shape)}"
        )
    if all([x.dtype.itemsize != 2 for x in rows + columns]):  # noqa: C419
        return "any"
    library = _dispatch.front_end_of(call).library(call)
    dtype = library.settled(unify(call.op, library, call.inputs)[1])
    return dtype if dtype.endswith("float16") else "any"


def _check_choices(f: Formula, reduce: Any, method: Any) -> None:
    if not callable(f):
        raise TypeError(f"{_NAME}: f must be a function, got {type(f).__name__}")
    if not isinstance(reduce, str) or reduce not in ("sum", "min", "max", "logsumexp"):
        raise ValueError(f"{_NAME}: reduce must be sum, min, max or logsumexp, got {reduce!r}")
    if isinstance(method, str) and method == "grid":
        raise ValueError(
            f"{_NAME}: the method grid cannot serve this call: it is for the Gaussian "
            "kernel_matmul; use auto, brute or tree"
        )


def _check_count(count: int) -> None:
    if count > MOST_PAIR_ARRAYS:
        raise ValueError(
            f"{_NAME}: rows and columns hold at most {MOST_PAIR_ARRAYS} arrays together, got "
            f"{count}; all captured arrays count as one more, and a cell as two"
        )


def _numbered(call: Call, cell: Cell, rows: Any, columns: Any) -> int:
    """How many points must carry their number, since the operator cannot skip a row's own image."""
    if call.attributes[0] not in (False, True) or isinstance(call.attributes[0], float):
        raise TypeError(f"{_NAME}: exclude_self must be true or false")
    if not call.attributes[0]:
        return 0
    if rows.shape[-2] != columns.shape[-2]:
        raise ValueError(
            f"{_NAME}: exclude_self needs as many rows as columns, got {rows.shape[-2]} and "
            f"{columns.shape[-2]}"
        )
    given_rows, given_columns, _ = call.sides(call.inputs)
    is_one_set = given_rows[0] is given_columns[0]
    if is_one_set and cell.copies == 1 and not each_cloud.applies(_NAME, call.inputs):
        return 0
    return max(int(rows.shape[-2]), 1)


class _Prepared:
    """The call that serves these arguments, and the way back from its results."""

    def __init__(
        self,
        f: Formula,
        rows: Any,
        columns: Any,
        reduce: Any,
        exclude_self: Any,
        max_distance: Any,
        cell: Any,
        periodic: Any,
        lengths: Any,
        offsets: Any,
        method: Any,
        progress: Any,
    ) -> None:
        _check_choices(f, reduce, method)
        rows, columns = (x if isinstance(x, tuple) else (x,) for x in (rows, columns))
        sides = _with_shapes("rows", rows, columns), _with_shapes("columns", columns, rows)
        _check_count(len(rows) + len(columns))
        op = PAIR_OUTLINES[len(rows), len(columns)]
        inputs = *rows, *columns, *tables_of(_NAME, lengths, offsets)
        attributes = exclude_self, method_number(_NAME, method), True
        call = self.call = Call(op, inputs, attributes, None, progress, None, None, reduce)
        limit = _limit_of(max_distance)
        reach: Reach | None = (_rounding(call, *sides),) if limit < inf else None
        self._cell: Cell | None = None
        self._spread: each_cloud.EachCloud | None = None
        numbered = 0
        if cell is not None:
            if reach is None:
                raise ValueError(f"{_NAME}: a cell needs a finite max_distance")
            ends = None if inputs[-1] is None else with_shape(_NAME, "offsets2", inputs[-1], ())
            # A distance that is rounded to 16 bits may have been that much longer.
            longest = limit if reach[0] == "any" else limit * (1 + 2**-6) + 2**-24
            found = Cell(cell, operator.index(sides[0][0].shape[-1]), periodic, longest, ends)
            if found.is_periodic:
                self._cell, numbered = found, _numbered(call, found, sides[0][0], sides[1][0])
                reach = *reach, *found.images(numbered)
        traced = call.formula = trace.pairs(f, reduce == "sum", *sides, reach, limit)
        self._parts = traced.parts
        if traced.length is not None and reduce != "sum":
            raise ValueError(
                f"{_NAME}: with reduce={reduce!r} f must return one number, got a vector of shape "
                f"({traced.length},); only 'sum' takes vectors"
            )
        added = min(len(traced.arrays), 1) + 2 * (self._cell is not None)
        _check_count(len(rows) + len(columns) + added)
        if self._cell is not None:
            self._add_images(self._cell, numbered)

    def _add_images(self, cell: Cell, numbered: int) -> None:
        call = self.call
        with_cell = replace(call, inputs=(*call.inputs, cell.array))
        library = self._library = _dispatch.front_end_of(with_cell).library(with_cell)
        if numbered:
            call = replace(call, attributes=(False, *call.attributes[1:]))
        if each_cloud.applies(_NAME, call.inputs):  # Each copy of a row takes its cloud's cell.
            self._spread = each_cloud.EachCloud(call, library)
            call = self._spread.call
        self.call = cell.applied(call, library, numbered)

    def _places(self) -> list[Any]:
        """The index of each part of a tuple along the result's last axis."""
        places, end = [], 0
        for length in self._parts:
            places.append(end if length is None else slice(end, end + length))
            end += 1 if length is None else length
        return places

    def run(self) -> Any:
        try:
            results = _dispatch.run(self.call)
        except ValueError as error:
            if self._cell is not None:
                self._cell.explain_counts(error)
            raise
        if self._cell is not None:
            results = self._cell.finished(results, self._library)
        if self._spread is not None:
            results = self._spread.unpacked(results)
        if len(self._parts) > 1:
            return tuple([results[0][..., place] for place in self._places()])
        return results[0] if len(results) == 1 and not self._parts else tuple(results)

    def plan(self) -> dict[str, Any]:
        found = _dispatch.plan(self.call)
        for step in self._cell, self._spread:
            found = found if step is None else step.explained(found)
        if len(self._parts) > 1:
            (((*rest, _), dtype),) = found["outputs"]
            found["outputs"] = [((*rest, *[n] * (n is not None)), dtype) for n in self._parts]
        return found


class _Options(TypedDict, total=False):
    exclude_self: bool
    max_distance: float
    cell: Any
    periodic: Any
    lengths: Pair
    offsets: Pair
    method: SumMethod
    progress: Progress


@overload
def pair_reduce(
    f: Formula,
    rows: _Side[Own[A]],
    columns: object,
    reduce: _Total = ...,
    **keywords: "Unpack[_Options]",
) -> A: ...
@overload
def pair_reduce(
    f: Formula,
    rows: _Side[Own[A]],
    columns: object,
    reduce: _Winner,
    **keywords: "Unpack[_Options]",
) -> tuple[A, A]: ...
@overload
def pair_reduce(
    f: Formula,
    rows: _Side[Lazy],
    columns: object,
    reduce: _Total = ...,
    **keywords: "Unpack[_Options]",
) -> Lazy: ...
@overload
def pair_reduce(
    f: Formula, rows: _Side[Lazy], columns: object, reduce: _Winner, **keywords: "Unpack[_Options]"
) -> tuple[Lazy, Lazy]: ...
@overload
def pair_reduce(
    f: Formula,
    rows: _Side[Host],
    columns: _Side[Host],
    reduce: _Total = ...,
    **keywords: "Unpack[_Options]",
) -> Host: ...
@overload
def pair_reduce(
    f: Formula,
    rows: _Side[Host],
    columns: _Side[Host],
    reduce: _Winner,
    **keywords: "Unpack[_Options]",
) -> tuple[Host, Host]: ...
@overload
def pair_reduce(
    f: Formula, rows: object, columns: object, reduce: Reducer = ..., **keywords: "Unpack[_Options]"
) -> Any: ...
def pair_reduce(
    f: Formula,
    rows: Any,
    columns: Any,
    reduce: Reducer = "sum",
    *,
    exclude_self: bool = False,
    max_distance: float = inf,
    cell: Any = None,
    periodic: Any = True,
    lengths: Pair = None,
    offsets: Pair = None,
    method: SumMethod = "auto",
    progress: Progress = None,
) -> Any:
    """`f` of every row with every column, reduced over the columns, without the matrix.

    Args:
        f: A formula that takes one row of each array, those of `rows` first. It returns a number
            or, for `"sum"`, a vector or a tuple of numbers and vectors.
        rows: An array or a tuple of arrays, each `[..., P, M_a]`.
        columns: The same, each `[..., R, M_b]`. All leading dimensions broadcast.
        reduce: `"sum"`, `"min"`, `"max"` or `"logsumexp"`.
        exclude_self: Whether row `i` skips column `i`. It needs `P == R`.
        max_distance: Only pairs whose first arrays are within this Euclidean distance count, by
            `radius`'s test.
        cell: `[M, M]` with a lattice vector in each row, or `[M]` sides, for `M` up to 3. With
            `offsets` there may be one for each cloud. `f` sees each image of a column's first array
            within `max_distance`, and `exclude_self` skips only the unshifted one.
        periodic: A flag, or one for each vector of the cell.
        lengths, offsets: Clouds of different sizes, as in `knn`.
        method: `"brute"` visits every pair, and `"tree"` leaves out those that cannot matter.
            `"auto"` takes the quicker.
        progress: True shows a tqdm bar. A callable gets the pairs done and their total.

    Returns:
        Shape `[..., P]`, or `[..., P, E]` for a vector. `"min"` and `"max"` give
        `(values, indices)`: ties go to the lower index, NaN goes last, and no columns give -1.
        A tuple from `f` gives a tuple.
    """
    keywords = exclude_self, max_distance, cell, periodic, lengths, offsets, method, progress
    return _Prepared(f, rows, columns, reduce, *keywords).run()


pair_reduce.__module__ = "lanefold"
PLANNERS[pair_reduce] = lambda **arguments: _Prepared(**arguments).plan()
