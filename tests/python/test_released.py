"""Programs that were written against a release keep working."""

from pathlib import Path

import interface
import pytest

pytestmark = pytest.mark.cpu_only

RELEASED = Path(__file__).with_name("released.txt").read_text().splitlines()
OF_TORCH = [line for line in RELEASED if line.startswith(("schema ", "python lanefold.torch."))]


def test_python_c_and_headers():
    current = interface.plain_lines()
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


@pytest.mark.skipif("config.getoption('public_torch')")
def test_an_exported_program_runs():
    torch = pytest.importorskip("torch")
    import exported_program

    program = torch.export.load(Path(__file__).with_name("exported_program_1.pt2"))
    held = {str(node.target) for node in program.graph.nodes}
    assert sum(name.startswith("lanefold.") for name in held) >= 25
    inputs = exported_program.inputs()
    torch.testing.assert_close(program.module()(*inputs), exported_program.Calls()(*inputs))
