"""First and second derivatives, in both modes and under every transform."""

from math import inf

import numpy as np
import pytest
from torch_support import (
    CASES,
    close,
    every_device,
    lt,
    marks,
    needs_private_names,
    normal,
    over,
    plain_cdist,
    plain_softmin,
    torch,
    with_gradients,
)

import lanefold as lf

pytestmark = marks
func = torch.func
REAL = [name for name, case in CASES.items() if not case.dtype.is_complex]


@every_device
@over(CASES)
def test_values_and_gradients_are_pytorchs(case, device):
    inputs = case.inputs(device)
    close(with_gradients(case.ours, inputs), with_gradients(case.theirs, inputs))


@pytest.mark.sampled
@every_device
@over(CASES)
def test_gradcheck_to_second_order(case, device):
    inputs = case.inputs(device)
    batched = {"check_batched_grad": True}
    torch.autograd.gradcheck(
        case.ours, inputs, check_forward_ad=True, check_batched_forward_grad=True, **batched
    )
    torch.autograd.gradgradcheck(case.ours, inputs, check_fwd_over_rev=True, **batched)


@every_device
@over(CASES)
def test_vmap_of_each_input_with_per_sample_gradients(case, device):
    single = case.inputs(device, grad=False)
    stacked = case.inputs(device, batch=(2,), grad=False, seed=2)
    every = tuple(range(len(single)))

    def per_sample(function):
        def loss(*inputs):
            result = function(*inputs)
            return result.sin().real.sum(), result

        return func.grad(loss, every, has_aux=True)

    for chosen in {*((i,) for i in every), every}:
        inputs = [stacked[i].movedim(0, -1) if i in chosen else single[i] for i in every]
        dims = tuple(-1 if i in chosen else None for i in every)
        close(*(func.vmap(per_sample(f), dims)(*inputs) for f in (case.ours, case.theirs)))


@pytest.mark.sampled
@every_device
@over(REAL)
def test_second_derivatives_in_every_order_of_modes(case, device):
    inputs = case.inputs(device, grad=False)
    every = tuple(range(len(inputs)))
    want = func.jacrev(func.jacrev(case.theirs, every), every)(*inputs)
    for outer in (func.jacfwd, func.jacrev):
        for inner in (func.jacfwd, func.jacrev):
            close(outer(inner(case.ours, every), every)(*inputs), want)


@every_device
@pytest.mark.parametrize("product", ["hvp", "vhp"])
def test_hessian_products_by_repeated_backward(product, device):
    x1, x2, u1, u2 = normal((3, 4), (5, 4), (3, 4), (5, 4), device=device, grad=False)
    got, want = (
        getattr(torch.autograd.functional, product)(
            lambda a, b, f=f: f(a, b, 3).sin().sum(), (x1, x2), (u1, u2)
        )
        for f in (lt.cdist, plain_cdist)
    )
    close(got, want)


@needs_private_names
@pytest.mark.parametrize("outer", [func.jacfwd, func.jacrev])
@pytest.mark.parametrize("inner", [func.jacfwd, func.jacrev])
def test_third_derivatives(outer, inner):
    x1, x2 = normal((2, 2), (2, 2), grad=False)
    close(*(outer(inner(inner(cdist)))(x1, x2) for cdist in (lt.cdist, plain_cdist)))


@every_device
def test_known_hessians(device):
    def hessian(x1, x2, **norm):
        x1, x2 = (torch.tensor([x], device=device) for x in (x1, x2))
        return func.hessian(lambda x: lt.cdist(x, x2, **norm).sum())(x1).view(2, 2).cpu()

    close(hessian([0.0, 0], [3.0, 4]), torch.tensor([[0.128, -0.096], [-0.096, 0.072]]))
    assert torch.equal(hessian([3.0, 4], [3.0, 4], root=False), 2 * torch.eye(2))
    close(hessian([0.0, 0], [3e20, 4e20]) * 1e20, hessian([0.0, 0], [3.0, 4]))
    for p in (0, 0.5, 1, 1.5, 2, 3, inf):
        assert not hessian([3.0, 4], [3.0, 4], p=p).any()
        assert hessian([2.0, 5], [2.0, 1], p=p).isfinite().all()


