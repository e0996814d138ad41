"""The gradients of cdist in lanefold, through each library."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

import lanefold as lf

from ..arrays import Operand
from ..cases import Points
from ..cases.gradients import Gradients
from ..settings import Settings
from .cdist import autograd_runner
from .compilers import load_jax
from .registry import LANEFOLD, Runner, lanefold_contender, runs


def _jitted(forward: Callable[..., Any], points: Points, settings: Settings) -> Runner:
    jax = load_jax(settings)

    def both(x1: Operand, x2: Operand, grad: Operand) -> Any:
        dist, pull = jax.vjp(forward, x1, x2)
        return dist, *pull(grad)

    jitted = jax.jit(both)
    operands = jax.device_put([points.x1, points.x2, points.grad])

    def call() -> Any:
        return jax.block_until_ready(jitted(*operands))

    return Runner(lanefold_contender(call, settings), lambda: [np.asarray(x) for x in call()[1:]])


@runs(LANEFOLD, Gradients)
def _lanefold(case: Gradients, points: Points, settings: Settings) -> Runner:
    forward = partial(lf.cdist, metric=case.metric)
    if case.through == "jax.jit":
        return _jitted(forward, points, settings)
    if case.through == "autograd":
        runner = autograd_runner(forward, points, settings)
        return Runner(runner.timed, lambda: runner.outputs()[1:])
    given = forward(points.x1, points.x2)

    def call() -> Sequence[Operand]:
        dist = forward(points.x1, points.x2) if case.through else given
        return lf.cdist_backward(points.grad, points.x1, points.x2, dist=dist, metric=case.metric)

    return Runner(lanefold_contender(call, settings), call)
