"""The same case as each library's users would write it."""

import importlib
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import lanefold as lf

from ..arrays import Array, Operand, to_tensor
from ..runners import OPENMP_SPIN_SECONDS, Runner, lanefold_contender, torch_contender
from ..timing import Contender
from .case import Case, Inputs

DEFAULT_MODE = "use_mm_for_euclid_dist_if_necessary"


def lanefold_runner(case: Case, inputs: Inputs, threads: int) -> Runner:
    x1, x2, grad, p, root = inputs.x1, inputs.x2, inputs.grad, case.p, case.root

    def call() -> tuple[Any, ...]:
        dist = lf.cdist(x1, x2, p, root=root)
        if grad is None:
            return (dist,)
        return (dist, *lf.cdist_backward(grad, x1, x2, p, dist=dist, root=root))

    return Runner(lanefold_contender(call, threads), call)


def planned_workspace(case: Case, inputs: Inputs, dist: Array) -> list[int]:
    """The bytes that the forward plan and any backward plan ask for."""
    arguments = (inputs.x1, inputs.x2, case.p)
    plans = [lf.explain(lf.cdist, *arguments, root=case.root)]
    if inputs.grad is not None:
        plans.append(
            lf.explain(lf.cdist_backward, inputs.grad, *arguments, dist=dist, root=case.root)
        )
    return [plan.workspace_bytes for plan in plans]


def autograd_runner(
    distances: Callable[[Operand, Operand], Operand],
    inputs: Inputs,
    threads: int,
    record: bool = False,
) -> Runner:
    """`record` makes the inputs require gradients even where none is taken."""
    import torch

    grad = None if inputs.grad is None else to_tensor(inputs.grad)
    x1, x2 = (
        to_tensor(x).requires_grad_(record or grad is not None) for x in (inputs.x1, inputs.x2)
    )

    def call() -> tuple[torch.Tensor, ...]:
        dist = distances(x1, x2)
        return (dist,) if grad is None else (dist, *torch.autograd.grad(dist, (x1, x2), grad))

    return Runner(torch_contender(call, threads), lambda: [tensor.detach() for tensor in call()])


def torch_runner(case: Case, inputs: Inputs, threads: int, mode: str = DEFAULT_MODE) -> Runner:
    import torch

    def distances(x1: Operand, x2: Operand) -> Operand:
        dist = torch.cdist(x1, x2, case.p, compute_mode=mode)
        return dist if case.root else dist**case.p

    return autograd_runner(distances, inputs, threads)


def _batch_by_batch(cdist: Callable[..., object], case: Case, inputs: Inputs) -> Array:
    """For a library that takes two matrices and gives float64."""
    dist = np.empty(case.batched(case.rows1, case.rows2))
    for batch in np.ndindex(dist.shape[:-2]):
        cdist(inputs.x1[batch], inputs.x2[batch], out=dist[batch])
    return dist


def scipy_runner(case: Case, inputs: Inputs, threads: int) -> Runner:
    from scipy.spatial.distance import cdist

    named = {1: "cityblock", 2: "euclidean" if case.root else "sqeuclidean", np.inf: "chebyshev"}
    options = {"metric": named[case.p]} if case.p in named else {"metric": "minkowski", "p": case.p}

    def call() -> tuple[Array]:
        dist = _batch_by_batch(partial(cdist, **options), case, inputs)
        return (dist if case.root or case.p in named else dist**case.p,)

    return Runner(Contender(call), call)


def numkong_runner(case: Case, inputs: Inputs, threads: int) -> Runner:
    """It has p=2 only. A float32 result would take it off its fastest path."""
    metric = "euclidean" if case.root else "sqeuclidean"
    cdist = partial(importlib.import_module("numkong").cdist, metric=metric, threads=threads)

    def call() -> tuple[Array]:
        return (_batch_by_batch(cdist, case, inputs),)

    return Runner(Contender(call, settle_seconds=OPENMP_SPIN_SECONDS), call)
