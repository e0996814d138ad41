"""Reductions over any set of axes."""

from typing import Any

from lanefold._ops.declare import declared
from lanefold._ops.typing import of_one

Axes = int | tuple[int, ...] | list[int] | None


@of_one
@declared
def sum(x: Any, axis: Axes = None, *, keepdims: bool = False) -> Any:
    """The sum of the elements. Its error does not grow with their number.

    Args:
        x: Floats, or integers, which are summed and returned in 64 bits.
        axis: The axes to sum over. None means all.
        keepdims: Whether those axes stay in the result, at length 1.
    """


@of_one
@declared
def vector_norm(x: Any, p: float = 2.0, axis: Axes = None, *, keepdims: bool = False) -> Any:
    """The p-norm distance from the origin, with no overflow or underflow on the way.

    Args:
        x: Floats; integers become float64.
        p: From 0, which counts the elements that are not zero, to `inf`.
        axis: The axes that make up one vector. None means all.
        keepdims: Whether those axes stay in the result, at length 1.
    """
