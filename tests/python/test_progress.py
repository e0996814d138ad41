"""Long calls report their progress, and stop for an exception or for Ctrl-C."""

import ctypes
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
from support import assert_same_outputs, phantom

import lanefold as lf

CALLS = {
    "knn": lambda x1, x2, **more: lf.knn(x1, x2, 2, **more),
    "softmin": lambda x1, x2, **more: [lf.softmin(x1, x2, **more)],
    "softmin_backward": lambda x1, x2, **more: lf.softmin_backward(x1[:, 0], x1, x2, **more)[:2],
}
every_call = pytest.mark.parametrize("name", CALLS)


class Enough(Exception):
    pass


@pytest.fixture
def small(rng):
    return rng.standard_normal((9, 3)), rng.standard_normal((21, 3))


@every_call
def test_last_report_is_the_total(small, name):
    reports = []
    got = CALLS[name](*small, progress=lambda *report: reports.append(report))
    assert_same_outputs(got, CALLS[name](*small, progress=False))
    done, total = reports[-1]
    assert done == total
    # The backward call passes over the pairs more than once.
    assert total % (9 * 21) == 0 if name == "softmin_backward" else total == 9 * 21


@pytest.mark.cpu_only
@every_call
@pytest.mark.parametrize("threads", [1, 3])
def test_reports_rise_until_an_exception_stops_the_call(small, name, threads):
    lf.set_num_threads(threads)
    want = CALLS[name](*small)
    reports = []

    def report(done, total):
        reports.append((done, total, threading.get_ident()))
        if len({done for done, *_ in reports}) == 3:
            raise Enough

    x = phantom((10**6, 3))
    with pytest.raises(Enough):
        CALLS[name](x, x, progress=report)
    done, totals, callers = zip(*reports, strict=True)
    assert list(done) == sorted(done)
    assert 0 <= done[0] < done[-1] < totals[0]
    assert len(set(totals)) == 1
    assert set(callers) == {threading.get_ident()}
    assert_same_outputs(CALLS[name](*small), want)


@pytest.mark.cpu_only
@every_call
def test_only_the_last_report_is_complete(rng, name):
    x = rng.standard_normal((3000, 3), np.float32)
    reports = []
    while len(reports) < 2:  # Longer until it is reported on the way.
        x, reports = np.concatenate([x, x]), []
        CALLS[name](x, x, progress=lambda *report, seen=reports: seen.append(report))
    assert reports == sorted(reports)
    assert [done == total for done, total in reports] == [False] * (len(reports) - 1) + [True]


@every_call
def test_exception_from_the_last_report(small, name):
    def fail(done, total):
        raise Enough

    want = CALLS[name](*small)
    with pytest.raises(Enough):
        CALLS[name](*small, progress=fail)
    assert_same_outputs(CALLS[name](*small), want)


@pytest.mark.cpu_only
def test_callback_may_call_the_library(rng):
    lf.set_num_threads(2)
    x = rng.standard_normal((500, 16))
    want = lf.cdist(x, x)

    def report(done, total):
        assert_same_outputs([lf.cdist(x, x)], [want])
        raise Enough

    with pytest.raises(Enough):
        lf.knn(phantom((10**6, 3)), phantom((10**6, 3)), 1, progress=report)


@every_call
def test_true_shows_a_bar(capsys, small, name):
    pytest.importorskip("tqdm")
    CALLS[name](*small, progress=True)
    assert f"{name}: 100%" in capsys.readouterr().err


def test_true_without_tqdm(monkeypatch, small):
    monkeypatch.setitem(sys.modules, "tqdm.auto", None)
    with pytest.raises(ImportError, match=r"^knn: progress=True needs tqdm"):
        lf.knn(*small, 1, progress=True)


@every_call
def test_progress_of_another_type(small, name):
    with pytest.raises(TypeError, match=rf"^{name}: progress .* got 'yes'"):
        CALLS[name](*small, progress="yes")


