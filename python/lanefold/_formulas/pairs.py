"""A Python formula over pairs of rows, reduced over the columns."""

# mypy: disable-error-code="overload-overlap"
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypedDict, TypeVar, overload

from lanefold import _calls, _native
from lanefold._arrays.convert import library_of, unify, with_shape
from lanefold._arrays.deferred import any_is_lazy, any_needs_xla
from lanefold._formulas import trace
from lanefold._formulas.metric_argument import host_values
from lanefold._formulas.trace import Formula, Traced
from lanefold._progress import Progress, Report, reporter
from lanefold._schema import Schema, read_schema
from lanefold._typing import A, Host, Lazy, Own

if TYPE_CHECKING:
    from typing_extensions import Unpack

_Total = Literal["sum", "logsumexp"]
_Winner = Literal["min", "max"]
_T = TypeVar("_T")
_Side: TypeAlias = tuple[_T, ...] | _T
Reducer = Literal["sum", "min", "max", "logsumexp"]
Arrays = tuple[Any, ...]
_NAME = "pair_reduce"
MOST_ARRAYS = 10


@lru_cache(maxsize=256)
def schema_of(text: str, reducer: str) -> Schema:
    return read_schema(_native.pair_operator(_NAME, text, reducer))


def names_of(side: str, arrays: Arrays) -> list[str]:
    return [side] if len(arrays) == 1 else [f"{side}[{i}]" for i in range(len(arrays))]


def _with_shapes(side: str, given: Arrays, others: Arrays) -> Arrays:
    if not given:
        raise ValueError(f"{_NAME}: {side} needs at least one array")
    names = names_of(side, given)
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


def _traced(f: Formula, rows: Any, columns: Any, reduce: Any) -> tuple[Traced, Arrays, Arrays]:
    if not callable(f):
        raise TypeError(f"{_NAME}: f must be a function, got {type(f).__name__}")
    if not isinstance(reduce, str) or reduce not in ("sum", "min", "max", "logsumexp"):
        raise ValueError(f"{_NAME}: reduce must be sum, min, max or logsumexp, got {reduce!r}")
    rows, columns = (x if isinstance(x, tuple) else (x,) for x in (rows, columns))
    traced = trace.pairs(
        f,
        reduce == "sum",
        _with_shapes("rows", rows, columns),
        _with_shapes("columns", columns, rows),
    )
    if traced.length is not None and reduce != "sum":
        raise ValueError(
            f"{_NAME}: with reduce={reduce!r} f must return one number, got a vector of shape "
            f"({traced.length},); only 'sum' takes vectors"
        )
    if (count := len(rows) + len(columns) + min(len(traced.arrays), 1)) > MOST_ARRAYS:
        raise ValueError(
            f"{_NAME}: rows and columns hold at most {MOST_ARRAYS} arrays together, got {count}; "
            "all captured arrays count as one more"
        )
    return traced, rows, columns


def _inputs(op: Schema, traced: Traced, rows: Arrays, columns: Arrays) -> tuple[Arrays, str | None]:
    """With what the formula captured as one more array of rows, and then the results' dtype."""
    if not traced.arrays:
        return rows + columns, None
    library = library_of(_NAME, [*rows, *columns])
    given = replace(op, inputs=op.inputs[: len(rows)] + op.inputs[len(rows) + 1 :])
    arrays, dtype = unify(given, library, rows + columns)
    values = [value for x in traced.arrays for value in host_values(x).tolist()]
    name, wide = (
        "a captured array",
        "float64" if dtype == "float64" or traced.captures_long_integers else "float32",
    )
    row = library.cast_list(name, values, library.adopt(name, values), wide)
    return (
        *rows,
        library.repeated(row, arrays[0].shape[-2]),
        *columns,
    ), None if dtype == wide else dtype


def run(
    traced: Traced,
    rows: Arrays,
    columns: Arrays,
    reduce: str,
    exclude_self: Any,
    report: Report | None = None,
) -> list[Any]:
    """For arrays whose values it can read."""
    op = schema_of(traced.text, reduce)
    inputs, dtype = _inputs(op, traced, rows, columns)
    values, *index = _calls.run_schema(op, inputs, (exclude_self, *traced.numbers), None, report)
    return [values if dtype is None else values.astype(dtype), *index]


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
    traced, rows, columns = _traced(f, rows, columns, reduce)
    with reporter(_NAME, progress) as report:
        if _calls.has_tensor((*rows, *columns, *traced.arrays)):
            from lanefold.torch import _pairs as tensors

            results = tensors.run(traced, rows, columns, reduce, exclude_self, report)
        elif any_needs_xla((*rows, *columns, *traced.arrays)):
            from lanefold import _jax

            results = _jax.run_pairs(traced, rows, columns, reduce, exclude_self)
        elif any_is_lazy((*rows, *columns)):
            from lanefold import _dask

            results = _dask.run_pairs(traced, rows, columns, reduce, exclude_self)
        else:
            results = run(traced, rows, columns, reduce, exclude_self, report)
    return results[0] if len(results) == 1 else tuple(results)


pair_reduce.__module__ = "lanefold"


def plan(
    f: Formula, rows: Any, columns: Any, reduce: Reducer, exclude_self: bool
) -> dict[str, Any]:
    """For `explain`."""
    return plan_traced(*_traced(f, rows, columns, reduce), reduce, exclude_self)


def plan_traced(
    traced: Traced, rows: Arrays, columns: Arrays, reduce: str, exclude_self: bool
) -> dict[str, Any]:
    op = schema_of(traced.text, reduce)
    inputs, dtype = _inputs(op, traced, rows, columns)
    found = _calls.explain(op, inputs, (exclude_self, *traced.numbers), None)
    found["outputs"][0] = found["outputs"][0][0], dtype or found["outputs"][0][1]
    return found | {"formula": _native.simplified_pairs(traced.text, traced.numbers)}
