"""Runs each peer that multiplies matrices in a process of its own, with its quickest kernels.

OpenBLAS chooses kernels as it loads, and poor ones for a processor that is newer than itself.
"""

import importlib
import multiprocessing
import os
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any
from unittest.mock import patch

import numpy as np

from .arrays import Operand
from .cases import Case
from .memory import run_watched
from .peers.registry import (
    FAISS,
    NUMPY,
    SKLEARN,
    SUPERKMEANS,
    TORCH,
    Runner,
    is_installed,
    ways_for,
)
from .settings import Settings, has_flag
from .timing import Contender, burst, least_seconds

# OpenBLAS's names for its kernels, each with the instructions that it needs.
_KERNELS = {"Haswell": "avx2", "SkylakeX": "avx512dq"}
_SIDE = 2048
# In a peer's process: the case that it is running.
_current: list[Runner] = []


def _matrix_rate(library: str, threads: int) -> float:
    """In operations a second."""
    a, b = np.random.default_rng(0).standard_normal((2, _SIDE, _SIDE), np.float32)
    if library == FAISS:
        call = partial(importlib.import_module("faiss").pairwise_distances, a, b)
    elif library == SKLEARN:
        call = partial(importlib.import_module("scipy.linalg.blas").sgemm, 1, a.T, b.T)
    elif library == TORCH:
        torch = importlib.import_module("torch")
        torch.set_num_threads(threads)
        call = partial(torch.mm, torch.from_numpy(a), torch.from_numpy(b))
    elif library == SUPERKMEANS:  # It has a BLAS of its own.
        model = importlib.import_module("superkmeans").SuperKMeans(_SIDE, _SIDE, n_threads=threads)
        call = partial(model.assign, a, b)
    else:
        call = partial(np.matmul, a, b)
    with importlib.import_module("threadpoolctl").threadpool_limits(threads):
        return 2 * _SIDE**3 / least_seconds(call, 0.3)


@dataclass(frozen=True)
class _Process:
    pool: ProcessPoolExecutor
    kernels: str | None
    rate: float


def _start(library: str, kernels: str | None, settings: Settings) -> _Process:
    path = [str(settings.wheels.resolve())] if settings.wheels else []
    with patch.dict(os.environ), patch.object(sys, "path", path + sys.path):
        os.environ.pop("OPENBLAS_CORETYPE", None)
        os.environ.update({"OPENBLAS_CORETYPE": kernels} if kernels else {})
        pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        return _Process(
            pool, kernels, pool.submit(_matrix_rate, library, settings.threads).result()
        )


_processes: dict[str, _Process] = {}


def _process_of(library: str, settings: Settings) -> _Process:
    if library not in _processes:
        choices = [None, *(name for name, flag in _KERNELS.items() if has_flag(flag))]
        *others, _processes[library] = sorted(
            (_start(library, x, settings) for x in choices), key=lambda x: x.rate
        )
        for process in others:
            process.pool.shutdown()
    return _processes[library]


def matrix_rates(settings: Settings) -> Iterator[str]:
    yield f"{TORCH} {_matrix_rate(TORCH, settings.threads) / 1e9:.0f} GFLOP/s"
    for library in filter(is_installed, (NUMPY, SKLEARN, FAISS, SUPERKMEANS)):
        process = _process_of(library, settings)
        yield f"{library} {process.rate / 1e9:.0f}" + (
            f" with {process.kernels}" if process.kernels else ""
        )


def _open(
    library: str, case: Case, inputs: Any, settings: Settings
) -> tuple[Sequence[Operand], int | None]:
    (way,) = (x for x in ways_for(case, settings, [library], False) if x.library == library)
    _current[:] = [way.build(case, inputs, settings)]
    _current[0].timed.prepare()
    return run_watched(_current[0].outputs)


def _burst() -> list[float]:
    return burst(_current[0].timed)


def runner_apart(library: str, case: Case, inputs: Any, settings: Settings) -> Runner:
    pool = _process_of(library, settings).pool
    outputs, scratch = pool.submit(_open, library, case, inputs, settings).result()
    timed = Contender(lambda: None, burst_elsewhere=lambda: pool.submit(_burst).result())
    return Runner(timed, lambda: outputs, scratch)
