"""Operators that are made from a Python function."""

import sys
from collections.abc import Callable
from functools import update_wrapper
from typing import Any, cast, overload

import numpy as np

from lanefold import _dispatch
from lanefold._core.call import Call, Traced
from lanefold._core.schema import MOST_ARRAYS, TERM_OUTLINES
from lanefold._formulas import trace
from lanefold._formulas.recorder import Node
from lanefold._formulas.trace import Formula
from lanefold._ops.reductions import Axes
from lanefold._ops.typing import FormulaFunction

_REDUCERS = ("sum", "min", "max", "logsumexp")


class FormulaOperator:
    def __init__(self, formula: Formula, reducer: str = "") -> None:
        self._kind = "reduction" if reducer else "elementwise"
        if not callable(formula):
            raise TypeError(f"{self._kind}: the formula must be a function, got {formula!r}")
        update_wrapper(cast(Any, self), formula, updated=())
        self._formula, self._reducer = formula, reducer

    def __repr__(self) -> str:
        return f"<lanefold.{self._kind} of {self._formula!r}>"

    def __reduce__(self) -> Any:
        # As a decorator it took the name of its function, which pickle then cannot find by name.
        name = getattr(self, "__qualname__", "")
        if getattr(sys.modules.get(self.__module__), name, None) is self:
            return name
        if self._reducer:
            return reduction, (self._formula, self._reducer)
        return elementwise, (self._formula,)

    def _trace(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> Traced:
        if not args:
            raise TypeError(f"{self._kind}: it needs at least one array")
        traced = trace.elementwise(self._formula, args, keywords)
        if (count := len(traced.arrays) + len(traced.are_conditions)) > MOST_ARRAYS:
            raise ValueError(
                f"{self._kind}: a formula reads and writes at most {MOST_ARRAYS} arrays, captured "
                f"ones included, got {count}"
            )
        if self._reducer and traced.is_tuple:
            raise TypeError("reduction: the formula must return one value, got a tuple")
        return traced

    def _call(self, traced: Traced, options: tuple[Any, ...], out: Any) -> Call:
        op = TERM_OUTLINES[self._kind, len(traced.arrays)]
        return Call(op, tuple(traced.arrays), options, out, None, None, traced, self._reducer)

    def _plan(self, /, *args: Any, **keywords: Any) -> dict[str, Any]:
        """For `explain`."""
        out = None if self._reducer else keywords.pop("out", None)
        options = (
            (keywords.pop("axis", None), keywords.pop("keepdims", False)) if self._reducer else ()
        )
        if all(type(x) in (int, float) for x in args):  # A call would work them out on the host.
            args = tuple(np.array(x, np.float64) for x in args)
        traced = self._trace(args, keywords)
        is_written = traced.are_conditions == [False] and not traced.is_tuple
        plan = _dispatch.plan(self._call(traced, options, out if is_written else None))
        if not self._reducer:
            kinds = zip(plan["outputs"], traced.are_conditions, strict=True)
            plan["outputs"] = [(shape, "bool" if flag else dtype) for (shape, dtype), flag in kinds]
        return plan


def _fill(outs: Any, results: list[Any]) -> None:
    if not isinstance(outs, tuple) or len(outs) != len(results):
        raise TypeError(f"elementwise: out must be a tuple of {len(results)} arrays")
    for out, result in zip(outs, results, strict=True):
        if not hasattr(out, "__setitem__") or getattr(out, "dtype", None) != result.dtype:
            found = getattr(out, "dtype", type(out).__name__)
            raise TypeError(f"elementwise: out must be an array of {result.dtype}, got {found}")
        if out.shape != result.shape:
            shapes = f"{tuple(result.shape)}, got {tuple(out.shape)}"
            raise ValueError(f"elementwise: out must have shape {shapes}")
        if not getattr(getattr(out, "flags", None), "writeable", True):
            raise ValueError("elementwise: out is read-only")
    for out, result in zip(outs, results, strict=True):
        out[...] = result


class Elementwise(FormulaOperator):
    def __call__(self, /, *args: Any, out: Any = None, **keywords: Any) -> Any:
        for x in args:
            if isinstance(x, Node):  # Within another formula it becomes a part of that.
                return self._formula(*args, **keywords)
        traced = self._trace(args, keywords)
        if not traced.is_tuple and not traced.are_conditions[0]:
            return _dispatch.run(self._call(traced, (), out))[0]
        found = zip(_dispatch.run(self._call(traced, (), None)), traced.are_conditions, strict=True)
        results = [x != 0 if is_condition else x for x, is_condition in found]
        if out is None:
            return tuple(results) if traced.is_tuple else results[0]
        _fill(out if traced.is_tuple else (out,), results)
        return out


class Reduction(FormulaOperator):
    def __call__(
        self, /, *args: Any, axis: Axes = None, keepdims: bool = False, **keywords: Any
    ) -> Any:
        return _dispatch.run(self._call(self._trace(args, keywords), (axis, keepdims), None))[0]


@overload
def elementwise(f: Callable[..., tuple[Any, ...]]) -> Callable[..., Any]: ...
@overload
def elementwise(f: Formula) -> FormulaFunction: ...
def elementwise(f: Formula) -> Callable[..., Any]:
    """Makes `f` one fused operator over broadcast arrays and numbers. It can be a decorator.

    Args:
        f: A function written as for NumPy or PyTorch. A tuple gives several results. It may capture
            numbers and arrays, which are read at every call.

    Returns:
        A function of the same arguments, and `out`. Other keywords go to `f` as they are.
    """
    return Elementwise(f)


def reduction(f: Formula, reduce: str = "sum") -> FormulaFunction:
    """As `elementwise`, with the values combined as they are computed.

    Args:
        f: A function that returns one value.
        reduce: `"sum"`, `"min"`, `"max"` or `"logsumexp"`.

    Returns:
        A function of the same arguments, `axis` and `keepdims`.
    """
    if not isinstance(reduce, str) or reduce not in _REDUCERS:
        raise ValueError(f"reduction: reduce must be one of {_REDUCERS}, got {reduce!r}")
    return Reduction(f, reduce)


# Pickles name these two, so they must not depend on where this file is.
elementwise.__module__ = reduction.__module__ = "lanefold"
