"""sqrt(a*a + b*b) * c into a ready array, fused by each library that can."""

import ctypes
from functools import partial

import numpy as np

from ..arrays import Operand
from ..cases.operators import Buffers, Expression
from ..settings import Settings
from ..timing import Contender
from .operators import as_tensors, runner_on
from .registry import (
    COMPILED,
    LANEFOLD,
    NUMEXPR,
    NUMPY,
    TORCH,
    Runner,
    runs,
    torch_compiled,
    torch_contender,
)


def _raise_if(message: bytes | None) -> None:
    if message is not None:
        raise RuntimeError(message.decode())


def compiled_from_cpp(function: str, buffers: Buffers, settings: Settings) -> Runner:
    """One of the operators in fused_expression.cc."""
    if settings.expression is None:
        raise FileNotFoundError("it needs --expression")
    module = ctypes.CDLL(str(settings.expression.resolve()))
    run, set_threads = getattr(module, function), module.expression_set_threads
    run.argtypes = [ctypes.c_void_p] * (1 + len(buffers.inputs)) + [ctypes.c_int64]
    set_threads.argtypes = [ctypes.c_int64]
    run.restype = set_threads.restype = ctypes.c_char_p
    arrays: list[Operand] = [buffers.out, *buffers.inputs]
    arguments = [x.ctypes.data for x in arrays] + [arrays[0].size]

    def call() -> Operand:
        _raise_if(run(*arguments))
        return arrays[0]

    return runner_on(buffers, Contender(call, lambda: _raise_if(set_threads(settings.threads))))


@runs(LANEFOLD, Expression)
def _lanefold(case: Expression, buffers: Buffers, settings: Settings) -> Runner:
    return compiled_from_cpp("expression_run", buffers, settings)


@runs(NUMEXPR, Expression)
def _numexpr(case: Expression, buffers: Buffers, settings: Settings) -> Runner:
    import numexpr

    names = dict(zip("abc", buffers.inputs, strict=True))
    call = partial(numexpr.evaluate, "sqrt(a*a + b*b) * c", local_dict=names, out=buffers.out)
    return runner_on(buffers, Contender(call, lambda: numexpr.set_num_threads(settings.threads)))


@runs(TORCH, Expression)
def _torch(case: Expression, buffers: Buffers, settings: Settings, fuse: bool = False) -> Runner:
    import torch

    def eager(a: Operand, b: Operand, c: Operand, out: Operand) -> Operand:
        return torch.mul(torch.sqrt(a * a + b * b), c, out=out)

    def traced(a: Operand, b: Operand, c: Operand, out: Operand) -> Operand:
        # The compiler folds the copy into its one loop, so nothing is allocated.
        return out.copy_(torch.sqrt(a * a + b * b) * c)

    tensors = as_tensors(buffers)
    operands = [*tensors.inputs, tensors.out]
    call = partial(torch_compiled(traced) if fuse else eager, *operands)
    return runner_on(tensors, torch_contender(call, settings))


runs(COMPILED, Expression)(partial(_torch, fuse=True))


@runs(NUMPY, Expression)
def _numpy(case: Expression, buffers: Buffers, settings: Settings) -> Runner:
    (a, b, c), out = buffers.inputs, buffers.out
    return runner_on(buffers, Contender(lambda: np.multiply(np.sqrt(a * a + b * b), c, out=out)))
