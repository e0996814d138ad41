"""Includes point down the layers, and the layers above the back ends name no device."""

import pathlib
import re

ROOT = pathlib.Path(__file__).parents[2]
# From the bottom up. Installed headers keep their folders, so those have layers of their own.
LAYERS = [
    ["lanefold/detail/core", "core"],
    ["lanefold/detail/expr"],
    ["lanefold/detail/cpu"],
    ["lanefold/detail/cuda"],
    ["lanefold/detail/plan"],
    ["graph"],
    ["schedule"],
    ["backend"],
    ["lanefold/detail/ops"],
    ["lanefold"],
    ["operator"],
    ["metrics"],
    ["ops"],
    ["c"],
]
LEVELS = {folder: level for level, folders in enumerate(LAYERS) for folder in folders}
DEVICE = re.compile(r"cpu|cuda|gpu|nvcc|avx|\bbackend/", re.IGNORECASE)


def folder_of(path):
    parts = pathlib.PurePath(path).parent.parts
    return "/".join(parts[: 3 if parts[0] == "lanefold" else 1])


def sources():
    for top in (ROOT / "include", ROOT / "src"):
        for path in top.glob("*/**/*.*"):
            yield str(path.relative_to(top)), path.read_text()


def includes():
    for path, text in sources():
        yield from ((path, used) for used in re.findall(r'#include "(.+)"', text))


def test_includes_point_down():
    assert {folder_of(path) for path, _ in sources()} == set(LEVELS)
    assert not [
        (p, used) for p, used in includes() if LEVELS[folder_of(used)] > LEVELS[folder_of(p)]
    ]


def test_only_the_list_of_back_ends_reaches_into_one():
    reaching = {
        path
        for path, used in includes()
        if (room := re.match(r"backend/\w+/", used)) and not path.startswith(room[0])
    }
    assert reaching == {"backend/backends.cc"}


def test_operators_and_metrics_name_no_device():
    naming = {folder_of(path) for path, text in sources() if DEVICE.search(text)}
    assert "backend" in naming
    assert not naming & {"ops", "metrics"}
