"""Derivatives at the ends of the range, beside padding, and of mixed dtypes."""

from math import inf, nan

import mpmath
import pytest
from torch_support import (
    CASES,
    close,
    every_device,
    lt,
    marks,
    normal,
    over,
    plain_cdist,
    torch,
    with_gradients,
)

import lanefold as lf
from lanefold._torch.arrays import TORCH

pytestmark = marks


def gradients(function, inputs, grad):
    inputs = [x.detach().requires_grad_() for x in inputs]
    return torch.autograd.grad(function(*inputs), inputs, grad)


def complex_abs(real, imag):
    return lt.abs(torch.complex(real, imag))


@every_device
@pytest.mark.parametrize("function", [lt.hypot, complex_abs])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_hypot_over_the_whole_range(function, dtype, device):
    info = torch.finfo(dtype)
    least = info.tiny * info.eps
    sizes = [least, 3 * least, info.tiny, info.tiny**0.5, 0.3, 1.0, info.max**0.5, info.max * 0.9]
    values = torch.tensor(sizes, dtype=dtype, device=device)
    g, x, y = (v.contiguous() for v in torch.cartesian_prod(values[3:], values, -values).T)
    want = [
        [float(mpmath.mpf(w) * part / mpmath.hypot(a, b)) for part in (a, b)]
        for w, a, b in zip(g.tolist(), x.tolist(), y.tolist(), strict=True)
    ]
    want = torch.tensor(want, dtype=dtype, device=device)
    got = torch.stack(gradients(function, (x, y), g), -1)
    close(got, want, rtol=4 * info.eps, atol=info.tiny)
    _, tangent = torch.func.jvp(lambda x: function(x, y), (x,), (g,))
    close(tangent, want[:, 0], rtol=4 * info.eps, atol=info.tiny)


@pytest.mark.parametrize("function", [lt.hypot, complex_abs])
def test_hypot_beside_special_values(function):
    x, y = torch.tensor([[inf, -inf, 2, 0, nan, inf], [5, 3e38, -inf, 0, 1, inf]])
    got = gradients(function, (x, y), torch.tensor([2.0, 2, 2, 2, 0, 0]))
    assert [part.tolist() for part in got] == [[2, -2, 0, 0, 0, 0], [0, 0, -2, 0, 0, 0]]
    assert gradients(function, (x, y), torch.ones(6))[1][4:].isnan().all()


ROWWISE = {
    "cdist": lambda a, b: lt.cdist(a, b),
    "cdist-3": lambda a, b: lt.cdist(a, b, 3),
    "cdist-noroot": lambda a, b: lt.cdist(a, b, 1.5, root=False),
    "hypot": lambda a, b: lt.hypot(a, b[0]),
    "cross": lambda a, b: lt.cross(a, b[0]),
    "norm": lambda a, b: lt.vector_norm(a - b[0], dim=1),
    "norm-inf": lambda a, b: lt.vector_norm(a - b[0], inf, dim=1),
}


@every_device
@pytest.mark.parametrize("name", ROWWISE)
@pytest.mark.parametrize("padding", [nan, inf])
def test_a_row_left_out_of_the_loss_reaches_no_derivative(name, padding, device):
    def derivatives(a, b):
        loss = ROWWISE[name](a, b)[1:].square().sum()
        first = torch.autograd.grad(loss, (a, b), create_graph=True)
        return first, torch.autograd.grad(first[1].square().sum(), (a, b))

    a, b = normal((4, 3), (5, 3), device=device)
    padded = a.detach().clone()
    padded[0] = padding
    close(derivatives(padded.requires_grad_(), b), derivatives(a, b))


@pytest.mark.parametrize("device", ["cpu", "meta"])
@pytest.mark.parametrize("other", [torch.float32, torch.bfloat16, torch.int16, torch.bool])
@over(["cdist-broadcast", "knn", "softmin"])
def test_mixed_dtypes_have_the_gradients_of_converted_ones(case, other, device):
    x1, x2 = case.inputs(device)
    x2 = (3 * x2.detach()).relu().to(other).requires_grad_(other.is_floating_point)
    inputs = [x for x in (x1, x2) if x.requires_grad]
    got = with_gradients(lambda *_: case.ours(x1, x2), inputs)
    close(got, with_gradients(lambda *_: case.ours(x1, x2.double()), inputs), rtol=0, atol=0)


def test_mixed_dtypes_to_the_second_order():
    x1, x2 = CASES["cdist-3-root"].inputs(grad=False)
    points = (5 * x2).long()
    totals = [lambda x, y=y: lt.cdist(x, y, 3).sum() for y in (points, points.double())]
    close(*(torch.func.hessian(total)(x1) for total in totals), rtol=0, atol=0)


@every_device
def test_a_list_goes_straight_to_the_dtype_of_the_call(device):
    values = [[0.1, 700000.01]]
    x = torch.tensor(values, dtype=torch.float64, device=device)
    assert lf.cdist(x, values) == 0
    assert lf.hypot(x * 0, values).tolist() == values
    assert lf.hypot(x[0, :1] * 0, [1e300]) == 1e300
    assert lf.cdist(x.float(), values).dtype == torch.float32
    assert (
        lf.cross(torch.zeros(3, dtype=torch.complex128) + torch.eye(3)[0], [0, 0.1j, 0])[2] == 0.1j
    )


