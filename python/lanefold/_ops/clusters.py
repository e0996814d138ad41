"""Exact clusterings of the rows of one matrix, on the CPU."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from lanefold import _dispatch
from lanefold._core import host
from lanefold._core.arrays.kinds import needs_xla
from lanefold._core.arrays.library import Library
from lanefold._core.arrays.values import detached
from lanefold._core.call import Call
from lanefold._core.progress import Progress, reporter
from lanefold._core.schema import SCHEMAS
from lanefold._formulas.metric_argument import MetricArgument, needs_reading, with_metric
from lanefold._ops.declare import PLANNERS, method_number, outside_graph
from lanefold._ops.neighbours import Method


class SpanningTree(NamedTuple):
    distances: Any
    edges: Any


class DenseClusters(NamedTuple):
    labels: Any
    is_core: Any


class Means(NamedTuple):
    centres: Any
    labels: Any
    inertia: Any


def _call(name: str, progress: Progress = None, **given: Any) -> Call:
    op = SCHEMAS[name]
    if any(map(needs_xla, given.values())):
        raise TypeError(
            f"{name}: it runs on the CPU, so JAX can neither trace it nor run it on an accelerator"
        )
    if isinstance(given.get("weights"), list | tuple):  # Beside tensors, it would become float32.
        given["weights"] = Library(name).adopt("weights", given["weights"])
    given["method"] = method_number(name, given.get("method", "auto"))
    inputs = tuple(detached(given.get(x.name)) for x in op.inputs)
    call = Call(op, inputs, tuple(given.get(a.name, a.default) for a in op.attributes))
    return replace(with_metric(call) if needs_reading(call) else call, progress=progress)


def _run(name: str, progress: Progress = None, **given: Any) -> list[Any]:
    with reporter(name, progress) as report:
        return host.run(_call(name, report, **given))


def cluster(name: str, **given: Any) -> list[Any]:
    """All the outputs of one of these operators, from its inputs and attributes by name."""
    return outside_graph(_run)(name, **given)


@_dispatch.one_node
def spanning_tree(
    x: Any,
    p: float | MetricArgument = 2.0,
    *,
    min_samples: int = 1,
    metric: MetricArgument = None,
    method: Method = "auto",
    progress: Progress = None,
) -> SpanningTree:
    """A minimum spanning tree of the rows of `x`, shaped `[N, M]`.

    Args:
        p, metric, method, progress: As in `knn`. The metric must be symmetric.
        min_samples: An edge weighs the largest of its distance and each end's distance to its
            `min_samples`-th nearest point, itself counted.

    Returns:
        `(distances, edges)`: the `N - 1` weights, rising, and each edge's two rows, lower first.
    """
    options = {"p": p, "metric": metric, "method": method, "progress": progress}
    return SpanningTree(*cluster("spanning_tree", x=x, min_samples=min_samples, **options))


@_dispatch.one_node
def dbscan(
    x: Any,
    r: float,
    min_samples: int = 5,
    p: float | MetricArgument = 2.0,
    *,
    weights: Any = None,
    metric: MetricArgument = None,
    method: Method = "auto",
    progress: Progress = None,
) -> DenseClusters:
    """The dense clusters among the rows of `x`, shaped `[N, M]`, with no pair stored.

    Args:
        r, min_samples: A core point has `min_samples` points within `r`, itself counted.
        weights: What each point counts for.
        p, metric, method, progress: As in `knn`. The metric must be symmetric.

    Returns:
        `(labels, is_core)`. Clusters are numbered in the order of their first core point. Any
        other point gets the lowest label of a core point within `r`, or else -1.
    """
    options = {"p": p, "metric": metric, "method": method, "progress": progress}
    found = cluster("dbscan", x=x, weights=weights, r=r, min_samples=min_samples, **options)
    return DenseClusters(*found)


@_dispatch.one_node
def kmeans(
    x: Any,
    centres: Any,
    *,
    iterations: int = 300,
    tolerance: float = 0.0,
    weights: Any = None,
    method: Method = "auto",
    progress: Progress = None,
) -> Means:
    """Lloyd's iteration on the rows of `x`, shaped `[N, M]`, from `centres`, shaped `[K, M]`.

    An empty cluster takes the point that is farthest from its centre.

    Args:
        iterations: The most steps. It stops sooner once no centre moves.
        tolerance: It also stops once the squared moves add up to no more than this times the
            features' mean variance.
        weights: What each point counts for.
        method, progress: As in `knn`.

    Returns:
        `(centres, labels, inertia)`. The labels are exactly those that `knn` gives for these
        centres, and the inertia is the float64 sum of the weighted squared distances.
    """
    options = {"iterations": iterations, "tolerance": tolerance, "progress": progress}
    return Means(
        *cluster("kmeans", x=x, centres=centres, weights=weights, method=method, **options)[:3]
    )


def _plan(function: Callable[..., Any], **given: Any) -> dict[str, Any]:
    return _dispatch.plan(_call(function.__name__, **given))


for _function in spanning_tree, dbscan, kmeans:
    PLANNERS[_function] = partial(_plan, _function)
for _kind in SpanningTree, DenseClusters, Means:
    _kind.__module__ = "lanefold"
