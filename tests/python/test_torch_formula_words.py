"""Derivatives of the rarer functions against mpmath's, and of built rows against PyTorch's."""

import mpmath
import numpy as np
import pytest
from torch_support import close, every_device, marks, normal, torch

import lanefold as lf

pytestmark = marks

# A formula, its oracle, and arguments that include those at which a plain rule would fail.
FUNCTIONS = {
    "erfc": (torch.special.erfc, mpmath.erfc, [-3, 0.1, 2, 20]),
    "sinh": (torch.sinh, mpmath.sinh, [-710, 1e-9, 2]),
    "cosh": (torch.cosh, mpmath.cosh, [-710, 1e-9, 2]),
    "asinh": (torch.asinh, mpmath.asinh, [-1e40, 1e-9, 0.5, 3]),
    "acosh": (torch.acosh, mpmath.acosh, [1 + 1e-12, 1.5, 1e40]),
    "atanh": (torch.atanh, mpmath.atanh, [1e-12 - 1, 1e-9, 0.5]),
    "log10": (torch.log10, mpmath.log10, [1e-30, 1, 1e40]),
    "cbrt": (np.cbrt, lambda x: mpmath.sign(x) * mpmath.cbrt(abs(x)), [-8, 1e-30, 1e40]),
    "logaddexp": (
        lambda x: torch.logaddexp(2 * x, -x),
        lambda x: mpmath.log(mpmath.exp(2 * x) + mpmath.exp(-x)),
        [-60, 0.5, 60],
    ),
}


def derivatives(f, x, orders):
    x = torch.tensor(x, dtype=torch.float64, requires_grad=True)
    found = [f(x)]
    for _ in range(orders):
        found += torch.autograd.grad(found[-1].sum(), x, create_graph=True)
    return torch.stack(found, -1).detach().numpy()


@pytest.mark.parametrize("name", FUNCTIONS)
def test_three_orders_keep_their_digits(name):
    formula, exact, points = FUNCTIONS[name]
    with mpmath.workdps(200):
        want = [[float(mpmath.diff(exact, x, n)) for n in range(4)] for x in points]
    np.testing.assert_allclose(derivatives(lf.elementwise(formula), points, 3), want, 1e-12)


def test_slopes_where_a_square_or_an_exponential_is_out_of_range():
    for f in torch.asinh, torch.acosh:
        np.testing.assert_allclose(derivatives(lf.elementwise(f), [1e200], 1)[0, 1], 1e-200, 1e-15)
    got = derivatives(lf.elementwise(lambda x: torch.logaddexp(x, 0 * x)), [-1000, 0, 1000], 2)
    assert got[:, 1:].tolist() == [[0, 0], [0.5, 0.25], [1, 0]]
    got = derivatives(lambda x: lf.elementwise(torch.logaddexp)(x, -np.inf), [-np.inf, 1], 1)
    assert got.tolist() == [[-np.inf, 0.5], [1, 1]]


ROWS = {
    "cross": lambda u, v, a: torch.linalg.cross(u, torch.cross(v, a[0], dim=-1)),
    "cat": lambda u, v, a: (
        torch.cat([u, torch.stack([u @ v, v[0]]), v[:2] ** 0, u**0], dim=0).sin()[1:]
        * torch.concatenate([v, a[1], u * v])
    ),
    "prod": lambda u, v, a: torch.stack([torch.cat([u - v, a[0]]).prod(), torch.prod(u * v, 0)]),
    "matrix of each side": lambda u, v, a: (a @ u) * torch.mv(a, v) + torch.matmul(v, a.T),
    "matrix of a pair": lambda u, v, a: torch.tanh(a @ (u - v)) @ a,
}


@every_device
@pytest.mark.parametrize("name", ROWS)
@pytest.mark.parametrize("route", ["cdist", "fused", "staged"])
def test_rows_to_the_second_order(name, route, device):
    f = ROWS[name]
    x, y, a = normal((3, 3), (4, 3), (2, 3), device=device, grad=False)
    y[0, :2] = x[0, :2]  # So a product has two factors of 0.

    def ours(x, y, a):
        if route == "cdist":
            return lf.cdist(x, y, lambda u, v: f(u, v, a).square().sum())
        padding = x.new_zeros(3, 1 if route == "fused" else 170)
        return lf.pair_reduce(lambda u, _, v: f(u, v, a), (x, padding), y)

    def theirs(x, y, a):
        terms = torch.stack([torch.stack([f(u, v, a) for v in y]) for u in x])
        return terms.square().sum(-1) if route == "cdist" else terms.sum(1)

    def orders(function):
        inputs = [one.clone().requires_grad_() for one in (x, y, a)]
        found = [function(*inputs)]
        for _ in range(2):
            loss = sum(one.sin().sum() for one in found[-3:])
            found += torch.autograd.grad(loss, inputs, create_graph=True)
        return found, torch.func.jvp(function, (x, y, a), (x.cos(), y.cos(), a.cos()))

    close(orders(ours), orders(theirs))


def test_compiled_rows_and_functions_of_numbers():
    torch.compiler.reset()
    x, y, a = normal((3, 3), (4, 3), (2, 3))
    op = lf.elementwise(lambda x, s: x * np.cbrt(s) + np.logaddexp(s, np.arcsinh(s)))

    def call(x, s):
        return lf.pair_reduce(
            lambda u, v: torch.cat([a @ u, torch.linalg.cross(u, v)]), op(x, s), y
        )

    compiled = torch.compile(call, backend="aot_eager", fullgraph=True)
    for s in -27.0, 0.0, 2.0:
        close(compiled(x, s), call(x, s))


@pytest.mark.sampled
@pytest.mark.parametrize("convert", [torch.clone, torch.Tensor.numpy])
@pytest.mark.parametrize("columns", [2, 3])
def test_a_compiled_product_with_a_matrix_keeps_its_order(columns, convert):
    x, a = normal((4, 3), (3, columns), grad=False)
    first, second = convert(a), convert(a.T.contiguous())
    for f in lambda u, v: u @ first, lambda u, v: second @ u:
        torch.compiler.reset()
        compiled = torch.compile(lambda x, f=f: lf.pair_reduce(f, x, x), backend="aot_eager")
        close(compiled(x), 4 * x @ a)
