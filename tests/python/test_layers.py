"""Includes and imports point down the layers, and the layers above the back ends name no device."""

import ast
import graphlib
import pathlib
import re

import pytest

ROOT = pathlib.Path(__file__).parents[2]
# From the bottom up. Installed headers keep their folders, so those have layers of their own.
LAYERS = [
    ["lanefold/detail/core", "core"],
    ["spatial"],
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
    assert not naming & {"ops", "metrics", "spatial"}


# The rooms of the Python package, from the bottom up. "" is its own __init__.py. Rooms on one level
# do not import each other.
ROOMS = [
    ["_native"],
    ["_core"],
    ["_formulas"],
    ["_derivatives"],
    ["_torch", "_jax", "_dask"],
    ["_dispatch"],
    ["_ops"],
    ["metrics"],
    [""],
    ["scipy", "torch", "__main__"],
    ["sklearn"],
]
FLOORS = {room: floor for floor, rooms in enumerate(ROOMS) for room in rooms}


def python_sources():
    """By module name. A package's own source goes by `<package>.__init__`."""
    top = ROOT / "python"
    return {
        ".".join(path.relative_to(top).with_suffix("").parts): path.read_text()
        for path in (top / "lanefold").rglob("*.py*")
        if path.suffix in (".py", ".pyi")
    }


def imported(module, sources):
    """The package's modules that this one imports, at its top or anywhere else."""
    for node in ast.walk(ast.parse(sources[module])):
        if isinstance(node, ast.ImportFrom):
            start = module.split(".")[: -node.level] if node.level else []
            home = ".".join(filter(None, [*start, node.module]))
            choices = [[f"{home}.{alias.name}", home] for alias in node.names]
        elif isinstance(node, ast.Import):
            choices = [[alias.name] for alias in node.names]
        elif isinstance(node, ast.Call) and "import" in ast.unparse(node.func):
            choices = [[x.value] for x in node.args if isinstance(x, ast.Constant)]
        else:
            continue
        for names in choices:
            files = [file for name in names for file in (name, f"{name}.__init__")]
            yield from [file for file in files if file in sources][:1]


def room_of(module):
    return module.split(".")[1].replace("__init__", "")


def imports_that_point_up(sources):
    return {
        (module, used)
        for module in sources
        for used in imported(module, sources)
        if room_of(used) != room_of(module) and FLOORS[room_of(used)] >= FLOORS[room_of(module)]
    }


def import_cycle(sources):
    try:
        graphlib.TopologicalSorter({x: set(imported(x, sources)) for x in sources}).prepare()
    except graphlib.CycleError as error:
        return error.args[1]
    return []


def test_imports_point_down_and_make_no_cycle():
    sources = python_sources()
    assert set(map(room_of, sources)) == set(FLOORS)
    assert imports_that_point_up(sources) == set()
    assert import_cycle(sources) == []


@pytest.mark.parametrize(
    ("module", "statement", "used"),
    [
        ("_core.host", "from lanefold import _dispatch", "_dispatch"),
        ("_core.host", "from .. import _dispatch", "_dispatch"),
        ("_core.host", "importlib.import_module('lanefold._jax')", "_jax.__init__"),
        ("_formulas.trace", "import lanefold._torch.calls as calls", "_torch.calls"),
        ("_derivatives.softmin", "from lanefold import cdist", "__init__"),
        ("_jax.ffi", "from lanefold._dask.merges import soft", "_dask.merges"),
    ],
)
def test_a_late_import_that_points_up_is_found(module, statement, used):
    sources = python_sources()
    sources[f"lanefold.{module}"] += f"def late():\n    {statement}"
    assert imports_that_point_up(sources) == {(f"lanefold.{module}", f"lanefold.{used}")}


def test_a_cycle_within_a_room_is_found():
    sources = python_sources()
    sources["lanefold._core.schema"] += "def late():\n    from lanefold._core.call import Call"
    assert imports_that_point_up(sources) == set()
    assert {"lanefold._core.schema", "lanefold._core.call"} <= set(import_cycle(sources))
