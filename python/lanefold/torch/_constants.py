"""Attributes under `torch.compile`. Importing this loads the compiler, which takes a second."""

from typing import Any

import numpy as np
import torch

from lanefold.torch._compat import assert_traced


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _number_now(value: Any) -> Any:
    return value.item()


@torch.compiler.disable  # type: ignore[untyped-decorator]
def _number_outside_graph(value: Any) -> Any:
    return value.item()


def constant(value: Any) -> Any:
    """To the compiler a NumPy scalar is data, while an operator's attributes are constants."""
    if isinstance(value, (list, tuple)):
        return [constant(item) for item in value]
    if not isinstance(value, (torch.Tensor, np.ndarray, np.generic)):
        return value
    if assert_traced is None:
        return _number_outside_graph(value)
    number = _number_now(value)
    # A traced bool cannot be compared, so it goes as an integer.
    assert_traced((value + 0 if isinstance(number, bool) else value).item() == number + 0)
    return number
