"""The pairwise operators with any metric but a p-norm. Its parameters are one more input.

A distance's derivative along tangents is another metric, of rows that hold the points and then
their tangents. `order` counts how often that has happened, so these operators are their own
derivatives.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import torch
from torch import Tensor

from lanefold._formulas.metric_argument import Metric, native
from lanefold._schema import PRIVATE_SCHEMAS, SCHEMAS, Attribute, Operand, Schema, backward_name
from lanefold.torch._autograd import NO_SLOPE, Derivatives, Saved, saves_inputs
from lanefold.torch._first_order import by_backward_operator, rules_without_backward
from lanefold.torch._kernel import launch
from lanefold.torch._library import call_dtype, dtype_name, flat_values
from lanefold.torch._primitive import Primitive, listed, packed

# They stay on the host, where calls are planned.
_PARAMETERS = Operand("parameters", "L", optional=True, dtype="float64", on_host=True)
_METRIC = [
    Attribute("metric", "text", None),
    Attribute("settings", "numbers", None),
    Attribute("order", "integer", None),
]


def _is_backward(op: Schema) -> bool:
    return op.name in PRIVATE_SCHEMAS


def _schema(op: Schema) -> Schema:
    """p, root and the metric give way to its description."""
    count = int(_is_backward(op))
    return replace(
        op,
        name="metric_" + op.name,
        inputs=[x for x in op.inputs if x.name != "dist"] + [_PARAMETERS],
        outputs=op.outputs + [Operand("grad_parameters", "")] * count,
        attributes=op.attributes[2:-1]
        + [Attribute("needs_parameters", "bool", False)] * count
        + _METRIC,
        dtypes={dtype: outputs + ["float64"] * count for dtype, outputs in op.dtypes.items()},
    )


def _launch(op: Schema, tensors: Sequence[Any], attributes: Sequence[Any]) -> list[Any]:
    *points, parameters = tensors
    *others, description, settings, order = attributes
    if parameters is not None and parameters.shape[:-1].numel() != 1:
        # Under vmap each sample has parameters, and a gradient of them, of its own.
        samples = [
            _launch(op, [None if x is None else x[i] for x in tensors], attributes)
            for i in range(len(parameters))
        ]
        return [None if x[0] is None else torch.stack(x) for x in zip(*samples, strict=True)]
    metric = native(
        Metric(description, () if parameters is None else (parameters,), tuple(settings)), order
    )
    is_learned = _is_backward(op) and others.pop() and parameters is not None
    results = launch(
        PRIVATE_SCHEMAS[op.name] if is_learned else op,
        points + [None] * (len(op.inputs) - len(points)),
        (2.0, True, *others, metric),
        dtype=dtype_name(call_dtype(points)),
    )
    if is_learned:
        results[-1] = parameters.new_empty(parameters.shape).copy_(results[-1])
    return results + [None] * (_is_backward(op) and not is_learned)


def _primitive(op: Schema, derivatives: Derivatives) -> Primitive:
    schema = _schema(op)
    count = len(schema.inputs)
    return Primitive(
        schema, derivatives, lambda *args: packed(_launch(op, args[:count], args[count:]))
    )


def _with_tangents(values: Sequence[Any], tangents: Sequence[Any]) -> list[Any]:
    return [
        None if x is None else torch.cat([x, torch.zeros_like(x) if t is None else t], -1)
        for x, t in zip(values, tangents, strict=True)
    ]


def _push(
    name: str, values: Sequence[Any], tangents: Sequence[Any], attributes: Sequence[Any]
) -> Any:
    *metric, order = attributes[-3:]
    return OPERATORS[name](*_with_tangents(values, tangents), *metric, order + 1)


def _pull(
    name: str, saved: Saved, grad: Tensor, tangents: Sequence[Any] | None, needs: Sequence[bool]
) -> list[Any]:
    """The gradients of the distances, or of their derivative along the tangents."""
    values, (*metric, order) = saved.tensors[1:], saved.attributes[-3:]
    flags = needs[1:] if name == "pdist" else needs  # Its one set of points has no flag.
    given = values if tangents is None else _with_tangents(values, tangents)
    results = OPERATORS[name + "_backward"](
        grad, *given, *flags, *metric, order + (tangents is not None)
    )
    return [
        None if g is None else g[..., : x.shape[-1]] for g, x in zip(results, values, strict=True)
    ]


def _backward_of_backward(name: str, saved: Saved, *grads: Any) -> list[Any]:
    grad, *values = saved.tensors
    needs = [saved.needs(i + 1) for i in range(len(values))]
    first = _push(name, values, grads, saved.attributes) if saved.needs(0) else None
    return [first, *(_pull(name, saved, grad, grads, needs) if any(needs) else [None] * len(needs))]


def _forward_of_backward(name: str, saved: Saved, grad_tangent: Any, *tangents: Any) -> Any:
    needs = [True] * (name == "pdist") + list(saved.attributes[:-3])
    terms = [_pull(name, saved, saved.tensors[0], tangents, needs)]
    if grad_tangent is not None:
        terms.append(_pull(name, saved, grad_tangent, None, needs))
    return tuple(None if x[0] is None else reduce(torch.add, x) for x in zip(*terms, strict=True))


def _forward(name: str, saved: Saved, *tangents: Any) -> Any:
    return _push(name, saved.tensors, tangents, saved.attributes)


OPERATORS: dict[str, Primitive] = {}
for _name in "cdist", "pdist", "knn", "radius", "softmin":
    _op = SCHEMAS[_name + "_backward"]
    _rules = Derivatives(
        partial(_backward_of_backward, _name), partial(_forward_of_backward, _name), saves_inputs
    )
    _own_derivative = _name.endswith("dist")
    _backward = OPERATORS[_op.name] = _primitive(
        _op, _rules if _own_derivative else rules_without_backward(_schema(_op))
    )
    _rules = by_backward_operator(_schema(SCHEMAS[_name]), _backward)
    OPERATORS[_name] = _primitive(
        SCHEMAS[_name],
        replace(_rules, forward=partial(_forward, _name), transforms=False)
        if _own_derivative
        else _rules,
    )
_rules = by_backward_operator(_schema(SCHEMAS["nearest"]), OPERATORS[backward_name("nearest")])
OPERATORS["nearest"] = _primitive(SCHEMAS["nearest"], _rules)
OPERATORS["radius_starts"] = _primitive(SCHEMAS["radius_starts"], NO_SLOPE)


def parameters_of(metric: Metric) -> Tensor | None:
    """It is a copy, so changing a parameter after the call changes no gradient."""
    parts = [flat_values(x) for x in metric.parameters]
    return (
        torch.cat([x.to("meta" if x.is_meta else "cpu", torch.float64) for x in parts])
        if parts
        else None
    )


def call(op: Schema, tensors: Sequence[Any], attributes: Sequence[Any], metric: Metric) -> Any:
    """From the arguments of the operator `op`, to its results."""
    points = [x for operand, x in zip(op.inputs, tensors, strict=True) if operand.name != "dist"]
    others = [*attributes[2:-1], *[False] * _is_backward(op)]
    results = OPERATORS[op.name](
        *points, parameters_of(metric), *others, metric.description, list(metric.settings), 0
    )
    return packed(listed(results)[: len(op.outputs)])
