"""Reads what a call is given as its metric: a name, a Metric or a formula.

Released pickles of estimators look for `Metric` in this module.
"""

from typing import Any

from numpy import ndarray

from lanefold import _native
from lanefold._core.arrays import tables
from lanefold._core.arrays.convert import with_shape
from lanefold._core.call import Call
from lanefold._core.metric import NORMS, Metric
from lanefold._core.schema import WITH_METRIC
from lanefold._formulas import trace

MetricArgument = str | Metric | trace.Formula | None
_OTHER_NAMES = frozenset(_native.metrics()) - NORMS.keys()


def needs_reading(call: Call) -> bool:
    """False for a plain p-norm, and for an Index, which read its metric when it was made."""
    return (
        call.op.name in WITH_METRIC
        and (call.attributes[-1] is not None or type(call.attributes[0]) not in (float, int))
        and (call.index is None or call.index.metric is None)
    )


def _described(call: Call, metric: Any) -> Metric:
    """A function is traced on rows of the call's length."""
    if isinstance(metric, str):
        return Metric(metric)
    name, operands = call.op.name, zip(call.op.inputs, call.arrays, strict=True)
    points = {operand.name: x for operand, x in operands if operand.core.endswith("M")}
    if isinstance(metric, Metric):
        for x in points.values() if metric.labels else ():
            labelled = {"the points": tables.columns_of(x), "the metric": metric.labels}
            tables.refuse_other_order(name, labelled)
        return metric
    arrays = [
        x if type(x) is ndarray else with_shape(name, own, x, call.arrays)
        for own, x in points.items()
    ]
    if arrays[0].ndim < 2:
        return Metric("inner")  # With any metric, the operator says what is wrong with the points.
    return trace.metric(metric, tuple(arrays))


def with_metric(call: Call) -> Call:
    """The call with a p-norm in `p` and `root`, or with any other metric as a Metric."""
    p, root, *others, metric = call.attributes
    if isinstance(p, (str, Metric)) or callable(p):
        if metric is not None:
            raise TypeError(f"{call.op.name}: it got a metric in the place of p, and as metric too")
        p, metric = 2.0, p
    is_named = isinstance(metric, str)
    # The operator reads the names of p-norms, and refuses what is no metric at all.
    if metric in _OTHER_NAMES if is_named else isinstance(metric, Metric) or callable(metric):
        if not (p == 2 and root == 1):
            name = metric if is_named else getattr(metric, "description", "formula")
            raise ValueError(
                f"{call.op.name}: p and root describe the p-norm, and must keep their defaults "
                f"beside the metric {name}"
            )
        p, root, metric = 2.0, True, _described(call, metric)
        if metric.description == "minkowski" and not metric.parameters:
            p, root, metric = metric.settings[0], metric.settings[1] != 0, None
    attributes: tuple[Any, ...] = p, root, *others, metric
    return Call(call.op, call.inputs, attributes, call.out, call.progress, call.caller)
