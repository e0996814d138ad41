"""Exact searches for neighbours."""

# mypy: disable-error-code="empty-body"
from functools import lru_cache
from math import inf
from typing import Any, Literal

import numpy as np

from lanefold import _dispatch, _native
from lanefold._core.call import Call
from lanefold._core.progress import Progress, Report, reporter
from lanefold._formulas.metric_argument import MetricArgument
from lanefold._ops.declare import declared, declared_for
from lanefold._ops.typing import (
    NeighbourRows,
    Neighbours,
    Pair,
    as_knn,
    as_radius,
    of_gradients,
    of_two,
)

Method = Literal["auto", "brute", "tree", "screen"]


def _find_nearest(call: Call) -> Neighbours:
    call = _dispatch.plainest(call)
    arguments = call.inputs, call.attributes, None, call.progress, "knn"
    return Neighbours(*_dispatch.run_operator(call.op.name, *arguments))


def _half(report: Report | None, halves_done: int) -> Report | None:
    return report and (lambda done, total: report((halves_done * total + done) // 2, total))


@lru_cache  # NumPy takes microseconds to spell a dtype.
def _is_narrow(dtype: Any) -> bool:
    return str(dtype).endswith(("float16", "float32"))


def _count_and_fill(call: Call) -> NeighbourRows:
    with reporter("radius", call.progress) as report, _native.Keeping():
        arguments = call.inputs, call.attributes, None, _half(report, 0), "radius"
        (starts,) = _dispatch.run_operator("radius_starts", *arguments)
        total = int(starts[-1])
        if not hasattr(starts, "__cuda_array_interface__"):
            is_narrow = all(_is_narrow(getattr(x, "dtype", None)) for x in call.arrays[:2])
            _native.require_room("radius", total, 12 if is_narrow else 16)
        inputs = *call.inputs[:-1], starts, call.inputs[-1]
        attributes = *call.attributes[:3], total, *call.attributes[3:]
        found = _dispatch.run_operator("radius", inputs, attributes, None, _half(report, 1))
    x2 = call.arrays[1]
    columns = x2.shape[-2] if hasattr(x2, "shape") else np.shape(x2)[-2]
    columns = columns if call.index is None else call.index.native.next_id
    return NeighbourRows(found[0], found[1], starts)._among(columns)


@as_knn
@declared_for("nearest", _find_nearest)
def knn(
    x1: Any,
    x2: Any,
    k: int,
    p: float | MetricArgument = 2.0,
    *,
    root: bool = True,
    metric: MetricArgument = None,
    exclude_self: bool = False,
    max_distance: float = inf,
    lengths: Pair = None,
    offsets: Pair = None,
    allowed: Any = None,
    method: Method = "auto",
    progress: Progress = None,
) -> Neighbours:
    """The `k` nearest rows of `x2` for each row of `x1`: a stable sort of `cdist`, cut at `k`.

    Args:
        x1: Shape `[..., P, M]`. Either side may be one of SciPy's sparse arrays.
        x2: Shape `[..., R, M]`. The leading dimensions broadcast with those of `x1`.
        k: From 0 to `R`. With `max_distance`, `lengths`, `offsets` or `allowed` it may be more,
            and a slot with no neighbour holds `inf` and -1.
        p, root, metric: As in `cdist`.
        exclude_self: Whether row `i` skips row `i`. It needs `P == R`.
        max_distance: Keeps only the neighbours that `radius` would.
        lengths: For padded clouds, the rows of `x1` and of `x2` that count. Each has the batch's
            shape, or is None.
        offsets: For packed clouds, where each starts in `x1` and in `x2`, and where the last ends.
            With `(None, o2)` every row meets each cloud, and the results gain a leading axis.
        allowed: The rows of `x2` that may be found: a bool for each, or their numbers.
        method: It never changes a bit of the result.
        progress: True shows a tqdm bar. A callable gets the pairs done and their total.

    Returns:
        `(distances, indices)`, each `[..., P, k]`, nearest first. Ties go to the lower index, and
        NaN goes last. The indices are int64.
    """


@as_radius
@declared_for("radius_starts", _count_and_fill, in_graph=False)
def radius(
    x1: Any,
    x2: Any,
    r: Any,
    p: float | MetricArgument = 2.0,
    *,
    root: bool = True,
    metric: MetricArgument = None,
    exclude_self: bool = False,
    lengths: Pair = None,
    offsets: Pair = None,
    allowed: Any = None,
    method: Method = "auto",
    progress: Progress = None,
) -> NeighbourRows:
    """For each row of `x1`, the rows of `x2` for which `cdist(x1, x2) <= r`, nearest first.

    `r` is a number, or has one for each query, as `[..., P]`. The other arguments are as in `knn`.
    It raises MemoryError, with their count, if the pairs cannot fit.

    Returns:
        `(distances, indices, starts)`. Row `i` of `x1`, counted in C order, has the entries
        `starts[i]:starts[i + 1]` of the other two.
    """


@of_two
@declared
def count_within(
    x1: Any,
    x2: Any,
    r: Any,
    p: float | MetricArgument = 2.0,
    *,
    root: bool = True,
    metric: MetricArgument = None,
    exclude_self: bool = False,
    lengths: Pair = None,
    offsets: Pair = None,
    allowed: Any = None,
    method: Method = "auto",
    progress: Progress = None,
) -> Any:
    """The lengths of `radius`'s rows, as int64 `[..., P]`, with no pair stored."""


@of_gradients
@declared
def knn_backward(
    grad: Any,
    x1: Any,
    x2: Any,
    index: Any,
    p: float | MetricArgument = 2.0,
    *,
    root: bool = True,
    metric: MetricArgument = None,
    needs: tuple[bool, bool] = (True, True),
) -> tuple[Any, Any]:
    """The gradients of `(grad * dist).sum()`, where `dist, index = knn(x1, x2, ...)`.

    An index of -1 is an empty slot, and adds nothing. Any other outside `x2` puts NaN in that row
    of `grad_x1`, and adds nothing to `grad_x2`.

    Returns:
        `(grad_x1, grad_x2)`, shaped like `x1` and `x2`, with None for one that is not needed.
    """


@of_gradients
@declared
def radius_backward(
    grad: Any,
    x1: Any,
    x2: Any,
    index: Any,
    starts: Any,
    p: float | MetricArgument = 2.0,
    *,
    root: bool = True,
    metric: MetricArgument = None,
    needs: tuple[bool, bool] = (True, True),
) -> tuple[Any, Any]:
    """As `knn_backward`, where `dist, index, starts = radius(x1, x2, ...)`."""
