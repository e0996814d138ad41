"""The points of an Index as an operand. This is the only code that knows how C++ takes one."""

from typing import Any

from lanefold import _native
from lanefold._core.metric import with_native_metric

Arguments = tuple[Any, ...]


class PreparedPoints:
    """Stands as `x2` in a search: an array of points, and the structure that C++ built on them.

    `operand` is that array as C++ takes it, and `attributes` are those of `nearest`.
    """

    def __init__(
        self, points: Any, operand: Any, attributes: Arguments, threads: int, dtype: str
    ) -> None:
        self.points = points
        self.native = _native.Index(operand, with_native_metric(attributes), threads, dtype)
        self.metric = self.native.metric


def native_arguments(
    operands: Arguments, attributes: Arguments, index: PreparedPoints | None
) -> tuple[Arguments, Arguments]:
    if index is None:
        return operands, with_native_metric(attributes)
    x1, x2, *tables = operands
    # Beside queries on another device, x2 is a copy of the points, which has no structure.
    if x2 is index.points or index.native.is_on_device_of(x2):
        x2 = index.native
    return (x1, x2, *tables), (2.0, True, *attributes[2:-1], index.metric)
