import devices
import numpy as np
import pytest
import support
from hypothesis import HealthCheck, settings

import lanefold as lf
from lanefold import _native

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=150,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--backend",
        choices=["cpu", "cuda", "emulator"],
        default="cpu",
        help="where calls on host arrays run",
    )


def pytest_configure(config):
    support.backend = config.getoption("backend")
    if support.backend == "cuda" and (problem := lf.info()["cuda"]["problem"]):
        raise pytest.UsageError(f"--backend cuda: {problem}")
    config.addinivalue_line("markers", "cpu_only: about threads, instruction sets or CPU plans")
    config.addinivalue_line("markers", "unmoved: host arrays stay on the host on any back end")
    config.addinivalue_line("markers", "large: millions of terms, too many for a slow back end")


def pytest_generate_tests(metafunc):
    if "target" in metafunc.fixturenames:
        metafunc.parametrize("target", support.targets(), indirect=True)


def pytest_collection_modifyitems(config, items):
    def wanted(item):
        return support.backend == "cpu" or not item.get_closest_marker("cpu_only")

    config.hook.pytest_deselected(items=[item for item in items if not wanted(item)])
    items[:] = filter(wanted, items)


@pytest.fixture(autouse=True)
def move_to_the_backend(request, monkeypatch):
    if support.backend == "cuda" and not request.node.get_closest_marker("unmoved"):
        devices.Device(devices.CardMemory).take_over(monkeypatch)


@pytest.fixture(autouse=True)
def restore_process_settings():
    before = lf.info()
    yield
    _native.set_cpu_target(before["cpu_target"])
    lf.set_num_threads(before["threads"])


@pytest.fixture
def target(request):
    support.use_target(request.param)
    return request.param


@pytest.fixture
def rng():
    return np.random.default_rng(0)
