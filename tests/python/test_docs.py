"""The documentation says what the schemas say, and its Python samples run as written."""

import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

import lanefold as lf
from lanefold import _native
from lanefold._core.schema import SCHEMAS

ROOT = Path(__file__).parents[2]
OPERATORS_PAGE = ROOT / "docs" / "operators.md"
SAMPLE = re.compile(r"^```python\n(.*?)^```$", re.MULTILINE | re.DOTALL)
# A page's samples are one program.
PROGRAMS = {
    page.name: code
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    if (code := "".join(SAMPLE.findall(page.read_text(encoding="utf-8"))))
}
# What a page takes its reader to have already.
GIVEN = {
    "pytorch.md": """
import atexit
import torch
from torch.distributed.tensor import Replicate, Shard, distribute_tensor, init_device_mesh

store = torch.distributed.HashStore()
torch.distributed.init_process_group("gloo", store=store, rank=0, world_size=1)
atexit.register(torch.distributed.destroy_process_group)
mesh, x1, x2 = init_device_mesh("cpu", (1,)), torch.ones(4, 3), torch.ones(5, 3)
"""
}


def rows_under(heading):
    page = OPERATORS_PAGE.read_text(encoding="utf-8")
    section = page.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return [line.split(" | ") for line in re.findall(r"^\| (.*) \|$", section, re.MULTILINE)[1:]]


def test_every_operator_is_listed_with_its_dtypes():
    groups = {name: dtypes.split(", ") for name, dtypes in rows_under("Dtypes")}
    listed = {name: set(groups["floats"]) for name, op in SCHEMAS.items() if op.inputs[0].core}
    for call, dtypes, _ in rows_under("Elementwise operators and reductions"):
        names = {name for word in dtypes.split(", ") for name in groups.get(word, [word])}
        listed[call[1:].partition("(")[0]] = names
    assert listed == {name: set(op.dtypes) for name, op in SCHEMAS.items()}


def test_every_metric_is_listed():
    names = [name.strip("`") for row in rows_under("Metrics") for name in row[0].split(", ")]
    assert sorted(names) == _native.metrics()


@pytest.mark.large
@pytest.mark.parametrize("page", PROGRAMS)
def test_samples_print_what_their_comments_say(page):
    code = GIVEN.get(page, "") + PROGRAMS[page]
    if 'device="cuda"' in code and (problem := lf.info()["cuda"]["problem"]):
        pytest.skip(f"needs a GPU: {problem}")
    for library in ("torch", "cupy", "jax", "dask", "sklearn"):
        if (
            re.search(rf"^(import|from) {library}\b", code, re.MULTILINE)
            and find_spec(library) is None
        ):
            pytest.skip(f"needs {library}")
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=300)
    assert run.returncode == 0, run.stderr
    promised = re.findall(r"^print\(.*\)  # (.*)$", code, re.MULTILINE)
    assert run.stdout.split() == " ".join(promised).split()
