"""Settings, threads, fork and the floating-point mode: being a good guest in the process."""

import ctypes
import ctypes.util
import os
import platform
import re
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import all_outputs, assert_same_outputs, problem, run_python

import lanefold as lf

pytestmark = pytest.mark.cpu_only

X86_TARGETS = ["baseline", "avx2", "avx512"]
TOWARD_ZERO = {"x86_64": 0xC00, "aarch64": 0xC00000, "arm64": 0xC00000}


def test_info(target):
    lf.set_num_threads(5)
    info = lf.info()
    assert re.match(r"\d+\.\d+", info["version"])
    assert info["cpu_target"] == target
    assert info["threads"] == lf.get_num_threads() == 5


def test_thread_count_from_the_environment():
    code = "import lanefold as lf; print(lf.get_num_threads())"
    assert run_python(code, LANEFOLD_NUM_THREADS="5") == "5"


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_default_thread_count_follows_affinity():
    code = """
        import os
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
        import lanefold as lf
        print(lf.get_num_threads())
    """
    assert run_python(code) == "1"


@pytest.mark.skipif(platform.machine() != "x86_64", reason="names x86 targets")
@pytest.mark.parametrize("cap", [*X86_TARGETS, None])
def test_environment_caps_the_target(cap):
    code = """
        import lanefold as lf
        info = lf.info()
        print(info["cpu_target"], lf.explain(lf.cdist, [[0]], [[1]]).kernel, *info["cpu_targets"])
    """
    variables = {"LANEFOLD_CPU_TARGET": cap} if cap else {}
    used, kernel, *available = run_python(code, **variables).split()
    allowed = X86_TARGETS[: X86_TARGETS.index(cap or "avx512") + 1]
    assert used == [name for name in allowed if name in available][-1]
    assert kernel.endswith(f"/{used}")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("LANEFOLD_CPU_TARGET", "avx9"),
        ("LANEFOLD_NUM_THREADS", "many"),
        ("LANEFOLD_NUM_THREADS", "-2"),
    ],
)
def test_bad_environment_is_reported_at_the_first_call(name, value):
    code = """
        import lanefold as lf
        try:
            lf.cdist([[0]], [[1]])
        except ValueError as error:
            print(error)
    """
    message = run_python(code, **{name: value})
    assert name in message
    assert value in message


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_fork_after_a_parallel_call():
    code = """
        import os, signal
        import lanefold as lf, numpy as np

        x = np.random.default_rng(0).standard_normal((512, 64))
        assert lf.explain(lf.cdist, x, x).threads > 1
        want = lf.cdist(x, x)
        child = os.fork()
        if child == 0:
            signal.alarm(60)  # A hung child must not outlive the test.
            os._exit(0 if np.array_equal(lf.cdist(x, x), want) else 1)
        print(os.waitpid(child, 0)[1], np.array_equal(lf.cdist(x, x), want))
    """
    assert run_python(code, LANEFOLD_NUM_THREADS="4") == "0 True"


@pytest.mark.parametrize("resize", [False, True], ids=["fixed pool", "resized pool"])
def test_concurrent_callers(rng, resize):
    lf.set_num_threads(3)
    jobs = [(*problem(rng, (130 + p, 48), (150, 48)), p) for p in range(1, 7)]
    wanted = [all_outputs(*job) for job in jobs]
    start = threading.Barrier(len(jobs))

    def work(job, want):
        start.wait(60)
        for repeat in range(8):
            if resize:
                lf.set_num_threads(1 + repeat % 4)
            assert_same_outputs(all_outputs(*job), want)

    with ThreadPoolExecutor(len(jobs)) as pool:
        list(pool.map(work, jobs, wanted))


@pytest.mark.parametrize("op", [lf.cdist, lf.cdist_backward])
def test_interpreter_lock_is_released(rng, op):
    inputs = problem(rng, (512, 128), (512, 128))
    arguments = inputs[1:] if op is lf.cdist else inputs
    op(*arguments)  # A first call may import modules, which also releases the lock.
    go, ran = threading.Event(), threading.Event()
    other = threading.Thread(target=lambda: go.wait() and ran.set())
    interval = sys.getswitchinterval()
    # With no forced switches, the other thread runs only if the call gives the lock up.
    sys.setswitchinterval(1000)
    try:
        other.start()
        go.set()
        for _ in range(200):
            op(*arguments)
            if ran.is_set():
                break
        assert ran.is_set()
    finally:
        sys.setswitchinterval(interval)
        other.join()


def flushes_to_zero():
    return not (np.array([1], np.uint32).view(np.float32) * np.float32(2)).view(np.uint32)[0]


@pytest.mark.parametrize("threads", [1, 19])
@pytest.mark.parametrize("p", [0, 1, 2, 1.5])
def test_flush_to_zero_changes_nothing_and_is_kept(rng, target, threads, p):
    torch = pytest.importorskip("torch")
    g, x1, x2 = problem(rng, (130, 16), (140, 16))
    x1[::9] *= 1e-40
    x2[::9] *= 1e-40
    lf.set_num_threads(1)
    want = all_outputs(g, x1, x2, p)
    assert not flushes_to_zero()
    if not torch.set_flush_denormal(True):
        pytest.skip("this CPU cannot flush subnormals")
    try:
        lf.set_num_threads(threads)  # Workers started now inherit the caller's mode.
        got = all_outputs(g, x1, x2, p)
        kept = flushes_to_zero()
    finally:
        torch.set_flush_denormal(False)
    assert kept
    assert_same_outputs(got, want)


@pytest.mark.skipif(platform.machine() not in TOWARD_ZERO, reason="unknown rounding constants")
def test_rounding_mode_changes_nothing_and_is_kept(rng, target):
    libm = ctypes.CDLL(ctypes.util.find_library("m"))
    inputs = problem(rng, (130, 48), (150, 48))
    want = all_outputs(*inputs, 2)
    before = libm.fegetround()
    assert libm.fesetround(TOWARD_ZERO[platform.machine()]) == 0
    try:
        got = all_outputs(*inputs, 2)
        # Arithmetic shows the vector unit's mode; on x86 fegetround reads only the x87's.
        third = np.float32(1) / np.float32(3)
    finally:
        libm.fesetround(before)
    assert third < np.float32(1) / np.float32(3)
    assert_same_outputs(got, want)


def test_the_module_prints_a_report():
    report = run_python(
        "import runpy; runpy.run_module('lanefold', run_name='__main__')", LANEFOLD_NUM_THREADS="3"
    )
    rows = {line[:11].strip(): line[12:] for line in report.splitlines()}
    assert (rows["lanefold"], rows["threads"]) == (lf.__version__, "3")
    assert f"numpy {np.__version__}" in rows["packages"]
    assert rows["settings"] == "LANEFOLD_NUM_THREADS=3"
