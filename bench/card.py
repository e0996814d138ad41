"""The card: its data, its clock and its limits."""

import contextlib
import ctypes
import statistics
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import torch

from .arrays import Normal, Operand
from .limits import Limits
from .peers.registry import Runner
from .runner import Device
from .timing import Contender

DEVICE = "cuda"
BURST_SECONDS = 0.02
BURST_CALLS = 500
# A call that takes longer is timed once.
SLOW_SECONDS = 0.03
# One launch of a graph costs more than a small kernel, so a graph holds many calls.
GRAPH_CALLS = 20
RATE_ELEMENTS = 2**28

# Its events and streams have no annotations.
_cuda: Any = torch.cuda


def device_normal() -> Normal:
    generator = torch.Generator(DEVICE).manual_seed(0)
    return lambda shape, dtype: torch.randn(
        shape, generator=generator, dtype=getattr(torch, dtype), device=DEVICE
    )


def _seconds_per_call(call: Callable[[], object], count: int) -> float:
    start, end = (_cuda.Event(enable_timing=True) for _ in range(2))
    torch.cuda.synchronize()
    if count > 1:
        call()  # keeps the card busy while the first timed call is on its way
    start.record()
    for _ in range(count):
        call()
    end.record()
    end.synchronize()
    seconds: float = start.elapsed_time(end) / 1e3
    return max(seconds, 1e-7) / count  # a call may launch nothing


def device_seconds(call: Callable[[], object], rounds: int) -> float:
    """The median time of back-to-back calls. Expects one earlier call, as checking makes."""
    once = _seconds_per_call(call, 1)
    if once > SLOW_SECONDS:
        return once
    count = max(2, min(BURST_CALLS, round(BURST_SECONDS / once)))
    return statistics.median(_seconds_per_call(call, count) for _ in range(rounds))


def as_graph(runner: Runner) -> Runner:
    """The same call as replays of a CUDA graph. The outputs are those of a replay."""
    graph, stream = _cuda.CUDAGraph(), _cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        runner.outputs()  # anything that is loaded or compiled on first use cannot be captured
        torch.cuda.synchronize()
        graph.capture_begin()
        try:
            for _ in range(GRAPH_CALLS - 1):
                runner.outputs()
            captured = runner.outputs()
        except Exception:
            # Later cases could not run during a capture, and the first error is the one to report.
            with contextlib.suppress(RuntimeError):
                graph.capture_end()
            raise
        graph.capture_end()

    def outputs() -> Sequence[Operand]:
        # Work that went to another stream ran once, and is not in the graph.
        torch.cuda.synchronize()
        for output in captured:
            output.fill_(torch.nan if output.is_floating_point() else -1)
        graph.replay()
        return captured

    return Runner(replace(runner.timed, call=graph.replay, repeats=GRAPH_CALLS), outputs)


def _clock_hertz(index: int) -> float:
    kilohertz = ctypes.c_int(getattr(torch.cuda.get_device_properties(index), "clock_rate", 0))
    if not kilohertz.value:  # older versions of PyTorch do not pass it on
        clock_rate_attribute = 13
        query = ctypes.CDLL("libcuda.so.1").cuDeviceGetAttribute
        if status := query(ctypes.byref(kilohertz), clock_rate_attribute, index):
            raise RuntimeError(f"the driver gave status {status} for the clock rate")
    return kilohertz.value * 1e3


def _issue_rate() -> float:
    """float32 instructions per second, counted by lane, at the card's top clock."""
    index = torch.cuda.current_device()
    card = torch.cuda.get_device_properties(index)
    lanes = 64 if (card.major, card.minor) <= (8, 0) else 128
    return int(card.multi_processor_count) * lanes * _clock_hertz(index)


def measure_limits(rounds: int) -> Limits:
    source = device_normal()((RATE_ELEMENTS,), "float32")
    target = torch.empty_like(source)

    def rate(call: Callable[[], object], moved: int) -> float:
        call()
        # Noise and a clock still rising only slow a run, so the best one is the limit.
        return moved / min(device_seconds(call, 1) for _ in range(rounds + 2))

    copy = rate(lambda: target.copy_(source), 2 * source.nbytes)
    write = rate(lambda: target.fill_(1.5), source.nbytes)
    issue = _issue_rate()
    # A term is a subtraction, then a multiply-add or an addition that takes the magnitude for free.
    return Limits(
        fma=issue,
        square_terms=issue / 2,
        abs_terms=issue / 2,
        copy_bytes=copy,
        read_bytes=copy,
        write_bytes=write,
    )


def describe(limits: Limits) -> str:
    return (
        f"{torch.cuda.get_device_name()}: copy {limits.copy_bytes / 1e9:.0f} GB/s (read plus"
        f" written) and fill {limits.write_bytes / 1e9:.0f} GB/s, measured in this run;"
        f" {limits.fma / 1e12:.1f} T float32 instructions/s, from its properties."
    )


def open_card(rounds: int) -> Device:
    if not torch.cuda.is_available():
        sys.exit(f"bench: the gpu suite needs a CUDA card, and torch {torch.__version__} sees none")

    def seconds(contenders: Sequence[Contender], rounds: int) -> list[float]:
        return [device_seconds(timed.call, rounds) / timed.repeats for timed in contenders]

    limits = measure_limits(rounds)
    return Device(limits, device_normal, seconds, as_graph, describe(limits))
