"""Calls a formula on placeholders. That happens at every call, so captured values are current."""

import operator
import sys
from collections.abc import Callable
from functools import lru_cache
from types import CodeType, FunctionType
from typing import Any, NamedTuple

from lanefold._formulas import numbers
from lanefold._formulas.placeholder import Placeholder
from lanefold._formulas.recorder import (
    Node,
    Recorder,
    holds_bools,
    holds_long_integers,
    is_compiling,
    unsupported,
)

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
    captures_long_integers: bool = False
    # Of an elementwise formula, as in the Recorder.
    steps: tuple[numbers.Step, ...] = ()
    sources: tuple[int | None, ...] = ()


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


def record_elementwise(
    formula: Formula, args: tuple[Any, ...], keywords: dict[str, Any], for_graph: bool = False
) -> Traced:
    recorder = _recorder(formula, False)
    are_numbers = [type(x) in (bool, int, float) for x in args]
    recorder.known = list(args) if any(are_numbers) else []
    # Numbers beside an array keep their digits and need no broadcast. A compiled graph takes them
    # as inputs, so that they may change.
    if for_graph or is_compiling() or all(are_numbers):
        recorder.known_inputs = {}
    given = [
        recorder.known_number(i) if are_numbers[i] else recorder.input(x, i)
        for i, x in enumerate(args)
    ]
    result = _called(formula, *given, **keywords)
    is_tuple = isinstance(result, tuple)
    nodes = [recorder.node(x) for x in (result if is_tuple else [result])]
    if not nodes:
        raise unsupported("an empty tuple as its result", "return at least one value")
    results = [recorder.number(node) for node in nodes]
    if not recorder.arrays:
        recorder.node(given[0])
    text = recorder.text(len(recorder.arrays), results)
    return Traced(
        text,
        recorder.numbers,
        recorder.arrays,
        [x.is_condition for x in nodes],
        is_tuple,
        steps=tuple(recorder.steps),
        sources=tuple(recorder.sources),
    )


def _single(recorder: Recorder, result: Any) -> Node:
    """Where a number is wanted, a row of one passes for it."""
    node = recorder.number(result)
    return recorder.line(f"at {node.index} 0") if node.length == 1 else node


def record_metric(formula: Formula, features: int, points: tuple[Any, ...]) -> Traced:
    recorder = _recorder(formula, True)
    u = recorder.read(recorder.line("u", features), points[0])
    result = _called(formula, u, recorder.read(recorder.line("v", features), points[-1]))
    distance = None if isinstance(result, tuple) else _single(recorder, result)
    if distance is None or distance.length is not None:
        raise TypeError("a metric must return one number, as in sum(abs(u - v))")
    text = recorder.text(features, [distance])
    return Traced(
        text,
        recorder.numbers,
        recorder.arrays,
        [False],
        False,
        None,
        recorder.captures_long_integers,
    )


def record_pairs(
    formula: Formula, widths: Widths, arrays: tuple[Any, ...], takes_vectors: bool
) -> Traced:
    recorder = _recorder(formula, True)
    rows = [
        recorder.line(f"{side} {i} {width}", width)
        for side, own in zip(("row", "column"), widths, strict=True)
        for i, width in enumerate(own)
    ]
    result = _called(formula, *[recorder.read(row, x) for row, x in zip(rows, arrays, strict=True)])
    if isinstance(result, tuple):
        raise TypeError("pair_reduce: f must return one number or one vector, got a tuple")
    value = recorder.number(result) if takes_vectors else _single(recorder, result)
    return Traced(
        recorder.text(0, [value]),
        recorder.numbers,
        recorder.arrays,
        [False],
        False,
        value.length,
        recorder.captures_long_integers,
    )


def _as_constant(
    formula: Formula,
    features: int | Widths | None,
    arrays: tuple[Any, ...],
    takes_vectors: bool = False,
) -> Traced | None:
    from lanefold.torch._constants import closed_formula

    if not isinstance(formula, FunctionType) or formula.__code__.co_freevars:
        return None
    # Of each argument, only this shapes the trace.
    kinds = tuple(
        [(holds_bools(x), isinstance(x, (int, float)), isinstance(x, int)) for x in arrays]
    )
    found = closed_formula(formula, features, kinds, takes_vectors)
    if found is None:
        return None
    text, values, are_conditions, is_tuple, length, steps, sources = found
    known = numbers.replay(arrays, steps)
    return Traced(
        text, list(values), [known[i] for i in sources], list(are_conditions), is_tuple, length
    )


def elementwise(formula: Formula, args: tuple[Any, ...], keywords: dict[str, Any]) -> Traced:
    found = _as_constant(formula, None, args) if is_compiling() and not keywords else None
    return record_elementwise(formula, args, keywords) if found is None else found


def metric(formula: Formula, points: tuple[Any, ...]) -> Traced:
    # Unlike int, it makes the compiler settle on one length.
    features = operator.index(points[0].shape[-1])
    found = _as_constant(formula, features, points) if is_compiling() else None
    traced = record_metric(formula, features, points) if found is None else found
    if traced.captures_long_integers or any([holds_long_integers(x) for x in points]):  # noqa: C419
        return Traced(traced.text + " wide", *traced[1:])
    return traced


def pairs(
    formula: Formula, takes_vectors: bool, rows: tuple[Any, ...], columns: tuple[Any, ...]
) -> Traced:
    widths = tuple([tuple([operator.index(x.shape[-1]) for x in side]) for side in (rows, columns)])
    found = _as_constant(formula, widths, rows + columns, takes_vectors) if is_compiling() else None
    return record_pairs(formula, widths, rows + columns, takes_vectors) if found is None else found
