"""Settings and facts that hold for the whole process."""

import operator
from typing import TypedDict

from lanefold import _native


class CudaInfo(TypedDict):
    """Whether this build has CUDA, the devices it sees, and what is missing if there are none."""

    built: bool
    devices: int
    problem: str


class Info(TypedDict):
    """What `info` returns."""

    version: str
    cpu_target: str
    cpu_targets: list[str]
    threads: int
    cuda: CudaInfo


def set_num_threads(n: int) -> None:
    """Sets the most threads that a call may use. Results do not depend on it."""
    try:
        count = operator.index(n)
    except TypeError:
        raise TypeError(f"set_num_threads: n must be an integer, got {n!r}") from None
    _native.set_num_threads(max(-(2**62), min(count, 2**62)))


def get_num_threads() -> int:
    """The most threads that a call may use.

    It starts as `LANEFOLD_NUM_THREADS`, or else what CPU affinity and the cgroup quota allow.
    """
    return _native.get_num_threads()


def info() -> Info:
    """The version, the instruction sets in use and at hand, the threads, and the state of CUDA.

    It starts the CUDA driver, if there is one, which a child forked later then cannot use.
    """
    built, devices, problem = _native.cuda_state()
    return Info(
        version=_native.version(),
        cpu_target=_native.cpu_target(),
        cpu_targets=_native.cpu_targets(),
        threads=get_num_threads(),
        cuda=CudaInfo(built=built, devices=devices, problem=problem),
    )
