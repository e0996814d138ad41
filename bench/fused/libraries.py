"""The same case as each library's users would write it. Building an index counts as well."""

import importlib
import operator
import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

import lanefold as lf

from ..arrays import Normal, Operand, to_host, to_tensor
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
from .case import Case, join_ways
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
    ways = case.ways(inputs)

    def one_way(way: Inputs) -> Sequence[Operand]:
        forward = lanefold_forward(case, way)
        return forward if way.grad is None else [*forward, *lanefold_backward(case, way, forward)]

    def call() -> Sequence[Operand]:
        return join_ways([one_way(way) for way in ways], operator.add)

    return Runner(lanefold_contender(call, threads), call)


def _torch_runner(case: Case, inputs: Inputs, threads: int) -> Runner:
    import torch

    x1, x2 = (to_tensor(x).requires_grad_(case.matrix.backward) for x in (inputs.x1, inputs.x2))
    grad = None if inputs.grad is None else to_tensor(inputs.grad)

    def reduce(dist: torch.Tensor, axis: int) -> Sequence[torch.Tensor]:
        if case.op == "softmin":
            return [-torch.logsumexp(dist, axis)]
        if case.both_ways and case.k == 1:  # topk is slow down columns
            nearest, index = (found[..., None] for found in dist.min(axis))
        else:
            nearest, index = (x.swapaxes(axis, -1) for x in dist.topk(case.k, axis, largest=False))
        return [nearest if case.matrix.root else nearest.square(), index]

    def call() -> Sequence[torch.Tensor]:
        if case.op == "pdist":
            return [torch.pdist(x1)]
        dist = torch.cdist(x1, x2)
        if case.op == "softmin":
            dist = -(dist if case.matrix.root else dist.square())
        # One matrix, and one pass back through it, serve both ways.
        ways = [reduce(dist, axis) for axis in ((-1, -2) if case.both_ways else (-1,))]
        found = [tensor for way in ways for tensor in way]
        if grad is None:
            return found
        losses = [way[0] for way in ways]
        return [*found, *torch.autograd.grad(losses, (x1, x2), [grad] * len(ways))]

    # The oracle combines outputs with inputs, so they must be the same kind of array.
    convert = to_host if isinstance(inputs.x1, np.ndarray) else torch.Tensor.detach
    return Runner(torch_contender(call, threads), lambda: [convert(tensor) for tensor in call()])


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
