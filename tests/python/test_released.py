"""Programs that were written against a release keep working."""

import pickle
from pathlib import Path

import interface
import pytest

import lanefold as lf

pytestmark = pytest.mark.cpu_only

RELEASED = Path(__file__).with_name("released.txt").read_text().splitlines()
OF_TORCH = [line for line in RELEASED if line.startswith(("schema ", "python lanefold.torch."))]


def test_python_c_and_headers():
    current = [*interface.python_lines("lanefold"), *interface.source_lines(interface.ROOT)]
    assert interface.broken([line for line in RELEASED if line not in OF_TORCH], current) == []


def test_pytorch():
    pytest.importorskip("torch")
    assert OF_TORCH
    assert interface.broken(OF_TORCH, interface.torch_lines()) == []


FUNCTION = "python f (a, b=1, *, c=None)"
SCHEMA = "schema f (Tensor x, float p) -> (Tensor)"


@pytest.mark.parametrize(
    ("released", "current", "holds"),
    [
        (FUNCTION, "python f (a=0, b=1, c=None, *, d=2)", True),
        (FUNCTION, "python g (a, b=1, *, c=None)", False),
        (FUNCTION, "python f (x, b=1, *, c=None)", False),
        (FUNCTION, "python f (a, b=2, *, c=None)", False),
        (FUNCTION, "python f (a, b, *, c=None)", False),
        (FUNCTION, "python f (a, d=0, b=1, *, c=None)", False),
        (FUNCTION, "python f (a, *, b=1, c=None)", False),
        (FUNCTION, "python f (a, /, b=1, *, c=None)", False),
        (FUNCTION, "python f (a, b=1, *, c=None, d)", False),
        (FUNCTION, "python f (a, b=1)", False),
        (SCHEMA, "schema f (Tensor x, float p, *, str? metric=None) -> (Tensor)", True),
        (SCHEMA, "schema f (Tensor x, float p, bool root) -> (Tensor)", False),
        (SCHEMA, "schema f (Tensor x, float p) -> (Tensor, Tensor)", False),
        ("c LF_OK 0", "c LF_OK 1", False),
        ("header a.h", "header b.h", False),
    ],
)
def test_what_counts_as_a_break(released, current, holds):
    assert (interface.broken([released], [current]) == []) == holds


@pytest.mark.parametrize(
    "path", ["_distances.cdist", "_elementwise.hypot", "_fused.knn", "_reductions.sum"]
)
def test_a_function_pickled_by_a_release_loads(path):
    module, name = path.split(".")
    function = pickle.loads(f"clanefold.{module}\n{name}\n.".encode())
    assert function is getattr(lf, name) is pickle.loads(pickle.dumps(function))
