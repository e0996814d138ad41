"""Each block of code in the docs is Python, which test_docs.py runs, or quotes what tests run."""

import re
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^( *(?:```+|~~~+))([^\n]*)\n(.*?)^\1$", re.MULTILINE | re.DOTALL)
LINK = re.compile(r"\]\((?:\.\./)?(examples/cpp/[^)]+)\)")
DEV_CALL = re.compile(r"(?:\w+=\S+ )*\./dev ([\w-]+).*")
SCRIPTS = ["tests/installed/run.sh", "scripts/package"]


def read(path):
    return (ROOT / path).read_text(encoding="utf-8")


def is_excerpt(code, source):
    """Whole lines, which may have lost their common indentation."""
    lines = source.splitlines(keepends=True)
    count = code.count("\n")
    return any(textwrap.dedent("".join(lines[i : i + count])) == code for i in range(len(lines)))


def is_built(example):
    """Whether tests/installed/run.sh builds it: all the C, and what the CMake project names."""
    path = Path(example)
    words = re.findall(r"\w+", re.sub(r"#.*", "", read("examples/cpp/CMakeLists.txt")))
    return path.suffix == ".c" or path.name == "CMakeLists.txt" or path.stem in words


def calls_dev(line):
    """./dev runs the tests, so they can only check that it has the command."""
    call = DEV_CALL.fullmatch(line)
    return bool(call and re.search(rf"^  {call[1]}( \|.*)?\)", read("dev"), re.MULTILINE))


def is_covered(block):
    fence, language, code = block.groups()
    if language == "python":
        return fence == "```"
    if language == "sh":
        quoted = any(is_excerpt(code, read(script)) for script in SCRIPTS)
        return quoted or all(map(calls_dev, code.splitlines()))
    links = LINK.findall(block.string, 0, block.start())
    return bool(links) and is_built(links[-1]) and is_excerpt(code, read(links[-1]))


def uncovered(page):
    return [block[0] for block in BLOCK.finditer(page) if not is_covered(block)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_block_is_run(page):
    text = read(page)
    assert not re.search("```|~~~", BLOCK.sub("", text)), "a fence that this test cannot read"
    assert not uncovered(text), f"copy these from the example last linked, or from {SCRIPTS}"


@pytest.mark.parametrize(
    "page",
    [
        "```cpp\n#include <lanefold/define.h>\n```",
        "[a](../examples/cpp/swiglu.cc)\n```cpp\nint in_no_example;\n```",
        "```sh\nmake install\n```",
        "```sh\n./dev test\n./dev no-such-command\n```",
        "```\nprint(1)\n```",
        "```py\nprint(1)\n```",
        "~~~python\nprint(1)\n~~~",
        "- Indented:\n  ```python\n  print(1)\n  ```",
    ],
)
def test_a_block_that_nothing_runs_is_noticed(page):
    assert len(uncovered(page)) == 1


def test_an_example_that_nothing_builds_is_noticed():
    assert not is_built("examples/cpp/forgotten.cc")


def test_a_changed_excerpt_is_noticed():
    assert is_excerpt("b\n  c\n", "a\n  b\n    c\n")
    assert not is_excerpt("b\nc\n", "a\n  b\n    c\n")
