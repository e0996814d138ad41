"""Each clustering in lanefold, and in the quickest other library for it."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

import lanefold as lf

from ..arrays import Array, widen
from ..cases.clusters import MIN_SAMPLES, Dense, Hierarchy, Means, Silhouette, Tree
from ..settings import Settings
from .registry import (
    HDBSCAN_RS,
    LANEFOLD,
    PARALLEL_DBSCAN,
    QUITEFASTMST,
    SKLEARN,
    SUPERKMEANS,
    Runner,
    our_runner,
    runs,
    their_runner,
)


@runs(LANEFOLD, Tree)
def _tree(case: Tree, x: Array, settings: Settings) -> Runner:
    return our_runner(partial(lf.spanning_tree, x), settings, lambda y: case.lightest_edges(*y))


@runs(QUITEFASTMST, Tree, switch=None)
def _quitefastmst(case: Tree, x: Array, settings: Settings) -> Runner:
    call = partial(import_module("quitefastmst").mst_euclid, x)
    return their_runner(call, settings, lambda y: case.lightest_edges(*y))


@runs(LANEFOLD, Hierarchy)
def _hierarchy(case: Hierarchy, x: Array, settings: Settings) -> Runner:
    estimator = import_module("lanefold.sklearn").HDBSCAN(MIN_SAMPLES)
    return our_runner(partial(estimator.fit_predict, x), settings, partial(case.agreements, x))


@runs(HDBSCAN_RS, Hierarchy, switch=None)
def _hdbscan_rs(case: Hierarchy, x: Array, settings: Settings) -> Runner:
    estimator = import_module("hdbscan_rs").HDBSCAN(MIN_SAMPLES)
    return their_runner(
        partial(estimator.fit_predict, widen(x)), settings, partial(case.agreements, x)
    )


@runs(LANEFOLD, Dense)
def _dense(case: Dense, x: Array, settings: Settings) -> Runner:
    return our_runner(partial(lf.dbscan, x, case.r, MIN_SAMPLES), settings, lambda y: [y[1] * 1.0])


@runs(PARALLEL_DBSCAN, Dense, switch=None)
def _parallel_dbscan(case: Dense, x: Array, settings: Settings) -> Runner:
    call = partial(import_module("dbscan").DBSCAN, widen(x), case.r, MIN_SAMPLES)
    return their_runner(call, settings, lambda y: [y[1] * 1.0])


def _fit_of(module: str, case: Means, x: Array) -> Callable[[], Any]:
    estimator = import_module(module).KMeans(
        case.centres, max_iter=case.steps, tol=0, random_state=0
    )
    return lambda: (estimator.fit(x).cluster_centers_, estimator.labels_)


@runs(LANEFOLD, Means)
def _means(case: Means, x: Array, settings: Settings) -> Runner:
    call: Callable[[], Any] = partial(lf.kmeans, x, x[: case.centres], iterations=case.steps)
    call = _fit_of("lanefold.sklearn", case, x) if case.is_estimator else call
    return our_runner(call, settings, lambda y: case.excesses(x, *y[:2]))


@runs(SKLEARN, Means, switch=None, is_apart=True)
def _sklearn_means(case: Means, x: Array, settings: Settings) -> Runner:
    return their_runner(
        _fit_of("sklearn.cluster", case, x), settings, lambda y: case.excesses(x, *y)
    )


@runs(SUPERKMEANS, Means, switch=None, is_apart=True)
def _superkmeans(case: Means, x: Array, settings: Settings) -> Runner:
    """On all the points and for all the steps. The last labels are not timed."""
    options = {"iters": case.steps, "sampling_fraction": 1.0, "early_termination": False}

    def call() -> Any:
        kind = import_module("superkmeans").SuperKMeans
        model = kind(case.centres, case.features, n_threads=settings.threads, **options)
        return model, model.train(x)

    return their_runner(call, settings, lambda y: case.excesses(x, y[1], y[0].assign(x, y[1])))


def _silhouettes(module: str, case: Silhouette, x: Array) -> tuple[Callable[[], Any], Any]:
    library, labels = import_module(module), case.labels(x)
    samples = partial(library.silhouette_samples, x, labels)
    return partial(library.silhouette_score, x, labels), lambda _: [np.asarray(samples())]


@runs(LANEFOLD, Silhouette)
def _silhouette(case: Silhouette, x: Array, settings: Settings) -> Runner:
    call, checked = _silhouettes("lanefold.sklearn", case, x)
    return our_runner(call, settings, checked)


@runs(SKLEARN, Silhouette, switch=None, is_apart=True)
def _sklearn_silhouette(case: Silhouette, x: Array, settings: Settings) -> Runner:
    call, checked = _silhouettes("sklearn.metrics", case, x)
    return their_runner(call, settings, checked)
