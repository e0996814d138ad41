"""An even sample of a cloud."""

from typing import Any

import numpy as np

from lanefold import _dispatch
from lanefold._core.arrays.convert import with_shape
from lanefold._core.arrays.library import host_array
from lanefold._core.arrays.values import detached
from lanefold._core.call import Call
from lanefold._core.progress import Progress
from lanefold._core.schema import SCHEMAS
from lanefold._formulas.metric_argument import MetricArgument
from lanefold._ops.declare import PLANNERS, method_number, several
from lanefold._ops.neighbours import Method
from lanefold._ops.typing import Neighbours

_NAME = "farthest_points"
_PACKED = "farthest_points_packed"


def _counts_of(k: Any) -> Any:
    """The results' length depends on them, so the host reads them."""
    counts = host_array(k)
    if counts.ndim != 1 or (counts.size and counts.dtype.kind not in "iu"):
        raise TypeError(f"{_NAME}: k must be an integer, or a row of them, got {k!r}")
    if (counts < 0).any():
        raise ValueError(f"{_NAME}: k must be 0 or more, got {counts.min()}")
    return counts.astype(np.int64)


def _arguments(
    x: Any,
    k: Any,
    p: Any,
    metric: MetricArgument,
    start: Any,
    lengths: Any,
    offsets: Any,
    method: Method,
    progress: Progress,
) -> tuple[Any, ...]:
    """For `run_operator`."""
    starts, ends, total = several(start), None, []
    if offsets is None and several(k) is not None:
        raise TypeError(f"{_NAME}: k must be one integer, unless clouds are packed with offsets")
    if offsets is not None and lengths is not None:
        raise ValueError(
            f"{_NAME}: clouds come either padded, with lengths, or packed, with offsets, and it "
            "got both"
        )
    if several(k) is not None:
        counts = _counts_of(k)
        k, ends = int(counts.max(initial=0)), [0, *np.cumsum(counts).tolist()]
        total = [ends[-1]]
    elif offsets is not None:
        rows = offsets if hasattr(offsets, "shape") else with_shape(_NAME, "offsets", offsets, ())
        total = [k * (rows.shape[0] - 1 if rows.ndim else 0)]
    x, start = detached(x), start if starts is None else 0
    attributes = p, True, k, start, method_number(_NAME, method), *total, metric
    inputs = (x, lengths, starts) if offsets is None else (x, offsets, ends, starts)
    return _NAME if offsets is None else _PACKED, inputs, attributes, None, progress, _NAME


@_dispatch.one_node
def farthest_points(
    x: Any,
    k: Any,
    p: float | MetricArgument = 2.0,
    *,
    metric: MetricArgument = None,
    start: Any = 0,
    lengths: Any = None,
    offsets: Any = None,
    method: Method = "auto",
    progress: Progress = None,
) -> Neighbours:
    """`k` rows of `x`, each of which is the farthest from those before it.

    Ties go to the lower index, no index comes twice, and points that are not finite come last.

    Args:
        x: Shape `[..., N, M]`.
        k: From 0 to `N`. With `offsets` there may be one for each cloud.
        p, metric: As in `cdist`.
        start: The first sample among its cloud's rows, or one for each cloud.
        lengths: For padded clouds, the rows that count. Places beyond them hold `inf` and -1.
        offsets: For packed clouds, where each starts, and where the last ends. The results are
            then packed too, and their indices count the rows of `x`.
        method: "auto", "brute" or "tree". It never changes a bit of the result.
        progress: As in `knn`.

    Returns:
        `(distances, indices)`, each `[..., k]`. A distance is from the nearest earlier sample, so
        the first is `inf`. The distances have no derivatives.
    """
    arguments = _arguments(x, k, p, metric, start, lengths, offsets, method, progress)
    return Neighbours(*_dispatch.run_operator(*arguments))


def _plan(**given: Any) -> dict[str, Any]:
    name, *arguments = _arguments(**given)
    return _dispatch.plan(Call(SCHEMAS[name], *arguments))


PLANNERS[farthest_points] = _plan
