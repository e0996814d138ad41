"""Calls a formula on placeholders. That happens at every call, so captured values are current."""

import operator
import sys
from collections.abc import Callable
from functools import lru_cache
from types import CodeType, FunctionType
from typing import Any, NamedTuple

from lanefold._formulas.placeholder import Placeholder
from lanefold._formulas.recorder import Recorder, holds_bools, is_compiling, unsupported

Formula = Callable[..., Any]
# The features of the arrays of rows, and of those of columns.
Widths = tuple[tuple[int, ...], ...]


class Traced(NamedTuple):
    text: str
    numbers: list[float]
    # An elementwise formula's inputs and captured arrays, or a metric's parameters.
    arrays: list[Any]
    are_conditions: list[bool]
    is_tuple: bool
    # Of a formula over pairs that gives a vector.
    length: int | None = None


@lru_cache(maxsize=256)
def _literals_of(code: CodeType) -> frozenset[Any]:
    inner = (_literals_of(x) for x in code.co_consts if isinstance(x, CodeType))
    return frozenset(x for x in code.co_consts if isinstance(x, (int, float))).union(*inner)


def _recorder(formula: Formula, is_metric: bool) -> Recorder:
    # A compiled graph holds its numbers as constants anyway.
    if is_compiling():
        return Recorder(Placeholder, is_metric, None)
    code = getattr(formula, "__code__", None)
    return Recorder(Placeholder, is_metric, _literals_of(code) if code else frozenset())


def _called(formula: Formula, /, *args: Any, **keywords: Any) -> Any:
    if "jax" not in sys.modules or is_compiling():
        return formula(*args, **keywords)
    try:
        return formula(*args, **keywords)
    except TypeError as error:
        # JAX's functions cannot be overridden, and refuse a placeholder in words of their own.
        if f"{Placeholder}" not in str(error):
            raise
        raise unsupported("JAX's functions", "write NumPy's, as in np.exp") from error


def record_elementwise(formula: Formula, args: tuple[Any, ...], keywords: dict[str, Any]) -> Traced:
    recorder = _recorder(formula, False)
    # Numbers beside an array keep their digits and need no broadcast. A compiled graph takes them
    # as inputs, so that they may change.
    captures = not is_compiling() and not all(type(x) in (int, float) for x in args)
    given = [
        recorder.copy(recorder.node(x))
        if captures and type(x) in (int, float)
        else recorder.input(x)
        for x in args
    ]
    result = _called(formula, *given, **keywords)
    is_tuple = isinstance(result, tuple)
    nodes = [recorder.node(x) for x in (result if is_tuple else [result])]
    if not nodes:
        raise unsupported("an empty tuple as its result", "return at least one value")
    results = [recorder.number(node) for node in nodes]
    text = recorder.text(len(recorder.arrays), results)
    return Traced(
        text, recorder.numbers, recorder.arrays, [x.is_condition for x in nodes], is_tuple
    )


def record_metric(formula: Formula, features: int, points: tuple[Any, ...]) -> Traced:
    recorder = _recorder(formula, True)
    u = recorder.read(recorder.line("u", features), points[0])
    result = _called(formula, u, recorder.read(recorder.line("v", features), points[-1]))
    distance = None if isinstance(result, tuple) else recorder.number(result)
    if distance is None or distance.length is not None:
        raise TypeError("a metric must return one number, as in sum(abs(u - v))")
    return Traced(
        recorder.text(features, [distance]), recorder.numbers, recorder.arrays, [False], False
    )


def record_pairs(formula: Formula, widths: Widths, arrays: tuple[Any, ...]) -> Traced:
    recorder = _recorder(formula, True)
    rows = [
        recorder.line(f"{side} {i} {width}", width)
        for side, own in zip(("row", "column"), widths, strict=True)
        for i, width in enumerate(own)
    ]
    result = _called(formula, *[recorder.read(row, x) for row, x in zip(rows, arrays, strict=True)])
    if isinstance(result, tuple):
        raise TypeError("pair_reduce: f must return one number or one vector, got a tuple")
    value = recorder.number(result)
    return Traced(
        recorder.text(0, [value]), recorder.numbers, recorder.arrays, [False], False, value.length
    )


def _as_constant(
    formula: Formula, features: int | Widths | None, arrays: tuple[Any, ...]
) -> Traced | None:
    from lanefold.torch._constants import closed_formula

    if not isinstance(formula, FunctionType) or formula.__code__.co_freevars:
        return None
    found = closed_formula(formula, features, tuple([holds_bools(x) for x in arrays]))
    if found is None:
        return None
    text, numbers, are_conditions, *others = found
    inputs = list(arrays) if features is None else []
    return Traced(text, list(numbers), inputs, list(are_conditions), *others)


def elementwise(formula: Formula, args: tuple[Any, ...], keywords: dict[str, Any]) -> Traced:
    found = _as_constant(formula, None, args) if is_compiling() and not keywords else None
    return record_elementwise(formula, args, keywords) if found is None else found


def metric(formula: Formula, points: tuple[Any, ...]) -> Traced:
    # Unlike int, it makes the compiler settle on one length.
    features = operator.index(points[0].shape[-1])
    found = _as_constant(formula, features, points) if is_compiling() else None
    return record_metric(formula, features, points) if found is None else found


def pairs(formula: Formula, rows: tuple[Any, ...], columns: tuple[Any, ...]) -> Traced:
    widths = tuple([tuple([operator.index(x.shape[-1]) for x in side]) for side in (rows, columns)])
    found = _as_constant(formula, widths, rows + columns) if is_compiling() else None
    return record_pairs(formula, widths, rows + columns) if found is None else found
