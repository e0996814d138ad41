"""What the families of built-in operators share, and the distances."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

from lanefold._core.metric import Metric, as_formula
from lanefold._core.schema import backward_name
from lanefold._derivatives.arrays import Arrays, Parts
from lanefold._derivatives.family import Family, Point


@dataclass(eq=False)
class BuiltIn(Family):
    """Its inputs go by name. If its metric's values may change, they are the input `parameters`."""

    xp: Arrays
    name: str
    attributes: Parts

    @property
    def metric(self) -> Metric:
        return as_formula(self.attributes["p"], self.attributes["root"], self.attributes["metric"])

    def results(self, inputs: Parts) -> list[Any]:
        return list(self.xp.operator(self.name, self.attributes | inputs).values())

    def twin(self, inputs: Parts, results: Parts) -> Any:
        raise NotImplementedError(f"{self.name}: this derivative is not supported")


class WithBackward(BuiltIn):
    """Its first gradient is the tuned operator `<name>_backward`."""

    def pull(self, at: Point, grads: Parts, needs: Collection[str]) -> Parts:
        if at.directions:
            return super().pull(at, grads, needs)
        grad, dist = grads[0], at.results.get(0)
        arguments = {**self.attributes, **at.inputs, "grad": grad, "index": at.results.get(1)}
        if dist is not None and dist.dtype == grad.dtype and dist.dtype.itemsize > 2:
            arguments["dist"] = dist
        found = self.xp.operator(backward_name(self.name), arguments, needs)
        return {name: found[name] for name in needs}


class Distances(WithBackward):
    """A distance's derivative is another metric, of rows that hold points and then tangents."""

    def _with_tangents(self, at: Point) -> tuple["Distances", Parts]:
        """Each direction doubles the rows. It adds zeros as the tangents of earlier directions."""
        inputs = {}
        for name, x in at.inputs.items():
            parts, zeros = [x], self.xp.np.zeros_like(x)
            for u in at.directions:
                parts += [u.get(name, zeros), *[zeros] * (len(parts) - 1)]
            inputs[name] = self.xp.concatenate(parts, -1)
        metric = replace(self.metric, order=self.metric.order + len(at.directions))
        attributes = self.attributes | {"p": 2.0, "root": True, "metric": metric}
        return Distances(self.xp, self.name, attributes), inputs

    def push(self, at: Point) -> Parts:
        derived, inputs = self._with_tangents(at)
        return {0: derived.results(inputs)[0]}

    def pull(self, at: Point, grads: Parts, needs: Collection[str]) -> Parts:
        if not at.directions:
            return super().pull(at, grads, needs)
        derived, inputs = self._with_tangents(at)
        found = derived.pull(Point(inputs, {}), grads, needs)
        return {name: x[..., : at.inputs[name].shape[-1]] for name, x in found.items()}


def cdist_of(family: BuiltIn, inputs: Parts, x1: Any, x2: Any) -> tuple[Distances, Parts]:
    """For `apply`: the distances between these points, under the family's metric."""
    attributes = {name: family.attributes[name] for name in ("p", "root", "metric")}
    parameters = {name: x for name, x in inputs.items() if name == "parameters"}
    return Distances(family.xp, "cdist", attributes), {"x1": x1, "x2": x2, **parameters}
