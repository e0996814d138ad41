import numpy as np
import pytest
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


def pytest_configure(config):
    config.addinivalue_line("markers", "large: millions of terms, too many for a slow back end")


@pytest.fixture(autouse=True)
def restore_process_settings():
    before = lf.info()
    yield
    _native.set_cpu_target(before["cpu_target"])
    lf.set_num_threads(before["threads"])


@pytest.fixture(params=lf.info()["cpu_targets"])
def target(request):
    _native.set_cpu_target(request.param)
    return request.param


@pytest.fixture
def rng():
    return np.random.default_rng(0)
