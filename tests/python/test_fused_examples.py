"""The examples of knn run as written."""

import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.large
@pytest.mark.parametrize("name", ["kmeans_digits", "nearest_digits"])
def test_example_matches_scikit_learn(capsys, name):
    pytest.importorskip("sklearn")
    runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")
    assert "match scikit-learn" in capsys.readouterr().out
