"""The points of an Index as an operand. This is the only code that knows how C++ takes one."""

from typing import Any

from lanefold import _native
from lanefold._core.metric import with_native_metric
from lanefold._core.schema import SCHEMAS, Schema

# An operator, its operands and its attributes.
NativeCall = tuple[_native.Operator, tuple[Any, ...], tuple[Any, ...]]


class PreparedPoints:
    """Stands as `x2` in a search: an array of points, and the structure that C++ built on them.

    `operand` is that array as C++ takes it, and `attributes` are those of `nearest`.
    """

    def __init__(
        self, points: Any, operand: Any, attributes: tuple[Any, ...], threads: int, dtype: str
    ) -> None:
        self.points = points
        self._structure = SCHEMAS["nearest"].native.index(
            (operand, operand, *[None] * 4), with_native_metric(attributes), threads, dtype
        )
        self.structure_bytes = _native.prepared_bytes(self._structure)
        # Remembered plans hold the structure, so they must be freed with it.
        self._operators: dict[str, _native.Operator] = {}

    def bind(
        self, op: Schema, operands: tuple[Any, ...], attributes: tuple[Any, ...]
    ) -> NativeCall:
        """From the arguments of a search of `points`, to those that use the structure."""
        if op.name not in self._operators:
            self._operators[op.name] = op.native.with_own_plans()
        return self._operators[op.name], operands, (2.0, True, *attributes[2:-1], self._structure)


def native_call(
    op: Schema, operands: tuple[Any, ...], attributes: tuple[Any, ...], index: PreparedPoints | None
) -> NativeCall:
    if index is not None:
        return index.bind(op, operands, attributes)
    return op.native, operands, with_native_metric(attributes)
