"""Derivatives of every order, in both modes, of the reductions over pairs."""

from functools import partial
from math import inf

import numpy as np
import pytest
from kernel_oracles import KERNELS, entries
from metric_records import METRICS, metric_of, points
from torch_support import (
    close,
    every_device,
    lt,
    marks,
    normal,
    plain_cdist,
    plain_pdist,
    plain_softmin,
    torch,
    with_gradients,
)

import lanefold as lf

pytestmark = marks
func = torch.func
every_reducer = pytest.mark.parametrize("reduce", ["sum", "min", "max", "logsumexp"])
# The second is too long to unroll.
short_and_long = pytest.mark.parametrize("features", [2, 170])


def check_to_second_order(function, inputs):
    torch.autograd.gradcheck(function, inputs, check_forward_ad=True, fast_mode=True)
    torch.autograd.gradgradcheck(function, inputs, check_fwd_over_rev=True, fast_mode=True)


def derivatives(function, inputs, order):
    """The gradients of random combinations of the last ones."""
    values, found = [function(*inputs)], []
    for seed in range(order):
        weights = normal(*(x.shape for x in values), grad=False, seed=seed)
        total = sum((x * w).sum() for x, w in zip(values, weights, strict=True))
        values = torch.autograd.grad(total, inputs, create_graph=True, materialize_grads=True)
        found.append(values)
    return found


def energy(u, charge, v, other):
    return torch.sin(charge[..., 0] * other[..., 0]) / torch.sqrt(
        ((u - v) ** 2).mean(-1) + u[..., -1] ** 2
    )


def ours(reduce, x, q, y, r, **keywords):
    result = lt.pair_reduce(energy, (x, q), (y, r), reduce, **keywords)
    return result[0] if reduce in ("min", "max") else result


def dense(reduce, x, q, y, r):
    terms = energy(x.unsqueeze(-2), q.unsqueeze(-2), y.unsqueeze(-3), r.unsqueeze(-3))
    return getattr(terms, {"min": "amin", "max": "amax"}.get(reduce, reduce))(-1)


@pytest.mark.sampled
@every_device
@every_reducer
@short_and_long
def test_pair_reduce(device, reduce, features):
    inputs = normal((2, 3, features), (3, 1), (3, features), (2, 1, 3, 1), device=device)
    close(*(with_gradients(partial(f, reduce), inputs) for f in (ours, dense)))
    check_to_second_order(partial(ours, reduce, exclude_self=True), inputs)


@short_and_long
def test_vectors_slices_and_captured_tensors(features):
    def call(x, y, weights, scale):
        return lt.pair_reduce(
            lambda u, v: torch.tanh(weights * u - v)[::-1][:2] * scale * v[0], x, y
        )

    check_to_second_order(call, normal((3, features), (4, features), (features,), ()))


@every_reducer
@pytest.mark.parametrize(("columns", "exclude_self"), [(0, False), (1, True)])
def test_no_columns_give_no_gradient(reduce, columns, exclude_self):
    inputs = normal((1, 2), (1, 1), (columns, 2), (columns, 1))
    _, *gradients = with_gradients(partial(ours, reduce, exclude_self=exclude_self), inputs)
    assert not any(x.any() for x in gradients)


@every_reducer
def test_a_row_left_out_of_the_loss_reaches_nothing(reduce):
    x, *others = normal((3, 2), (3, 1), (4, 2), (4, 1))
    want = torch.autograd.grad(ours(reduce, x, *others)[:2].sum(), others)
    x = x.detach().index_fill(0, torch.tensor([2]), torch.nan)
    close(torch.autograd.grad(ours(reduce, x, *others)[:2].sum(), others), want)


@every_reducer
def test_16_bit_gradients_are_rounded_once(reduce):
    inputs = normal((3, 2), (3, 1), (40, 2), (40, 1), dtype=torch.bfloat16)
    got = torch.autograd.grad(ours(reduce, *inputs).sum(), inputs)
    close(got, torch.autograd.grad(dense(reduce, *(x.double() for x in inputs)).sum(), inputs))


