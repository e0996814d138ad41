"""A case is one problem: its name, its data, lanefold's calls, its exact results and its limit."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

from ..arrays import Normal, Operand
from ..limits import Limits
from ..oracle import Reference

# A call that is spelt out, so that it can be explained as well as made.
Call: TypeAlias = "partial[Any]"
# It sees the outputs because some are checked given others, as a gradient is given the neighbours.
Oracle = Callable[[Sequence[Operand]], Sequence[Reference]]


class Case(ABC):
    @property
    @abstractmethod
    def name(self) -> str: ...

    @abstractmethod
    def make_inputs(self, normal: Normal) -> Any: ...

    @abstractmethod
    def oracle(self, inputs: Any) -> Oracle: ...

    @abstractmethod
    def floor_seconds(self, limits: Limits) -> float | None:
        """The least time that the machine's limits allow, if they say anything."""


@dataclass(frozen=True)
class Points:
    """The inputs of a pairwise case. It has a `grad` if it goes backward."""

    x1: Operand
    x2: Operand
    grad: Operand | None


class PairwiseCase(Case):
    @abstractmethod
    def forward_call(self, points: Points) -> Call: ...

    @abstractmethod
    def backward_call(self, points: Points, results: Sequence[Operand]) -> Call:
        """`results` are those of the forward call."""


def results_of(call: Call) -> Sequence[Operand]:
    results = call()
    return [x for x in results if x is not None] if isinstance(results, tuple) else [results]