@every_device
def test_jacrev_is_the_jacobian_row_by_row(device):
    x1, x2 = normal((4, 3), (5, 3), device=device)
    rows = [torch.autograd.grad(d, x1, retain_graph=True)[0] for d in lt.cdist(x1, x2).flatten()]
    close(func.jacrev(lt.cdist)(x1, x2), torch.stack(rows).view(4, 5, 4, 3))


@every_device
@pytest.mark.parametrize(
    ("function", "x", "want"),
    [
        (lambda x: lt.cdist(x, 0 * x.detach(), 50), [[10.0, 20]], [[1.776357e-15, 1]]),
        (lambda x: lt.cdist(x, x.new_tensor([[2, 1]]), 0.5), [[2.0, 5]], [[0.0, 1]]),
        (lambda x: lt.cdist(x, 0 * x.detach(), 1), [[1e-32]], [[1.0]]),
        (lambda x: lt.cdist(x, 0 * x.detach(), inf), [[2.0, -2, 1]], [[1.0, -1, 0]]),
        (lambda x: lt.cdist(x, 0 * x.detach(), 0), [[2.0, 0]], [[0.0, 0]]),
        (lambda x: lt.cdist(x.new_zeros(1, 1), x)[0, 0], [[2.0], [3]], [[1.0], [0]]),
        (lambda x: lt.vector_norm(x, inf), [2.0, -2, 1], [0.5, -0.5, 0]),
        (lt.vector_norm, [3e-25, 4e-25], [0.6, 0.8]),
        (lt.vector_norm, [0.0, 0], [0.0, 0]),
        (lambda x: lt.hypot(x[0], x[1]), [0.0, 0], [0.0, 0]),
        (lambda x: lt.hypot(x[0], x[1]), [3e30, 4e30], [0.6, 0.8]),
        (lt.abs, [0.0, -1], [0.0, -1]),
        (lt.abs, [-1e-23 + 0j, 0j], [-1 + 0j, 0j]),
    ],
)
def test_known_gradients(function, x, want, device):
    x, want = (torch.tensor(values, device=device) for values in (x, want))
    close(func.grad(lambda x: function(x).sum())(x), want, rtol=1e-5, atol=0)
    if not x.is_complex():
        close(func.jacfwd(lambda x: function(x).sum())(x), want, rtol=1e-5, atol=0)


@every_device
@pytest.mark.parametrize("p", [0.5, 2, 3, 7])
def test_the_diagonal_adds_nothing(p, device):
    (x,) = normal((5, 3), device=device, dtype=torch.float32)
    assert not torch.autograd.grad(lt.cdist(x, x, p).trace(), x)[0].any()


@every_device
def test_bfloat16_keeps_its_maximum(device):
    x1, x2 = normal((50, 16), (1, 16), device=device, dtype=torch.bfloat16)
    assert torch.autograd.grad(lt.cdist(x1, x2, inf).sum(), x1)[0].any(-1).all()
    assert func.jacfwd(lambda x: lt.cdist(x, x2, inf).sum())(x1).any(-1).all()


@every_device
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_16_bit_derivatives_are_rounded_once(dtype, device):
    inputs = normal((4, 3), (5, 3), (4, 3), (5, 3), device=device, dtype=dtype, grad=False)

    def derivatives(x1, x2, u1, u2):
        gradient = func.grad(lambda a, b: lt.cdist(a, b, 3).sum(), (0, 1))
        tangent = func.jvp(lambda a, b: lt.cdist(a, b, 3), (x1, x2), (u1, u2))[1]
        return tangent, *func.jvp(gradient, (x1, x2), (u1, u2))[1]

    want = [x.to(dtype) for x in derivatives(*(x.float() for x in inputs))]
    close(derivatives(*inputs), want, rtol=0, atol=0)


