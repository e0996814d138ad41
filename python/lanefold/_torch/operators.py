"""Registers each built-in operator, and once more as `metric_<name>` if it takes a metric.

The second form serves every metric but a p-norm. The metric's parameters are one more input, and
its description takes the place of `p`, `root` and `metric`.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from math import inf
from typing import Any

import torch
from torch import Tensor

from lanefold._core import schema
from lanefold._core.metric import Metric
from lanefold._core.schema import PRIVATE_SCHEMAS, SCHEMAS, Attribute, Operand, Schema
from lanefold._derivatives.arrays import Parts
from lanefold._derivatives.built_in import BuiltIn
from lanefold._derivatives.family import Family
from lanefold._derivatives.operators import LINEAR, family_of
from lanefold._torch.arguments import call_dtype
from lanefold._torch.arrays import TORCH
from lanefold._torch.cdist import CdistRule
from lanefold._torch.kernel import launch
from lanefold._torch.primitive import PRIMITIVES, Primitive
from lanefold._torch.rules import BackwardRule, CallRule, PullRule, packed

# The parameters stay on the host, where calls are planned.
_PARAMETERS = Operand("parameters", "L", optional=True, dtype="float64", on_host=True)
_METRIC = [
    Attribute("metric", "text"),
    Attribute("settings", "numbers"),
    Attribute("order", "integer"),
]


def is_backward(op: Schema) -> bool:
    return op.name.endswith("_backward")


def metric_schema(op: Schema) -> Schema:
    count = int(is_backward(op))
    return replace(
        op,
        name="metric_" + op.name,
        inputs=[x for x in op.inputs if x.name != "dist"] + [_PARAMETERS],
        outputs=op.outputs + [Operand("grad_parameters", "")] * count,
        attributes=op.attributes[2:-1] + [Attribute("needs_parameters", "bool")] * count + _METRIC,
        dtypes={dtype: outputs + ["float64"] * count for dtype, outputs in op.dtypes.items()},
    )


def with_metric_value(attributes: Parts) -> Parts:
    """From the attributes of a `metric_` operator to those of its family."""
    settings = tuple(attributes["settings"])
    metric = Metric(attributes["metric"], settings=settings, order=attributes["order"])
    return attributes | {"p": 2.0, "root": True, "metric": metric}


def _launch_with_metric(
    op: Schema, tensors: Sequence[Any], attributes: Sequence[Any], index: Any = None
) -> list[Any]:
    *points, parameters = tensors
    *others, description, settings, order = attributes
    if parameters is not None and parameters.shape[:-1].numel() != 1:
        # Under vmap each sample has parameters, and a gradient of them, of its own.
        each = [[None if x is None else x[i] for x in tensors] for i in range(len(parameters))]
        samples = [_launch_with_metric(op, own, attributes, index) for own in each]
        return [None if x[0] is None else torch.stack(x) for x in zip(*samples, strict=True)]
    values = () if parameters is None else (parameters,)
    is_learned = is_backward(op) and others.pop() and parameters is not None
    results = launch(
        PRIVATE_SCHEMAS[op.name] if is_learned else op,
        points + [None] * (len(op.inputs) - len(points)),
        (2.0, True, *others, Metric(description, values, tuple(settings), (), order)),
        call_dtype(points),
        index,
    )
    if is_learned:
        results[-1] = parameters.new_empty(parameters.shape).copy_(results[-1])
    return results + [None] * (is_backward(op) and not is_learned)


def rule_of(op: Schema, family: Callable[[Parts], Family]) -> CallRule:
    """The backward operator, if there is one, must be registered first."""
    if is_backward(op):
        return PullRule(op, family)
    if (backward := PRIMITIVES.get(schema.backward_name(op.name))) is not None and not op.reduces:
        return (CdistRule if op.name == "cdist" else BackwardRule)(op, family, backward)
    if op.name in LINEAR or all(outputs == ["int64"] for outputs in op.dtypes.values()):
        return CallRule(op, family, lambda *_: ())
    return CallRule(op, family)


def _register(op: Schema) -> None:
    name = op.name.removesuffix("_backward")
    family: Callable[[Parts], BuiltIn] = partial(family_of(name), TORCH, name)
    Primitive(rule_of(op, family))
    if op.name in schema.WITH_METRIC:
        rule = rule_of(metric_schema(op), lambda given: family(with_metric_value(given)))
        Primitive(rule, lambda *args: packed(_launch_with_metric(op, *args)))


for _op in sorted((PRIVATE_SCHEMAS | SCHEMAS).values(), key=is_backward, reverse=True):
    if _op.name not in schema.OUTSIDE_GRAPHS:
        _register(_op)


def _checked(tensors: Sequence[Tensor], attributes: Any) -> Tensor:
    for value in tensors[0].flatten().tolist():
        if not 0 < value < inf:
            raise ValueError(f"softmin: temperature must be finite and above 0, got {value}")
    return tensors[0].clone()


# As an operator, the check of a learned temperature runs in graphs and under transforms too.
# It changes no value, so its derivatives are those of a sum over no axes.
_UNCHANGED = family_of("sum")(TORCH, "sum", {"axis": (), "keepdims": True})
_CHECK = replace(SCHEMAS["neg"], name="checked_temperature")
CHECKED_TEMPERATURE = Primitive(CallRule(_CHECK, lambda _: _UNCHANGED, lambda *_: ()), _checked)
