"""Attributes and formulas under `torch.compile`.

Importing this loads the compiler, which takes a second.
"""

from types import CodeType, ModuleType
from typing import Any

import numpy as np
import torch

from lanefold._formulas import trace
from lanefold._formulas.placeholder import torch_name
from lanefold._schema import Schema
from lanefold.torch._compat import assert_traced


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _number_now(value: Any) -> Any:
    return value.item()


@torch.compiler.disable  # type: ignore[untyped-decorator]
def _number_outside_graph(value: Any) -> Any:
    return value.item()


def _constant(value: Any) -> Any:
    """To the compiler a NumPy scalar is data, while an operator's attributes are constants."""
    if isinstance(value, (list, tuple)):
        return [_constant(item) for item in value]
    if not isinstance(value, (torch.Tensor, np.ndarray, np.generic)):
        return value
    if assert_traced is None:
        return _number_outside_graph(value)
    number = _number_now(value)
    # A traced bool cannot be compared, so it goes as an integer.
    data: Any = value
    assert_traced((data + 0 if isinstance(number, bool) else data).item() == number + 0)
    return number


def constants(op: Schema, attributes: tuple[Any, ...]) -> tuple[Any, ...]:
    """Refuses what the dispatcher would coerce."""
    values = tuple(_constant(value) for value in attributes)
    for attribute, value in zip(op.attributes, values, strict=True):
        name, kind = attribute.name, attribute.kind
        if kind == "metric" and not (value is None or isinstance(value, str)):
            raise TypeError(f"{op.name}: {name} must be a metric, the name of one, or None")
        if kind == "bool" and (isinstance(value, float) or value not in (0, 1)):
            raise TypeError(f"{op.name}: {name} must be true or false")
        if kind != "bool" and isinstance(value, bool):
            raise TypeError(f"{op.name}: {name} must be a number, got a bool")
    return values


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def torch_name_now(function: Any) -> str:
    return torch_name(function)


def _is_fixed(name: str, value: Any) -> bool:
    """Whether a global is an import. A function under another name may be rebound."""
    is_module = isinstance(value, ModuleType)
    if not is_module and getattr(value, "__name__", None) != name:
        return False
    home = str(value.__name__ if is_module else getattr(value, "__module__", "")).partition(".")[0]
    return isinstance(value, np.ufunc) or home in ("math", "numpy", "scipy", "torch")


def _names_in(code: CodeType) -> set[str]:
    return set(code.co_names).union(
        *(_names_in(x) for x in code.co_consts if isinstance(x, CodeType))
    )


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def closed_formula(
    formula: Any,
    features: int | trace.Widths | None,
    kinds: tuple[tuple[bool, bool, bool], ...],
    takes_vectors: bool,
) -> Any:
    """The trace of a formula that captures nothing, or else None.

    The compiler cannot follow NumPy's functions on placeholders, but such a trace never changes.
    `kinds` says of each argument whether it holds bools, is a Python number, and is an integer.
    """
    used = _names_in(formula.__code__) & formula.__globals__.keys()
    is_closed = all(_is_fixed(name, formula.__globals__[name]) for name in used)
    if formula.__defaults__ or formula.__kwdefaults__ or not is_closed:
        return None
    arrays = tuple(
        (bool if are_bools else int if is_whole else float)(1)
        if is_number
        else np.empty(1, bool if are_bools else float)
        for are_bools, is_number, is_whole in kinds
    )
    if features is None:
        traced = trace.record_elementwise(formula, arrays, {}, for_graph=True)
    elif isinstance(features, tuple):
        traced = trace.record_pairs(formula, features, arrays, takes_vectors)
    else:
        traced = trace.record_metric(formula, features, arrays)
    if len(traced.arrays) != len(traced.sources) or None in traced.sources:
        return None
    return (
        traced.text,
        tuple(traced.numbers),
        tuple(traced.are_conditions),
        traced.is_tuple,
        traced.length,
        traced.steps,
        traced.sources,
    )
