"""These run apart from tests/python, which forks, and so must not share a process with JAX."""

import sys
from pathlib import Path

import numpy as np
import pytest

sys.path.append(str(Path(__file__).parents[1] / "python"))
pytest_plugins = ["sampling"]


@pytest.fixture
def rng():
    return np.random.default_rng(0)
