"""The derivatives of sums keep their bound under the tree and the grid."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from skipping_support import SHAPES, VALUES, expected_moments
from torch_support import marks, torch

import lanefold as lf

pytestmark = [*marks, pytest.mark.cpu_only]
methods = pytest.mark.parametrize("method", ["tree", "grid"])


def scaled(expected, factor):
    return replace(
        expected, exact=expected.exact * factor, tolerance=expected.tolerance * abs(factor)
    )


@methods
@settings(max_examples=40)
@given(
    st.integers(0, 999), st.sampled_from(list(SHAPES)), st.sampled_from(list(VALUES)[:3]),
    st.integers(1, 3), st.sampled_from([np.float32, np.float64]), st.integers(-3, 6), st.booleans(),
)  # fmt: skip
@pytest.mark.slow
def test_gradients_of_the_gaussian(method, seed, shape, kind, features, dtype, power, exclude_self):
    rng, scale = np.random.default_rng(seed), 2.0**power
    points = SHAPES[shape](rng, 700, features).astype(dtype)
    x1, x2 = (points[:400],) * 2 if exclude_self else (points[:300], points[300:])
    values, grad = (VALUES[kind](rng, (len(x),)).astype(dtype) for x in (x2, x1))
    tensors = [torch.tensor(x, requires_grad=True) for x in (x1, x2, values, dtype(scale))]
    result = lf.kernel_matmul(
        *tensors[:3], lengthscale=tensors[3], exclude_self=exclude_self, method=method
    )
    found = [x.numpy() for x in torch.autograd.grad(result, tensors, torch.tensor(grad))]

    def moments(rows, columns, weights, order):
        return expected_moments(rows, columns, weights, scale, order, exclude_self)

    scaled(moments(x1, x2, values, 1), -grad[:, None] / scale**2).check(found[0], "x1")
    scaled(moments(x2, x1, grad, 1), -values[:, None] / scale**2).check(found[1], "x2")
    moments(x2, x1, grad, 0).check(found[2][:, None].repeat(features, 1), "values")
    squares = scaled(moments(x1, x2, values, 2), grad[:, None] / scale**3)
    assert abs(found[3] - squares.exact.sum()) <= 2 * squares.tolerance.sum()


def test_columns_out_of_reach_are_all_of_a_gradient_across_a_plane(rng):
    x1 = np.pad(rng.random((300, 2)), ((0, 0), (0, 1))).astype(np.float32)
    x2, values = np.concatenate([x1, x1 + np.float32([0, 0, 9 / 4])]), np.ones(600, np.float32)
    rows, others = torch.tensor(x1, requires_grad=True), (torch.tensor(x2), torch.tensor(values))
    lf.kernel_matmul(rows, *others, lengthscale=0.25, method="grid").sum().backward()
    scaled(expected_moments(x1, x2, values, 0.25, 1), -16).check(rows.grad.numpy())


@pytest.mark.parametrize(("scale", "size"), [(1e-17, 1e-15), (1e-10, 1e-25), (1e12, 1e-9)])
def test_no_moment_underflows_on_the_way_to_a_gradient(rng, scale, size):
    x = torch.tensor(rng.random((2000, 2)) * scale, dtype=torch.float32)

    def gradient(dtype, method):
        scales = torch.tensor([0.2 * scale, 0.3 * scale]).to(dtype).requires_grad_()
        points, values = x.to(dtype), torch.full((2000,), size).to(dtype)
        lf.kernel_matmul(points, points, values, lengthscale=scales, method=method).sum().backward()
        return scales.grad.double()

    want = gradient(torch.float64, "brute")
    torch.testing.assert_close(gradient(torch.float32, "grid"), want, rtol=2e-5, atol=0)


@methods
def test_values_of_zero_have_a_gradient(rng, method):
    x, grad = rng.random((900, 2)), rng.random(900)
    values, points = torch.zeros(900, dtype=torch.float64, requires_grad=True), torch.tensor(x)
    lf.kernel_matmul(points, points, values, lengthscale=0.125, method=method).backward(
        torch.tensor(grad)
    )
    expected_moments(x, x, grad, 0.125, 0).check(values.grad.numpy()[:, None].repeat(2, 1))


@methods
def test_higher_derivatives_are_those_of_brute_force(rng, method):
    x, y, values, u = (torch.tensor(rng.random((500, 2))) for _ in range(4))
    scales = torch.tensor([0.1, 0.2], dtype=torch.float64)

    def derivatives(method):
        def loss(x, scales):
            return lf.kernel_matmul(x, y, values, lengthscale=scales, method=method).square().sum()

        return torch.func.jvp(torch.func.grad(loss, (0, 1)), (x, scales), (u, scales))

    for got, want in zip(derivatives(method), derivatives("brute"), strict=True):
        for a, b in zip(got, want, strict=True):
            torch.testing.assert_close(a, b, rtol=0, atol=1e-11 * float(b.abs().max()))


def test_the_grid_itself_gives_most_gradients(rng):
    """The tree would leave out no pair here, and would round as it does when it is asked for."""
    x, y = (torch.tensor(rng.random((3000, 3), np.float32), requires_grad=True) for _ in range(2))
    values = torch.tensor(rng.standard_normal(3000, np.float32))

    def gradients(method):
        total = lf.kernel_matmul(x, y, values, lengthscale=0.3, method=method).sum()
        return torch.cat(torch.autograd.grad(total, (x, y)))

    assert (gradients("grid") != gradients("tree")).float().mean() > 0.7
