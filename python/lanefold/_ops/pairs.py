"""All pairs of one set of points within a distance, in open space or a periodic cell."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from lanefold import _dispatch
from lanefold._core.arrays.kinds import is_tensor, needs_xla
from lanefold._core.arrays.library import Library
from lanefold._core.call import Call
from lanefold._core.pair_list import QUANTITIES, find_pairs, with_quantities
from lanefold._core.progress import Progress, reporter
from lanefold._core.schema import SCHEMAS
from lanefold._formulas.metric_argument import MetricArgument, needs_reading, with_metric
from lanefold._ops.declare import PLANNERS, method_number, outside_graph
from lanefold._ops.distances import cdist
from lanefold._ops.neighbours import Method


def _call(
    x: Any,
    r: float,
    quantities: str,
    p: Any,
    metric: MetricArgument,
    cell: Any,
    periodic: Any,
    half: bool,
    offsets: Any,
    method: Method,
    progress: Progress,
) -> Call:
    if not isinstance(quantities, str) or not quantities or quantities.strip(QUANTITIES):
        kind = ValueError if isinstance(quantities, str) else TypeError
        raise kind(f"pairs: quantities must be letters of {QUANTITIES!r}, got {quantities!r}")
    if needs_xla(x) or needs_xla(cell):
        raise TypeError(
            "pairs: its length depends on the data, and it runs on the CPU, so JAX can neither "
            "trace it nor run it on an accelerator; use pair_reduce with max_distance"
        )
    if isinstance(cell, list | tuple):  # Beside tensors, a list would become float32.
        cell = Library("pairs").adopt("cell", cell)
    if periodic is True or cell is None:
        periodic = None
    elif not isinstance(periodic, np.ndarray) and not is_tensor(periodic):
        periodic = np.asarray(periodic)
    attributes = p, True, r, half, method_number("pairs", method), 0, *[True] * 5, metric
    call = Call(SCHEMAS["pairs"], (x, cell, periodic, offsets), attributes, None, progress)
    return with_quantities(with_metric(call) if needs_reading(call) else call, quantities)


def _run(x: Any, r: float, quantities: str, p: Any, metric: Any, *others: Any) -> tuple[Any, ...]:
    call = _call(x, r, quantities, p, metric, *others)
    with reporter("pairs", call.progress) as report:
        if call.progress is not None:
            call = replace(call, progress=report)
        if any(map(is_tensor, call.inputs)):
            from lanefold._torch.pairs import with_derivatives

            found = with_derivatives(call, quantities, partial(cdist, p=p, metric=metric))
        else:
            found = find_pairs(call)
    return tuple([found[letter] for letter in quantities])


@_dispatch.one_node
def pairs(
    x: Any,
    r: float,
    quantities: str = "ijd",
    *,
    p: float | MetricArgument = 2.0,
    metric: MetricArgument = None,
    cell: Any = None,
    periodic: Any = True,
    half: bool = False,
    offsets: Any = None,
    method: Method = "auto",
    progress: Progress = None,
) -> tuple[Any, ...]:
    """Every pair of the rows of `x` within `r` of each other, on the CPU.

    It raises MemoryError, with their count, if the pairs cannot fit. In PyTorch `d` and `D` have
    derivatives of every order, for `x` and `cell`.

    Args:
        x: Shape `[N, M]`.
        r: The largest distance.
        quantities: A letter for each result: the rows `i` and `j`, the distance `d`, the vector
            `D = x[j] - x[i] + S @ cell`, and the int32 shift `S`.
        p, metric: As in `cdist`. With a cell the metric is Euclidean.
        cell: `[M, M]` with a lattice vector in each row, or `[M]` sides, for `M` up to 3. With
            `offsets` it may have a leading axis, with one for each cloud.
        periodic: A flag, one for each vector, or such a row for each cloud.
        half: Keeps one of each pair and its mirror: `i < j`, or for `i == j` the shift whose first
            entry that is not 0 is positive.
        offsets: For packed clouds, where each starts, and where the last ends.
        method, progress: As in `knn`.

    Returns:
        A tuple with an array for each letter. `i` rises, and a row's pairs are not sorted.
    """
    keywords = p, metric, cell, periodic, half, offsets, method, progress
    return outside_graph(_run)(x, r, quantities, *keywords)


PLANNERS[pairs] = lambda **arguments: _dispatch.plan(_call(**arguments))
