"""A Python formula over pairs of rows, reduced over the columns."""

# mypy: disable-error-code="overload-overlap"
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypedDict, TypeVar, overload

from lanefold import _dispatch
from lanefold._core.arrays.convert import with_shape
from lanefold._core.call import Call
from lanefold._core.progress import Progress
from lanefold._core.schema import MOST_PAIR_ARRAYS, PAIR_OUTLINES, side_names
from lanefold._formulas import trace
from lanefold._formulas.trace import Formula
from lanefold._ops.declare import PLANNERS
from lanefold._ops.typing import A, Host, Lazy, Own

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


def _call(
    f: Formula, rows: Any, columns: Any, reduce: Any, exclude_self: Any, progress: Any
) -> Call:
    if not callable(f):
        raise TypeError(f"{_NAME}: f must be a function, got {type(f).__name__}")
    if not isinstance(reduce, str) or reduce not in ("sum", "min", "max", "logsumexp"):
        raise ValueError(f"{_NAME}: reduce must be sum, min, max or logsumexp, got {reduce!r}")
    rows, columns = (x if isinstance(x, tuple) else (x,) for x in (rows, columns))
    sides = _with_shapes("rows", rows, columns), _with_shapes("columns", columns, rows)
    traced = trace.pairs(f, reduce == "sum", *sides)
    if traced.length is not None and reduce != "sum":
        raise ValueError(
            f"{_NAME}: with reduce={reduce!r} f must return one number, got a vector of shape "
            f"({traced.length},); only 'sum' takes vectors"
        )
    if (count := len(rows) + len(columns) + min(len(traced.arrays), 1)) > MOST_PAIR_ARRAYS:
        raise ValueError(
            f"{_NAME}: rows and columns hold at most {MOST_PAIR_ARRAYS} arrays together, got "
            f"{count}; all captured arrays count as one more"
        )
    op = PAIR_OUTLINES[len(rows), len(columns)]
    return Call(op, rows + columns, (exclude_self,), None, progress, None, traced, reduce)


class _Options(TypedDict, total=False):
    exclude_self: bool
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
    progress: Progress = None,
) -> Any:
    """`f` of every row with every column, reduced over the columns, without the matrix.

    Args:
        f: A formula that takes one row of each array, those of `rows` first. It returns a number
            or, for `"sum"`, a vector.
        rows: An array or a tuple of arrays, each `[..., P, M_a]`.
        columns: The same, each `[..., R, M_b]`. All leading dimensions broadcast.
        reduce: `"sum"`, `"min"`, `"max"` or `"logsumexp"`.
        exclude_self: Whether row `i` skips column `i`. It needs `P == R`.
        progress: True shows a tqdm bar. A callable gets the pairs done and their total.

    Returns:
        Shape `[..., P]`, or `[..., P, E]` for a vector. `"min"` and `"max"` give
        `(values, indices)`: ties go to the lower index, NaN goes last, and no columns give -1.
    """
    results = _dispatch.run(_call(f, rows, columns, reduce, exclude_self, progress))
    return results[0] if len(results) == 1 else tuple(results)


pair_reduce.__module__ = "lanefold"
PLANNERS[pair_reduce] = lambda **arguments: _dispatch.plan(_call(**arguments))
