"""From what a call is given as its metric to what the native operator takes."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from lanefold import _native
from lanefold._arrays import tables
from lanefold._formulas import trace
from lanefold._schema import Schema

_OTHER_NAMES = frozenset(name for name in _native.metrics() if not _native.as_norm(name, 2, True))


@dataclass(frozen=True, eq=False)
class Metric:
    """What the functions of `lanefold.metrics` return. Its arrays are read at every call."""

    # A built-in metric's name, or a formula's text.
    description: str
    parameters: tuple[Any, ...] = ()
    settings: tuple[float, ...] = ()
    # Of its values' features, if those came as a series or a frame.
    labels: tuple[str, ...] = ()


MetricArgument = str | Metric | trace.Formula | None


def chosen(op: Schema, attributes: tuple[Any, ...]) -> tuple[tuple[Any, ...], Any]:
    """The attributes, with a p-norm in them, and the metric if it is any other."""
    p, root, *others, metric = attributes
    if isinstance(p, (str, Metric)) or callable(p):
        if metric is not None:
            raise TypeError(f"{op.name}: it got a metric in the place of p, and as metric too")
        p, metric = 2.0, p
    is_named = isinstance(metric, str)
    if not (metric in _OTHER_NAMES if is_named else isinstance(metric, Metric) or callable(metric)):
        return (p, root, *others, metric), None  # The operator refuses what is no metric at all.
    if not (p == 2 and root == 1):
        name = metric if is_named else getattr(metric, "description", "formula")
        raise ValueError(
            f"{op.name}: p and root describe the p-norm, and must keep their defaults beside the "
            f"metric {name}"
        )
    if isinstance(metric, Metric) and metric.description == "minkowski" and not metric.parameters:
        return (metric.settings[0], metric.settings[1] != 0, *others, None), None
    return (2.0, True, *others, None), Metric(metric) if is_named else metric


def points_of(op: Schema, inputs: tuple[Any, ...]) -> list[Any]:
    return [x for operand, x in zip(op.inputs, inputs, strict=True) if operand.core.endswith("M")]


def check_labels(op: str, metric: Any, points: Any) -> None:
    """`points` are those of a call, as they were given."""
    if isinstance(metric, Metric) and metric.labels:
        for x in points:
            tables.refuse_other_order(
                op, {"the points": tables.columns_of(x), "the metric": metric.labels}
            )


def described(op: Schema, metric: Any, arrays: tuple[Any, ...]) -> Metric:
    """A function is traced on rows of the call's length."""
    if isinstance(metric, Metric):
        return metric
    points = points_of(op, arrays)
    if points[0].ndim < 2:
        return Metric("inner")  # The operator says what is wrong with the points.
    traced = trace.metric(metric, tuple(points))
    return Metric(traced.text, tuple(traced.arrays), tuple(traced.numbers))


def host_values(array: Any) -> Any:
    """Flat and in float64."""
    if hasattr(array, "detach"):
        array = array.detach().cpu().double()
    elif hasattr(array, "__cuda_array_interface__"):
        array = array.get()
    return np.asarray(array, np.float64).ravel()


def copied(metric: Metric) -> Metric:
    """With the values that its arrays hold now."""
    return replace(metric, parameters=tuple(host_values(x).copy() for x in metric.parameters))


def as_formula(p: float, root: bool, metric: str | Metric | None) -> Metric:
    """From what `chosen` gives. A p-norm becomes the formula that has all of its derivatives."""
    if isinstance(metric, Metric):
        return metric
    p, root = _native.as_norm(metric or "minkowski", p, root) or (p, root)
    return Metric("p_norm", (), (p, float(root)))


@lru_cache(maxsize=16)
def _made(description: str, values: bytes, settings: bytes, order: int) -> _native.Metric:
    return _native.Metric(description, np.frombuffer(values), np.frombuffer(settings), order)


def native(metric: Metric, order: int = 0) -> _native.Metric:
    """Equal values give the same object, whose plans the operators then remember."""
    values = b"".join([host_values(x).tobytes() for x in metric.parameters])
    return _made(metric.description, values, np.array(metric.settings, np.float64).tobytes(), order)
