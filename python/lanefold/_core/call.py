"""A call of an operator as a value, and the protocol of the front ends that run one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

from lanefold._core.arrays.library import Library, flat_values
from lanefold._core.metric import Metric
from lanefold._core.prepared import PreparedPoints
from lanefold._core.schema import TABLES, Schema, formula_schema


@dataclass
class Traced:
    """A Python formula, written down."""

    text: str
    numbers: Sequence[float]
    # An elementwise formula's inputs, captured ones included. Otherwise only the captured arrays.
    arrays: Sequence[Any]
    # For each result, whether it is a condition, which the user gets as bools.
    are_conditions: Sequence[bool] = (False,)
    is_tuple: bool = False
    # The length of the vector that a formula over pairs gives, or None for one number.
    length: int | None = None
    # If that formula gives a tuple, the lengths of its parts, which lie side by side in the vector.
    parts: tuple[int | None, ...] = ()
    captures_long_integers: bool = False
    # For an elementwise formula: its arithmetic on Python numbers, to replay under torch.compile,
    # and each array's place among those values.
    steps: tuple[Any, ...] = ()
    sources: tuple[int | None, ...] = ()


@dataclass(slots=True)
class Call:
    """`inputs` and `attributes` are in the order of `op`, and as the user gave them."""

    op: Schema
    inputs: tuple[Any, ...]
    attributes: tuple[Any, ...]
    out: Any = None
    progress: Any = None
    # The function in whose name errors speak, if that is not the operator's.
    caller: str | None = None
    # With a formula, `op` has no native operator, and `native_schema` makes one.
    formula: Traced | None = None
    reducer: str = ""

    @property
    def index(self) -> PreparedPoints | None:
        x2 = self.inputs[1] if len(self.inputs) > 1 else None
        return x2 if type(x2) is PreparedPoints else None

    @property
    def arrays(self) -> tuple[Any, ...]:
        """The inputs, with an Index's points in its place."""
        index = self.index
        return self.inputs if index is None else (self.inputs[0], index.points, *self.inputs[2:])

    @property
    def metric(self) -> Metric | None:
        """None for a p-norm, and until `with_metric` has read the metric."""
        last = self.attributes[-1] if self.attributes else None
        return last if type(last) is Metric else None

    @property
    def captured(self) -> Sequence[Any]:
        """The arrays that a metric or a formula over pairs reads beside the inputs."""
        if self.formula is not None:
            return self.formula.arrays if self.op.name == "pair_reduce" else ()
        metric = self.metric
        return () if metric is None else metric.parameters

    def sides(self, arrays: Sequence[Any]) -> tuple[list[Any], list[Any], list[Any]]:
        """Splits one array for each input of `pair_reduce` into rows, columns and tables."""
        rows, end = [x.core[:1] for x in self.op.inputs].count("P"), -len(TABLES)
        return list(arrays[:rows]), list(arrays[rows:end]), list(arrays[end:])

    def capturing(self, arrays: Sequence[Any]) -> "Call":
        """The call with other arrays in the place of `captured`."""
        if not self.captured:
            return self
        if self.formula is not None:
            return replace(self, formula=replace(self.formula, arrays=arrays))
        metric = replace(self.attributes[-1], parameters=tuple(arrays))
        return replace(self, attributes=(*self.attributes[:-1], metric))

    def frozen(self) -> "Call":
        """The call with the values that its captured arrays hold now."""
        return self.capturing([flat_values(x).copy() for x in self.captured])

    def native_schema(self) -> Schema:
        if self.formula is None:
            return self.op
        return formula_schema(self.op.name, self.formula.text, self.reducer)

    def read_attributes(self) -> dict[str, Any]:
        """By name, checked and as plain values, so that a later change to one has no effect."""
        metric = self.metric
        given = self.attributes if metric is None else self.attributes[:-1]
        values = *self.native_schema().native.read_attributes(given), metric
        return dict(zip([a.name for a in self.op.attributes], values, strict=False))

    def name_caller(self, error: Exception) -> None:
        """Puts the function that the user called at the start of the operator's message."""
        name, _, rest = str(error).partition(": ")
        if name == self.op.name and self.caller is not None:
            error.args = (f"{self.caller}: {rest}",)


class FrontEnd(Protocol):
    """A module that runs calls on one kind of array."""

    def library(self, call: Call) -> Library:
        """The library whose arrays the call's results will be."""

    def run(self, call: Call) -> list[Any]:
        """One result for each output, or None for a gradient that is not needed.

        The call's metric has been read, and its `progress` is a function or None.
        """
