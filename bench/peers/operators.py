"""Elementwise operators, cross and reductions in lanefold, PyTorch and NumPy."""

import timeit
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

import lanefold as lf

from ..arrays import Operand, to_tensor
from ..cases.operators import Buffers, Operation
from ..settings import Settings
from ..timing import Contender
from .registry import LANEFOLD, NUMPY, TORCH, Runner, lanefold_contender, runs, torch_contender

# Below this size a call is too short for the clock, so it is timed in a loop.
TINY_ELEMENTS = 1024
LOOP_CALLS = 1000


def as_tensors(buffers: Buffers) -> Buffers:
    out = None if buffers.out is None else to_tensor(buffers.out)
    return Buffers([to_tensor(x) for x in buffers.inputs], out)


def runner_on(buffers: Buffers, timed: Contender) -> Runner:
    """For a call that returns its result."""

    def outputs() -> list[Operand]:
        if buffers.out is not None:
            buffers.out[...] = np.nan  # or another library's result could pass for this one's
        return [timed.call()]

    return Runner(timed, outputs)


def _loop(call: "partial[Any]") -> Callable[[], object]:
    """Spells the call out, since a wrapper would cost a good part of what is being measured."""
    positional = {f"x{number}": x for number, x in enumerate(call.args)}
    arguments = ", ".join([*positional, *(f"{name}={name}" for name in call.keywords)])
    names = {"function": call.func} | positional | call.keywords
    return partial(timeit.Timer(f"function({arguments})", globals=names).timeit, LOOP_CALLS)


def _runner(case: Operation, buffers: Buffers, call: "partial[Any]", timed: Contender) -> Runner:
    runner = runner_on(buffers, timed)
    if case.elements >= TINY_ELEMENTS:
        return runner
    return replace(runner, timed=replace(timed, call=_loop(call), repeats=LOOP_CALLS))


def _keywords(case: Operation, buffers: Buffers, axis: str, p: str) -> dict[str, Any]:
    """`axis` and `p` are the library's names for them."""
    if not case.reduces:
        return {"out": buffers.out}
    return {axis: case.axis} | ({p: case.p} if case.op == "vector_norm" else {})


@runs(LANEFOLD, Operation)
def _lanefold(case: Operation, buffers: Buffers, settings: Settings) -> Runner:
    call = partial(getattr(lf, case.op), *buffers.inputs, **_keywords(case, buffers, "axis", "p"))
    return _runner(case, buffers, call, lanefold_contender(call, settings))


@runs(TORCH, Operation, on_card=True)
def _torch(case: Operation, buffers: Buffers, settings: Settings) -> Runner:
    import torch

    tensors = as_tensors(buffers)
    function = getattr(torch.linalg if case.op in ("cross", "vector_norm") else torch, case.op)
    call = partial(function, *tensors.inputs, **_keywords(case, tensors, "dim", "ord"))
    return _runner(case, tensors, call, torch_contender(call, settings))


@runs(NUMPY, Operation)
def _numpy(case: Operation, buffers: Buffers, settings: Settings) -> Runner:
    op = case.op
    function = getattr(np.linalg if op == "vector_norm" else np, "negative" if op == "neg" else op)
    keywords = {} if op == "cross" else _keywords(case, buffers, "axis", "ord")  # it has no out
    call = partial(function, *buffers.inputs, **keywords)
    return _runner(case, buffers, call, Contender(call))
