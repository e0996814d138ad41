"""Exact searches for neighbours."""

# mypy: disable-error-code="empty-body"
import sys
from collections.abc import Callable
from math import inf
from typing import Any, Literal

from lanefold import _calls, _native
from lanefold._formulas.metric_argument import MetricArgument
from lanefold._formulas.recorder import is_compiling
from lanefold._ops import declared, internal
from lanefold._progress import Progress, Report, reporter
from lanefold._typing import NeighbourRows, Neighbours, as_knn, as_radius, of_gradients

Method = Literal["auto", "brute", "tree", "screen"]
METHODS = ("auto", "brute", "tree", "screen")
Pair = tuple[Any, Any] | None
# An operator's name, its inputs and its attributes.
Call = tuple[str, tuple[Any, ...], tuple[Any, ...]]
Run = Callable[[str, tuple[Any, ...], tuple[Any, ...], None, Report | None], list[Any]]


nearest, radius_starts = internal("nearest", __name__), internal("radius_starts", __name__)


def method_number(op: str, method: Any) -> int:
    if not isinstance(method, str) or method not in METHODS:
        raise ValueError(f"{op}: method must be auto, brute, tree or screen, got {method!r}")
    return METHODS.index(method)


def _both(op: str, name: str, pair: Any) -> tuple[Any, ...]:
    if pair is None:
        return None, None
    if not isinstance(pair, (tuple, list)) or len(pair) != 2:
        raise TypeError(f"{op}: {name} must be a pair, with one array for x1 and one for x2")
    return tuple(pair)


def inputs_of(op: str, x1: Any, x2: Any, lengths: Pair, offsets: Pair) -> tuple[Any, ...]:
    return x1, x2, *_both(op, "lengths", lengths), *_both(op, "offsets", offsets)


def speaking_as(op: str, inner: str, function: Callable[..., Any], *args: Any) -> Any:
    """The errors of the operator `inner` speak in the name of the function that was called."""
    try:
        return function(*args)
    except (ValueError, TypeError, MemoryError) as error:
        name, _, rest = str(error).partition(": ")
        if name == inner:
            error.args = (f"{op}: {rest}",)
        raise


def run_as(op: str, run: Run, call: Call, report: Report | None) -> Any:
    return speaking_as(op, call[0], run, *call, None, report)


def _knn_call(
    x1: Any,
    x2: Any,
    k: int,
    p: Any,
    root: bool,
    metric: Any,
    exclude_self: bool,
    max_distance: Any,
    lengths: Pair,
    offsets: Pair,
    method: Any,
) -> Call:
    is_plain = lengths is None and offsets is None and type(method) is str and method == "auto"
    if is_plain and type(max_distance) is float and max_distance == inf:
        return "knn", (x1, x2), (p, root, k, exclude_self, metric)
    attributes = p, root, k, max_distance, exclude_self, method_number("knn", method), metric
    return "nearest", inputs_of("knn", x1, x2, lengths, offsets), attributes


@as_knn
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
    method: Method = "auto",
    progress: Progress = None,
) -> Neighbours:
    """The `k` nearest rows of `x2` for each row of `x1`: a stable sort of `cdist`, cut at `k`.

    Args:
        x1: Shape `[..., P, M]`.
        x2: Shape `[..., R, M]`. The leading dimensions broadcast with those of `x1`.
        k: From 0 to `R`. With `max_distance`, `lengths` or `offsets` it may be more, and a slot
            with no neighbour holds `inf` and -1.
        p, root, metric: As in `cdist`.
        exclude_self: Whether row `i` skips row `i`. It needs `P == R`.
        max_distance: Keeps only the neighbours that `radius` would.
        lengths: For padded clouds, the rows of `x1` and of `x2` that count. Each has the batch's
            shape, or is None.
        offsets: For packed clouds, where each starts in `x1` and in `x2`, and where the last ends.
        method: It never changes a bit of the result.
        progress: True shows a tqdm bar. A callable gets the pairs done and their total.

    Returns:
        `(distances, indices)`, each `[..., P, k]`, nearest first. Ties go to the lower index, and
        NaN goes last. The indices are int64.
    """
    call = _knn_call(
        x1, x2, k, p, root, metric, exclude_self, max_distance, lengths, offsets, method
    )
    with reporter("knn", progress) as report:
        return Neighbours(*run_as("knn", _calls.run, call, report))


def _counting_call(
    x1: Any,
    x2: Any,
    r: Any,
    p: Any,
    root: bool,
    metric: Any,
    exclude_self: bool,
    lengths: Pair,
    offsets: Pair,
    method: Any,
) -> Call:
    attributes = p, root, r, exclude_self, method_number("radius", method), metric
    return "radius_starts", inputs_of("radius", x1, x2, lengths, offsets), attributes


def _half(report: Report | None, first: int) -> Report | None:
    return report and (lambda done, total: report((first * total + done) // 2, total))


def _distance_bytes(inputs: tuple[Any, ...]) -> int:
    """At most."""
    dtypes = [getattr(x, "dtype", None) for x in inputs[:2]]
    return 4 if all(str(dtype).endswith(("float16", "float32")) for dtype in dtypes) else 8


def outside_graph(function: Callable[..., Any]) -> Any:
    return sys.modules["torch"].compiler.disable(function) if is_compiling() else function


def count_and_fill(run: Run, counting: Call, progress: Progress) -> NeighbourRows:
    _, inputs, attributes = counting
    with reporter("radius", progress) as report:
        (starts,) = run_as("radius", run, counting, _half(report, 0))
        total = int(starts[-1])
        if not hasattr(starts, "__cuda_array_interface__"):
            _native.require_room("radius", total, _distance_bytes(inputs))
        filling = "radius", (*inputs, starts), (*attributes[:3], total, *attributes[3:])
        distances, indices = run_as("radius", run, filling, _half(report, 1))
    return NeighbourRows(distances, indices, starts)


@as_radius
def radius(
    x1: Any,
    x2: Any,
    r: float,
    p: float | MetricArgument = 2.0,
    *,
    root: bool = True,
    metric: MetricArgument = None,
    exclude_self: bool = False,
    lengths: Pair = None,
    offsets: Pair = None,
    method: Method = "auto",
    progress: Progress = None,
) -> NeighbourRows:
    """For each row of `x1`, the rows of `x2` for which `cdist(x1, x2) <= r`, nearest first.

    The other arguments are as in `knn`. It raises MemoryError, with their count, if the pairs
    cannot fit.

    Returns:
        `(distances, indices, starts)`. Row `i` of `x1`, counted in C order, has the entries
        `starts[i]:starts[i + 1]` of the other two.
    """
    call = _counting_call(x1, x2, r, p, root, metric, exclude_self, lengths, offsets, method)
    found: NeighbourRows = outside_graph(count_and_fill)(_calls.run, call, progress)
    return found


knn.__module__ = radius.__module__ = "lanefold"
_calls.FUNCTIONS |= {"knn": knn, "radius": radius}
# From a function's arguments, but for `progress`, to the call that `explain` shows.
CALLS: dict[Any, Callable[..., Call]] = {knn: _knn_call, radius: _counting_call}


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
