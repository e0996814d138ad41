"""The derivatives of `pairs`, against finite differences and against plain PyTorch."""

import numpy as np
import pytest
import torch
from torch.autograd import gradcheck, gradgradcheck

import lanefold as lf

pytestmark = [pytest.mark.cpu_only, pytest.mark.unmoved]

SKEWED = [[1.5, 0.1, 0], [0.9, 1.3, 0], [0.2, -0.4, 1.7]]
CELLS = {
    "open": (None, None),
    "box": ([1.5, 1.3, 1.7], None),
    "skewed": (SKEWED, None),
    "one for all clouds": (SKEWED, [0, 2, 5]),
    "a box for each cloud": ([[1.5, 1.3, 1.7], [1.2, 1.9, 1.4]], [0, 2, 5]),
    "a cell for each cloud": ([SKEWED, np.transpose(SKEWED).tolist()], [0, 2, 5]),
}


def leaf(values):
    return torch.tensor(values, dtype=torch.float64, requires_grad=True)


def in_order(x, cell=None, **keywords):
    """The order of a row's pairs may change with the points."""
    i, j, distances, vectors, shifts = lf.pairs(x, 1.25, "ijdDS", cell=cell, **keywords)
    order = np.lexsort([*shifts.T.numpy(), j.numpy(), i.numpy()])
    return distances[order], vectors[order]


@pytest.mark.parametrize("name", CELLS)
@pytest.mark.parametrize("half", [False, True])
def test_two_orders_for_the_points_and_the_cell(rng, name, half):
    cell, offsets = CELLS[name]
    inputs = [leaf(rng.random((5, 3)) * 1.5), *([] if cell is None else [leaf(cell)])]

    def listed(*given):
        return in_order(*given, offsets=offsets, half=half)

    assert len(listed(*inputs)[0]) > 2
    assert gradcheck(listed, inputs, check_forward_ad=True, fast_mode=True)
    assert gradgradcheck(listed, inputs, check_fwd_over_rev=True, fast_mode=True)


@pytest.mark.parametrize("p", [1, 3, "cosine"])
def test_any_metric_without_a_cell(rng, p):
    x = leaf(rng.normal(size=(6, 3)) * 0.4)
    assert gradcheck(lambda x: in_order(x, p=p), [x], fast_mode=True)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_forces_and_stress_match_plain_pytorch(rng, dtype):
    x, cell = leaf(rng.random((40, 3)) * 4).to(dtype), leaf(SKEWED).to(dtype) * 2
    i, j, distances, shifts = lf.pairs(x, 2, "ijdS", cell=cell)
    plain = (x[j].double() - x[i].double() + shifts.double() @ cell.double()).norm(dim=1)
    found = torch.autograd.grad(torch.exp(-distances).sum(), (x, cell))
    expected = torch.autograd.grad(torch.exp(-plain).sum(), (x, cell))
    error = 200 * torch.finfo(dtype).eps
    torch.testing.assert_close(found, expected, rtol=error, atol=10 * error)


def test_only_the_cell_needs_a_gradient():
    cell = leaf([2.0])
    (distances,) = lf.pairs(np.zeros((1, 1)), 4.5, "d", cell=cell)
    distances.sum().backward()
    assert cell.grad.tolist() == [1 + 1 + 2 + 2]


def test_points_that_coincide_have_no_force():
    x = leaf([[1.0, 2], [1, 2]])
    lf.pairs(x, 1, "d")[0].sum().backward()
    assert not x.grad.any()


def test_a_compiled_function_may_list_pairs(rng):
    def energy(x):
        return lf.pairs(x * 2, 1, "d", cell=[2, 2, 2])[0].square().sum()

    x = leaf(rng.random((20, 3)))
    found = torch.compile(energy, backend="aot_eager")(x)
    torch.testing.assert_close(torch.autograd.grad(found, x), torch.autograd.grad(energy(x), x))
