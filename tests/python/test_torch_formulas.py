"""Formulas, and metrics with parameters, on tensors. PyTorch itself is the oracle."""

import io
from functools import partial

import numpy as np
import pytest
from torch_support import (
    close,
    every_device,
    lt,
    marks,
    needs_private_names,
    normal,
    torch,
    with_gradients,
)

import lanefold as lf

pytestmark = marks
gradcheck = partial(torch.autograd.gradcheck, check_forward_ad=True, check_batched_grad=False)
gradgradcheck = partial(torch.autograd.gradgradcheck, check_fwd_over_rev=True)

FORMULAS = {
    "swiglu": lambda x, y: x / (1 + torch.exp(-x)) * y,
    "logarithms": lambda x, y: (
        torch.log(y * y + 1) * torch.exp2(x)
        + x.expm1().abs().log1p()
        + torch.log2(3 + torch.tanh(y))
    ),
    "angles": lambda x, y: (
        torch.sin(x) * y.cos()
        + torch.tan(x / 4)
        + torch.asin(y / 9) * torch.acos(x / 9)
        + torch.atan2(x, y)
        + x.atan()
    ),
    "roots": lambda x, y: (
        torch.hypot(x, y) + torch.sqrt(x.square() + 1) ** y + torch.special.erf(x * y) + 2**x
    ),
    "pieces": lambda x, y: (
        torch.where(x > y, x * y, torch.sign(y))
        + torch.max(x, y) ** 2
        + torch.clamp(x, min=-0.5, max=0.5)
        + x % y
        + torch.floor(x) * torch.minimum(x, y)
    ),
}


def dense(metric):
    return lambda x1, x2: torch.stack([torch.stack([metric(u, v) for v in x2]) for u in x1])


@every_device
@pytest.mark.parametrize("name", FORMULAS)
def test_elementwise_derivatives(name, device):
    op, inputs = lf.elementwise(FORMULAS[name]), normal((2, 3), (3,), device=device)
    close(with_gradients(op, inputs), with_gradients(FORMULAS[name], inputs))
    gradcheck(op, inputs)
    gradgradcheck(op, inputs)


@pytest.mark.parametrize("reduce", ["sum", "min", "max", "logsumexp"])
@pytest.mark.parametrize(("axis", "keepdims"), [(None, False), (-1, False), ((0,), True)])
def test_reduction_derivatives(reduce, axis, keepdims):
    formula, inputs = FORMULAS["swiglu"], normal((2, 3), (3,))
    op = partial(lf.reduction(formula, reduce), axis=axis, keepdims=keepdims)
    theirs = getattr(torch, {"min": "amin", "max": "amax"}.get(reduce, reduce))
    want = with_gradients(lambda x, y: theirs(formula(x, y), axis or (0, 1), keepdims), inputs)
    close(with_gradients(op, inputs), want)
    gradcheck(op, inputs)
    gradgradcheck(op, inputs)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
@pytest.mark.parametrize("reduce", ["max", "logsumexp"])
def test_ties_share_a_gradient_and_masked_rows_have_none(reduce, dtype):
    x = torch.tensor([[3e8, 3e8, 0], [0, 0, 0]], dtype=dtype, requires_grad=True)
    lf.reduction(lambda x: torch.where(x > 0, x * 1.1, -torch.inf), reduce)(
        x, axis=1
    ).sum().backward()
    close(x.grad, torch.tensor([[0.55, 0.55, 0], [0, 0, 0]], dtype=dtype))


def test_a_factor_of_0_wins():
    x = torch.tensor([-1.0, 0], requires_grad=True)
    lf.elementwise(lambda x: torch.where(x > 0, torch.sqrt(x), 3 * x))(x).sum().backward()
    assert x.grad.tolist() == [3, 3]
    (x,) = normal((1, 3))
    lf.cdist(x, x.detach(), lambda u, v: torch.sqrt(((u - v) ** 2).sum())).backward()
    assert not x.grad.any()


def test_many_inputs_and_results():
    def formula(*x):
        return *(x[i] * torch.sin(x[i - 1]) for i in range(5)), x[5] > 0

    inputs, op = normal(*[(2,)] * 6), lf.elementwise(formula)
    close(op(*inputs), formula(*inputs))
    gradcheck(lambda *x: op(*x)[:5], inputs)


@needs_private_names
def test_a_fourth_derivative_and_the_transforms():
    op, (x,) = lf.elementwise(lambda x: torch.sin(2 * x)), normal((4,))
    grad, jacfwd = torch.func.grad, torch.func.jacfwd
    close(torch.vmap(grad(jacfwd(jacfwd(grad(op)))))(x), 16 * op(x))
    x1, x2 = normal((2, 3), (3, 3))

    def formula(u, v):
        return torch.exp(-(u - v).square().sum() / 4) * u[0]

    third = (
        jacfwd(torch.func.hessian(lambda a, f=f: f(a, x2).sum()))(x1)
        for f in (partial(lf.cdist, metric=formula), dense(formula))
    )
    close(*third)


