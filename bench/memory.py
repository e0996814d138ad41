"""Peak scratch memory of a call, as the Linux kernel sees it."""

import ctypes
import multiprocessing
import resource
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from numpy.typing import NDArray

T = TypeVar("T")


def _status_bytes(field: str) -> int:
    status = Path("/proc/self/status").read_text()
    return int(status.partition(f"{field}:")[2].split()[0]) * 1024


def _peak_resident_bytes() -> int:
    return _status_bytes("VmHWM")


def _reset_peak() -> int | None:
    try:
        # Freed pages that malloc still holds could be used again without showing as growth.
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")
        return _peak_resident_bytes()
    except (AttributeError, OSError):
        return None


def run_watched(
    call: Callable[[], Sequence[NDArray[Any]]],
) -> tuple[Sequence[NDArray[Any]], int | None]:
    """Returns the call's outputs and the peak growth of resident memory beyond them.

    The growth is None without Linux and glibc. Huge pages can add 2 MiB for each array.
    """
    before = _reset_peak()
    outputs = call()
    if before is None:
        return outputs, None
    growth = _peak_resident_bytes() - before
    return outputs, max(0, growth - sum(output.nbytes for output in outputs))


@contextmanager
def growth_capped(size: float) -> Iterator[None]:
    """Makes an allocation fail, before it is filled, if the process would grow by more bytes."""
    soft, hard = resource.getrlimit(resource.RLIMIT_AS)
    cap = _status_bytes("VmSize") + int(size)
    resource.setrlimit(
        resource.RLIMIT_AS, (cap if soft == resource.RLIM_INFINITY else min(cap, soft), hard)
    )
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, (soft, hard))


def in_fresh_process(function: Callable[..., T], *arguments: object) -> T:
    """Calls the function where no buffer kept from an earlier call can hide an allocation."""
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()
