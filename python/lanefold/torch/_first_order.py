"""Every operator that has no rules of its own, such as knn.

Its first derivative in reverse mode is the operator `<name>_backward`, if there is one. That takes
the incoming gradient, and then inputs, results and attributes by their names.
"""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from lanefold._calls import NEEDS
from lanefold._schema import PRIVATE_SCHEMAS, SCHEMAS, Schema
from lanefold.torch import _distances, _operators  # noqa: F401 (theirs are registered first)
from lanefold.torch._autograd import Derivatives, Saved
from lanefold.torch._primitive import PRIMITIVES, Primitive, listed


def backward_name(name: str) -> str:
    return "knn_backward" if name == "nearest" else f"{name}_backward"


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

    return Derivatives(gradients, saves=saves)


def _register(op: Schema) -> Primitive:
    if op.name not in PRIMITIVES:
        # A reduction's incoming gradient lacks axes, so it needs a rule of its own.
        backward = None if op.reduces else (PRIVATE_SCHEMAS | SCHEMAS).get(backward_name(op.name))
        Primitive(op, by_backward_operator(op, _register(backward)) if backward else Derivatives())
    return PRIMITIVES[op.name]


for _op in SCHEMAS.values():
    _register(_op)