def test_captured_tensors_get_gradients():
    def both(x1, x2, weights, scale):
        def metric(u, v):
            return torch.sum(weights * torch.tanh(scale * (u - v)) ** 2) + weights[0] * (u @ v)

        close(lf.cdist(x1, x2, metric), dense(metric)(x1, x2))
        return lf.pdist(x1, metric), lf.elementwise(lambda x: weights - x * scale)(x2)

    inputs = normal((3, 4), (2, 4), (4,), ())
    gradcheck(both, inputs)
    gradgradcheck(both, inputs, fast_mode=True)


MAKERS = {
    "minkowski": (lambda w: lf.metrics.minkowski(3, w.exp()), (3,)),
    "seuclidean": (lambda v: lf.metrics.seuclidean(v.exp()), (3,)),
    "mahalanobis": (
        lambda a: lf.metrics.mahalanobis(a + 9 * torch.eye(3, device=a.device)),
        (3, 3),
    ),
    "periodic": (lambda box: lf.metrics.periodic(box.exp() / 2), (3,)),
    "cube": (lambda side: lf.metrics.periodic(side.exp() / 4, 1.5), ()),
}


@every_device
@pytest.mark.parametrize("name", MAKERS)
def test_parameters_get_gradients(name, device):
    make, shape = MAKERS[name]
    inputs = normal((2, 3, 3), (4, 3), shape, device=device)

    def matrix(x1, x2, values):
        return lt.cdist(x1, x2, make(values)), lt.pdist(x2, make(values))

    def fused(x1, x2, values):
        return lt.knn(x1, x2, 2, make(values))[0], lt.softmin(x1, x2, make(values), bias=x2[:, 0])

    gradcheck(matrix, inputs, fast_mode=True)
    gradgradcheck(matrix, inputs, fast_mode=True)
    gradcheck(fused, inputs, fast_mode=True, check_forward_ad=False)


def test_a_weight_of_0_has_its_true_gradient_and_is_read_once():
    w = torch.tensor([0.0, 1], requires_grad=True)
    distance = lf.cdist(torch.tensor([[3.0, 4]]), torch.zeros(1, 2), lf.metrics.minkowski(w=w))
    w.data += 5
    distance.backward()
    close(w.grad, torch.tensor([9 / 8, 2]))


def test_vmap_over_parameters_and_their_gradients():
    x, w = normal((4, 3, 2), (4, 2), grad=False)

    def loss(w, x):
        return lf.pdist(x, lf.metrics.seuclidean(w.exp())).sum()

    grad = torch.func.grad(loss)
    close(torch.vmap(grad)(w, x), torch.stack(list(map(grad, w, x))))
    close(torch.vmap(grad, (None, 0))(w[0], x), torch.stack([grad(w[0], each) for each in x]))
    op = lf.reduction(FORMULAS["swiglu"], "logsumexp")
    close(torch.vmap(op)(x, w), op(x, w[:, None], axis=(1, 2)))


def test_counting_metrics_take_bools_and_give_no_gradient():
    (x,) = normal((3, 16))
    packed = torch.from_numpy(np.packbits((x > 0).numpy(), -1))
    close(lt.cdist(packed, packed, lf.metrics.jaccard(True)), lt.cdist(x > 0, x > 0, "jaccard"))
    with torch.autograd.forward_ad.dual_level():
        assert not lt.pdist(packed[[0, 0]], lf.metrics.jaccard(True)).any()
    assert not torch.autograd.grad(lt.pdist(x, "hamming").sum(), x)[0].any()


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weights, self.slope = torch.nn.Parameter(normal((3,))[0]), 0.5
        self.activation = lf.elementwise(
            lambda x: torch.where(x > 0, x, self.slope * x) * self.weights
        )
        self.loss = lf.reduction(lambda d: np.sqrt(d + 1), "logsumexp")

    def metric(self, u, v):
        return torch.sum(self.weights.abs() * (u - v) ** 2)

    def forward(self, x1, x2):
        x1 = self.activation(x1)
        learned = lt.metrics.seuclidean(self.weights.exp())
        return self.loss(lt.cdist(x1, x2, self.metric) + lt.cdist(x1, x2, learned), axis=-1)


