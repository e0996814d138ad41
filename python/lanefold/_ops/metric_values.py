"""Checks the values that the functions of `lanefold.metrics` are given."""

import sys
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from lanefold._core.arrays import tables
from lanefold._core.arrays.kinds import is_compiling, needs_xla
from lanefold._core.arrays.library import Library
from lanefold._core.metric import Metric, native_metric


def read_array(op: str, name: str, value: Any, ranks: tuple[int, ...], wanted: str) -> Any:
    is_elsewhere = (
        needs_xla(value) or hasattr(value, "detach") or hasattr(value, "__cuda_array_interface__")
    )
    if is_compiling() and not is_elsewhere:
        value, is_elsewhere = sys.modules["torch"].as_tensor(np.asarray(value)), True
    array = value if is_elsewhere else Library(op).adopt(name, value)
    if not any(kind in str(array.dtype) for kind in ("float", "int", "bool", ">f", ">i")):
        raise TypeError(f"{op}: {name} must hold real numbers, got {array.dtype}")
    shape = tuple(array.shape)
    if len(shape) not in ranks or shape[:1] != shape[-1:]:
        raise ValueError(f"{op}: {name} must have shape {wanted} for M features, got {shape}")
    return array


def read_flag(op: str, name: str, value: Any) -> bool:
    if isinstance(value, float) or getattr(value, "ndim", 0) != 0 or value not in (False, True):
        raise TypeError(f"{op}: {name} must be true or false, got {value!r}")
    return bool(value)


def read_norm(op: str, p: Any, root: Any) -> tuple[float, float]:
    if isinstance(p, bool) or not isinstance(p, Real):
        raise TypeError(f"{op}: p must be a real number, got {p!r}")
    return float(p), float(read_flag(op, "root", root))


def checked(metric: Metric, given: Any) -> Metric:
    """Checks the values now. A tensor may have none yet, so it is checked at the call."""
    if not is_compiling() and not any(
        hasattr(x, "detach") or needs_xla(x) for x in metric.parameters
    ):
        native_metric(metric)
        return replace(metric, labels=tables.labels_of(given))
    return metric
