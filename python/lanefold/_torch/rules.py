"""The steps of an operator's autograd node. Each operator is a family's call, or its `pull`.

A `push` or a `pull` of a family runs other operators, which autograd follows in turn. So these two
rules give derivatives of every order, in any mix of modes.
"""

from collections.abc import Callable, Sequence
from operator import itemgetter
from types import SimpleNamespace
from typing import Any

import torch

from lanefold._core import torch_compat
from lanefold._core.schema import NEEDS, Schema
from lanefold._derivatives.arrays import Parts, from_the_end, summed
from lanefold._derivatives.family import Family, Point

_unpack_dual: Callable[..., Any] = torch.autograd.forward_ad.unpack_dual
# From the inputs, the attributes and the result, to the inputs and then the results to save.
Saves = Callable[[Sequence[Any], tuple[Any, ...], Any], Sequence[Any]]


def packed(results: Sequence[Any]) -> Any:
    return results[0] if len(results) == 1 else tuple(results)


def listed(result: torch.Tensor | Sequence[Any]) -> list[Any]:
    return [result] if isinstance(result, torch.Tensor) else list(result)


def _present(keys: Sequence[Any], tensors: Sequence[Any]) -> Parts:
    return {keys[i]: x for i, x in enumerate(tensors[: len(keys)]) if x is not None}


def _is_inexact(x: torch.Tensor) -> bool:
    return x.is_floating_point() or x.is_complex()


class CallRule:
    """For an operator that gives the results of `family(attributes by name)`.

    `keys` are the family's names for the inputs, if those are not the schema's.
    """

    def __init__(
        self,
        op: Schema,
        family: Callable[[Parts], Family],
        saves: Saves = lambda inputs, attributes, result: inputs,
        keys: Sequence[Any] = (),
    ) -> None:
        self.op, self.count, self._family, self._saves = op, len(op.inputs), family, saves
        self._keys = keys or [x.name for x in op.inputs]
        self._attributes = [a.name for a in op.attributes]
        self._outputs: Sequence[Any] = range(len(op.outputs))

    def save(self, ctx: Any, tensors: Sequence[Any], attributes: Any, result: Any) -> None:
        saved = self._saves(tensors, attributes, result)
        ctx.save_for_backward(*saved)
        ctx.set_materialize_grads(False)
        ctx.call = attributes, None if saved else tensors[0].shape
        if torch_compat.may_be_transformed():
            ctx.save_for_forward(*saved)
            results = _present(self._outputs, listed(result))
            ctx.floats = {key: (x.shape, x.dtype) for key, x in results.items() if _is_inexact(x)}

    def _point(self, ctx: Any, saved: Sequence[Any]) -> tuple[Family, Point, Sequence[int]]:
        """The family, its point, and the axes that a reduction dropped but its family keeps."""
        values, shape = ctx.call
        attributes = {self._attributes[i]: x for i, x in enumerate(values)}
        dropped: Sequence[int] = ()
        inputs = _present(self._keys, saved or [SimpleNamespace(shape=shape)])
        if self.op.reduces:
            axes = from_the_end(attributes["axis"], max([len(x.shape) for x in inputs.values()]))
            dropped = () if attributes["keepdims"] else axes
            attributes |= {"axis": axes, "keepdims": True}
        results = _present((0, 1), saved[self.count :]) if len(saved) > self.count else {}
        return self._family(attributes), Point(inputs, results), dropped

    def _gradients(self, family: Family, at: Point, grads: Parts, needs: list[Any]) -> Parts:
        return family.pull(at, grads, needs)

    def _tangents(self, family: Family, at: Point, tangents: Parts, wanted: Parts) -> Parts:
        return family.push(at.along(tangents))

    def backward(self, ctx: Any, *incoming: Any) -> tuple[Any, ...]:
        """One gradient for each argument of the node. Those after the tensors have none."""
        needed, grads = ctx.needs_input_grad, _present(self._outputs, incoming)
        if not grads:
            return (None,) * len(needed)
        family, at, dropped = self._point(ctx, ctx.saved_tensors)
        for axis in reversed(dropped):
            grads[0] = grads[0].unsqueeze(axis)
        needs = [self._keys[i] for i, is_needed in enumerate(needed) if is_needed]
        found = self._gradients(family, at, grads, needs)
        return *map(found.get, self._keys), *[None] * (len(needed) - self.count)

    def jvp(self, ctx: Any, *incoming: Any) -> Any:
        # PyTorch turns forward mode off here, which would make an outer jvp see a constant.
        # Leaving inference mode is the public way to turn it on, and turns gradients on as well.
        with_gradients, tangents = torch.is_grad_enabled(), _present(self._keys, incoming)
        with torch.inference_mode(False), torch.set_grad_enabled(with_gradients):
            saved = [None if x is None else _unpack_dual(x, level=0)[0] for x in ctx.saved_tensors]
            family, at, _ = self._point(ctx, saved)
            wanted = ctx.floats
            found = self._tangents(family, at, tangents, wanted) if wanted and tangents else {}
            changes: list[Any] = [None] * len(self._outputs)
            for key, (shape, dtype) in wanted.items():
                x = found[key] if key in found else saved[0].new_zeros(shape)  # type: ignore[union-attr]
                changes[self._outputs.index(key)] = x.reshape(shape).to(dtype)
        return packed(changes)


