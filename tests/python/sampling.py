"""A pytest plugin, with which tests marked `sampled` can run only every fifth case."""

from collections import Counter

import pytest


def pytest_addoption(parser):
    parser.addoption("--sampled", action="store_true", help="obey the marker `sampled` anywhere")
    parser.addoption("--unsampled", action="store_true", help="ignore the marker `sampled`")


def pytest_configure(config):
    config.addinivalue_line("markers", "sampled: the emulator and --sampled take every fifth case")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    is_emulated = config.getoption("backend", None) == "emulator"
    if config.getoption("unsampled") or not (config.getoption("sampled") or is_emulated):
        return
    seen = Counter()
    kept, dropped = [], []
    for item in items:
        test = item.nodeid.partition("[")[0]
        # Five shares no factor with the lengths of most grids, so each of their values is met.
        (dropped if item.get_closest_marker("sampled") and seen[test] % 5 else kept).append(item)
        seen[test] += 1
    config.hook.pytest_deselected(items=dropped)
    items[:] = kept
