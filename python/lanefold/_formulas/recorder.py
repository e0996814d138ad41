"""Writes down what a formula does, in the text that docs/architecture-formulas.md describes."""

import operator
import sys
from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np

from lanefold._core.arrays.kinds import is_compiling
from lanefold._core.arrays.tables import as_numbers
from lanefold._formulas import numbers
from lanefold._formulas.captured import Snapshot

MOST_NODES = 10_000


class Unsupported(TypeError, AttributeError):
    """It is an AttributeError too, so that libraries can still probe a placeholder."""


def unsupported(what: str, instead: str) -> Unsupported:
    return Unsupported(f"a formula cannot use {what}; {instead}")


class Node:
    """A line of the text. `length` is that of a row, or None for one value."""

    # Whether it is a slice or has one, so that in NumPy another array would share its memory.
    is_shared = False
    # Whether NumPy's value would have no axes, and whether it would be a scalar, which `+=` copies.
    has_no_axes = False
    is_scalar = False
    # For a Python number, or what follows from such alone: its place among the recorder's `known`.
    place: int | None = None

    def __init__(
        self, recorder: "Recorder", index: int, length: int | None, is_condition: bool
    ) -> None:
        self.recorder, self.index = recorder, index
        self.length, self.is_condition = length, is_condition


def holds_bools(array: Any) -> bool:
    if type(array) is np.ndarray:  # NumPy takes microseconds to name a dtype.
        if array.dtype == object:
            return holds_bools(array.ravel().tolist())
        return bool(array.dtype == bool)
    if isinstance(array, (int, float)):
        return isinstance(array, bool)
    if isinstance(array, (list, tuple)):
        return len(array) > 0 and all(map(holds_bools, array))
    dtypes = [array.dtype] if hasattr(array, "dtype") else list(getattr(array, "dtypes", [""]))
    return all(str(dtype).lower().endswith(("bool", "boolean")) for dtype in dtypes)


def holds_long_integers(array: Any) -> bool:
    """Whether it has a dtype of integers, and one that float32 does not hold."""
    dtype = array.dtype
    if isinstance(dtype, np.dtype):
        return bool(dtype.kind in "iu" and dtype.itemsize > 2)
    return str(dtype).lower().endswith(("int32", "int64"))