@every_device
@pytest.mark.parametrize("p", [2, 3, inf])
@pytest.mark.parametrize(
    "shapes",
    [
        ((3, 4), (0, 4)),
        ((5, 0), (2, 0)),
        ((0, 2, 3), (2, 3)),
        ((1, 1), (1, 1)),
        ((2, 4, 9, 3), (7, 3)),
        ((2,) + (1,) * 13 + (2, 3), (4, 3)),
    ],
    ids=str,
)
def test_derivatives_of_odd_shapes(shapes, p, device):
    inputs = normal(*shapes, device=device)
    for function in (lambda a, b: lt.cdist(a, b, p), lambda a, _: lt.vector_norm(a, p, -1)):
        result, tangent = func.jvp(function, inputs, inputs)
        close(tangent, result)  # A norm is homogeneous.
        (first,) = torch.autograd.grad(result.sum(), inputs[0], create_graph=True)
        (second,) = torch.autograd.grad(first.square().sum(), inputs[0])
        assert first.shape == second.shape == inputs[0].shape
        assert second.isfinite().all()


def test_pdist_of_no_rows():
    (x,) = normal((0, 4))
    assert torch.autograd.grad(lt.pdist(x).sum(), x)[0].shape == (0, 4)


def test_only_needed_gradients_are_computed():
    x1, x2 = normal((3, 2), (4, 2))
    dist = lt.cdist(x1.detach(), x2)
    seen = []
    dist.grad_fn.register_hook(lambda grads, _: seen.extend(grads))
    dist.sum().backward()
    assert [grad is None for grad in seen] == [True, False]


def test_second_order_holds_no_tensor_of_all_differences():
    # Large enough that the threads' scratch, which grows with the vector width, is small beside it.
    x1, x2 = normal((256, 96), (320, 96), dtype=torch.float32, grad=False)
    gradient = func.grad(lambda a: lt.cdist(a, x2, 3).square().sum())
    with torch.profiler.profile(profile_memory=True) as profile:
        func.jvp(gradient, (x1,), (x1,))
    largest = max(event.self_cpu_memory_usage for event in profile.events())
    assert 0 < largest < 256 * 320 * 96


@every_device
def test_top_level_functions_are_differentiable(device):
    x1, x2, grad = normal((3, 3), (3, 3), (3, 3), device=device)
    for function in (
        lambda a, b: lf.cdist(a, b, 3, root=False),
        lambda a, b: lf.hypot(a, 2.0) + lf.hypot([1.0, 2.0, 3.0], b),
        lambda a, b: lf.cross(lf.abs(a), lf.neg(b), None),
        lambda a, b: lf.sum(a, 0) + lf.vector_norm(b, 3, (1,), keepdims=True) + lf.sum(a, ()),
        lambda a, b: lf.cdist_backward(grad, a, b, 3, dist=lf.cdist(a, b, 3)),
        lambda a, b: lf.cdist_backward(grad, a, b, -1, needs=(False, True))[1],
        lambda a, b: lf.cdist(a, b, out=torch.empty_like(grad)),
    ):
        torch.autograd.gradcheck(function, (x1, x2), check_forward_ad=True)


def test_promotion_keeps_the_gradient_of_a_broadcast_input():
    x1 = torch.ones(1, 2).expand(3, 2).requires_grad_()
    (x2,) = normal((4, 2))
    close(with_gradients(lt.cdist, (x1, x2)), with_gradients(plain_cdist, (x1, x2)))


@every_device
def test_arguments_are_read_at_the_call(device):
    x = torch.zeros(1, 1, device=device, requires_grad=True)
    points = torch.tensor([[1.0], [-2.0]], device=device)
    temperature, p = torch.tensor(1.0), np.array(2.0)
    result = lt.softmin(x, points, p, root=False, temperature=temperature)
    temperature.fill_(9), p.fill(1)
    close(*(torch.autograd.grad(r, x) for r in (result, plain_softmin(x, points, root=False))))

    (x,), axes = normal((3, 3), device=device), [0]
    sums, norms = lf.sum(x, axes), lf.vector_norm(x, axis=axes)
    axes[0] = 1
    got, want = (sums * norms)[0], (x.sum(0) * x.norm(dim=0))[0]
    close(torch.autograd.grad(got, x), torch.autograd.grad(want, x))


def test_the_dispatcher_coerces_no_argument():
    (x,) = normal((2, 3, 4))
    with pytest.raises(TypeError, match=r"^cdist: root must be true or false, got an integer"):
        func.vmap(lambda x: lt.cdist(x, x, root=2))(x)
