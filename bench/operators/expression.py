"""sqrt(a*a + b*b) * c into a ready array, fused by each library that can."""

import ctypes
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from ..arrays import Operand, host_normal
from ..runners import (
    COMPILED,
    LANEFOLD,
    NUMPY,
    TORCH,
    Runner,
    Trial,
    torch_compiled,
    torch_contender,
)
from ..suite import Settings
from ..timing import Contender
from .case import Case
from .libraries import Problem

FORMULA = "sqrt(a*a + b*b) * c"
NUMEXPR = "numexpr"


def _raise_if(message: bytes | None) -> None:
    if message is not None:
        raise RuntimeError(message.decode())


def _lanefold_runner(problem: Problem, path: Path, threads: int) -> Runner:
    module = ctypes.CDLL(str(path.resolve()))
    run, set_threads = module.expression_run, module.expression_set_threads
    run.argtypes = [ctypes.c_void_p] * 4 + [ctypes.c_int64]
    set_threads.argtypes = [ctypes.c_int64]
    run.restype = set_threads.restype = ctypes.c_char_p
    arrays: list[Operand] = [problem.out, *problem.inputs]
    arguments = [x.ctypes.data for x in arrays] + [problem.case.elements]

    def call() -> Operand:
        _raise_if(run(*arguments))
        return arrays[0]

    return problem.runner(Contender(call, lambda: _raise_if(set_threads(threads))))


def _numexpr_runner(problem: Problem, threads: int) -> Runner:
    import numexpr

    names = dict(zip("abc", problem.inputs, strict=True))
    call = partial(numexpr.evaluate, FORMULA, local_dict=names, out=problem.out)
    return problem.runner(Contender(call, lambda: numexpr.set_num_threads(threads)))


def _torch_runner(problem: Problem, threads: int, fuse: bool) -> Runner:
    import torch

    def eager(a: Operand, b: Operand, c: Operand, out: Operand) -> Operand:
        return torch.mul(torch.sqrt(a * a + b * b), c, out=out)

    def traced(a: Operand, b: Operand, c: Operand, out: Operand) -> Operand:
        # The compiler folds the copy into its one loop, so nothing is allocated.
        return out.copy_(torch.sqrt(a * a + b * b) * c)

    tensors = problem.as_tensors()
    operands = [*tensors.inputs, tensors.out]
    call = partial(torch_compiled(traced) if fuse else eager, *operands)
    return tensors.runner(torch_contender(call, threads))


def _numpy_runner(problem: Problem) -> Runner:
    (a, b, c), out = problem.inputs, problem.out
    return problem.runner(Contender(lambda: np.multiply(np.sqrt(a * a + b * b), c, out=out)))


def make_trial(case: Case, module: Path, settings: Settings) -> Trial:
    problem, threads = Problem.make(case, host_normal()), settings.threads
    runners: dict[str, Callable[[], Runner]] = {
        LANEFOLD: partial(_lanefold_runner, problem, module, threads)
    }
    if settings.peers:
        runners[NUMEXPR] = partial(_numexpr_runner, problem, threads)
        runners[COMPILED] = partial(_torch_runner, problem, threads, fuse=True)
        runners[TORCH] = partial(_torch_runner, problem, threads, fuse=False)
        runners[NUMPY] = partial(_numpy_runner, problem)
    return problem.trial(runners)
