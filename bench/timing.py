"""Times of calls that compete for the same cores."""

import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

BURST_SECONDS = 0.1
# A contender that has used this much sits out the remaining rounds.
BUDGET_SECONDS = 3.0


@dataclass(frozen=True)
class Contender:
    call: Callable[[], object]
    # Runs before each burst, untimed.
    prepare: Callable[[], object] = lambda: None
    # The pause after a burst, in which the library's spinning workers go to sleep.
    settle_seconds: float = 0.01
    # How many times `call` repeats the work, where once is too short for the clock. It is
    # below 1 for a call that does only a sample of the work.
    repeats: float = 1
    # Runs before each call, untimed.
    neighbour: Callable[[], object] = lambda: None
    # Takes the place of all those, for one that is timed in another process.
    burst_elsewhere: Callable[[], list[float]] | None = None


def _time_once(contender: Contender) -> float:
    contender.neighbour()
    start = time.perf_counter()
    contender.call()
    return time.perf_counter() - start


def burst(contender: Contender) -> list[float]:
    if contender.burst_elsewhere is not None:
        return contender.burst_elsewhere()
    contender.prepare()
    # The first call wakes threads and fills caches, which is only noticeable in a short call.
    first = _time_once(contender)
    samples = [first] if first > BURST_SECONDS else []
    deadline = time.perf_counter() + BURST_SECONDS - sum(samples)
    while not samples or time.perf_counter() < deadline:
        samples.append(_time_once(contender))
    time.sleep(contender.settle_seconds)
    return samples


def least_seconds(call: Callable[[], object], budget_seconds: float) -> float:
    """The fastest of a few calls, for when there are too many cases to take medians."""
    contender = Contender(call)
    samples = [_time_once(contender)]
    # A call of a few budgets is still worth a second try.
    while sum(samples) < (budget_seconds if len(samples) > 1 else 4 * budget_seconds):
        samples.append(_time_once(contender))
    return min(samples)


def median_seconds(contenders: Sequence[Contender], rounds: int) -> list[float]:
    """Times each contender in bursts of its own, taking turns so that drift hits all alike.

    Each is expected to have been called once already, as checking its result does.
    """
    samples: list[list[float]] = [[] for _ in contenders]
    time.sleep(max(contender.settle_seconds for contender in contenders))
    for _ in range(rounds):
        for contender, taken in zip(contenders, samples, strict=True):
            if sum(taken) < BUDGET_SECONDS:
                taken += burst(contender)
    return [
        statistics.median(taken) / contender.repeats
        for contender, taken in zip(contenders, samples, strict=True)
    ]