class Recorder:
    """Numbers among `literals` become constants, and None means all. Other numbers stay out of the
    text, so that a new value compiles nothing.
    """

    def __init__(self, kind: type[Node], is_metric: bool, literals: frozenset[Any] | None) -> None:
        self._kind, self.is_metric, self._literals = kind, is_metric, literals
        self._lines: dict[str, int] = {}
        self._seen: list[tuple[Any, Snapshot, Node]] = []
        self._number_nodes: dict[int, tuple[Any, Node]] = {}
        self.numbers: list[float] = []
        # For an elementwise formula these are all its inputs, and for a metric its parameters.
        self.arrays: list[Any] = []
        self.parameter_count = 0
        self.captures_long_integers = False
        # The call's arguments, and then the results of the steps that follow from its numbers.
        self.known: list[Any] = []
        self.steps: list[numbers.Step] = []
        # The input node of each known number, or None if such numbers do not become inputs.
        self.known_inputs: dict[int, Node] | None = None
        # For each of `arrays`, its place in `known`, or None if it was captured.
        self.sources: list[int | None] = []

    def line(self, text: str, length: int | None = None, is_condition: bool = False) -> Node:
        index = self._lines.setdefault(text, len(self._lines))
        if index >= MOST_NODES:
            raise ValueError(
                f"a formula has at most {MOST_NODES} nodes; work on whole rows, not in a loop"
            )
        return self._kind(self, index, length, is_condition)

    def copy(self, node: Node) -> Node:
        return self._kind(self, node.index, node.length, node.is_condition)

    def constant(self, value: float) -> Node:
        return self.line(f"constant {float(value)!r}")

    def read(self, node: Node, array: Any) -> Node:
        """Bools arrive as numbers, and are conditions again in the formula."""
        return self.condition(node) if holds_bools(array) else node

    def input(self, array: Any, place: int | None = None) -> Node:
        self.arrays.append(array)
        self.sources.append(place)
        node = self.read(self.line(f"x {len(self.arrays) - 1}"), array)
        if not is_compiling():
            node.is_scalar = isinstance(array, np.generic)
            node.has_no_axes = node.is_scalar or (type(array) is np.ndarray and array.ndim == 0)
        return node

    def known_number(self, place: int) -> Node:
        node = self._kind(self, -1, None, holds_bools(self.known[place]))
        node.place, node.has_no_axes, node.is_scalar = place, True, True
        return node

    def are_known(self, operands: Sequence[Any]) -> bool:
        return len(self.known) > 0 and all(
            x.place is not None and x.recorder is self
            if isinstance(x, Node)
            else x is None or numbers.is_number(x)
            for x in operands
        )

    def step(self, name: str, operands: Sequence[Any]) -> Node:
        """For operands that `are_known`."""
        places = tuple([x.place if isinstance(x, Node) else (x,) for x in operands])
        values: list[Any] = [x[0] if isinstance(x, tuple) else self.known[x] for x in places]  # type: ignore[index]
        self.known.append(numbers.evaluate(name, values, is_compiling()))
        self.steps.append((name, places))
        return self.known_number(len(self.known) - 1)

    def _known_node(self, place: int) -> Node:
        value = self.known[place]
        if self.known_inputs is None:
            return self.node(value)
        if place not in self.known_inputs:
            if not is_compiling():  # As a Python number it does not widen the call.
                value = bool(value) if holds_bools(value) else float(value)
            self.known_inputs[place] = self.input(value, place)
        return self.known_inputs[place]

    def _plain_number(self, value: Any) -> Node:
        if self._literals is None or value in self._literals:
            return self.constant(value)
        if id(value) not in self._number_nodes:
            self._number_nodes[id(value)] = value, self.line(f"number {len(self.numbers)}")
            self.numbers.append(float(value))
        return self._number_nodes[id(value)][1]

    def _parameter(self, array: Any) -> Node:
        shape = tuple(array.shape)
        if len(shape) > 1:
            array = array.reshape(-1)
        whole, start = self.line("parameters").index, self.parameter_count
        length = int(array.shape[0]) if shape else 1
        self.arrays.append(array)
        self.parameter_count += length
        # Small integers, as in a list of weights, are not worth computing in float64.
        is_small = (
            isinstance(array, np.ndarray)
            and array.dtype.kind in "iu"
            and bool(np.all(abs(array.astype(float)) < 2**12))
        )
        self.captures_long_integers |= holds_long_integers(array) and not is_small
        if not shape:
            return self.read(self.line(f"at {whole} {start}"), array)
        return self.read(self.line(f"slice {whole} {start} 1 {length}", length), array)

    def _as_array(self, value: Any) -> Any:
        if not isinstance(value, (list, tuple, np.ndarray)):
            return value
        if is_compiling():  # The compiler cannot tell a NumPy array's dtype.
            return sys.modules["torch"].as_tensor(np.asarray(value))
        if isinstance(value, np.ma.MaskedArray):
            raise unsupported("a masked array", "write where(mask, a, b) with its data and mask")
        return as_numbers(np.asarray(value))

    def node(self, value: Any) -> Node:
        """The node of anything that a formula may hold."""
        if isinstance(value, Node):
            if value.recorder is not self:
                raise unsupported("a value from another call", "pass it as an argument")
            return value if value.place is None else self._known_node(value.place)
        if isinstance(value, (bool, np.bool_)):
            return self.condition(self.constant(bool(value)))
        if isinstance(value, (int, float, Real)):
            return self._plain_number(value)
        return self.captured(value)

    def shape_of(self, value: Any) -> tuple[int, ...]:
        """Of a captured array. Anything else has no axes here."""
        if isinstance(value, Node):
            return ()
        return tuple([operator.index(n) for n in getattr(self._as_array(value), "shape", ())])

    def captured(self, value: Any, most_axes: int = 1) -> Node:
        """In a metric, a matrix becomes one row of all its entries."""
        array = self._as_array(value)
        dtype = str(getattr(array, "dtype", type(value).__name__))
        if not hasattr(array, "shape") or not any(k in dtype for k in ("float", "int", "bool")):
            raise unsupported(f"a value of type {dtype}", "it takes real numbers and their arrays")
        if self.is_metric and len(array.shape) > most_axes:
            raise unsupported(
                f"an array of shape {tuple(array.shape)} here",
                "a metric takes numbers and rows, and a matrix only as in u @ A or A @ u",
            )
        if hasattr(array, "tocsr"):
            raise unsupported("a sparse array", "write its toarray()")
        for known, snapshot, node in self._seen[::-1]:
            if known is value and snapshot.shows(array, self.is_metric):
                return node
        snapshot = Snapshot(array)
        node = self._parameter(snapshot.array) if self.is_metric else self.input(snapshot.array)
        self._seen.append((value, snapshot, node))
        return node

    def number(self, value: Any) -> Node:
        node = self.node(value)
        if not node.is_condition:
            return node
        return self.line(
            f"where {node.index} {self.constant(1).index} {self.constant(0).index}", node.length
        )

    def condition(self, value: Any) -> Node:
        node = self.node(value)
        if node.is_condition:
            return node
        zero = self.line(f"== {node.index} {self.constant(0).index}")
        return self.line(f"not {zero.index}", node.length, True)

    def apply(self, name: str, operands: list[Node], is_condition: bool = False) -> Node:
        length = None
        broadcasts = any(node.length not in (None, 1) for node in operands)
        for node in operands:
            if broadcasts and node.length == 1:
                node = self.line(f"at {node.index} 0", None, node.is_condition)
            name += f" {node.index}"
            if node.length is not None and length is not None and node.length != length:
                raise ValueError(
                    f"a formula's rows must have the same shape, got ({length},) and "
                    f"({node.length},)"
                )
            length = length if node.length is None else node.length
        return self.line(name, length, is_condition)

    def text(self, size: int, results: list[Node]) -> str:
        """`size` counts the inputs, or a metric's features."""
        header = f"1 {size} {self.parameter_count} {len(self.numbers)}"
        ends = [str(node.index) for node in results]
        return " ".join([header, *self._lines, "=", str(len(ends)), *ends])