def dense_kernel(x1, x2, values, lengthscale, kernel):
    squares = (((x1.unsqueeze(-2) - x2.unsqueeze(-3)) / lengthscale) ** 2).sum(-1)
    return entries(kernel, squares, torch)[0] @ values


def our_kernel(x1, x2, values, lengthscale, kernel, **keywords):
    return lt.kernel_matmul(x1, x2, values, kernel, lengthscale=lengthscale, **keywords)


@pytest.mark.sampled
@every_device
@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(
    ("features", "scales", "values"),
    [(3, (), (4,)), (3, (3,), (2, 4, 2)), (170, (), (4, 2)), (170, (170,), (4,))],
)
def test_kernel_matmul(device, kernel, features, scales, values):
    *inputs, scale = normal((3, features), (4, features), values, scales, device=device)
    inputs.append((scale.detach().abs() + features**0.5).requires_grad_())
    close(*(with_gradients(partial(f, kernel=kernel), inputs) for f in (our_kernel, dense_kernel)))
    check_to_second_order(partial(our_kernel, kernel=kernel), inputs)


@pytest.mark.parametrize(
    ("kernel", "second"),
    [("gaussian", -1), ("exponential", 0), ("matern32", -3), ("matern52", -5 / 3)],
)
@pytest.mark.parametrize("outer", [func.jacfwd, func.jacrev])
@pytest.mark.parametrize("inner", [func.jacfwd, func.jacrev])
def test_kernels_at_equal_points(kernel, second, outer, inner):
    one = torch.ones(1, 1, dtype=torch.float64)
    entry = partial(lt.kernel_matmul, x2=one, values=one, kernel=kernel)
    assert inner(entry)(one).item() == 0
    assert outer(inner(entry))(one).item() == pytest.approx(second)


def test_the_slope_of_a_smooth_kernel_keeps_its_digits_near_zero():
    x = torch.tensor([[1e-6]], requires_grad=True)
    for kernel, second in ("matern32", -3), ("matern52", -5 / 3):
        (slope,) = torch.autograd.grad(lt.kernel_matmul(x, [[0.0]], [1.0], kernel).sum(), x)
        assert slope.item() == pytest.approx(second * 1e-6, rel=1e-5)


WITH_ITSELF = {
    **{kernel: lambda x, k=kernel: lt.kernel_matmul(x, x, x, k) for kernel in KERNELS},
    "pair_reduce": lambda x: lt.pair_reduce(
        lambda u, v: 1 / (u - v).norm(), x, x, exclude_self=True
    ),
    "softmin": lambda x: lt.softmin(x, x),
    "softmin-others": lambda x: lt.softmin(x, x, 1.5, exclude_self=True),
    "knn": lambda x: lt.knn(x, x, 2)[0],
    "knn-padded": lambda x: lt.knn(x, x, 6, 3, max_distance=1.5)[0].nan_to_num(posinf=0),
    "radius": lambda x: lt.radius(x.expand(2, -1, -1), x, 1.5)[0],
    "cdist": lambda x: lt.cdist(x, x),
    "pdist": lambda x: lt.pdist(torch.cat([x, x[:1]])),
}


@pytest.mark.sampled
@pytest.mark.parametrize("name", WITH_ITSELF)
def test_coincident_points(name):
    check_to_second_order(WITH_ITSELF[name], normal((4, 2)))


def learned(function, x1, x2, bias, temperature, **keywords):
    return function(x1, x2, bias=bias, temperature=temperature.exp(), **keywords)


PAIRS = (3, 2), (4, 2)
HIGH_ORDER = {
    **{
        f"cdist-{p}-{root}": (
            partial(lt.cdist, p=p, root=root),
            partial(plain_cdist, p=p, root=root),
            PAIRS,
        )
        for p, root in [(0.5, True), (1.5, False), (2, True), (4, False)]
    },
    "pdist": (partial(lt.pdist, p=3), partial(plain_pdist, p=3), PAIRS[1:]),
    "knn": (lambda *x: lt.knn(*x, 2)[0], lambda *x: plain_cdist(*x).sort()[0][:, :2], PAIRS),
    "softmin": (lt.softmin, plain_softmin, PAIRS),
    "softmin-learned": (
        partial(learned, lt.softmin, root=False),
        partial(learned, plain_softmin, root=False),
        (*PAIRS, (4,), ()),
    ),
    "logsumexp": (
        partial(ours, "logsumexp"),
        partial(dense, "logsumexp"),
        ((3, 2), (3, 1), (4, 2), (4, 1)),
    ),
    "kernel": (
        partial(our_kernel, lengthscale=0.7, kernel="matern52"),
        partial(dense_kernel, lengthscale=0.7, kernel="matern52"),
        (*PAIRS, (4,)),
    ),
}


