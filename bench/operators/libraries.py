"""The same case as each library's users would write it."""

import timeit
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

import lanefold as lf

from ..arrays import Normal, Operand, to_tensor
from ..runners import LANEFOLD, NUMPY, TORCH, Runner, Trial, lanefold_contender, torch_contender
from ..suite import Settings
from ..timing import Contender
from .case import Case, reference

# Below this size a call is too short for the clock, so it is timed in a loop.
TINY_ELEMENTS = 1024
LOOP_CALLS = 1000


@dataclass(frozen=True)
class Problem:
    """All libraries share these buffers, since where data lie in memory affects the time."""

    case: Case
    inputs: Sequence[Operand]
    out: Operand | None

    @staticmethod
    def make(case: Case, normal: Normal) -> "Problem":
        return Problem(case, case.make_inputs(normal), case.make_out(normal))

    def as_tensors(self) -> "Problem":
        out = None if self.out is None else to_tensor(self.out)
        return Problem(self.case, [to_tensor(x) for x in self.inputs], out)

    def runner(self, timed: Contender) -> Runner:
        """For a call that returns its result."""

        def outputs() -> list[Operand]:
            if self.out is not None:
                self.out[...] = np.nan  # or another library's result could pass for this one's
            return [timed.call()]

        return Runner(timed, outputs)

    def trial(self, runners: dict[str, Callable[[], Runner]]) -> Trial:
        expected = [reference(self.case, self.inputs)]
        return Trial(self.case.name, lambda _: expected, runners)


def _loop(call: "partial[Any]") -> Callable[[], object]:
    """Spells the call out, since a wrapper would cost a good part of what is being measured."""
    positional = {f"x{number}": x for number, x in enumerate(call.args)}
    arguments = ", ".join([*positional, *(f"{name}={name}" for name in call.keywords)])
    names = {"function": call.func} | positional | call.keywords
    return partial(timeit.Timer(f"function({arguments})", globals=names).timeit, LOOP_CALLS)


def _runner(
    problem: Problem,
    function: Callable[..., Any],
    keywords: dict[str, Any],
    contender: Callable[[Callable[[], object]], Contender],
) -> Runner:
    call = partial(function, *problem.inputs, **keywords)
    runner = problem.runner(contender(call))
    if problem.case.elements >= TINY_ELEMENTS:
        return runner
    return replace(runner, timed=replace(runner.timed, call=_loop(call), repeats=LOOP_CALLS))


def _keywords(problem: Problem, axis: str, p: str) -> dict[str, Any]:
    """`axis` and `p` are the library's names for them."""
    case = problem.case
    if not case.reduces:
        return {"out": problem.out}
    return {axis: case.axis} | ({p: case.p} if case.op == "vector_norm" else {})


def _lanefold_runner(problem: Problem, threads: int) -> Runner:
    function, keywords = getattr(lf, problem.case.op), _keywords(problem, "axis", "p")
    return _runner(problem, function, keywords, partial(lanefold_contender, threads=threads))


def _torch_runner(problem: Problem, threads: int) -> Runner:
    import torch

    op, tensors = problem.case.op, problem.as_tensors()
    function = getattr(torch.linalg if op in ("cross", "vector_norm") else torch, op)
    keywords = _keywords(tensors, "dim", "ord")
    return _runner(tensors, function, keywords, partial(torch_contender, threads=threads))


def _numpy_runner(problem: Problem) -> Runner:
    op = problem.case.op
    function = getattr(np.linalg if op == "vector_norm" else np, "negative" if op == "neg" else op)
    keywords = {} if op == "cross" else _keywords(problem, "axis", "ord")  # np.cross has no out
    return _runner(problem, function, keywords, Contender)


def make_trial(case: Case, normal: Normal, settings: Settings) -> Trial:
    problem = Problem.make(case, normal)
    runners: dict[str, Callable[[], Runner]] = {
        LANEFOLD: partial(_lanefold_runner, problem, settings.threads)
    }
    if settings.peers:
        runners[TORCH] = partial(_torch_runner, problem, settings.threads)
        if isinstance(problem.inputs[0], np.ndarray):
            runners[NUMPY] = partial(_numpy_runner, problem)
    return problem.trial(runners)
