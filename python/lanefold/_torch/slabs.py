"""softmin's slabs as an operator, so that autograd stores none of them.

As in `metric_cdist`, a derivative is the same operator at a higher `order`, whose arrays hold the
values and then their tangents along the last axis.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from lanefold._core.schema import FLOATS, NEEDS, SCHEMAS, Attribute, Operand, Schema
from lanefold._derivatives.built_in import Distances
from lanefold._derivatives.family import Value, apply
from lanefold._derivatives.softmin import Slabs
from lanefold._torch.arrays import TORCH
from lanefold._torch.operators import is_backward, metric_schema, rule_of, with_metric_value
from lanefold._torch.primitive import Primitive

_NAME = "softmin_slabs"
_CORES = {"x1": "PM", "x2": "RM", "bias": "Ra", "temperature": "bc", "shift": "Pd"}
_LEARNED = list(_CORES)[:-1]
_P, _ROOT, _METRIC = SCHEMAS["cdist"].attributes
_OPTIONS = Attribute("reduce", "text"), Attribute("E", "integer"), Attribute("exclude_self", "bool")
_FORWARD = replace(
    SCHEMAS["softmin"],
    name=_NAME,
    inputs=[Operand(name, core, converts=True) for name, core in _CORES.items()],
    outputs=[Operand("out", "PE")],
    attributes=[_P, _ROOT, *_OPTIONS, _METRIC],
)
_BACKWARD = replace(
    _FORWARD,
    name=f"{_NAME}_backward",
    inputs=[Operand("grad", "PE", converts=True), *_FORWARD.inputs],
    outputs=[Operand(f"grad_{name}", "") for name in _LEARNED],
    attributes=[_P, _ROOT, *_OPTIONS, *(Attribute(NEEDS + x, "bool") for x in _LEARNED), _METRIC],
    dtypes={dtype: [dtype] * len(_LEARNED) for dtype in FLOATS},
)


@torch.no_grad()
def _kernel(op: Schema, tensors: Sequence[Any], values: Sequence[Any]) -> Any:
    given = {o.name: x.detach() for o, x in zip(op.inputs, tensors, strict=True) if x is not None}
    attributes = dict(zip([a.name for a in op.attributes], values, strict=True))
    grad, sets = given.pop("grad", None), range(2 ** attributes["order"])
    needs = [name for name in given if attributes.get(NEEDS + name)]
    inputs: dict[str, Any] = {
        name: Value(dict(enumerate(x.tensor_split(len(sets), -1))), sets if name in needs else ())
        for name, x in given.items()
    }
    slabs = Slabs(TORCH, _NAME, with_metric_value(attributes | {"order": 0}))
    result = apply(slabs, inputs | {"shift": inputs["shift"].slope(0)})
    if not is_backward(op):
        return result.slope(sets[-1])
    result.pull({sets[-1]: grad})
    found = {name: torch.cat([inputs[name].grads[s] for s in sets], -1) for name in needs}
    return tuple(found.get(name) for name in (*_LEARNED, "parameters"))


for _op in metric_schema(_BACKWARD), metric_schema(_FORWARD):
    _rule = rule_of(_op, lambda given: Distances(TORCH, _NAME, with_metric_value(given)))
    Primitive(_rule, partial(_kernel, _op))
