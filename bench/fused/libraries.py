"""The same case as each library's users would write it. Building an index counts as well."""

import importlib
import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

import lanefold as lf

from ..arrays import Normal, Operand, to_tensor
from ..cdist.case import Inputs
from ..runners import (
    LANEFOLD,
    OPENMP_SPIN_SECONDS,
    SCIPY,
    TORCH,
    Runner,
    Trial,
    installed,
    lanefold_contender,
    torch_contender,
)
from ..suite import Settings
from ..timing import Contender
from .case import Case
from .reference import references

SKLEARN, TREE, FAISS, KEOPS = "scikit-learn", "k-d tree", "Faiss", "KeOps"
LIBRARIES = (LANEFOLD, TORCH, SKLEARN, TREE, SCIPY, FAISS, KEOPS)
PACKAGES = {SKLEARN: "sklearn", FAISS: "faiss", KEOPS: "pykeops"}

# With more, a k-d tree visits nearly every point and takes many seconds.
TREE_FEATURES = 16
# PyTorch stores the matrix, which no common card can do for more.
TORCH_PAIRS = 2**32


def lanefold_forward(case: Case, inputs: Inputs) -> Sequence[Operand]:
    x1, x2, root = inputs.x1, inputs.x2, case.matrix.root
    if case.op == "knn":
        return tuple(lf.knn(x1, x2, case.k, 2.0, root=root))
    return [lf.softmin(x1, x2, 2.0, root=root) if case.op == "softmin" else lf.pdist(x1, 2.0)]


def lanefold_backward(case: Case, inputs: Inputs, forward: Sequence[Operand]) -> Sequence[Operand]:
    grad, x1, x2, root = inputs.grad, inputs.x1, inputs.x2, case.matrix.root
    if case.op == "knn":
        return tuple(lf.knn_backward(grad, x1, x2, forward[1], 2.0, root=root))
    return tuple(lf.softmin_backward(grad, x1, x2, 2.0, root=root))[:2]  # there is no bias


def _lanefold_runner(case: Case, inputs: Inputs, threads: int) -> Runner:
    def call() -> Sequence[Operand]:
        forward = lanefold_forward(case, inputs)
        if inputs.grad is None:
            return forward
        return [*forward, *lanefold_backward(case, inputs, forward)]

    return Runner(lanefold_contender(call, threads), call)


def _torch_runner(case: Case, inputs: Inputs, threads: int) -> Runner:
    import torch

    x1, x2 = (to_tensor(x).requires_grad_(case.matrix.backward) for x in (inputs.x1, inputs.x2))
    grad = None if inputs.grad is None else to_tensor(inputs.grad)

    def forward() -> Sequence[torch.Tensor]:
        if case.op == "pdist":
            return [torch.pdist(x1)]
        dist = torch.cdist(x1, x2)
        if case.op == "softmin":
            return [-torch.logsumexp(-(dist if case.matrix.root else dist.square()), -1)]
        nearest, index = dist.topk(case.k, largest=False)
        return [nearest if case.matrix.root else nearest.square(), index]

    def call() -> Sequence[torch.Tensor]:
        found = forward()
        return found if grad is None else [*found, *torch.autograd.grad(found[0], (x1, x2), grad)]

    return Runner(torch_contender(call, threads), lambda: [tensor.detach() for tensor in call()])


def _openmp_runner(call: Callable[[], Any], threads: int) -> Runner:
    limit = importlib.import_module("threadpoolctl").threadpool_limits  # comes with scikit-learn
    return Runner(Contender(call, lambda: limit(threads), OPENMP_SPIN_SECONDS), call)


def _sklearn_runner(case: Case, inputs: Inputs, threads: int) -> Runner:
    from sklearn.neighbors import NearestNeighbors

    search = NearestNeighbors(n_neighbors=case.k, n_jobs=threads)
    return _openmp_runner(lambda: search.fit(inputs.x2).kneighbors(inputs.x1), threads)


def _tree_runner(case: Case, inputs: Inputs, threads: int) -> Runner:
    from scipy.spatial import KDTree

    ranks = list(range(1, case.k + 1))  # a plain k of 1 would drop the last axis

    def call() -> Any:
        return KDTree(inputs.x2).query(inputs.x1, ranks, workers=threads)

    return Runner(Contender(call), call)


def _scipy_runner(case: Case, inputs: Inputs, threads: int) -> Runner:
    from scipy.spatial.distance import pdist

    return Runner(Contender(lambda: pdist(inputs.x1)), lambda: [pdist(inputs.x1)])


def _faiss_runner(case: Case, inputs: Inputs, threads: int) -> Runner:
    faiss = importlib.import_module("faiss")

    def call() -> Sequence[Operand]:
        squares, index = faiss.knn(inputs.x1, inputs.x2, case.k)
        return np.sqrt(squares), index

    return _openmp_runner(call, threads)


def _keops_runner(case: Case, inputs: Inputs, threads: int) -> Runner:
    # It would report each compilation on standard output.
    os.environ.update(KEOPS_VERBOSE="0", PYKEOPS_VERBOSE="0")
    lazy = importlib.import_module("pykeops.numpy").LazyTensor

    def call() -> Sequence[Operand]:
        squares = lazy(inputs.x1[:, None, :]).sqdist(lazy(inputs.x2[None, :, :]))
        if case.op == "softmin":
            dist = squares.sqrt() if case.matrix.root else squares
            return [-(-dist).logsumexp(dim=1)[:, 0]]
        nearest, index = squares.Kmin_argKmin(case.k, dim=1)
        return np.sqrt(nearest), index

    return _openmp_runner(call, threads)


def make_trial(case: Case, normal: Normal, settings: Settings) -> Trial:
    inputs, matrix = case.make_inputs(normal), case.matrix
    # The host's other libraries are written here for one plain forward problem.
    others = settings.peers and isinstance(inputs.x1, np.ndarray)
    others = others and matrix.batch == 1 and not matrix.backward
    search = others and case.op == "knn" and matrix.root
    builders = {
        LANEFOLD: (_lanefold_runner, True),
        TORCH: (_torch_runner, settings.peers and matrix.pairs <= TORCH_PAIRS),
        SKLEARN: (_sklearn_runner, search),
        TREE: (_tree_runner, search and settings.scipy and matrix.features <= TREE_FEATURES),
        SCIPY: (_scipy_runner, others and settings.scipy and case.op == "pdist"),
        FAISS: (_faiss_runner, search),
        KEOPS: (_keops_runner, search or (others and case.op == "softmin")),
    }
    runners: dict[str, Callable[[], Runner]] = {
        library: partial(build, case, inputs, settings.threads)
        for library, (build, applies) in builders.items()
        if applies and (library not in PACKAGES or installed(PACKAGES[library]))
    }
    return Trial(case.name, partial(references, case, inputs), runners)
