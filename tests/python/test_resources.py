"""Memory, threads and the interpreter's exit."""

import pytest
from support import run_python

pytestmark = pytest.mark.cpu_only


@pytest.mark.parametrize(
    "call",
    [
        "lf.neg(ones(300 << 20))",
        "lf.neg(ones(30 << 20))",
        "lf.neg(torch.ones(1, dtype=torch.int8).expand(300 << 20))",
    ],
)
def test_a_failed_allocation_frees_the_kept_blocks(call):
    if "torch" in call:
        pytest.importorskip("torch")
    run_python(
        f"""
        import os, resource
        import numpy as np
        import lanefold as lf
        {"import torch, lanefold.torch; torch.set_num_threads(1)" if "torch" in call else ""}

        def ones(size):
            return np.broadcast_to(np.int8(1), size)

        kept = lf.neg(ones(200 << 20)), lf.neg(ones(200 << 20))
        del kept
        with open("/proc/self/statm") as sizes:
            mapped = int(sizes.read().split()[0]) * os.sysconf("SC_PAGESIZE")
        resource.setrlimit(resource.RLIMIT_AS, (mapped + (8 << 20),) * 2)
        assert {call}[-1] == -1
        """,
        LANEFOLD_NUM_THREADS="1",
    )


def test_only_a_lack_of_memory_is_a_memory_error(monkeypatch):
    torch = pytest.importorskip("torch")
    import lanefold.torch as lt

    with pytest.raises(MemoryError, match=r"^neg: cannot allocate"):
        lt.neg(torch.ones(1).expand(2**50))

    def fail(*args, **kwargs):
        raise RuntimeError("CUDA error: an illegal memory access was encountered")

    monkeypatch.setattr(torch, "empty", fail)
    with pytest.raises(RuntimeError, match="illegal memory access"):
        lt.neg(torch.ones(1))


def test_workers_beyond_a_lowered_count_exit():
    run_python(
        """
        import os, time
        import numpy as np
        import lanefold as lf

        x = np.random.default_rng(0).standard_normal((512, 64))
        before = len(os.listdir("/proc/self/task"))
        want = lf.cdist(x, x)
        for threads in (8, 3, 1, 4):
            lf.set_num_threads(threads)
            assert np.array_equal(lf.cdist(x, x), want)
            while len(os.listdir("/proc/self/task")) != before + threads - 1:
                time.sleep(0.001)
        """,
        LANEFOLD_NUM_THREADS="1",
    )


@pytest.mark.parametrize(
    "call",
    [
        "lf.knn(many, many, 1)",
        "lf.knn(many, many, 1, progress=lambda *report: time.sleep(0.3))",
        "lf.cdist(many[:300], many[:3000])",
    ],
    ids=["computing", "in the callback", "returning"],
)
def test_a_daemon_thread_may_be_inside_a_call_at_exit(call):
    run_python(
        f"""
        import sys, threading, time, types
        import numpy as np
        import lanefold as lf

        class SlowExit:
            def __del__(self, sleep=time.sleep):
                sleep(0.5)

        def work():
            while True:
                {call}

        many = np.ones((10**6, 3))
        sys.modules["slow"] = types.ModuleType("slow")
        sys.modules["slow"].to_exit = SlowExit()
        threading.Thread(target=work, daemon=True).start()
        time.sleep(0.2)
        """,
        LANEFOLD_NUM_THREADS="2",
    )
