"""The documentation says what the schemas say."""

import re
from pathlib import Path

from lanefold import _native

OPERATORS_PAGE = Path(__file__).parents[2] / "docs" / "operators.md"


def test_dtype_table_matches_the_schemas():
    page = OPERATORS_PAGE.read_text(encoding="utf-8")
    section = re.search(r"^## Dtypes\n(.*?)(?=^## |\Z)", page, re.MULTILINE | re.DOTALL)
    assert section, "no section named Dtypes"
    rows = [line for line in section[1].splitlines() if line.startswith("| `")]
    want = [f"| `{op.name}` | {', '.join(op.dtypes)} |" for op in _native.operators()]
    assert sorted(rows) == sorted(want)
