"""Turns values into constants of a graph that `torch.compile` is tracing.

Importing this loads the compiler, which takes a second.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from lanefold._core.schema import Schema
from lanefold._core.torch_compat import assert_traced


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def computed_now(function: Callable[..., Any], *args: Any) -> Any:
    """Runs the function once, untraced, and keeps its result in the graph."""
    return function(*args)


@torch.compiler.disable  # type: ignore[untyped-decorator]
def untraced(function: Callable[..., Any], /, *args: Any, **keywords: Any) -> Any:
    """Ends the graph, and runs the function outside it."""
    return function(*args, **keywords)


def _number(value: Any) -> Any:
    return value.item()


def constant(value: Any) -> Any:
    """To the compiler a NumPy scalar is data, while an operator's attributes are constants."""
    if isinstance(value, (list, tuple)):
        return [constant(item) for item in value]
    if not isinstance(value, (torch.Tensor, np.ndarray, np.generic)):
        return value
    if assert_traced is None:
        return untraced(_number, value)
    number = computed_now(_number, value)
    # A traced bool cannot be compared, so it goes as an integer.
    data: Any = value
    assert_traced((data + 0 if isinstance(number, bool) else data).item() == number + 0)
    return number


def constant_attributes(op: Schema, attributes: tuple[Any, ...]) -> tuple[Any, ...]:
    """It refuses the values that the dispatcher would coerce, as the native operator does."""
    values = tuple(constant(value) for value in attributes)
    for attribute, value in zip(op.attributes, values, strict=True):
        name, kind = attribute.name, attribute.kind
        if kind == "metric" and not (value is None or isinstance(value, str)):
            raise TypeError(f"{op.name}: {name} must be a metric, the name of one, or None")
        if kind == "bool" and (isinstance(value, float) or value not in (0, 1)):
            raise TypeError(f"{op.name}: {name} must be true or false")
        if kind != "bool" and isinstance(value, bool):
            raise TypeError(f"{op.name}: {name} must be a number, got a bool")
    return values