@pytest.mark.sampled
@pytest.mark.parametrize("name", HIGH_ORDER)
def test_four_orders_in_reverse_and_three_forward(name):
    *functions, shapes = HIGH_ORDER[name]
    inputs = normal(*shapes)
    close(*(derivatives(function, inputs, 4) for function in functions))

    def along(function, seed):
        directions = normal(*shapes, grad=False, seed=seed)
        return lambda *x: func.jvp(function, x, directions)[1]

    close(*(along(along(along(function, 1), 2), 3)(*inputs) for function in functions))


@pytest.mark.parametrize("p", [0, 1, inf])
def test_piecewise_linear_norms_agree_in_both_modes_at_ties(p):
    x = torch.tensor([[0.0, 0], [1, 1], [0, 2], [0, 0]], dtype=torch.float64)
    for function in partial(lt.pdist, p=p), lambda x: lt.softmin(x, x + 1, p):
        close(func.jacfwd(function)(x), func.jacrev(function)(x))


@pytest.mark.sampled
# Finite differences of that one's large distances are noise.
@pytest.mark.parametrize("name", [name for name in METRICS if name != "weighted 0.1"])
def test_every_metric_in_softmin_and_knn(name):
    rng, metric = np.random.default_rng(0), metric_of(name)
    x1, x2 = (torch.from_numpy(points(rng, name, (4,))) for _ in range(2))
    bias, temperature = normal((4,), ())
    soft = partial(learned, lt.softmin, metric=metric, exclude_self=True)
    want = lt.softmin(
        x1, x2, metric, bias=bias, temperature=temperature.exp().item(), exclude_self=True
    )
    close(soft(x1, x2, bias, temperature), want)
    if METRICS[name].counts:
        check_to_second_order(partial(soft, x1, x2), (bias, temperature))
        return
    inputs = x1.requires_grad_(), x2.requires_grad_()
    check_to_second_order(soft, (*inputs, bias, temperature))
    check_to_second_order(partial(lt.softmin, metric=metric), inputs)
    check_to_second_order(lambda *x: lt.knn(*x, 2, metric)[0], inputs)


def test_the_parameters_of_a_metric_have_second_derivatives():
    for made in lf.metrics.seuclidean, lambda w: lambda u, v: torch.sum(w * (u - v) ** 2):
        for call in lt.softmin, lambda x1, x2, metric: lt.knn(x1, x2, 2, metric)[0]:
            check_to_second_order(
                lambda x1, x2, w, call=call, made=made: call(x1, x2, made(w.exp())),
                normal(*PAIRS, (2,)),
            )


@pytest.mark.parametrize("metric", [None, lf.metrics.seuclidean([1.0, 1.0])])
def test_a_learned_temperature_with_masks_and_a_large_bias(metric):
    x1 = torch.zeros(1, 2)
    x2 = torch.tensor([[1.0, 0], [0, 2], [torch.nan, inf]])
    bias = torch.tensor([[1e8, 1e8, -inf], [-inf] * 3], requires_grad=True)
    temperature = torch.tensor(1.0, requires_grad=True)
    result = lt.softmin(x1.expand(2, 1, 2), x2, metric=metric, temperature=temperature, bias=bias)
    assert result.flatten().tolist() == [-1e8, inf]
    of_bias, of_temperature = torch.autograd.grad(result.sum(), (bias, temperature))
    weights = torch.tensor([-1.0, -2]).softmax(0)
    close(of_bias, torch.tensor([[*-weights, 0], [0, 0, 0]]))
    close(of_temperature, (weights * weights.log()).sum())


