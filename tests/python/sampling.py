"""A pytest plugin that runs only every fifth case of some tests.

The emulator and `--sampled` each do so for the tests marked `sampled`. Together they then take a
fifth of every test but the emulator's own, which reach each kernel.
"""

from collections import Counter

import pytest


def pytest_addoption(parser):
    parser.addoption("--sampled", action="store_true", help="obey the marker `sampled` anywhere")
    parser.addoption("--unsampled", action="store_true", help="ignore the marker `sampled`")


def pytest_configure(config):
    config.addinivalue_line("markers", "sampled: the emulator and --sampled take every fifth case")
    config.addinivalue_line("markers", "slow: left to ./dev test --whole")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    is_emulated = config.getoption("backend", None) == "emulator"
    is_quick = config.getoption("sampled")
    if config.getoption("unsampled") or not (is_quick or is_emulated):
        return
    seen = Counter()
    kept, dropped = [], []
    for item in items:
        test = item.nodeid.partition("[")[0]
        # Five shares no factor with the lengths of most grids, so each of their values is met.
        step = 5 if item.get_closest_marker("sampled") else 1
        if is_quick and is_emulated and not item.get_closest_marker("emulator_only"):
            step *= 5
        (dropped if seen[test] % step else kept).append(item)
        seen[test] += 1
    config.hook.pytest_deselected(items=dropped)
    items[:] = kept
