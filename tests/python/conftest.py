import gc
import os

import devices
import emulator
import hidden_names
import numpy as np
import pytest
import support
from hypothesis import HealthCheck, settings

import lanefold as lf
from lanefold import _native

pytest_plugins = ["sampling"]

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=150,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")

# The markers of the tests that each back end does not run.
LEFT_OUT = {
    "cpu": ["emulator_only"],
    "cuda": ["cpu_only", "emulator_only"],
    "emulator": ["cpu_only", "needs_card", "large"],
}


def pytest_addoption(parser):
    parser.addoption(
        "--backend",
        choices=list(LEFT_OUT),
        default="cpu",
        help="where calls on host arrays run",
    )
    parser.addoption("--public-torch", action="store_true", help="hide PyTorch's private names")


def pytest_configure(config):
    support.backend = config.getoption("backend")
    if (support.backend == "emulator") != emulator.is_loaded():
        raise pytest.UsageError("--backend emulator and its package go together: see ./dev test")
    if support.backend == "cuda" and (problem := lf.info()["cuda"]["problem"]):
        raise pytest.UsageError(f"--backend cuda: {problem}")
    if config.getoption("public_torch"):
        hidden_names.hide(*hidden_names.private_names())
    config.addinivalue_line("markers", "cpu_only: about threads, instruction sets or CPU plans")
    config.addinivalue_line("markers", "needs_card: skipped without a GPU")
    config.addinivalue_line("markers", "emulator_only: uses the emulator's controls")
    config.addinivalue_line("markers", "unmoved: host arrays stay on the host on any back end")
    config.addinivalue_line("markers", "large: millions of terms, too many for a slow back end")


def pytest_generate_tests(metafunc):
    if "target" in metafunc.fixturenames:
        metafunc.parametrize("target", support.targets(), indirect=True)


def pytest_collection_modifyitems(config, items):
    kept, dropped = [], []
    for item in items:
        left_out = any(map(item.get_closest_marker, LEFT_OUT[support.backend]))
        (dropped if left_out else kept).append(item)
    config.hook.pytest_deselected(items=dropped)
    items[:] = kept


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Keep the garbage collector from walking PyTorch and the collected tests again and again."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


def pytest_runtest_logreport(report):
    """A run on a card has a time limit, so it may never print its summary."""
    if report.failed and support.backend == "cuda" and "PYTEST_XDIST_WORKER" not in os.environ:
        print(f"\nFAILED {report.nodeid}\n{report.longreprtext}", flush=True)


@pytest.fixture(autouse=True)
def move_to_the_backend(request, monkeypatch):
    if support.backend != "cpu" and not request.node.get_closest_marker("unmoved"):
        memory = devices.CardMemory if support.backend == "cuda" else emulator.Memory
        devices.Device(memory).take_over(monkeypatch)


@pytest.fixture(autouse=True)
def controls():
    """The emulator's, the same at the start of each test."""
    if support.backend != "emulator":
        yield None
        return
    pointer = emulator.controls()
    before = emulator.Controls.from_buffer_copy(pointer.contents)
    yield pointer.contents
    pointer[0] = before


@pytest.fixture(autouse=True)
def restore_process_settings():
    before = lf.info()
    yield
    _native.set_cpu_target(before["cpu_target"])
    lf.set_num_threads(before["threads"])
    _native.set_generates_code(os.environ.get("LANEFOLD_JIT") != "0")


@pytest.fixture
def target(request):
    support.use_target(request.param)
    return request.param


@pytest.fixture
def rng():
    return np.random.default_rng(0)
