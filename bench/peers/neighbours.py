"""Searches in each library. Building a tree counts as well, except beside an Index."""

import importlib
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

import lanefold as lf

from ..cases import Points
from ..cases.neighbours import Method, Search
from ..settings import Settings
from ..timing import Contender
from .fused import TREE_FEATURES
from .registry import (
    FAISS,
    LANEFOLD,
    PYKDTREE,
    SCIPY,
    Runner,
    lanefold_contender,
    openmp_runner,
    runs,
)

METHODS: tuple[Method, ...] = ("brute", "tree", "screen")


def _each_cloud(
    case: Search, inputs: Points, search: Callable[[Any, Any], Any]
) -> Callable[[], Any]:
    if case.clouds == 1:
        return lambda: [search(inputs.x1, inputs.x2).reshape(-1, case.k)]
    shape = case.clouds, -1, case.k
    return lambda: [np.stack(list(map(search, inputs.x1, inputs.x2))).reshape(shape)]


def methods_for(case: Search) -> tuple[Method, ...]:
    """A tree that cannot prune would take many seconds."""
    return ("brute", "screen") if case.features > 64 and case.data != "surface" else METHODS


def _suits_a_tree(case: Search) -> bool:
    return case.features <= TREE_FEATURES and not case.compares_methods


@runs(LANEFOLD, Search)
def _lanefold(case: Search, inputs: Points, settings: Settings) -> Runner:
    lf.set_num_threads(settings.threads)
    metric = lf.metrics.periodic(case.box) if case.metric == "periodic" else case.metric
    options: dict[str, Any] = {"metric": metric, "method": case.method}
    x1, x2 = inputs.x1, inputs.x2
    shape = *x1.shape[:-1], case.k
    if case.within:
        count = partial(lf.radius, x1, x2, case.r, **options)
        return Runner(lanefold_contender(count, settings), lambda: [np.diff(count().starts) * 1.0])
    if case.is_packed:
        options["offsets"] = tuple(np.arange(case.clouds + 1) * x.shape[1] for x in (x1, x2))
        x1, x2 = (x.reshape(-1, case.features) for x in (x1, x2))
    call = partial(lf.knn, x1, x2, case.k, **options)
    if case.is_indexed:
        call = partial(lf.Index(x2, **options).knn, x1, case.k)
    return Runner(lanefold_contender(call, settings), lambda: [call().distances.reshape(shape)])


def _register_method(method: Method) -> None:
    @runs(method, Search, lambda case: case.compares_methods and method in methods_for(case))
    def _forced(case: Search, inputs: Points, settings: Settings) -> Runner:
        return _lanefold(replace(case, method=method), inputs, settings)


for _method in METHODS:
    _register_method(_method)


@runs(PYKDTREE, Search, lambda case: _suits_a_tree(case) and not case.within)
def _pykdtree(case: Search, inputs: Points, settings: Settings) -> Runner:
    tree = importlib.import_module("pykdtree.kdtree").KDTree
    return openmp_runner(
        _each_cloud(case, inputs, lambda a, b: tree(b).query(a, case.k)[0]), settings
    )


@runs(SCIPY, Search, _suits_a_tree)
def _scipy(case: Search, inputs: Points, settings: Settings) -> Runner:
    from scipy.spatial import KDTree

    if case.within:

        def pairs() -> Any:
            return KDTree(inputs.x2).query_pairs(case.r, output_type="ndarray")

        return Runner(Contender(pairs), lambda: [1.0 + np.bincount(pairs().ravel())])
    call = _each_cloud(
        case, inputs, lambda a, b: KDTree(b).query(a, case.k, workers=settings.threads)[0]
    )
    return Runner(Contender(call), call)


@runs(
    FAISS,
    Search,
    lambda case: case.features > 3 and case.clouds == 1 and not case.compares_methods,
    is_apart=True,
)
def _faiss(case: Search, inputs: Points, settings: Settings) -> Runner:
    faiss = importlib.import_module("faiss")
    search = partial(faiss.knn, inputs.x1, inputs.x2, case.k)
    if case.is_indexed:
        index = faiss.IndexFlatL2(case.features)
        index.add(inputs.x2)
        search = partial(index.search, inputs.x1, case.k)
    return replace(openmp_runner(search, settings), outputs=lambda: [np.sqrt(search()[0])])
