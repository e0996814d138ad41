"""Settings and facts that hold for the whole process."""

import operator
from typing import TypedDict

from lanefold import _native


class Info(TypedDict):
    """What `info` returns."""

    version: str
    cpu_target: str
    cpu_targets: list[str]
    threads: int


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
    """The version, the instruction set in use, those that this machine can run, and the threads."""
    return Info(
        version=_native.version(),
        cpu_target=_native.cpu_target(),
        cpu_targets=_native.cpu_targets(),
        threads=get_num_threads(),
    )