def test_a_mask_is_no_bias():
    with pytest.raises(TypeError, match=r"^softmin: bias .* -inf"):
        lt.softmin(torch.ones(1, 2), torch.ones(2, 2), bias=torch.ones(2, dtype=torch.bool))


@every_device
@pytest.mark.parametrize("p", [2, 3, 1.5])
@pytest.mark.parametrize("unit", [2.0**-149, 2.0**125])
def test_tangents_and_hessians_where_the_distance_leaves_the_range(p, unit, device):
    x = torch.tensor([[0.0, 0, 3e38]], device=device)
    points = torch.tensor([[7 * unit, 7.9 * unit, 3e38]], device=device)

    def derivatives(cdist, x, points):
        def total(x):
            return cdist(torch.cat([x, points[:, 2:]], 1), points, p).sum()

        weight = 2.0**-100 if unit < 1 else 2.0**100
        hessian = torch.func.hessian(lambda x: weight * total(x))
        return torch.func.jacfwd(total)(x[:, :2]), hessian(x[:, :2])

    want = derivatives(plain_cdist, x.double(), points.double())
    for got, exact in zip(derivatives(lt.cdist, x, points), want, strict=True):
        close(got, exact.float(), rtol=1e-4, atol=0)


def test_an_input_of_another_dtype_is_saved_as_it_is():
    x, bank = torch.zeros(1, 2, requires_grad=True), torch.tensor([[3.0, 4]], dtype=torch.float16)
    with torch.inference_mode():
        frozen = torch.tensor([[3, 4]])
    loss = lt.cdist(x, bank).sum() + lt.cdist(x, frozen).sum()
    close(torch.autograd.grad(loss, x, retain_graph=True)[0], torch.tensor([[-1.2, -1.6]]))
    bank.neg_()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.large
@pytest.mark.parametrize("p", [1, 2, inf])
def test_the_gradient_of_a_large_set_against_itself(p):
    generator = torch.Generator().manual_seed(0)
    x = torch.randn(515, 256, generator=generator, requires_grad=True)
    grad = torch.randn(515, 515, generator=generator)
    (got,) = torch.autograd.grad(lt.cdist(x, x, p), x, grad)
    for row in 0, 64, 65, 514:
        # Ties at p=inf are among the rounded differences.
        d = (x[row] - x).detach().double().requires_grad_()
        (slopes,) = torch.autograd.grad(torch.linalg.vector_norm(d, p, 1).sum(), d)
        terms = slopes * torch.stack([grad[row], grad[:, row]]).double()[..., None]
        assert (abs(got[row] - terms.sum((0, 1))) <= 1e-5 * abs(terms).sum((0, 1))).all()


@pytest.mark.large
def test_a_set_against_itself_whose_weights_overflow_when_added():
    x = torch.zeros(512, 256)
    x[-1] = 1
    grad = torch.zeros(512, 512)
    grad[0, -1] = grad[-1, 0] = 3e38
    (got,) = torch.autograd.grad(lt.cdist(x.requires_grad_(), x), x, grad)
    torch.testing.assert_close(got[-1], torch.full((256,), 6e38 / 16))


@pytest.mark.parametrize(
    "search",
    [lambda x, y: lt.knn(x, y, 1, root=False), lambda x, y: lt.radius(x, y, 9, root=False)],
)
def test_second_derivatives_of_a_search_are_not_summed_in_16_bits(search):
    x1, x2 = torch.ones(2048, 1, dtype=torch.bfloat16), torch.zeros(1, 1, dtype=torch.bfloat16)
    _, product = torch.autograd.functional.vhp(lambda y: search(x1, y)[0].sum(), x2, x2 + 1)
    assert product.item() == 2 * 2048


@pytest.mark.parametrize("y", [1e-4, 1e-2, 3.0])
def test_the_second_derivative_of_hypot_does_not_cancel(y):
    found = torch.func.hessian(lambda x: lt.hypot(x, torch.tensor(y)))(torch.tensor(1.0))
    assert found.item() == pytest.approx(y * y / (1 + y * y) ** 1.5, rel=1e-5, abs=0)


def test_a_learned_temperature_that_rounds_to_zero_is_refused():
    x, temperature = torch.ones(2, 2), torch.tensor(1e-50, dtype=torch.float64, requires_grad=True)
    with pytest.raises(ValueError, match="temperature"):
        lt.softmin(x, x, temperature=temperature)


def test_sums_over_many_slabs_keep_their_digits():
    term = torch.tensor([0.1, torch.inf])
    _, totals = TORCH.over_blocks(lambda cut: ({}, {"x": term}), 5000, 1)
    assert totals["x"].tolist() == pytest.approx([5000 * term[0].item(), torch.inf], rel=2e-7)
