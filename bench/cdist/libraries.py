"""The same case as each library's users would write it."""

from typing import Any

import numpy as np

import lanefold as lf

from ..arrays import Array, to_tensor
from ..runners import SCIPY, TORCH, Runner, lanefold_contender, torch_contender
from ..suite import Settings
from ..timing import Contender
from .case import Case, Inputs

TORCH_EXACT = "PyTorch exact"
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


def torch_runner(case: Case, inputs: Inputs, threads: int, mode: str = DEFAULT_MODE) -> Runner:
    import torch

    x1, x2 = (to_tensor(x).requires_grad_(case.backward) for x in (inputs.x1, inputs.x2))
    grad = None if inputs.grad is None else to_tensor(inputs.grad)

    def call() -> tuple[torch.Tensor, ...]:
        dist = torch.cdist(x1, x2, case.p, compute_mode=mode)
        if not case.root:
            dist = dist**case.p
        return (dist,) if grad is None else (dist, *torch.autograd.grad(dist, (x1, x2), grad))

    return Runner(torch_contender(call, threads), lambda: [tensor.detach() for tensor in call()])


def _scipy_runner(case: Case, inputs: Inputs) -> Runner:
    from scipy.spatial.distance import cdist

    named = {1: "cityblock", 2: "euclidean" if case.root else "sqeuclidean", np.inf: "chebyshev"}
    options = {"metric": named[case.p]} if case.p in named else {"metric": "minkowski", "p": case.p}
    batches = inputs.x1.shape[:-2]

    def call() -> tuple[Array]:
        dist = np.empty((*batches, case.rows1, case.rows2))
        for batch in np.ndindex(batches):
            cdist(inputs.x1[batch], inputs.x2[batch], out=dist[batch], **options)
        return (dist if case.root or case.p in named else dist**case.p,)

    return Runner(Contender(call), call)


def peer_runners(case: Case, inputs: Inputs, settings: Settings) -> dict[str, Runner]:
    runners = {}
    if settings.peers:
        runners[TORCH] = torch_runner(case, inputs, settings.threads)
        if case.p == 2:  # the modes differ nowhere else
            exact = "donot_use_mm_for_euclid_dist"
            runners[TORCH_EXACT] = torch_runner(case, inputs, settings.threads, exact)
    if settings.scipy and not case.backward:
        runners[SCIPY] = _scipy_runner(case, inputs)
    return runners
