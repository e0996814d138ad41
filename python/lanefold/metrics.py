"""Metrics that are made from values, for the `metric` argument. The others go by name.

An array is read at every call, and a tensor gets its gradient.
"""

import sys
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from lanefold._arrays import tables
from lanefold._arrays.deferred import needs_xla
from lanefold._arrays.numpy import NumPyLibrary
from lanefold._formulas.metric_argument import Metric, native
from lanefold._formulas.recorder import is_compiling

__all__ = ["Metric", "hamming", "jaccard", "mahalanobis", "minkowski", "periodic", "seuclidean"]


def _array(op: str, name: str, value: Any, ranks: tuple[int, ...], wanted: str) -> Any:
    is_elsewhere = (
        needs_xla(value) or hasattr(value, "detach") or hasattr(value, "__cuda_array_interface__")
    )
    if is_compiling() and not is_elsewhere:
        value, is_elsewhere = sys.modules["torch"].as_tensor(np.asarray(value)), True
    array = value if is_elsewhere else NumPyLibrary(op).adopt(name, value)
    if not any(kind in str(array.dtype) for kind in ("float", "int", "bool", ">f", ">i")):
        raise TypeError(f"{op}: {name} must hold real numbers, got {array.dtype}")
    shape = tuple(array.shape)
    if len(shape) not in ranks or shape[:1] != shape[-1:]:
        raise ValueError(f"{op}: {name} must have shape {wanted} for M features, got {shape}")
    return array


def _flag(op: str, name: str, value: Any) -> bool:
    if isinstance(value, float) or getattr(value, "ndim", 0) != 0 or value not in (False, True):
        raise TypeError(f"{op}: {name} must be true or false, got {value!r}")
    return bool(value)


def _norm(op: str, p: Any, root: Any) -> tuple[float, float]:
    if isinstance(p, bool) or not isinstance(p, Real):
        raise TypeError(f"{op}: p must be a real number, got {p!r}")
    return float(p), float(_flag(op, "root", root))


def _checked(metric: Metric, given: Any) -> Metric:
    """A tensor may be a stand-in with no values yet, so it is checked at the call."""
    if not is_compiling() and not any(
        hasattr(x, "detach") or needs_xla(x) for x in metric.parameters
    ):
        native(metric)
        return replace(metric, labels=tables.labels_of(given))
    return metric


def minkowski(p: float = 2.0, w: Any = None, root: bool = True) -> Metric:
    """`sum(w * abs(u - v)**p) ** (1 / p)`. A weight of 0 drops its feature, whatever that holds."""
    weights = () if w is None else (_array("minkowski", "w", w, (1,), "(M,)"),)
    if weights and not weights[0].shape[0]:
        raise ValueError("minkowski: w must have shape (M,) for M features, got (0,)")
    return _checked(Metric("minkowski", weights, _norm("minkowski", p, root)), w)


def seuclidean(V: Any) -> Metric:
    """`sqrt(sum((u - v)**2 / V))`, for the variance `V` of each feature."""
    return _checked(Metric("seuclidean", (_array("seuclidean", "V", V, (1,), "(M,)"),)), V)


def mahalanobis(VI: Any) -> Metric:
    """`sqrt((u - v) @ VI @ (u - v))`, for an inverse covariance `VI`, which may be singular."""
    return _checked(Metric("mahalanobis", (_array("mahalanobis", "VI", VI, (2,), "(M, M)"),)), VI)


def periodic(box: Any, p: float = 2.0, root: bool = True) -> Metric:
    """The p-norm to the nearest image in a box. Points may lie anywhere.

    Args:
        box: One side for all axes, or one for each. `inf` leaves an axis open.
    """
    sides = _array("periodic", "box", box, (0, 1), "() or (M,)")
    return _checked(Metric("periodic", (sides,), _norm("periodic", p, root)), box)


def hamming(packed: bool = False) -> Metric:
    """The share of features that differ. `packed` rows are from `np.packbits`, padding included."""
    return Metric("packed_hamming" if _flag("hamming", "packed", packed) else "hamming")


def jaccard(packed: bool = False) -> Metric:
    """Of the features set in either row, the share set in just one. `packed` is as in `hamming`."""
    return Metric("packed_jaccard" if _flag("jaccard", "packed", packed) else "jaccard")
