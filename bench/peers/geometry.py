"""The jobs around a search, in lanefold and in the usual tool for each."""

import importlib
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from time import perf_counter
from typing import Any

import numpy as np

import lanefold as lf
import lanefold.scipy

from ..arrays import Array, to_tensor
from ..cases.geometry import ATOM_CUTOFF, BoxRadius, Farthest, PairList, Structures, TreeCall
from ..settings import Settings
from ..timing import Contender
from .registry import (
    LANEFOLD,
    QUICKFPS,
    SCIPY,
    VESIN,
    Runner,
    lanefold_contender,
    runs,
    torch_contender,
)


def _quickest(calls: list[Callable[[], Any]]) -> Callable[[], Any]:
    def seconds(call: Callable[[], Any]) -> float:
        start = perf_counter()
        call()
        return perf_counter() - start

    return min(calls, key=lambda call: min(seconds(call) for _ in range(3)))


@runs(LANEFOLD, PairList)
def _pairs(case: PairList, inputs: Structures, settings: Settings) -> Runner:
    clouds: dict[str, Any] = {"cell": inputs.cells[0]}
    if case.cells is None:
        clouds = {"cell": inputs.cells, "offsets": inputs.offsets}
    call = partial(lf.pairs, inputs.atoms, ATOM_CUTOFF, case.quantities, **clouds)
    return Runner(
        lanefold_contender(call, settings), lambda: inputs.total_lengths(case.quantities, *call())
    )


@runs(VESIN, PairList, switch=None)
def _vesin(case: PairList, inputs: Structures, settings: Settings) -> Runner:
    """Each list is fresh, as lanefold's is, and is not copied."""
    new_list = importlib.import_module("vesin").NeighborList

    def call() -> list[Any]:
        found = []
        for (first, end), cell in zip(pairwise(inputs.offsets), inputs.cells, strict=True):
            owner = new_list(cutoff=ATOM_CUTOFF, full_list=True, n_threads=settings.threads)
            lists = owner.compute(inputs.atoms[first:end], cell, True, case.quantities, copy=False)
            found.append((owner, first, *lists))
        return found

    def outputs() -> list[Array]:
        found = call()
        parts = [(first + i.astype(int), first + j.astype(int), x) for _, first, i, j, x in found]
        return inputs.total_lengths(case.quantities, *map(np.concatenate, zip(*parts, strict=True)))

    return Runner(Contender(call), outputs)


@runs(LANEFOLD, BoxRadius)
def _radius(case: BoxRadius, x: Array, settings: Settings) -> Runner:
    metric = lf.metrics.periodic(1.0) if case.is_periodic else None
    search = partial(lf.radius, x, x, case.r, metric=metric)
    if not case.backward:
        return Runner(
            lanefold_contender(search, settings), lambda: [search().tocsr().astype(float).sum(1)]
        )
    distances, indices, starts = search()
    grad = np.ones_like(distances)
    call = partial(lf.radius_backward, grad, x, x, indices, starts, metric=metric)
    return Runner(lanefold_contender(call, settings), lambda: call()[:1])


def _tree_call(case: TreeCall, build: Any, inputs: tuple[Array, Array], threads: int) -> Any:
    """The call, and what makes its output."""
    points, queries = inputs
    if case.call == "count_within":
        return lambda: build(points).query_ball_point(
            queries, case.r, workers=threads, return_length=True
        ), lambda counts: counts.astype(float)
    if case.call == "build and query":
        return lambda: build(points).query(queries, workers=threads), lambda found: found[0]
    tree, rows = build(points), list(queries[:1000])
    if case.call == "one query":
        return lambda: [tree.query(row) for row in rows], lambda found: np.array(found)[:, 0]
    call = partial(tree.query_pairs, case.r, output_type="ndarray")
    return call, lambda found: np.bincount(found.ravel(), minlength=len(points)).astype(float)


def _repeats(case: TreeCall, inputs: tuple[Array, Array]) -> int:
    return len(inputs[1]) if case.call == "one query" else 1


@runs(LANEFOLD, TreeCall)
def _own_tree(case: TreeCall, inputs: tuple[Array, Array], settings: Settings) -> Runner:
    call, output = _tree_call(case, lanefold.scipy.cKDTree, inputs, settings.threads)
    if case.call == "count_within":
        call = partial(lf.count_within, inputs[1], inputs[0], case.r)
    prepare = partial(lf.set_num_threads, settings.threads)
    return Runner(
        Contender(call, prepare, repeats=_repeats(case, inputs)), lambda: [output(call())]
    )


@runs(SCIPY, TreeCall, switch=None)
def _scipy_tree(case: TreeCall, inputs: tuple[Array, Array], settings: Settings) -> Runner:
    from scipy.spatial import cKDTree

    builds = [partial(cKDTree, balanced_tree=x, compact_nodes=x) for x in (False, True)]
    ways = dict(_tree_call(case, build, inputs, settings.threads) for build in builds)
    call = _quickest(list(ways))
    return Runner(Contender(call, repeats=_repeats(case, inputs)), lambda: [ways[call](call())])


@runs(LANEFOLD, Farthest)
def _farthest(case: Farthest, x: Array, settings: Settings) -> Runner:
    call = partial(lf.farthest_points, x, case.k)
    return Runner(lanefold_contender(call, settings), lambda: case.shares(x, call().indices))


@runs(QUICKFPS, Farthest, switch=None)
def _quickfps(case: Farthest, x: Array, settings: Settings) -> Runner:
    sample, tensor = importlib.import_module("torch_quickfps").sample_idx, to_tensor(x)
    middle = case.points.bit_length() // 2 - 1
    heights = range(middle - 2, middle + 3)
    call = _quickest([partial(sample, tensor, case.k, h=h, start_idx=0) for h in heights])
    return Runner(torch_contender(call, settings), lambda: case.shares(x, call().numpy()))