@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_compiled_as_one_graph(backend):
    torch.compiler.reset()
    model, inputs = Model(), normal((4, 3), (5, 3))
    compiled = torch.compile(model, backend=backend, fullgraph=True)
    for model.slope in 0.5, 0.25:
        got, want = (
            with_gradients(lambda a, b, _, f=f: f(a, b), (*inputs, model.weights))
            for f in (compiled, model)
        )
        close(got, want)


def test_numpy_spellings_that_capture_values_stay_right_when_compiled():
    torch.compiler.reset()
    (x,), scale = normal((3,)), 2.0
    op = lf.elementwise(lambda x: np.exp(x * scale))
    compiled = torch.compile(lambda x: op(x + 1) * 2, backend="aot_eager")
    for scale in 0.5, 3.0:
        close(compiled(x), torch.exp((x + 1) * scale) * 2)


@pytest.mark.sampled
@pytest.mark.parametrize("dtype", [torch.float16, torch.float32, torch.int32])
def test_single_values_keep_their_digits_and_the_dtype_in_any_order(dtype):
    torch.compiler.reset()
    x, op = torch.tensor([1000], dtype=dtype), lf.elementwise(lambda a, b, c: c / a * b)
    want = torch.tensor([0.02], dtype=dtype if dtype.is_floating_point else torch.float64)
    close(op(torch.tensor(1e5, dtype=torch.float64), 2, x), want)
    compiled = torch.compile(lambda x, by: op(by, 2, x), backend="aot_eager", fullgraph=True)
    for times in 1, 2, 4:
        close(op(1e5 * times, 2, x), want / times)
        close(compiled(x, 1e5 * times), want / times)


@pytest.mark.sampled
@pytest.mark.parametrize(
    "value", [0.7, np.float64(0.7), [0.7, 2, 3], np.array([0.7, 2, 3])], ids=repr
)
def test_parameters_that_are_no_tensors_when_compiled(value):
    def call(x):
        periodic = lt.pdist(x, lt.metrics.periodic(value))
        weighted = lt.pdist(x, lambda u, v: ((u - v) * value).sum())
        return periodic, weighted, op(x)

    torch.compiler.reset()
    op, (x,) = lf.elementwise(lambda x: x * value), normal((4, 3))
    close(torch.compile(call, backend="aot_eager")(x), call(x))


activation = torch.tanh


def test_a_global_function_may_change_after_compiling(monkeypatch):
    torch.compiler.reset()
    op, (x,) = lf.elementwise(lambda x: activation(x)), normal((3,))
    compiled = torch.compile(lambda x: op(x), backend="aot_eager")
    for function in torch.tanh, torch.sin:
        monkeypatch.setitem(globals(), "activation", function)
        close(compiled(x), function(x))


def test_a_model_on_the_meta_device():
    x1, x2 = (torch.empty(rows, 3, dtype=torch.float64, device="meta") for rows in (4, 5))
    assert Model().to("meta")(x1, x2).shape == (4,)


def test_an_exported_program_holds_its_formulas():
    model, inputs, saved = Model(), normal((4, 3), (5, 3), grad=False), io.BytesIO()
    torch.export.save(torch.export.export(model, inputs), saved)
    saved.seek(0)
    close(torch.export.load(saved).module()(*inputs), model(*inputs))


def test_tensor_methods_keep_their_meaning():
    x, y = normal((3,), (3,))
    close(
        lf.elementwise(lambda a: y.where(a > 0, other=a) - (y - a) / (y ** a.round()))(x),
        y.where(x > 0, x) - (y - x) / y ** x.round(),
    )
    for formula, message in [
        (lambda a: torch.equal(a, a), "cannot use torch.equal"),
        (torch.sigmoid, r"1 / \(1 \+ exp"),
        (lambda a: torch.add(a, a, alpha=2), "add with alpha"),
        (lambda a: y.detach().add_(a), "cannot use add_"),
    ]:
        with pytest.raises(TypeError, match=message):
            lf.elementwise(formula)(x)


@pytest.mark.parametrize("learns", [True, False])
def test_softmin_reads_each_index_and_each_captured_number(learns):
    x, y, t = torch.zeros(1, 2), torch.tensor([[3.0, 4]]), torch.ones((), requires_grad=learns)
    a, b = torch.tensor(1.0), torch.tensor(10.0)
    for f, want, slope in [
        (lambda u, v: abs(u[0] - v[0]) + abs(u[1] - v[1]), 7, -1),
        (lambda u, v: a * abs(u - v).sum() + b * abs(u - v).max(), 47, -11),
    ]:
        got = torch.func.jvp(
            lambda x, f=f: lf.softmin(x, y, f, temperature=t), (x,), (torch.tensor([[0.0, 1]]),)
        )
        assert [part.item() for part in got] == [want, slope]
