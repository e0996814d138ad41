"""Sums that may leave pairs out, in lanefold by each method and in the usual tool for each."""

import importlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..arrays import Operand, to_host, to_tensor
from ..cases.pair_formulas import CUTOFF, Epanechnikov, Gravity, LennardJones, lennard_jones
from ..cases.skipping import KernelProduct, Method, Operands, PairSum, Softmin, squares_of
from ..settings import Settings
from ..timing import Contender
from .compilers import load_jax
from .kernels import keops_gaussian
from .registry import (
    KEOPS,
    LANEFOLD,
    SKLEARN,
    VESIN,
    Runner,
    lanefold_contender,
    runs,
    torch_contender,
)

# Of more than WHOLE_ROWS, whatever visits every pair is timed on a sample.
WHOLE_ROWS, BRUTE_ROWS, KEOPS_ROWS = 30_000, 4096, 256
METHODS: tuple[Method, ...] = ("brute", "tree", "grid")
Sum = Callable[[Operand, Operands], Sequence[Operand]]


def _converted(inputs: Operands, convert: Callable[[Any], Any]) -> dict[str, Any]:
    return {name: convert(x) for name, x in vars(inputs).items() if x is not None}


def _on_tensors(total: Sum, inputs: Operands, settings: Settings) -> Runner:
    import torch

    tensors: Any = Operands(**_converted(inputs, to_tensor))
    x1, grad = tensors.x1.requires_grad_(inputs.grad is not None), tensors.grad

    def call() -> Sequence[Operand]:
        found = total(x1, tensors)
        return found if grad is None else [*found, *torch.autograd.grad(found, x1, grad)]

    return Runner(torch_contender(call, settings), lambda: [to_host(x) for x in call()])


def _jitted(total: Sum, inputs: Operands, settings: Settings) -> Runner:
    jax = load_jax(settings)

    def passes(arrays: dict[str, Any]) -> Sequence[Operand]:
        traced = Operands(**arrays)
        if traced.grad is None:
            return total(traced.x1, traced)
        found, pull = jax.vjp(lambda x1: total(x1, traced), traced.x1)
        return [*found, *pull([traced.grad])]

    jitted, operands = jax.jit(passes), _converted(inputs, jax.device_put)

    def call() -> Any:
        return jax.block_until_ready(jitted(operands))

    return Runner(lanefold_contender(call, settings), lambda: [np.asarray(x) for x in call()])


def _lanefold(case: PairSum, inputs: Operands, settings: Settings) -> Runner:
    if isinstance(case, KernelProduct) and case.through != "NumPy":
        return (_jitted if case.through == "jax.jit" else _on_tensors)(case.call, inputs, settings)
    call = partial(case.call, inputs.x1, inputs)
    return Runner(lanefold_contender(call, settings), call)


def _from_a_sample(build: Callable[[Operands], Runner], inputs: Operands, rows: int) -> Runner:
    if len(inputs.x1) <= WHOLE_ROWS:
        return build(inputs)
    runner = build(inputs.first_rows(rows))
    return replace(runner, timed=replace(runner.timed, repeats=rows / len(inputs.x1)))


def _forced(method: Method, case: PairSum, inputs: Operands, settings: Settings) -> Runner:
    build = partial(_lanefold, replace(case, method=method), settings=settings)
    return _from_a_sample(build, inputs, BRUTE_ROWS) if method == "brute" else build(inputs)


for _kind in KernelProduct, Softmin, LennardJones, Epanechnikov, Gravity:
    runs(LANEFOLD, _kind)(_lanefold)
    for _method in METHODS:
        runs(_method, _kind, switch=None)(partial(_forced, _method))


@runs(KEOPS, KernelProduct, lambda case: case.kernel == "gaussian", switch=None)
def _keops(case: KernelProduct, inputs: Operands, settings: Settings) -> Runner:
    def total(x1: Operand, tensors: Operands) -> Sequence[Operand]:
        return [keops_gaussian(case.lengthscale, x1, tensors.x2, tensors.values)]

    return _from_a_sample(partial(_on_tensors, total, settings=settings), inputs, KEOPS_ROWS)


@runs(VESIN, LennardJones, switch=None)
def _vesin(case: LennardJones, inputs: Operands, settings: Settings) -> Runner:
    """Only its list is timed: each pair once, with no distance, in memory that it keeps."""
    lists = importlib.import_module("vesin").NeighborList(
        cutoff=np.nextafter(CUTOFF, np.inf), full_list=False, n_threads=settings.threads
    )
    atoms, box = inputs.x1.astype(np.float64), np.eye(3) * (inputs.side or 0)
    find = partial(lists.compute, atoms, box, case.is_periodic, copy=False)

    def outputs() -> Sequence[Operand]:
        i, j, towards = find("ijD")
        energy, push = lennard_jones(squares_of(towards))
        total = partial(np.bincount, minlength=len(atoms))
        forces = [total(j, push * part) - total(i, push * part) for part in towards.T]
        return [total(i, energy) + total(j, energy), np.stack(forces, 1)]

    return Runner(Contender(partial(find, "PS" if case.is_periodic else "P")), outputs)


@runs(SKLEARN, Epanechnikov, switch=None)
def _sklearn(case: Epanechnikov, inputs: Operands, settings: Settings) -> Runner:
    from sklearn.neighbors import KernelDensity

    density = KernelDensity(
        bandwidth=case.bandwidth, kernel="epanechnikov", algorithm="ball_tree", breadth_first=False
    )

    def call() -> Sequence[Operand]:
        return [np.exp(density.fit(inputs.x2).score_samples(inputs.x1))]

    return Runner(Contender(call), call)
