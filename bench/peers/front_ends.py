"""The front ends, beside the libraries that they stand in for."""

import importlib
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import lanefold as lf
from lanefold import scipy as stand_in

from ..cases import Case, Points
from ..cases.formulas import MetricMatrix
from ..cases.front_ends import ScipyCall, Through
from ..cases.kernels import KernelSum
from ..cases.neighbours import Search
from ..settings import Settings
from ..timing import Contender
from .compilers import load_jax
from .registry import LANEFOLD, SCIPY, SKLEARN, Runner, lanefold_contender, openmp_runner, runs


def _algorithm_for(case: Search) -> str:
    """The fastest of scikit-learn's on normal data. The others take at least six times as long."""
    return "kd_tree" if case.features <= 3 else "brute"


@runs(LANEFOLD, ScipyCall)
def _stand_in(case: ScipyCall, points: Points, settings: Settings) -> Runner:
    call = partial(stand_in.cdist, points.x1, points.x2, case.metric)
    return Runner(lanefold_contender(call, settings), lambda: [call()])


@runs(SCIPY, ScipyCall)
def _scipy(case: ScipyCall, points: Points, settings: Settings) -> Runner:
    from scipy.spatial.distance import cdist

    call = partial(cdist, points.x1, points.x2, case.metric)
    return Runner(Contender(call), lambda: [call()])


def _search(module: str, case: Any, points: Points, **options: Any) -> Callable[[], Any]:
    search = importlib.import_module(module).NearestNeighbors(n_neighbors=case.k, **options)
    return lambda: search.fit(points.x2).kneighbors(points.x1)[:1]


@runs(SKLEARN, Through, lambda through: through.library == "NearestNeighbors", is_apart=True)
def _sklearn(through: Any, points: Points, settings: Settings) -> Runner:
    options = {"algorithm": _algorithm_for(through.case), "n_jobs": settings.threads}
    return openmp_runner(_search("sklearn.neighbors", through.case, points, **options), settings)


def _plain_call(case: Case, inputs: Any) -> tuple[Callable[..., Any], list[Any]]:
    if isinstance(case, KernelSum):
        product = partial(lf.kernel_matmul, lengthscale=case.lengthscale, method="brute")
        return lambda *x: (product(*x),), inputs[:3]
    if isinstance(case, Search):
        return lambda *x: tuple(lf.knn(x[0], x[1], case.k)), [inputs.x1, inputs.x2]
    assert isinstance(case, MetricMatrix)
    return lambda *x: (lf.cdist(x[0], x[1], case.metric),), [inputs.x1, inputs.x2]


def _lazy(function: Callable[..., Any], arrays: list[Any], settings: Settings) -> Callable[[], Any]:
    """Two chunks of rows meet two of columns."""
    da = importlib.import_module("dask.array")
    lazy = [da.from_array(x, (len(x) // 2, -1)) for x in arrays]
    return lambda: da.compute(*function(*lazy), num_workers=settings.threads)


def _jitted(
    function: Callable[..., Any], arrays: list[Any], settings: Settings
) -> Callable[[], Any]:
    jax = load_jax(settings)
    jitted, operands = jax.jit(function), jax.device_put(arrays)
    return lambda: jax.block_until_ready(jitted(*operands))


@runs(LANEFOLD, Through)
def _through(through: Through, inputs: Any, settings: Settings) -> Runner:
    if through.library == "NearestNeighbors":
        call = _search("lanefold.sklearn", through.case, inputs)
        return Runner(lanefold_contender(call, settings), call)
    function, arrays = _plain_call(through.case, inputs)
    if through.library == "NumPy":
        call = partial(function, *arrays)
    else:
        call = (_lazy if through.library == "Dask" else _jitted)(function, arrays, settings)
    return Runner(lanefold_contender(call, settings), lambda: [np.asarray(call()[0])])