class BackwardRule(CallRule):
    """For an operator whose first gradient is the Primitive `backward`.

    It calls that directly, since a small call takes a quarter longer through its family.
    """

    def __init__(self, op: Schema, family: Callable[[Parts], Family], backward: Any) -> None:
        super().__init__(op, family, self._for_backward)
        names, signature = [x.name for x in op.inputs], backward.signature
        known = [*names, "dist", "index", *self._attributes, *[NEEDS + x for x in names]]
        self._backward, self._has_index = backward, "index" in signature.names
        self._arguments = itemgetter(*map(known.index, signature.names[1:] + signature.attributes))
        self._are_read = [name in signature.names for name in names]
        self._places = [signature.results.index(x) if x in signature.results else -1 for x in names]

    def _for_backward(self, inputs: Sequence[Any], attributes: Any, found: Any) -> Sequence[Any]:
        if not self._has_index:
            return *inputs, None, None
        read = [x if self._are_read[i] else None for i, x in enumerate(inputs)]
        return *read, None, found[1]

    def backward(self, ctx: Any, *incoming: Any) -> tuple[Any, ...]:
        needed = ctx.needs_input_grad  # It may leave out absent inputs at the end.
        if incoming[0] is None:
            return (None,) * len(needed)
        known = *ctx.saved_tensors, *ctx.call[0], *needed, *[False] * self.count
        found = *listed(self._run(incoming[0], *self._arguments(known))), None
        return *[found[i] for i in self._places], *[None] * (len(needed) - self.count)

    def _run(self, *arguments: Any) -> Any:
        return self._backward(*arguments)


class PullRule(CallRule):
    """For a backward operator. It takes `grad`, and the inputs and results of the forward one."""

    def __init__(self, op: Schema, family: Callable[[Parts], Family]) -> None:
        super().__init__(op, family)
        self._outputs = [x.name.removeprefix("grad_") for x in op.outputs]

    @staticmethod
    def _forward_point(at: Point) -> tuple[Point, Parts]:
        inputs = dict(at.inputs)
        results = _present((0, 1), [inputs.pop("dist", None), inputs.pop("index", None)])
        grads = {0: inputs.pop("grad")}
        return Point(inputs, results), grads

    def _gradients(self, family: Family, at: Point, grads: Parts, needs: list[Any]) -> Parts:
        """Second derivatives are symmetric, so the incoming gradients serve as a direction."""
        at, weights = self._forward_point(at)
        at, wanted = at.along(grads), [name for name in needs if name in at.inputs]
        found = family.pull(at, weights, wanted) if wanted else {}
        return found | {"grad": family.push(at).get(0) if "grad" in needs else None}

    def _tangents(self, family: Family, at: Point, tangents: Parts, wanted: Parts) -> Parts:
        at, weights = self._forward_point(at)
        direction = {name: u for name, u in tangents.items() if name in at.inputs}
        terms = [family.pull(at.along(direction), weights, wanted)] if direction else []
        if "grad" in tangents:
            terms.append(family.pull(at, {0: tangents["grad"]}, wanted))
        return summed(terms)
