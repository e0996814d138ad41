"""The guides' code is copied from the examples, which the tests build and run."""

import re
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
LINK = re.compile(r"\]\(\.\./(examples/cpp/[^)]+)\)")


def is_excerpt(code, source):
    """Whole lines, which may have lost their common indentation."""
    lines = source.splitlines(keepends=True)
    count = code.count("\n")
    return any(textwrap.dedent("".join(lines[i : i + count])) == code for i in range(len(lines)))


@pytest.mark.parametrize("name", ["writing-operators.md", "c-api.md", "cpp.md"])
def test_code_comes_from_the_example_last_linked(name):
    page = (ROOT / "docs" / name).read_text(encoding="utf-8")
    blocks = [block for block in BLOCK.finditer(page) if block[1] != "sh"]
    assert blocks
    for block in blocks:
        example = LINK.findall(page, 0, block.start())[-1]
        source = (ROOT / example).read_text(encoding="utf-8")
        assert is_excerpt(block[2], source), f"not in {example}:\n{block[2]}"


def test_a_changed_excerpt_is_noticed():
    assert is_excerpt("b\n  c\n", "a\n  b\n    c\n")
    assert not is_excerpt("b\nc\n", "a\n  b\n    c\n")
