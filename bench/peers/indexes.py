"""An Index beside Faiss's exact indexes, and sparse rows beside sp-matmul-rs."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

import lanefold as lf

from ..cases.indexes import Churn, Collection, K, Names, Queries, RoundTrip, Searches
from ..settings import Settings
from .registry import FAISS, LANEFOLD, SP_MATMUL, Runner, our_runner, runs, their_runner


def _distances(found: Any) -> list[Any]:
    return [found[0]]


@runs(LANEFOLD, Queries)
def _queries(case: Queries, x: Collection, settings: Settings) -> Runner:
    index = lf.Index(x.points, metric="packed_hamming" if case.data == "bits" else None)
    return our_runner(partial(index.knn, x.queries, K, allowed=x.allowed), settings, _distances)


@runs(FAISS, Queries, switch=None)
def _faiss_queries(case: Queries, x: Collection, settings: Settings) -> Runner:
    """Panorama drops a row part way through its principal axes, and is exact."""
    faiss = import_module("faiss")
    if case.data == "bits":
        index = faiss.IndexBinaryFlat(case.features)
    else:
        index = faiss.index_factory(case.features, f"PCA{case.features},FlatL2Panorama24_1024")
        index.train(x.points)
    index.add(x.points)
    scaled = (lambda y: y / case.features) if case.data == "bits" else np.sqrt
    return their_runner(partial(index.search, x.queries, K), settings, lambda y: [scaled(y[0])])


@runs(LANEFOLD, Searches)
@runs(LANEFOLD, Churn)
def _churn(case: Churn | Searches, x: Collection, settings: Settings) -> Runner:
    index, ids = lf.Index(x.points), np.arange(case.rows)
    generator = np.random.default_rng(0)

    def step(query: Any) -> Any:
        if isinstance(case, Churn):
            rows = (generator.integers(case.rows) + 997 * np.arange(10)) % case.rows
            index.remove(ids[rows])
            ids[rows] = index.add(x.points[rows])
        return index.knn(query[None], K).distances[0]

    return our_runner(lambda: list(map(step, x.queries)), settings, lambda y: [np.stack(y)])


def _round_trip(save: Callable[[str], object], load: Callable[[str], Any]) -> Callable[[], Any]:
    def call() -> Any:
        with TemporaryDirectory() as folder:
            save(path := str(Path(folder, "index")))
            return load(path)

    return call


@runs(LANEFOLD, RoundTrip)
def _save_and_load(case: RoundTrip, x: Collection, settings: Settings) -> Runner:
    call = _round_trip(lf.Index(x.points).save, lf.Index.load)
    return our_runner(call, settings, lambda index: [index.knn(x.queries, K).distances])


@runs(FAISS, RoundTrip, switch=None)
def _faiss_save_and_load(case: RoundTrip, x: Collection, settings: Settings) -> Runner:
    faiss = import_module("faiss")
    index = faiss.IndexFlatL2(case.features)
    index.add(x.points)
    call = _round_trip(partial(faiss.write_index, index), faiss.read_index)
    return their_runner(call, settings, lambda index: [np.sqrt(index.search(x.queries, K)[0])])


@runs(LANEFOLD, Names)
def _names(case: Names, x: Any, settings: Settings) -> Runner:
    if not case.least_cosine:
        return our_runner(partial(lf.knn, x, x, K, metric="cosine"), settings, _distances)
    call = partial(lf.pairs, x, 1 - case.least_cosine, metric="cosine", half=True)
    count = partial(np.bincount, minlength=x.shape[0])
    return our_runner(call, settings, lambda y: [1.0 + count(y[0]) + count(y[1])])


@runs(SP_MATMUL, Names, switch=None)
def _sp_matmul(case: Names, x: Any, settings: Settings) -> Runner:
    top = import_module("sp_matmul_rs").sp_matmul_topn
    call = partial(top, x, x.T.tocsr(), n_threads=settings.threads)
    if case.least_cosine:
        call = partial(call, 100, case.least_cosine)
        return their_runner(call, settings, lambda y: [np.diff(y.indptr) * 1.0])

    def distances(found: Any) -> list[Any]:
        rows = np.split(1 - found.data, found.indptr[1:-1])
        return [np.sort([np.append(row, np.ones(K))[:K] for row in rows])]

    return their_runner(partial(call, K), settings, distances)