def test_a_learned_temperature_is_checked_and_read_once():
    x1, x2 = torch.zeros(1, 1, requires_grad=True), torch.tensor([[1.0], [-2]])
    for bad, message in (0.0, "finite and above 0"), ([1.0, 2], "one number"):
        with pytest.raises(ValueError, match=f"^softmin: temperature must be {message}"):
            lt.softmin(x1, x2, temperature=torch.tensor(bad, requires_grad=True))
    temperature = torch.tensor(1.0, requires_grad=True)
    result = lt.softmin(x1, x2, temperature=temperature)
    temperature.detach().fill_(100)
    assert torch.autograd.grad(result, x1)[0].item() == pytest.approx(-0.4621, abs=1e-4)


@pytest.mark.parametrize("keywords", [{}, {"p": 3, "root": False}, {"metric": "l1"}], ids=str)
def test_a_learned_temperature_in_a_graph_of_any_size(keywords):
    function, inputs = partial(learned, lt.softmin, **keywords), normal(*PAIRS, (4,), ())
    torch.compiler.reset()
    compiled = torch.compile(function, backend="aot_eager", fullgraph=True, dynamic=True)
    close(with_gradients(compiled, inputs), with_gradients(function, inputs))


def test_the_gradient_of_a_least_term_in_a_graph_of_any_size():
    function, inputs = partial(ours, "min"), normal((3, 2), (3, 1), (4, 2), (4, 1))
    torch.compiler.reset()
    compiled = torch.compile(function, backend="aot_eager", fullgraph=True, dynamic=True)
    close(with_gradients(compiled, inputs), with_gradients(function, inputs))


def test_vmap_over_the_temperature():
    (x1, x2), temperatures = normal(*PAIRS), torch.tensor([0.1, 2], dtype=torch.float64)
    found = torch.vmap(lambda t: lt.softmin(x1, x2, temperature=t))(temperatures)
    close(found, torch.stack([plain_softmin(x1, x2, temperature=t) for t in temperatures]))


@pytest.mark.parametrize("metric", [None, lf.metrics.minkowski(2, [1.0, 1, 1], root=False)])
def test_a_cold_softmin_has_the_hessian_of_its_winner(metric):
    x1, x2, v = (x.detach().float() for x in normal((20, 3), (30, 3), (20, 3)))
    keywords = {"metric": metric} if metric else {"root": False}
    for temperature in (1e-6, torch.tensor(1e-6)):
        cold = partial(lt.softmin, temperature=temperature, **keywords)
        gradient = func.grad(lambda x, cold=cold: cold(x, 100 * x2).sum())
        close(func.jvp(gradient, (100 * x1,), (v,))[1], 2 * v)
        close(func.vjp(gradient, 100 * x1)[1](v)[0], 2 * v)


def captures(x, q, y, r):
    rate = q.sum()
    return lt.pair_reduce(lambda u, v, w: torch.exp(-((u - v) ** 2).sum() * rate) * w, x, (y, r))


EVERYWHERE = {
    **{reduce: partial(ours, reduce) for reduce in ("sum", "max", "logsumexp")},
    "captures": captures,
    "kernel": lambda x, q, y, r: lt.kernel_matmul(x, y, r, "matern32", lengthscale=q.exp().sum()),
    "softmin": lambda x, q, y, r: lt.softmin(x, y, bias=r[:, 0], temperature=q.exp().sum()),
}


@pytest.mark.parametrize("name", EVERYWHERE)
def test_under_vmap_in_a_graph_and_on_the_meta_device(name):
    function, shapes = EVERYWHERE[name], ((3, 2), (3, 1), (4, 2), (4, 1))
    inputs, batch = normal(*shapes), normal(*((2, *shape) for shape in shapes))
    each = func.grad(lambda *x: function(*x).sum(), (0, 1, 2, 3))
    close([x[1] for x in torch.vmap(each)(*batch)], each(*(x[1] for x in batch)))
    want = with_gradients(function, inputs)
    meta = with_gradients(function, normal(*shapes, device="meta"))
    assert [x.shape for x in meta] == [x.shape for x in want]
    torch.compiler.reset()
    close(
        with_gradients(torch.compile(function, backend="aot_eager", fullgraph=True), inputs), want
    )


