"""Only src/core/platform/ calls the operating system, and only documented headers are public."""

import pathlib
import re

ROOT = pathlib.Path(__file__).parents[2]
PLATFORM = "src/core/platform/"
# The C++ library's headers have no suffix. These others belong to the compiler or a dependency.
PORTABLE_HEADER = re.compile(
    r"\w+|(hwy|xbyak|dlpack|nanobind|numpy|xla)/.+|headers\.inc"
    r"|(stddef|stdint|xmmintrin|immintrin|nvrtc|cuda\w*)\.h"
)
# Ways to ask about the system that need no header of its own.
QUERY = re.compile(r'\bgetenv\b|\bhardware_concurrency\b|__builtin_cpu_|"/(proc|sys|dev)/')


def sources():
    for folder in ("include", "src", "python/native"):
        for path in (ROOT / folder).rglob("*.*"):
            yield str(path.relative_to(ROOT)), path.read_text()


def test_only_the_platform_folder_includes_system_headers():
    including = {
        (path, header)
        for path, text in sources()
        for header in re.findall(r"#\s*include <(.+)>", text)
        if not PORTABLE_HEADER.fullmatch(header)
    }
    assert "sys/mman.h" in {header for _, header in including}
    assert not [(path, header) for path, header in including if not path.startswith(PLATFORM)]


def test_only_the_platform_folder_asks_about_the_system():
    asking = {path for path, text in sources() if QUERY.search(text)}
    assert asking
    assert not [path for path in asking if not path.startswith(PLATFORM)]


def test_the_headers_outside_detail_are_those_that_the_docs_name():
    include = ROOT / "include"
    headers = {str(path.relative_to(include)) for path in include.rglob("*.*")}
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
    named = set(re.findall(r"lanefold/[\w/-]+\.h\b", "".join(page.read_text() for page in pages)))
    assert named <= headers
    assert {name for name in headers if not name.startswith("lanefold/detail/")} == {
        name for name in named if not name.startswith("lanefold/detail/")
    }