CHILD = """
import signal, time
import numpy as np
import lanefold as lf

def ones(*shape, dtype=np.float32):
    return np.broadcast_to(np.ones((), dtype), shape)

def zeros(*shape):
    return np.broadcast_to(np.float32(0), shape)

def long_formula(x):
    for _ in range(1000):
        x = np.sin(x)
    return x

many = np.random.default_rng(0).random((10**6, 32), np.float32) if "many" in {call!r} else None
dense = np.eye(3000) + 1 if "dense" in {call!r} else None

# A process that was started in the background ignores SIGINT.
signal.signal(signal.SIGINT, signal.default_int_handler)
lf.set_num_threads(2)
x = np.random.default_rng(0).standard_normal((500, 16))
before = lf.cdist(x, x)
untouched = np.zeros(2**31, np.float16)
try:
    print(flush=True)
    lf.{call}
except KeyboardInterrupt:
    print(time.process_time(), np.array_equal(lf.cdist(x, x), before) and not untouched[-1])
"""

# Each would take minutes at least. Zero strides keep the inputs out of memory.
ENDLESS = [
    "cdist(ones(4000, 10**6), zeros(4000, 10**6))",
    "cdist(ones(1, 2**42), zeros(1, 2**42))",
    "cdist_backward(ones(6000, 6000), ones(6000, 6000), zeros(6000, 6000), p=1.7)",
    "cdist_backward(ones(1, 10**7), ones(1, 10**6), zeros(10**7, 10**6), needs=(True, False))",
    "knn(ones(10**6, 3), zeros(10**7, 3), 3)",
    "knn(ones(1, 3), zeros(2**42, 3), 3)",
    "knn(ones(1, 2**42), zeros(2, 2**42), 1, p=1.5)",
    "knn_backward(ones(10, 10**11), ones(10, 3), zeros(5, 3), ones(10, 10**11, dtype=np.int64))",
    "softmin(ones(10**6, 3), zeros(10**6, 3))",
    "softmin(ones(1, 3), zeros(2**42, 3))",
    "softmin_backward(ones(10**6), ones(10**6, 3), zeros(10**6, 3))",
    "pdist(ones(6000, 10**6))",
    "pdist_backward(ones(499999500000), ones(10**6, 3))",
    "pdist_backward(ones(10**8 * (10**8 - 1) // 2), ones(10**8, 1))",
    "sum(ones(2**50))",
    "sum(ones(2**25, 2**25), 0)",
    "vector_norm(ones(2**50))",
    "knn(ones(10**6, 0), ones(2**36, 0), 1)",
    "softmin(ones(10**6, 0), ones(2**36, 0))",
    "reduction(long_formula)(ones(2**20, 2**12), axis=0)",
    "elementwise(long_formula)(ones(2**31, dtype=np.float16), out=untouched)",
    "cdist(ones(512, 128), ones(512, 128), lambda u, v: long_formula(u - v).sum())",
    "cdist(ones(4000, 10**4), ones(4000, 10**4), 'jensenshannon')",
    "radius(ones(10**6, 3), zeros(10**7, 3), 1)",
    "count_within(ones(10**6, 3), zeros(10**7, 3), 2)",
    "knn(many, many, 3, method='tree')",
    "Index(many, method='screen').radius(many, 1)",
    "spanning_tree(many)",
    "dbscan(many, 0.5)",
    "kmeans(many, many[:5000])",
    "metrics.mahalanobis(dense)",
    # Memory limits these two to seconds.
    "knn(ones(1, 1), zeros(2**26, 1), 2**26)",
    "hypot(ones(2**31, dtype=np.float16), 1e-3, out=untouched)",
]


def processor_seconds(pid):
    """What `time.process_time` would return in that process."""
    clock = ctypes.c_int()
    assert ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)) == 0
    return time.clock_gettime(clock.value)


@pytest.mark.sampled
@pytest.mark.cpu_only
@pytest.mark.skipif(sys.platform != "linux", reason="reads another process's clock")
@pytest.mark.parametrize("call", ENDLESS)
def test_ctrl_c_stops_the_call_within_a_second_and_the_next_one_works(call):
    """The second is processor time, summed over the child's threads. On an idle machine that is at
    least the time that a user waits, and unlike that time it does not grow on a busy machine."""
    command = [sys.executable, "-c", CHILD.format(call=call)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
        try:
            child.stdout.readline()
            started = processor_seconds(child.pid)
            while (sent := processor_seconds(child.pid)) < started + 0.15:
                assert child.poll() is None, "the call ended by itself"
                time.sleep(0.005)
            child.send_signal(signal.SIGINT)
            output, _ = child.communicate(timeout=20)
        finally:
            child.kill()
    assert child.returncode == 0
    stopped, works = output.split()
    assert float(stopped) - sent < 1
    assert works == "True"