def test_an_exported_program_holds_its_formula():
    class Model(torch.nn.Module):
        def forward(self, *inputs):
            return ours("logsumexp", *inputs) + lt.kernel_matmul(inputs[0], *inputs[2:])[:, 0]

    inputs = normal((3, 2), (3, 1), (4, 2), (4, 1), grad=False)
    close(torch.export.export(Model(), inputs).module()(*inputs), Model()(*inputs))


@pytest.mark.parametrize("name", ["sum", "logsumexp", "kernel", "softmin"])
def test_no_derivative_holds_the_matrix(name):
    count = 1500
    inputs = normal((count, 2), (count, 1), (count, 2), (count, 1))
    with torch.profiler.profile(profile_memory=True) as profile:
        derivatives(EVERYWHERE[name], inputs, 2)
    assert 0 < max(event.self_cpu_memory_usage for event in profile.events()) < count * count


def recorded_bytes(function):
    """The largest allocation, and all that autograd saves."""
    saved = {}

    def pack(x):
        saved[x.untyped_storage().data_ptr()] = x.untyped_storage().nbytes()
        return x

    with (
        torch.profiler.profile(profile_memory=True) as profile,
        torch.autograd.graph.saved_tensors_hooks(pack, lambda x: x),
    ):
        function()
    return max(event.self_cpu_memory_usage for event in profile.events()), sum(saved.values())


@pytest.mark.sampled
@pytest.mark.parametrize("name", ["haversine", "jaccard", "mahalanobis", "periodic", "weighted 3"])
def test_no_derivative_of_softmin_holds_the_matrix(name):
    """A formula over pairs cannot call these metrics, so they run on slabs."""
    count, rng = 2000, np.random.default_rng(0)
    x1, x2 = (torch.from_numpy(points(rng, name, (count,))).float() for _ in range(2))
    inputs = x1.requires_grad_(), *normal((count,), (), dtype=torch.float32)

    def soft(x1, bias, temperature):
        return learned(lt.softmin, x1, x2, bias, temperature, metric=metric_of(name))

    largest, saved = recorded_bytes(lambda: derivatives(soft, inputs, 2))
    assert 0 < largest < count * count * 2  # That is half of the matrix.
    assert 0 < saved < count * count


@pytest.mark.parametrize("exclude_self", [False, True])
def test_softmin_on_several_slabs(exclude_self, monkeypatch):
    def ours(x1, x2, bias, temperature, w):
        metric = lf.metrics.minkowski(3, w.exp())
        return learned(
            lt.softmin, x1, x2, bias, temperature, metric=metric, exclude_self=exclude_self
        )

    def theirs(x1, x2, bias, temperature, w):
        costs = plain_cdist(x1 * (w / 3).exp(), x2 * (w / 3).exp(), 3) - bias
        costs = costs + 1e4 * exclude_self * torch.eye(5)
        return -temperature.exp() * (-costs / temperature.exp()).logsumexp(-1)

    monkeypatch.setattr("lanefold._derivatives.softmin._SLAB", 20)
    shapes = (2, 5, 2), (5, 2), (5,), (), (2,)
    inputs, batch = normal(*shapes), normal(*((2, *shape) for shape in shapes))
    close(*(derivatives(f, inputs, 3) for f in (ours, theirs)))
    slopes = [func.grad(lambda *x, f=f: f(*x).sum(), (0, 1, 2, 3, 4)) for f in (ours, theirs)]
    close(*(torch.vmap(lambda *x, f=f: func.jvp(f, x, x))(*batch) for f in slopes))
    torch.compiler.reset()
    compiled = torch.compile(ours, backend="aot_eager", fullgraph=True)
    close(with_gradients(compiled, inputs), with_gradients(theirs, inputs))


def test_a_learned_temperature_beside_packed_bits():
    bits, (temperature,) = torch.tensor([[255], [3], [0]], dtype=torch.uint8), normal(())
    soft = partial(lt.softmin, bits, bits, lf.metrics.hamming(packed=True))
    close(soft(temperature=temperature.exp()), soft(temperature=temperature.exp().item()))
    check_to_second_order(lambda t: soft(temperature=t.exp()), (temperature,))
