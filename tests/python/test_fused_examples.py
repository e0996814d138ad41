"""The examples of knn and the Python samples of its manual page run as written."""

import re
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


@pytest.mark.large
def test_manual_prints_what_its_comments_say(capsys):
    page = (ROOT / "docs" / "fused.md").read_text(encoding="utf-8")
    code = "".join(re.findall(r"^```python\n(.*?)^```$", page, re.MULTILINE | re.DOTALL))
    promised = re.findall(r"^print\(.*\)  # (.*)$", code, re.MULTILINE)
    assert promised
    exec(code, {})
    assert capsys.readouterr().out.splitlines() == promised
