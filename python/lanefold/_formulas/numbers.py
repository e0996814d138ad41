"""Arithmetic among the Python numbers that a formula is called with. It is done on the host, as in
a call on real arrays, so nothing is rounded before it meets an array.
"""

import math
import operator
import sys
from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np

_NUMPY_NAMES = {
    "add": "add", "sub": "subtract", "mul": "multiply", "truediv": "divide", "mod": "remainder",
    "floordiv": "floor_divide", "pow": "power",
}  # fmt: skip


# The name of an operator, as in `__add__`, or of one of NumPy's functions, and its operands. Each
# is the place of an argument or of an earlier step, or else a tuple of one constant.
Step = tuple[str, tuple[Any, ...]]


def is_number(value: Any) -> bool:
    return isinstance(value, (bool, int, float, np.bool_, Real))


def _as_float(value: Any) -> Any:
    return value if value is None or isinstance(value, (bool, np.bool_)) else np.float64(value)


def _cube_root(torch: Any, x: Any) -> Any:
    """PyTorch has none. One step of Newton's method undoes the rounding of the exponent."""
    root = torch.copysign(x.abs() ** (1 / 3), x)
    return torch.where(x.isfinite() & (x != 0), root - (root - x / (root * root)) / 3, x)


def _in_graph(name: str, values: Sequence[Any]) -> Any:
    """Under `torch.compile` a number may have no value yet."""
    if name.startswith("__"):
        return getattr(operator, name)(*values)
    torch = sys.modules["torch"]
    tensors = [
        torch.full((), x, dtype=torch.bool if isinstance(x, bool) else torch.float64)
        if isinstance(x, (int, float))
        else x
        for x in values
    ]
    if name == "cbrt":
        return _cube_root(torch, tensors[0].double())
    return getattr(
        torch, {"rint": "round", "equal": "eq", "power": "pow", "positive": "clone"}.get(name, name)
    )(*tensors)


def evaluate(name: str, values: Sequence[Any], is_compiling: bool) -> Any:
    if is_compiling:
        return _in_graph(name, values)
    with np.errstate(all="ignore"):
        if name.startswith("__"):
            try:
                result = getattr(operator, name)(*values)
                if not isinstance(result, complex):
                    return result
            except ArithmeticError:
                pass
            # Where Python has no real result, a formula gives infinity or NaN.
            name = _NUMPY_NAMES[name.strip("_")]
        function = getattr(math if name in ("erf", "erfc") else np, name)
        return np.asarray(function(*map(_as_float, values)))[()]


def replay(arguments: Sequence[Any], steps: Sequence[Any]) -> list[Any]:
    """The arguments and then each step's result, in a graph that is being compiled."""
    values = list(arguments)
    for name, operands in steps:
        given = [x[0] if isinstance(x, tuple) else values[x] for x in operands]
        values.append(_in_graph(name, given))
    return values
