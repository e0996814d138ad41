"""Sums of a Gaussian kernel in each library. A gradient goes through PyTorch's autograd."""

import importlib
import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

import lanefold as lf

from ..arrays import Operand, to_host, to_tensor
from ..cases.kernels import KernelSum
from ..settings import Settings
from .registry import (
    BUILT_IN,
    KEOPS,
    LANEFOLD,
    TORCH,
    Runner,
    lanefold_contender,
    runs,
    torch_contender,
)

Inputs = Sequence[Operand]
# PyTorch stores the matrix, which no common card can do for more.
TORCH_POINTS = 2**15


def keops_tensor() -> Any:
    # It would report each compilation on standard output.
    os.environ.update(KEOPS_VERBOSE="0", PYKEOPS_VERBOSE="0")
    return importlib.import_module("pykeops.torch").LazyTensor


def keops_gaussian(lengthscale: float, x1: Any, x2: Any, values: Any) -> Any:
    lazy = keops_tensor()
    squares = lazy(x1[:, None]).sqdist(lazy(x2[None]))
    return (squares * (-0.5 / lengthscale**2)).exp() @ values


def _on_tensors(
    product: Callable[..., Any], case: KernelSum, inputs: Inputs, settings: Settings
) -> Runner:
    import torch

    x1, x2, values, grad = map(to_tensor, inputs)
    x1.requires_grad_(case.backward)

    def call() -> Sequence[Operand]:
        result = product(x1, x2, values)
        return [result, *torch.autograd.grad(result, x1, grad)] if case.backward else [result]

    convert = to_host if isinstance(inputs[0], np.ndarray) else torch.Tensor.detach
    return Runner(torch_contender(call, settings), lambda: [convert(x) for x in call()])


def _ours(
    product: Callable[..., Any], case: KernelSum, inputs: Inputs, settings: Settings
) -> Runner:
    if case.backward:
        return _on_tensors(product, case, inputs, settings)
    timed = lanefold_contender(lambda: product(*inputs[:3]), settings)
    return Runner(timed, lambda: [timed.call()])


@runs(BUILT_IN, KernelSum, lambda case: case.as_formula)
def _built_in(case: KernelSum, inputs: Inputs, settings: Settings) -> Runner:
    return _ours(
        partial(lf.kernel_matmul, kernel=case.kernel, lengthscale=case.lengthscale, method="brute"),
        case,
        inputs,
        settings,
    )


@runs(LANEFOLD, KernelSum)
def _lanefold(case: KernelSum, inputs: Inputs, settings: Settings) -> Runner:
    if not case.as_formula:
        return _built_in(case, inputs, settings)
    rate = -0.5 / case.lengthscale**2

    def gaussian(u: Any, v: Any, value: Any) -> Any:
        return np.exp((u - v) @ (u - v) * rate) * value

    def product(x1: Any, *columns: Any) -> Any:
        return lf.pair_reduce(gaussian, x1, columns, method="brute")

    return _ours(product, case, inputs, settings)


@runs(
    TORCH, KernelSum, lambda case: case.points <= TORCH_POINTS and not case.as_formula, on_card=True
)
def _torch(case: KernelSum, inputs: Inputs, settings: Settings) -> Runner:
    import torch

    def product(x1: Any, x2: Any, values: Any) -> Any:
        return torch.exp(torch.cdist(x1, x2).square() * (-0.5 / case.lengthscale**2)) @ values

    return _on_tensors(product, case, inputs, settings)


@runs(KEOPS, KernelSum, lambda case: not case.as_formula)
def _keops(case: KernelSum, inputs: Inputs, settings: Settings) -> Runner:
    return _on_tensors(partial(keops_gaussian, case.lengthscale), case, inputs, settings)
