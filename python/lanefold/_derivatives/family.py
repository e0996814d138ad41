"""A family is a function of arrays together with its derivatives of every order.

A direction holds tangents of some inputs. `push` is the results' derivative along some directions,
and `pull` is the gradient of that. Both are linear in each direction, and `pull` in the incoming
gradients too, so their own derivatives are again a `push` or a `pull`.

A family that states neither has a twin: the same function, made of other families. The chain rule
below then gives both, without the autodiff of any library.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cache
from typing import Any

from lanefold._derivatives.arrays import Arrays, Parts, summed


@dataclass(slots=True)
class Point:
    """Where a derivative is taken."""

    inputs: Parts
    # The forward call's saved results, by number. They are constants: indices, or values to reuse.
    results: Parts
    directions: tuple[Parts, ...] = ()

    def along(self, *added: Parts, without: int | None = None) -> "Point":
        kept = [u for i, u in enumerate(self.directions) if i != without]
        return Point(self.inputs, self.results, (*kept, *added))


class Family:
    """A derivative may have a wider dtype than its result or input. The front end rounds it."""

    xp: Arrays

    def twin(self, inputs: Parts, results: Parts) -> Any:
        """The first result, through `apply` and `linear`. Each input is an array or a Value."""
        raise NotImplementedError

    def results(self, inputs: Parts) -> list[Any]:
        raise NotImplementedError

    def push(self, at: Point) -> Parts:
        """By the places of the results."""
        found = self.twin(_variables(at, ()), at.results).slope(2 ** len(at.directions) - 1)
        return {} if found is None else {0: found}

    def pull(self, at: Point, grads: Parts, needs: Collection[Any]) -> Parts:
        """For the inputs in `needs`. A complex gradient follows PyTorch's convention."""
        inputs = _variables(at, needs)
        self.twin(inputs, at.results).pull({2 ** len(at.directions) - 1: grads[0]})
        return {key: inputs[key].grads[0] for key in needs if inputs[key].grads}


@cache
def _subsets(chosen: int) -> list[int]:
    return [subset for subset in range(chosen + 1) if subset & chosen == subset]


@cache
def _partitions(chosen: int) -> list[list[int]]:
    """Every way to split a set into blocks that are not empty."""
    firsts = [block for block in _subsets(chosen) if block & chosen & -chosen]
    return [[a, *rest] for a in firsts for rest in _partitions(chosen - a)] if chosen else [[]]


class Value:
    """An array within a twin, with its slope along each set of directions.

    A set is a bit mask, so the slope along 0 is the array itself. This class holds an input of the
    twin, which collects the gradients of those slopes that are `wanted`.
    """

    def __init__(self, slopes: Parts, wanted: Collection[int]) -> None:
        self.slopes, self.wanted = slopes, wanted
        self.grads: Parts = {}

    def slope(self, chosen: int) -> Any:
        """None is zero."""
        return self.slopes.get(chosen)

    def wants(self, chosen: int) -> bool:
        return chosen in self.wanted

    def pull(self, grads: Parts) -> None:
        """Takes the gradients of its slopes, and passes them on to the inputs."""
        self.grads = summed([self.grads, grads])


class _Linear(Value):
    def __init__(self, x: Value, forward: Callable[..., Any], back: Callable[..., Any]) -> None:
        self.slopes, self._x, self._forward, self._back = {}, x, forward, back

    def slope(self, chosen: int) -> Any:
        if chosen not in self.slopes:
            own = self._x.slope(chosen)
            self.slopes[chosen] = None if own is None else self._forward(own)
        return self.slopes[chosen]

    def wants(self, chosen: int) -> bool:
        return self._x.wants(chosen)

    def pull(self, grads: Parts) -> None:
        self._x.pull({chosen: self._back(grad) for chosen, grad in grads.items()})


class _Applied(Value):
    """A family's first result. Its slopes follow Faà di Bruno's formula."""

    def __init__(self, family: Family, inputs: Parts, varying: dict[Any, Value]) -> None:
        self.slopes, self._family, self._varying = {}, family, varying
        self._inputs = {key: value_of(x) for key, x in inputs.items()}
        self._results: Parts = {}

    def _points(self, chosen: int) -> list[Point]:
        """One for each partition of the directions. A block moves the inputs by their slopes."""
        found = []
        for blocks in _partitions(chosen):
            slopes = [{key: x.slope(block) for key, x in self._varying.items()} for block in blocks]
            directions = [{key: u for key, u in own.items() if u is not None} for own in slopes]
            if all(directions):
                found.append(Point(self._inputs, self._results, tuple(directions)))
        return found

    def slope(self, chosen: int) -> Any:
        if chosen == 0:
            self._results = self._results or dict(enumerate(self._family.results(self._inputs)))
            return self._results[0]
        if chosen not in self.slopes:
            terms = [self._family.push(at) for at in self._points(chosen)]
            self.slopes[chosen] = summed(terms).get(0)
        return self.slopes[chosen]

    def wants(self, chosen: int) -> bool:
        return any(x.wants(0) for x in self._varying.values())

    def pull(self, grads: Parts) -> None:
        terms: dict[Any, list[Parts]] = {}
        for chosen, grad in grads.items():
            # The gradient for an input's slope along `inner` is a pull along the other directions.
            for inner in _subsets(chosen):
                needs = [key for key, x in self._varying.items() if x.wants(inner)]
                for at in self._points(chosen - inner) if needs else ():
                    for key, share in self._family.pull(at, {0: grad}, needs).items():
                        terms.setdefault(key, []).append({inner: share})
        for key, shares in terms.items():
            self._varying[key].pull(summed(shares))


def _variables(at: Point, needs: Collection[Any]) -> Parts:
    """The inputs, as Values where they have a tangent or their gradient is needed."""
    inputs = dict(at.inputs)
    for key in {*needs}.union(*at.directions):
        tangents = {1 << i: u[key] for i, u in enumerate(at.directions) if key in u}
        inputs[key] = Value({0: inputs[key], **tangents}, (0,) if key in needs else ())
    return inputs


def value_of(x: Any) -> Any:
    return x.slope(0) if isinstance(x, Value) else x


def apply(family: Family, inputs: Parts) -> Any:
    """The family's first result. It is a Value if one of the inputs is."""
    varying = {key: x for key, x in inputs.items() if isinstance(x, Value)}
    return _Applied(family, inputs, varying) if varying else family.xp.apply(family, inputs)[0]


def linear(x: Any, forward: Callable[[Any], Any], back: Callable[[Any], Any]) -> Any:
    """`forward(x)`, for a linear map whose transpose is `back`."""
    return _Linear(x, forward, back) if isinstance(x, Value) else forward(x)
