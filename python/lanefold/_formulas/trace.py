"""Calls a formula on placeholders. That happens at every call, so captured values are current."""

import operator
import sys
from collections.abc import Callable
from functools import lru_cache
from math import inf
from types import CodeType
from typing import Any

from lanefold._core.arrays.kinds import is_compiling
from lanefold._core.call import Traced
from lanefold._core.metric import WIDE, Metric
from lanefold._formulas.closed import recorded
from lanefold._formulas.placeholder import Placeholder
from lanefold._formulas.reach import Reach, applied, images_of
from lanefold._formulas.recorder import Node, Recorder, holds_long_integers, unsupported

Formula = Callable[..., Any]
# The features of the arrays of rows, and of those of columns.
Widths = tuple[tuple[int, ...], ...]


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


def _record_elementwise(
    formula: Formula, args: tuple[Any, ...], for_graph: bool, keywords: dict[str, Any] | None = None
) -> Traced:
    recorder = _recorder(formula, False)
    are_numbers = [type(x) in (bool, int, float) for x in args]
    recorder.known = list(args) if any(are_numbers) else []
    # Numbers beside an array keep their digits and need no broadcast. A compiled graph takes them
    # as inputs, so that they may change.
    if for_graph or all(are_numbers):
        recorder.known_inputs = {}
    given = [
        recorder.known_number(i) if are_numbers[i] else recorder.input(x, i)
        for i, x in enumerate(args)
    ]
    result = _called(formula, *given, **keywords or {})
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


def _with_captured(
    recorder: Recorder, features: int, results: list[Node], is_tuple: bool = False
) -> Traced:
    parts = tuple([x.length for x in results])
    return Traced(
        recorder.text(features, results),
        recorder.numbers,
        recorder.arrays,
        length=parts[0] if len(parts) == 1 else sum([1 if n is None else n for n in parts]),
        parts=parts if is_tuple else (),
        captures_long_integers=recorder.captures_long_integers,
    )


def _record_metric(formula: Formula, points: tuple[Any, ...], features: int) -> Traced:
    recorder = _recorder(formula, True)
    u = recorder.read(recorder.line("u", features), points[0])
    result = _called(formula, u, recorder.read(recorder.line("v", features), points[-1]))
    distance = None if isinstance(result, tuple) else _single(recorder, result)
    if distance is None or distance.length is not None:
        raise TypeError("a metric must return one number, as in sum(abs(u - v))")
    return _with_captured(recorder, features, [distance])


def _record_pairs(
    formula: Formula,
    arrays: tuple[Any, ...],
    widths: Widths,
    takes_vectors: bool,
    reach: Reach | None,
) -> Traced:
    recorder = _recorder(formula, True)
    rows, columns = (
        [recorder.line(f"{side} {i} {width}", width) for i, width in enumerate(own)]
        for side, own in zip(("row", "column"), widths, strict=True)
    )
    words = "" if reach is None else applied(recorder, reach, rows, columns)
    given = [recorder.read(row, x) for row, x in zip(rows + columns, arrays, strict=True)]
    if images_of(reach) is not None:
        given[len(rows)] = columns[0]  # An image of bools is numbers.
    result = _called(formula, *given)
    if not isinstance(result, tuple):
        value = recorder.number(result) if takes_vectors else _single(recorder, result)
        traced = _with_captured(recorder, 0, [value])
    elif takes_vectors and result:
        traced = _with_captured(recorder, 0, [recorder.number(x) for x in result], True)
    else:
        raise TypeError(
            "pair_reduce: f must return one number, or under reduce='sum' a vector or a tuple of "
            f"numbers and vectors, got {'a' if result else 'an empty'} tuple"
        )
    traced.text += words
    return traced


def elementwise(formula: Formula, args: tuple[Any, ...], keywords: dict[str, Any]) -> Traced:
    if keywords:
        return _record_elementwise(formula, args, is_compiling(), keywords)
    return recorded(_record_elementwise, formula, args, is_compiling())


def metric(formula: Formula, points: tuple[Any, ...]) -> Metric:
    # Unlike int, operator.index makes the compiler settle on one length.
    traced = recorded(_record_metric, formula, points, operator.index(points[0].shape[-1]))
    is_wide = traced.captures_long_integers or any([holds_long_integers(x) for x in points])  # noqa: C419
    return Metric(traced.text + WIDE * is_wide, tuple(traced.arrays), tuple(traced.numbers))


def pairs(
    formula: Formula,
    takes_vectors: bool,
    rows: tuple[Any, ...],
    columns: tuple[Any, ...],
    reach: Reach | None = None,
    limit: float = inf,
) -> Traced:
    """With a `reach`, only pairs within `limit` count."""
    widths = [tuple([operator.index(x.shape[-1]) for x in side]) for side in (rows, columns)]
    if (images := images_of(reach)) is not None:
        widths = [(*own, images.widths[side]) for side, own in enumerate(widths)]
    traced = recorded(_record_pairs, formula, rows + columns, tuple(widths), takes_vectors, reach)
    if reach is not None:
        traced.numbers = [limit, *traced.numbers[1:]]
    return traced


def text_of(formula: Formula) -> str:
    """The text of one of lanefold's own elementwise formulas, which holds all its numbers."""
    recorder, count = Recorder(Placeholder, False, None), formula.__code__.co_argcount
    return recorder.text(count, [formula(*[recorder.line(f"x {i}") for i in range(count)])])
