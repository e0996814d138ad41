"""The documentation says what the schemas say, and its Python samples run as written."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import lanefold as lf
from lanefold import _native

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


def test_dtype_table_matches_the_schemas():
    page = OPERATORS_PAGE.read_text(encoding="utf-8")
    section = re.search(r"^## Dtypes\n(.*?)(?=^## |\Z)", page, re.MULTILINE | re.DOTALL)
    assert section, "no section named Dtypes"
    rows = [line for line in section[1].splitlines() if line.startswith("| `")]
    want = [f"| `{op.name}` | {', '.join(op.dtypes)} |" for op in _native.operators()]
    assert sorted(rows) == sorted(want)


@pytest.mark.large
@pytest.mark.parametrize("page", PROGRAMS)
def test_samples_print_what_their_comments_say(page):
    code = GIVEN.get(page, "") + PROGRAMS[page]
    if 'device="cuda"' in code and (problem := lf.info()["cuda"]["problem"]):
        pytest.skip(f"needs a GPU: {problem}")
    for library in ("torch", "cupy"):
        if f"import {library}" in code:
            pytest.importorskip(library)
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=300)
    assert run.returncode == 0, run.stderr
    promised = re.findall(r"^print\(.*\)  # (.*)$", code, re.MULTILINE)
    assert run.stdout.split() == " ".join(promised).split()
