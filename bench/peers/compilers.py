"""cdist as a broadcast expression, left to a compiler to fuse: torch.compile or JAX."""

import importlib
import os
from collections.abc import Sequence
from functools import partial
from math import inf
from typing import Any

import numpy as np

from ..arrays import DTYPES, Operand
from ..cases import Points
from ..cases.cdist import Cdist
from ..memory import growth_capped
from ..settings import Settings
from ..timing import Contender
from .cdist import autograd_runner
from .registry import COMPILED, JAX, Runner, runs, torch_compiled

# A compiler may store all P×R×M differences. Filling this much already takes seconds.
STORED_BYTES = 1.25 * 2**30
COMPILER_BYTES = 2**30
# torch.compile's gradient loops take some ten seconds for this many terms.
GRADIENT_TERMS = 2**30


def _distances(xp: Any, case: Cdist, x1: Operand, x2: Operand) -> Operand:
    differences, p = x1[..., :, None, :] - x2[..., None, :, :], case.p
    if p == inf:
        return xp.amax(abs(differences), -1)
    if p == 1:
        return abs(differences).sum(-1)
    # Given an int, both compilers multiply instead of calling pow.
    total = ((differences if p == 2 else abs(differences)) ** (p if p % 1 else int(p))).sum(-1)
    if not case.root:
        return total
    root = xp.sqrt if p == 2 else lambda x: x ** (1 / p)
    if case.backward and case.data == "with itself":  # the root's slope at 0 would give NaN
        return xp.where(total > 0, root(xp.where(total > 0, total, 1)), 0)
    return root(total)


@runs(COMPILED, Cdist, switch="all_peers", on_card=True)
def _torch_compile(case: Cdist, inputs: Points, settings: Settings) -> Runner:
    import torch

    def distances(x1: Operand, x2: Operand) -> Operand:
        return _distances(torch, case, x1, x2)

    if case.backward and case.terms() > GRADIENT_TERMS:
        raise TimeoutError("checking and timing its gradients would take about a minute")
    torch.compiler.reset()  # it gives up on a function after a few shapes
    runner = autograd_runner(torch_compiled(distances), inputs, settings)
    if isinstance(inputs.x1, np.ndarray):
        # It cannot say beforehand what it will store, so the call that compiles runs under a cap.
        results = (case.pairs + case.input_elements) * DTYPES[case.dtype].itemsize
        runner.timed.prepare()
        with growth_capped(2 * results + COMPILER_BYTES + STORED_BYTES):
            runner.timed.call()
    return runner


def load_jax(settings: Settings) -> Any:
    # These are read once, when JAX starts. NPROC is the size of its thread pools.
    os.environ.update(JAX_PLATFORMS="cpu", JAX_ENABLE_X64="1", NPROC=str(settings.threads))
    return importlib.import_module("jax")


@runs(JAX, Cdist, switch="all_peers")
def _jax(case: Cdist, inputs: Points, settings: Settings) -> Runner:
    jax = load_jax(settings)
    distances = partial(_distances, jax.numpy, case)

    def passes(x1: Operand, x2: Operand, grad: Operand | None) -> Sequence[Operand]:
        if grad is None:
            return [distances(x1, x2)]
        dist, pull_back = jax.vjp(distances, x1, x2)
        return [dist, *pull_back(grad)]

    operands = jax.device_put((inputs.x1, inputs.x2, inputs.grad))
    compiled = jax.jit(passes).lower(*operands).compile()
    stored = compiled.memory_analysis().temp_size_in_bytes
    if stored > STORED_BYTES:
        raise MemoryError(f"it would store {stored / 2**30:.1f} GiB between its steps")

    def call() -> Any:
        return jax.block_until_ready(compiled(*operands))

    return Runner(Contender(call), lambda: [np.asarray(output) for output in call()])
