"""Metrics and Python formulas in lanefold, and in the library that people use for each."""

import importlib
import os
import random
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

import lanefold as lf
from lanefold import _native

from ..arrays import Operand, to_tensor
from ..cases import Points
from ..cases.formulas import (
    DEFINITIONS,
    DOT,
    SQUARES,
    FirstCall,
    MetricMatrix,
    Swiglu,
    new_formula,
    swiglu,
)
from ..cases.operators import Buffers
from ..settings import Settings
from ..timing import Contender
from .compilers import load_jax
from .expression import compiled_from_cpp
from .operators import as_tensors, runner_on
from .registry import (
    BUILT_IN,
    COMPILED,
    CPP,
    GENERATED,
    JAX,
    KEOPS,
    LANEFOLD,
    NUMKONG,
    OPENMP_SPIN_SECONDS,
    SCIPY,
    TORCH,
    Runner,
    lanefold_contender,
    runs,
    torch_compiled,
    torch_contender,
)

_WRITTEN: dict[str, Any] = {
    SQUARES: lambda u, v: np.sum((u - v) ** 2),
    DOT: lambda u, v: (u - v) @ (u - v),
}


def _single(timed: Contender) -> Runner:
    return Runner(timed, lambda: [timed.call()])


def _with_evaluator(
    call: Callable[[], Operand], is_interpreted: bool, settings: Settings
) -> Contender:
    def interpreted() -> Operand:
        _native.set_generates_code(False)
        try:
            return call()
        finally:
            _native.set_generates_code(True)

    return lanefold_contender(interpreted if is_interpreted else call, settings)


def _generated(build: Callable[..., Runner]) -> Callable[..., Runner]:
    return lambda case, inputs, settings: build(
        replace(case, is_interpreted=False), inputs, settings
    )


def _is_interpreted(case: Any) -> bool:
    return bool(case.is_interpreted)


def _for(*metrics: str) -> Callable[[MetricMatrix], bool]:
    return lambda case: case.metric in metrics and not case.is_interpreted


@runs(LANEFOLD, MetricMatrix)
def _lanefold(case: MetricMatrix, points: Points, settings: Settings) -> Runner:
    call = partial(lf.cdist, points.x1, points.x2, _WRITTEN.get(case.metric, case.metric))
    return _single(_with_evaluator(call, case.is_interpreted, settings))


runs(GENERATED, MetricMatrix, _is_interpreted)(_generated(_lanefold))


@runs(BUILT_IN, MetricMatrix, _for(*_WRITTEN))
def _built_in(case: MetricMatrix, points: Points, settings: Settings) -> Runner:
    return _single(
        lanefold_contender(partial(lf.cdist, points.x1, points.x2, root=False), settings)
    )


@runs(TORCH, MetricMatrix, _for("cosine"))
def _torch(case: MetricMatrix, points: Points, settings: Settings) -> Runner:
    from torch.nn.functional import normalize

    x1, x2 = to_tensor(points.x1), to_tensor(points.x2)
    return _single(torch_contender(lambda: 1 - normalize(x1) @ normalize(x2).T, settings))


@runs(COMPILED, MetricMatrix, _for("braycurtis"))
def _torch_compile(case: MetricMatrix, points: Points, settings: Settings) -> Runner:
    import torch

    definition = DEFINITIONS[case.metric]
    compiled = torch_compiled(lambda x1, x2: definition(torch, x1[:, None], x2))
    return _single(
        torch_contender(partial(compiled, to_tensor(points.x1), to_tensor(points.x2)), settings)
    )


@runs(JAX, MetricMatrix, _for("canberra"))
def _jax(case: MetricMatrix, points: Points, settings: Settings) -> Runner:
    jax = load_jax(settings)
    jitted = jax.jit(lambda x1, x2: DEFINITIONS[case.metric](jax.numpy, x1[:, None], x2))
    operands = jax.device_put((points.x1, points.x2))
    timed = Contender(lambda: jitted(*operands).block_until_ready())
    return Runner(timed, lambda: [np.asarray(timed.call())])


@runs(SCIPY, MetricMatrix, _for("cosine", "canberra", "braycurtis", "jensenshannon"), "scipy")
def _scipy(case: MetricMatrix, points: Points, settings: Settings) -> Runner:
    from scipy.spatial.distance import cdist

    return _single(Contender(partial(cdist, points.x1, points.x2, case.metric)))


@runs(NUMKONG, MetricMatrix, _for("packed_jaccard", "cosine"))
def _numkong(case: MetricMatrix, points: Points, settings: Settings) -> Runner:
    cdist = importlib.import_module("numkong").cdist
    named = (
        {"metric": "angular"}
        if case.metric == "cosine"
        else {"metric": "jaccard", "dtype": "uint1"}
    )
    # It is quickest with the many points first.
    call = partial(cdist, points.x2, points.x1, threads=settings.threads, **named)
    timed = Contender(call, settle_seconds=OPENMP_SPIN_SECONDS)
    return Runner(timed, lambda: [np.asarray(call()).T])


@runs(LANEFOLD, Swiglu)
def _lanefold_swiglu(case: Swiglu, buffers: Buffers, settings: Settings) -> Runner:
    op = lf.elementwise(lambda x, gate: x * gate / (1 + np.exp(-gate)))
    call = partial(op, *buffers.inputs, out=buffers.out)
    return runner_on(buffers, _with_evaluator(call, case.is_interpreted, settings))


runs(GENERATED, Swiglu, _is_interpreted)(_generated(_lanefold_swiglu))


@runs(CPP, Swiglu, lambda case: not case.is_interpreted)
def _cpp_swiglu(case: Swiglu, buffers: Buffers, settings: Settings) -> Runner:
    return compiled_from_cpp("swiglu_run", buffers, settings)


@runs(COMPILED, Swiglu, lambda case: not case.is_interpreted)
def _torch_swiglu(case: Swiglu, buffers: Buffers, settings: Settings) -> Runner:
    import torch

    tensors = as_tensors(buffers)
    # The compiler folds the copy into its one loop, so nothing is allocated.
    compiled = torch_compiled(lambda x, gate, out: out.copy_(swiglu(torch, x, gate)))
    return runner_on(
        tensors, torch_contender(partial(compiled, *tensors.inputs, tensors.out), settings)
    )


def _unseen() -> int:
    """Not seeded, since the peers keep what they compiled on disk."""
    return random.SystemRandom().getrandbits(22)


@runs(LANEFOLD, FirstCall)
def _lanefold_first(case: FirstCall, x: Operand, settings: Settings) -> Runner:
    return _single(
        lanefold_contender(lambda: lf.elementwise(new_formula(np, _unseen()))(x), settings)
    )


@runs(COMPILED, FirstCall)
def _torch_first(case: FirstCall, x: Operand, settings: Settings) -> Runner:
    import torch

    def call() -> Operand:
        return torch_compiled(new_formula(torch, _unseen()))(to_tensor(x))

    return _single(replace(torch_contender(call, settings), neighbour=torch.compiler.reset))


@runs(KEOPS, FirstCall, switch="all_peers")
def _keops_first(case: FirstCall, x: Operand, settings: Settings) -> Runner:
    os.environ["PYKEOPS_VERBOSE"] = os.environ["KEOPS_VERBOSE"] = "0"
    lazy = importlib.import_module("pykeops.numpy").LazyTensor
    rows, one = lazy(x[:, None, None]), lazy(np.ones((1, 1, 1), x.dtype), axis=None)
    return _single(Contender(lambda: (new_formula(lazy, _unseen())(rows) * one).sum(1)[:, 0]))
