"""cdist in lanefold, PyTorch, SciPy and NumKong."""

import importlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ..arrays import Array, Operand, to_tensor
from ..cases import Points
from ..cases.cdist import Autograd, Cdist
from ..settings import Settings
from ..timing import Contender
from .registry import (
    LANEFOLD,
    NUMKONG,
    OPENMP_SPIN_SECONDS,
    SCIPY,
    TORCH,
    TORCH_EXACT,
    Runner,
    lanefold_contender,
    runs,
    torch_contender,
)


@runs(LANEFOLD, Cdist)
def _lanefold(case: Cdist, inputs: Points, settings: Settings) -> Runner:
    forward = case.forward_call(inputs)

    def outputs() -> Sequence[Operand]:
        dist = forward()
        return (dist,) if inputs.grad is None else (dist, *case.backward_call(inputs, [dist])())

    timed = outputs if case.backward else forward
    if case.gradients_alone:
        timed = case.backward_call(inputs, [forward()])
    return Runner(lanefold_contender(timed, settings), outputs)


def autograd_runner(
    distances: Callable[[Operand, Operand], Operand],
    inputs: Points,
    settings: Settings,
    record: bool = False,
) -> Runner:
    """`record` makes the inputs require gradients even where none is taken."""
    import torch

    grad = None if inputs.grad is None else to_tensor(inputs.grad)
    x1, x2 = (
        to_tensor(x).requires_grad_(record or grad is not None) for x in (inputs.x1, inputs.x2)
    )
    leaves = (x1,) if record and inputs.x1 is inputs.x2 else (x1, x2)

    def call() -> tuple[torch.Tensor, ...]:
        dist = distances(leaves[0], leaves[-1])
        return (dist,) if grad is None else (dist, *torch.autograd.grad(dist, leaves, grad))

    return Runner(torch_contender(call, settings), lambda: [tensor.detach() for tensor in call()])


def _torch_has_dtype(case: Cdist) -> bool:
    """In 16 bits it has only its matrix product."""
    return case.dtype != "float16" or case.p == 2


@runs(TORCH, Cdist, _torch_has_dtype, on_card=True)
def _torch(
    case: Cdist,
    inputs: Points,
    settings: Settings,
    mode: str = "use_mm_for_euclid_dist_if_necessary",
) -> Runner:
    import torch

    def distances(x1: Operand, x2: Operand) -> Operand:
        dist = torch.cdist(x1, x2, case.p, compute_mode=mode)
        return dist if case.root else dist**case.p

    return autograd_runner(distances, inputs, settings)


@runs(TORCH_EXACT, Cdist, lambda case: case.p == 2)
def _torch_exact(case: Cdist, inputs: Points, settings: Settings) -> Runner:
    return _torch(case, inputs, settings, "donot_use_mm_for_euclid_dist")


def _in_a_model(module: str, case: Cdist, inputs: Points, settings: Settings) -> Runner:
    import torch

    cdist = importlib.import_module(module).cdist
    runner = autograd_runner(lambda x1, x2: cdist(x1, x2, case.p), inputs, settings, record=True)
    activations = torch.ones(2**16 * settings.threads)
    return replace(runner, timed=replace(runner.timed, neighbour=activations.relu_))


runs(LANEFOLD, Autograd)(partial(_in_a_model, "lanefold.torch"))
runs(TORCH, Autograd)(partial(_in_a_model, "torch"))


def _batch_by_batch(cdist: Callable[..., object], case: Cdist, inputs: Points) -> Array:
    """For a library that takes two matrices and gives float64."""
    dist = np.empty(case.batched(case.rows1, case.rows2))
    for batch in np.ndindex(dist.shape[:-2]):
        cdist(inputs.x1[batch], inputs.x2[batch], out=dist[batch])
    return dist


@runs(SCIPY, Cdist, lambda case: not case.backward, "scipy")
def _scipy(case: Cdist, inputs: Points, settings: Settings) -> Runner:
    from scipy.spatial.distance import cdist

    named = {1: "cityblock", 2: "euclidean" if case.root else "sqeuclidean", np.inf: "chebyshev"}
    options = {"metric": named[case.p]} if case.p in named else {"metric": "minkowski", "p": case.p}

    def call() -> tuple[Array]:
        dist = _batch_by_batch(partial(cdist, **options), case, inputs)
        return (dist if case.root or case.p in named else dist**case.p,)

    return Runner(Contender(call), call)


@runs(NUMKONG, Cdist, lambda case: case.p == 2 and not case.backward, "all_peers")
def _numkong(case: Cdist, inputs: Points, settings: Settings) -> Runner:
    """A float32 result would take it off its fastest path."""
    metric = "euclidean" if case.root else "sqeuclidean"
    cdist = partial(
        importlib.import_module("numkong").cdist, metric=metric, threads=settings.threads
    )

    def call() -> tuple[Array]:
        return (_batch_by_batch(cdist, case, inputs),)

    return Runner(Contender(call, settle_seconds=OPENMP_SPIN_SECONDS), call)
