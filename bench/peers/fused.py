"""knn, softmin and pdist in each library. Building an index counts as well."""

import importlib
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..arrays import Operand, to_host, to_tensor
from ..cases import Points, results_of
from ..cases.fused import Fused
from ..cases.fused_oracle import join_ways
from ..settings import Settings
from ..timing import Contender
from .kernels import keops_tensor
from .registry import (
    FAISS,
    KEOPS,
    LANEFOLD,
    SCIPY,
    SKLEARN,
    TORCH,
    TREE,
    Runner,
    lanefold_contender,
    openmp_runner,
    runs,
    torch_contender,
)

# With more, a k-d tree visits nearly every point and takes many seconds.
TREE_FEATURES = 16
# PyTorch stores the matrix, which no common card can do for more.
TORCH_PAIRS = 2**32


def _is_plain(case: Fused) -> bool:
    """The host's other libraries are written here for one forward problem."""
    return case.matrix.batch == 1 and not case.matrix.backward


def _is_search(case: Fused) -> bool:
    return _is_plain(case) and case.op == "knn" and case.matrix.root


@runs(LANEFOLD, Fused)
def _lanefold(case: Fused, inputs: Points, settings: Settings) -> Runner:
    ways = case.ways(inputs)

    def one_way(way: Points) -> Sequence[Operand]:
        found = results_of(case.forward_call(way))
        return found if way.grad is None else [*found, *results_of(case.backward_call(way, found))]

    def call() -> Sequence[Operand]:
        return join_ways([one_way(way) for way in ways], operator.add)

    return Runner(lanefold_contender(call, settings), call)


@runs(TORCH, Fused, lambda case: case.matrix.pairs <= TORCH_PAIRS, on_card=True)
def _torch(case: Fused, inputs: Points, settings: Settings) -> Runner:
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
    return Runner(torch_contender(call, settings), lambda: [convert(tensor) for tensor in call()])


@runs(SKLEARN, Fused, _is_search, is_apart=True)
def _sklearn(case: Fused, inputs: Points, settings: Settings) -> Runner:
    from sklearn.neighbors import NearestNeighbors

    search = NearestNeighbors(n_neighbors=case.k, n_jobs=settings.threads)
    return openmp_runner(lambda: search.fit(inputs.x2).kneighbors(inputs.x1), settings)


@runs(TREE, Fused, lambda case: _is_search(case) and case.matrix.features <= TREE_FEATURES, "scipy")
def _tree(case: Fused, inputs: Points, settings: Settings) -> Runner:
    from scipy.spatial import KDTree

    ranks = list(range(1, case.k + 1))  # a plain k of 1 would drop the last axis

    def call() -> Any:
        return KDTree(inputs.x2).query(inputs.x1, ranks, workers=settings.threads)

    return Runner(Contender(call), call)


@runs(SCIPY, Fused, lambda case: _is_plain(case) and case.op == "pdist", "scipy")
def _scipy(case: Fused, inputs: Points, settings: Settings) -> Runner:
    from scipy.spatial.distance import pdist

    return Runner(Contender(lambda: pdist(inputs.x1)), lambda: [pdist(inputs.x1)])


@runs(FAISS, Fused, _is_search, is_apart=True)
def _faiss(case: Fused, inputs: Points, settings: Settings) -> Runner:
    faiss = importlib.import_module("faiss")

    def call() -> Sequence[Operand]:
        squares, index = faiss.knn(inputs.x1, inputs.x2, case.k)
        return np.sqrt(squares), index

    return openmp_runner(call, settings)


@runs(KEOPS, Fused, _is_search)
def _keops(case: Fused, inputs: Points, settings: Settings) -> Runner:
    lazy, x1, x2 = keops_tensor(), to_tensor(inputs.x1), to_tensor(inputs.x2)

    def call() -> Sequence[Operand]:
        nearest, index = lazy(x1[:, None]).sqdist(lazy(x2[None])).Kmin_argKmin(case.k, dim=1)
        return nearest.sqrt().numpy(), index.numpy()

    return openmp_runner(call, settings)


@runs(
    KEOPS,
    Fused,
    lambda case: case.op == "softmin" and case.matrix.batch == 1 and not case.both_ways,
)
def _keops_softmin(case: Fused, inputs: Points, settings: Settings) -> Runner:
    import torch

    lazy = keops_tensor()
    x1, x2 = (to_tensor(x).requires_grad_(case.matrix.backward) for x in (inputs.x1, inputs.x2))

    def call() -> Sequence[Operand]:
        squares = lazy(x1[:, None]).sqdist(lazy(x2[None]))
        result = -(-(squares.sqrt() if case.matrix.root else squares)).logsumexp(dim=1)[:, 0]
        if inputs.grad is None:
            return [result]
        return [result, *torch.autograd.grad(result, (x1, x2), to_tensor(inputs.grad))]

    return Runner(torch_contender(call, settings), lambda: [to_host(x) for x in call()])
