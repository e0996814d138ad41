"""A Gaussian sum by FINUFFT: to a grid of frequencies, times the kernel's transform, and back.

Those are its types 1 and 2, which share a plan. Type 3 would spread each point twice as often.
"""

import importlib
from collections.abc import Sequence
from functools import partial, reduce
from itertools import product

import numpy as np

from ..arrays import Array, Operand
from ..cases.skipping import KernelProduct, Operands
from ..oracle import largest_error
from ..settings import Settings
from ..timing import least_seconds
from .registry import FINUFFT, Runner, openmp_runner, runs

# More would take gigabytes.
MOST_MODES = 2**25
# As multiples of the error that is allowed: where the kernel is cut off, and FINUFFT's tolerance.
SLACKS = ((2, 10), (2, 3), (1, 1), (0.2, 1))


def _periods_and_modes(case: KernelProduct, extents: Array, tail: float) -> tuple[Array, Array]:
    """Each axis's period keeps the images away, and its modes hold the kernel's transform."""
    reach = np.sqrt(-2 * np.log(tail * case.peer_error))
    periods = extents + reach * case.lengthscale
    return periods, 2 * np.ceil(periods * reach / (2 * np.pi * case.lengthscale)).astype(int) + 1


def _modes_in_the_cube(case: KernelProduct) -> int:
    return int(_periods_and_modes(case, np.ones(case.features), 2)[1].prod())


def _is_feasible(case: KernelProduct) -> bool:
    is_plain = case.kernel == "gaussian" and case.vectors == 1 and not case.backward
    return is_plain and case.data != "far outliers" and _modes_in_the_cube(case) <= MOST_MODES


def _sums(
    case: KernelProduct, inputs: Operands, tail: float, **options: float
) -> Sequence[Operand]:
    assert inputs.values is not None and inputs.x1 is inputs.x2
    axes = np.ascontiguousarray(inputs.x1.T)
    axes -= axes.min(1, keepdims=True)
    periods, modes = _periods_and_modes(case, axes.max(1), tail)
    axes *= (2 * np.pi / periods[:, None]).astype(case.dtype)
    values = inputs.values[:, 0].astype(np.result_type(case.dtype, np.complex64))
    plan = importlib.import_module("finufft").Plan(1, tuple(modes), dtype=values.dtype, **options)
    plan.setpts(*axes)
    factors = (
        np.exp(-0.5 * (width * (np.arange(count) - count // 2)) ** 2) * width / np.sqrt(2 * np.pi)
        for width, count in zip(2 * np.pi * case.lengthscale / periods, modes, strict=True)
    )
    spectrum = plan.execute(values)
    spectrum *= reduce(np.multiply.outer, (x.astype(case.dtype) for x in factors))
    return [plan.execute_adjoint(spectrum).real[:, None]]


@runs(FINUFFT, KernelProduct, _is_feasible, switch=None)
def _finufft(case: KernelProduct, inputs: Operands, settings: Settings) -> Runner:
    """The quickest of its tolerances and finer grids that keeps to the case's error."""
    # A finer grid has a narrower window, which pays only while the points outweigh the FFT.
    finer = (1.25, 1.5, 2) if _modes_in_the_cube(case) < case.points else (1.25,)
    fixed = {"nthreads": settings.threads, "allow_tol_too_small": 1, "showwarn": 0}
    calls = (
        partial(_sums, case, inputs, tail, eps=slack * case.peer_error, upsampfac=factor, **fixed)
        for (tail, slack), factor in product(SLACKS, finer)
    )
    oracle = case.oracle(inputs)

    def is_close(outputs: Sequence[Operand]) -> bool:
        return largest_error(oracle(outputs), outputs) <= case.peer_error

    close = [call for call in calls if is_close(call())]
    if not close:
        raise ArithmeticError(f"no set-up has an error within {case.peer_error:g}")
    return openmp_runner(min(close, key=lambda call: least_seconds(call, 0.03)), settings)
