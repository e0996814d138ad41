"""A metric as a value, and as the native operators take it."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from lanefold import _native
from lanefold._core.arrays.library import flat_values

# The last word of a metric's formula that reads long integers, and so is computed in float64.
WIDE = " wide"
# The p and root of each name of a p-norm. A p of 0 leaves both to the call. This is a table, since
# torch.compile cannot trace a call into C++.
NORMS = {name: norm for name in _native.metrics() if (norm := _native.as_norm(name, 0, True))}


@dataclass(frozen=True, eq=False)
class Metric:
    """What the functions of `lanefold.metrics` return. Its arrays are read at every call."""

    __module__ = "lanefold.metrics"

    # A built-in metric's name, or a formula's text.
    description: str
    parameters: tuple[Any, ...] = ()
    settings: tuple[float, ...] = ()
    # The features that its values belong to, if the values came as a series or a frame.
    labels: tuple[str, ...] = ()
    # How often it has been differentiated. Each time, rows gain their tangents at their end.
    order: int = 0


def is_formula(metric: Metric) -> bool:
    return " " in metric.description


def as_norm(p: float, root: bool, name: str | None) -> tuple[float, bool] | None:
    """The `p` and `root` that a call means, or None if its metric is no p-norm."""
    if name is None or (name in NORMS and NORMS[name][0] == 0):
        return p, root
    return NORMS.get(name)


def as_formula(p: float, root: bool, metric: str | Metric | None) -> Metric:
    """Any call's metric. A p-norm becomes the formula that has all of its derivatives."""
    if isinstance(metric, Metric):
        return metric
    norm = as_norm(p, root, metric)
    return Metric(str(metric)) if norm is None else Metric("p_norm", (), (norm[0], float(norm[1])))


@lru_cache(maxsize=16)
def _made(description: str, values: bytes, settings: bytes, order: int) -> _native.Metric:
    return _native.Metric(description, np.frombuffer(values), np.frombuffer(settings), order)


def native_metric(metric: Metric) -> _native.Metric:
    """Equal values give the same object, whose plans the operators then remember."""
    values = b"".join([flat_values(x).tobytes() for x in metric.parameters])
    settings = np.array(metric.settings, np.float64).tobytes()
    return _made(metric.description, values, settings, metric.order)


def with_native_metric(attributes: tuple[Any, ...]) -> tuple[Any, ...]:
    if attributes and type(attributes[-1]) is Metric:
        return *attributes[:-1], native_metric(attributes[-1])
    return attributes
