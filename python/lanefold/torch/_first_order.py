"""Every operator that has no rules of its own, such as knn.

Its first derivative in reverse mode is the operator `<name>_backward`, if there is one. That takes
the incoming gradient, and then inputs, results and attributes by their names. All other
derivatives come from its twin, if it has one.
"""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from lanefold._calls import NEEDS
from lanefold._schema import PRIVATE_SCHEMAS, SCHEMAS, Schema, backward_name
from lanefold.torch import (  # noqa: F401 (theirs are registered first)
    _distances,
    _operators,
    _pairs,
)
from lanefold.torch._autograd import NO_SLOPE, Derivatives, Saved
from lanefold.torch._higher_order import backward_rules, forward_rule
from lanefold.torch._primitive import PRIMITIVES, Primitive, listed
from lanefold.torch._twins import TWINS


def by_backward_operator(op: Schema, backward: Primitive) -> Derivatives:
    tensors = [x.name for x in op.inputs + op.outputs]
    kept = [tensors.index(name) for name in backward.signature.names[1:]]
    values = [a.name for a in op.attributes] + [NEEDS + x.name for x in op.inputs]
    passed = [values.index(name) for name in backward.signature.attributes]

    def saves(inputs: Sequence[Any], attributes: Any, result: Any) -> list[Any]:
        known = *inputs, *listed(result)
        return [known[i] for i in kept]

    def gradients(saved: Saved, grad: Tensor, *of_indices: None) -> list[Any]:
        known = *saved.attributes, *map(saved.needs, range(len(op.inputs)))
        found = iter(listed(backward(grad, *saved.tensors, *(known[i] for i in passed))))
        return [None if x.dtype == "int64" else next(found) for x in op.inputs]

    if (twin := TWINS.get(backward.name.removeprefix("metric_"))) is None:
        return Derivatives(gradients, saves=saves)
    forward = forward_rule(op, backward.signature.names[1:], twin)
    return Derivatives(gradients, forward, saves, transforms=True)


def rules_without_backward(op: Schema) -> Derivatives:
    """For an operator that has no backward operator, and may be one."""
    if op.name == "radius_starts":
        return NO_SLOPE
    twin = TWINS.get(op.name.removeprefix("metric_"))
    return backward_rules(op, twin) if twin else Derivatives()


def _register(op: Schema) -> Primitive:
    if op.name not in PRIMITIVES:
        # A reduction's incoming gradient lacks axes, so it needs a rule of its own.
        backward = None if op.reduces else (PRIVATE_SCHEMAS | SCHEMAS).get(backward_name(op.name))
        Primitive(
            op,
            by_backward_operator(op, _register(backward))
            if backward
            else rules_without_backward(op),
        )
    return PRIMITIVES[op.name]


for _op in SCHEMAS.values():
    _register(_op)
