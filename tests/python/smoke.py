"""Launches every kind of CUDA kernel once, and prints each one that differs from the CPU.

A fault leaves CUDA unusable in its process, so a new child takes over after each failure.
"""

import multiprocessing
import signal
import sys
import traceback

import devices
import numpy as np
import pytest
from kernel_paths import every_path

SECONDS_FOR_A_PATH = 30


def results_of(path, inputs):
    results = path.function(*inputs, **path.keywords)
    return [x for x in (results if isinstance(results, tuple) else [results]) if x is not None]


def check(path, memory):
    inputs = path.inputs(np.random.default_rng(0), np.float32)
    wanted = results_of(path, inputs)
    with pytest.MonkeyPatch.context() as patch:
        devices.Device(memory).take_over(patch)
        path.check_plan(inputs)
        results = results_of(path, inputs)
    for got, want in zip(results, wanted, strict=True):
        # Sums that cancel are only as exact as their largest terms.
        size = max(np.abs(want).max(), np.abs(inputs[0]).max() * (inputs[0].dtype.kind == "f"))
        np.testing.assert_allclose(got, want, rtol=0, atol=1e-4 * size, strict=True)


def _check_from(place, open_device):
    signal.alarm(2 * SECONDS_FOR_A_PATH)
    memory, multiprocessors = open_device()
    for name, path in list(every_path(multiprocessors).items())[place.value :]:
        signal.alarm(SECONDS_FOR_A_PATH)
        try:
            check(path, memory)
        except Exception:
            traceback.print_exc(-1, sys.stdout)
            sys.exit(1)
        print(f"ok      {name}", flush=True)
        place.value += 1


def failures(open_device):
    """`open_device()` gives the class of the device's memory, and its multiprocessors."""
    forking = multiprocessing.get_context("fork")
    names, place, failed = list(every_path(1)), forking.Value("i", 0, lock=False), []
    while place.value < len(names):
        child = forking.Process(target=_check_from, args=(place, open_device))
        child.start()
        child.join()
        if place.value < len(names):
            failed.append(names[place.value])
            print(f"FAILED  {failed[-1]} (exit status {child.exitcode})", flush=True)
            place.value += 1
    return failed


def main():
    import torch

    def open_card():
        return devices.CardMemory, torch.cuda.get_device_properties(0).multi_processor_count

    if failed := failures(open_card):
        sys.exit(f"{len(failed)} kernel paths failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
