"""The functions of `scipy.spatial.distance`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

import lanefold as lf
from lanefold._core.arrays import tables
from lanefold._core.arrays.library import Library
from lanefold.scipy._metrics import NAMES, NORMS, SPREADS, metric_of

_Metric = str | Callable[..., Any]
_Distances = NDArray[np.float64]


def _points(op: str, name: str, value: Any) -> Any:
    is_plain = type(value) is np.ndarray and value.dtype != object
    array = value if is_plain else Library(op).adopt(name, value)
    if array.ndim != 2:
        raise ValueError(f"{op}: {name} must be a 2-dimensional array, got shape {array.shape}")
    if array.dtype.kind in "cOSUMm":
        raise ValueError(f"{op}: {name} must hold real numbers, got {array.dtype}")
    # Integers and bools become float64 a tile at a time.
    return array if array.dtype.kind in "biu" else array.astype(np.float64, copy=False)


@np.errstate(invalid="ignore")
def estimated_spread(op: str, name: str, sets: list[Any]) -> Any:
    rows = np.concatenate(sets, dtype=np.float64)
    if name == "seuclidean":
        return rows.var(0, ddof=1) if len(rows) > 1 else np.nan
    if len(rows) > rows.shape[1]:
        covariance = np.atleast_2d(np.cov(rows, rowvar=False))
        if not np.isfinite(covariance).all():
            return covariance
        scales = np.sqrt(np.diag(covariance))
        if np.all(scales > 0) and np.linalg.cond(covariance / np.outer(scales, scales)) < 1e13:
            return np.linalg.inv(covariance)
    # SciPy goes on where rounding hides that, and its distances are then noise.
    raise (ValueError if len(rows) <= rows.shape[1] else np.linalg.LinAlgError)(
        f"{op}: the covariance of these {len(rows)} points with {rows.shape[1]} features is "
        "singular; pass VI, such as its pseudo-inverse"
    )


def _dice_of_values(u: Any, v: Any) -> Any:
    total = np.sum(u) + np.sum(v)
    return (total - 2 * (u @ v)) / total


def _metric(op: str, metric: Any, keywords: dict[str, Any], sets: list[Any]) -> Any:
    if callable(metric):
        if getattr(metric, "__module__", None) != "scipy.spatial.distance":
            return partial(metric, **keywords) if keywords else metric
        metric = metric.__name__
    if not isinstance(metric, str):
        raise TypeError(f"{op}: metric must be a name or a function, got {metric!r}")
    if (name := NAMES.get(metric.lower())) is None:
        known = ", ".join(sorted(set(NAMES.values())))
        raise ValueError(f"{op}: Unknown Distance Metric: {metric}; SciPy's are {known}")
    estimated = SPREADS.get(name)
    if estimated and keywords.get(estimated) is None:
        keywords[estimated] = estimated_spread(op, name, sets)
        if not np.isfinite(keywords[estimated]).all():
            return lambda u, v: np.nan
    chosen = metric_of(op, name, keywords, sets[0].shape[1])
    # SciPy's dice multiplies the values, where its other counting metrics ask whether they are 0.
    return _dice_of_values if chosen == "dice" and any(x.dtype != bool for x in sets) else chosen


def _options(
    op: str, metric: Any, keywords: dict[str, Any], given: dict[str, Any], sets: list[Any]
) -> dict[str, Any]:
    """lanefold's keywords for a metric. `sets` are the `given` points as arrays."""
    given |= {name: x for name, x in keywords.items() if name in ("w", "V", "VI")}
    labels = {name: tables.labels_of(x) for name, x in given.items() if type(x) is not np.ndarray}
    tables.refuse_other_order(op, labels)
    # A call with a plain p goes straight to C++, which halves the time of a small one.
    if type(metric) is str and metric in NORMS and not keywords:
        return {"p": NORMS[metric], "root": metric != "sqeuclidean"}
    return {"metric": _metric(op, metric, keywords, sets)}


def _checked_out(op: str, out: Any) -> Any:
    if isinstance(out, np.ndarray) and not (out.dtype == np.float64 and out.flags.c_contiguous):
        raise ValueError(f"{op}: out must be C-contiguous and of float64")
    if out is not None and not isinstance(out, np.ndarray):
        raise TypeError(f"{op}: out must be a NumPy array, got {type(out).__name__}")
    return out


def cdist(
    XA: ArrayLike,
    XB: ArrayLike,
    metric: _Metric = "euclidean",
    *,
    out: _Distances | None = None,
    **kwargs: Any,
) -> _Distances:
    """The distance between each row of `XA` and each row of `XB`, computed in float64.

    Args:
        metric: One of SciPy's names or aliases, one of its functions, or a formula of two rows.
        kwargs: `p`, `w`, `V` or `VI` as in SciPy, or a formula's own keywords. `V` and `VI` are
            estimated from both inputs if they are left out.
    """
    sets = [_points("cdist", "XA", XA), _points("cdist", "XB", XB)]
    if sets[0].shape[1] != sets[1].shape[1]:
        shapes = f"{sets[0].shape} and {sets[1].shape}"
        raise ValueError(f"cdist: XA and XB must have the same number of columns, got {shapes}")
    options = _options("cdist", metric, kwargs, {"XA": XA, "XB": XB}, sets)
    found: _Distances = lf.cdist(sets[0], sets[1], out=_checked_out("cdist", out), **options)
    return found


def pdist(
    X: ArrayLike, metric: _Metric = "euclidean", *, out: _Distances | None = None, **kwargs: Any
) -> _Distances:
    """The distances between the rows of `X`, in condensed order. All else is as in `cdist`."""
    points = _points("pdist", "X", X)
    options = _options("pdist", metric, kwargs, {"X": X}, [points])
    found: _Distances = lf.pdist(points, out=_checked_out("pdist", out), **options)
    return found
