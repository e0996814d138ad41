"""Attributes under `torch.compile`. Importing this loads the compiler, which takes a second."""

from typing import Any

import numpy as np
import torch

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
            raise TypeError(f"{op.name}: {name} must be the name of a metric, or None")
        if kind == "bool" and (isinstance(value, float) or value not in (0, 1)):
            raise TypeError(f"{op.name}: {name} must be true or false")
        if kind != "bool" and isinstance(value, bool):
            raise TypeError(f"{op.name}: {name} must be a number, got a bool")
    return values
