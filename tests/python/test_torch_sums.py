"""The keywords of the sums over pairs, through PyTorch's derivatives, transforms and graphs."""

from functools import partial
from math import inf, nan

import pytest
from torch_support import close, marks, normal, torch, with_gradients

import lanefold as lf

pytestmark = marks
func = torch.func
SIZES = [(3, 4), (2, 0), (0, 1), (2, 3)]


def energy(u, v, weight):
    return weight[0] * torch.exp(-((u - v) ** 2).mean())


def reduced(reduce, x, y, weights, **keywords):
    found = lf.pair_reduce(energy, x, (y, weights), reduce, **keywords)
    return found[0] if reduce in ("min", "max") else found


def soft(x, y, weights, **keywords):
    return lf.softmin(x, y, bias=weights[..., 0], **keywords)


SUMS = {
    **{name: partial(reduced, name) for name in ("sum", "max", "logsumexp")},
    "kernel_matmul": lambda *arrays, **keywords: lf.kernel_matmul(*arrays, **keywords)[..., 0],
    "softmin": soft,
    "softmin_cosine": partial(soft, metric="cosine"),
    "softmin_on_slabs": partial(soft, metric=lf.metrics.seuclidean([1.0, 2.0])),
}
every_sum = pytest.mark.parametrize("name", SUMS)


def finite(x):
    return torch.where(x.abs() == inf, 0, x)


def to_second_order(function, inputs):
    """The values, and the gradients of their squares, twice over."""
    found = [function(*inputs)]
    for _ in range(2):
        total = sum((finite(x) ** 2).sum() for x in found[-len(inputs) :])
        found += torch.autograd.grad(total, inputs, create_graph=True, materialize_grads=True)
    return found


def cloud_by_cloud(name, x, y, weights):
    rows, columns = zip(*SIZES, strict=True)
    clouds = zip(x.split(rows), y.split(columns), weights.split(columns), strict=True)
    return torch.cat([SUMS[name](*own) for own in clouds])


@every_sum
@pytest.mark.parametrize("is_packed", [False, True])
def test_clouds_have_the_derivatives_of_separate_calls(name, is_packed):
    counts = torch.tensor(SIZES).T

    def together(x, y, weights):
        if is_packed:
            ends = torch.nn.functional.pad(counts.cumsum(1), (1, 0))
            return SUMS[name](x, y, weights, offsets=tuple(ends))
        padded = [
            torch.nn.utils.rnn.pad_sequence(a.split(own.tolist()), True, nan)
            for a, own in zip((x, y, weights), counts[[0, 1, 1]], strict=True)
        ]
        found = SUMS[name](*padded, lengths=tuple(counts))
        return found[torch.arange(3) < counts[0, :, None]]

    inputs = normal((7, 2), (8, 2), (8, 1))
    close(to_second_order(together, inputs), to_second_order(partial(cloud_by_cloud, name), inputs))
    tangents = tuple(normal((7, 2), (8, 2), (8, 1), seed=1))
    got, want = (
        func.jvp(f, tuple(inputs), tangents)[1] for f in (together, partial(cloud_by_cloud, name))
    )
    close(got, want)


@every_sum
def test_padding_gets_no_gradient(name):
    x, y, weights = inputs = normal((2, 3, 2), (2, 4, 2), (2, 4, 1))
    with torch.no_grad():
        x[0, 1:] = y[1, 2:] = weights[1, 2:] = nan
    found = SUMS[name](*inputs, lengths=([1, 3], [4, 2]))
    grad = torch.where(x[..., 0].isnan(), nan, 1).double()
    for given, of_it in zip(inputs, torch.autograd.grad(found, inputs, grad), strict=True):
        assert (of_it[given.isnan()] == 0).all()
        assert of_it.isfinite().all()


@every_sum
def test_vmap_over_lengths(name):
    x, y, weights = normal((3, 2), (4, 2), (4, 1))
    lengths = torch.tensor([1, 4, 2])

    def slope(length):
        return func.grad(lambda x: SUMS[name](x, y, weights, lengths=(None, length)).sum())(x)

    want = [func.grad(lambda x, n=n: SUMS[name](x, y[:n], weights[:n]).sum())(x) for n in lengths]
    close(func.vmap(slope)(lengths), torch.stack(want))


def test_a_learned_temperature_keeps_the_clouds():
    x, y, t = normal((3, 2), (4, 2), ())
    got = with_gradients(
        lambda *a: lf.softmin(*a[:2], temperature=a[2].exp(), lengths=(None, 2)), (x, y, t)
    )
    close(
        got,
        with_gradients(lambda *a: lf.softmin(a[0], a[1][:2], temperature=a[2].exp()), (x, y, t)),
    )


@pytest.mark.cpu_only
@pytest.mark.parametrize("name", ["sum", "max", "logsumexp", "kernel_matmul", "softmin"])
def test_every_derivative_gets_the_method(name):
    methods = set()

    class Watch(torch.utils._python_dispatch.TorchDispatchMode):
        def __torch_dispatch__(self, op, types, args=(), kwargs=None):
            names = [x.name for x in op._schema.arguments]
            if op.namespace == "lanefold" and "method" in names:
                methods.add(dict(zip(names, args, strict=False)).get("method", 0))
            return op(*args, **kwargs or {})

    with Watch():
        to_second_order(partial(SUMS[name], method="tree"), normal((3, 2), (4, 2), (4, 1)))
    # A winner's derivative is that of one pair.
    assert methods == ({2, 0} if name == "max" else {2})


@pytest.mark.cpu_only
@pytest.mark.parametrize(("name", "features"), [("sum", 100), ("softmin", 96)])
def test_a_derivative_that_is_too_long_for_the_tree_is_not_refused(name, features):
    inputs = normal((3, features), (4, features), (4, 1))
    close(
        to_second_order(partial(SUMS[name], method="tree"), inputs),
        to_second_order(SUMS[name], inputs),
    )


@pytest.mark.cpu_only
@pytest.mark.parametrize("name", ["sum", "kernel_matmul", "softmin", "softmin_cosine"])
def test_graphs_hold_the_keywords(name):
    class Sum(torch.nn.Module):
        def forward(self, x, y, weights, rows, columns):
            return SUMS[name](x, y, weights, offsets=(rows, columns), method="brute")

    arrays = normal((5, 2), (6, 2), (6, 1))
    first, later = [[torch.tensor([0, n, 5]), torch.tensor([0, n, 6])] for n in (1, 3)]
    compiled = torch.compile(Sum(), backend="aot_eager", fullgraph=True)
    for graph in compiled, torch.export.export(Sum(), (*arrays, *first)).module():
        close(
            with_gradients(lambda *a, graph=graph: graph(*a, *later), arrays),
            with_gradients(lambda *a: Sum()(*a, *later), arrays),
        )


def spring(u, v, weight):
    return weight[0] * torch.sqrt(((u - v) ** 2).sum())


def dense_images(x, weights, cell, r, reduce):
    """Each point with all images but its own unshifted one."""
    shifts = torch.cartesian_prod(*[torch.arange(-9.0, 10, dtype=x.dtype)] * 2)
    images = x[:, None] + shifts @ (cell.diag() if cell.dim() == 1 else cell)
    squares = ((x[:, None, None] - images) ** 2).sum(-1)
    is_kept = (squares <= r * r) & (squares > 0)
    terms = weights * torch.where(is_kept, squares, 1).sqrt()
    terms = torch.where(is_kept, terms, 0 if reduce == "sum" else -1e3).flatten(1)
    found = {"sum": terms.sum, "max": terms.amax, "logsumexp": terms.logsumexp}[reduce](1)
    return found if reduce == "sum" else torch.where(found < -900, -inf, found)


def in_cell(x, weights, cell, r, reduce="sum"):
    keywords = {"max_distance": r, "cell": cell, "exclude_self": True}
    found = lf.pair_reduce(spring, x, (x, weights), reduce, **keywords)
    return found[0] if reduce == "max" else found


def crystal(is_box=False):
    cell = torch.tensor([2.1, 2.6] if is_box else [[2.1, 0.3], [4.0, 2.9]], dtype=torch.float64)
    return [*normal((5, 2), (5, 1)), cell.requires_grad_()]


@pytest.mark.parametrize("reduce", ["sum", "max", "logsumexp"])
@pytest.mark.parametrize("r", [0.6, 2.05])
@pytest.mark.parametrize("is_box", [False, True])
def test_the_points_and_the_cell_have_derivatives(reduce, r, is_box):
    inputs, options = crystal(is_box), {"r": r, "reduce": reduce}
    functions = partial(in_cell, **options), partial(dense_images, **options)
    close(*[to_second_order(f, inputs) for f in functions])
    tangents = tuple(normal(*[x.shape for x in inputs], seed=1))
    close(*[func.jvp(f, tuple(inputs), tangents)[1] for f in functions])


def test_a_row_with_no_near_column_has_no_gradient():
    x = torch.tensor([[0.0], [5.0], [5.5]], requires_grad=True)
    values, _ = lf.pair_reduce(lambda u, v: u @ v, x, x, "min", max_distance=1, exclude_self=True)
    assert torch.autograd.grad(values, x, torch.ones(3))[0].tolist() == [[0], [11], [10]]


def test_a_tuple_has_derivatives():
    def both(x, y):
        return lf.pair_reduce(lambda u, v: ((u @ v) ** 2, u * v**2), x, y, max_distance=2)

    torch.autograd.gradgradcheck(both, normal((3, 2), (4, 2)), check_fwd_over_rev=True)


@pytest.mark.cpu_only
def test_a_compiled_graph_has_the_images_of_its_first_cell():
    x, weights, cell = crystal()
    compiled = torch.compile(partial(in_cell, r=2.05), backend="aot_eager", fullgraph=True)
    for own in cell, cell * 1.01:
        inputs = x, weights, own
        close(with_gradients(compiled, inputs), with_gradients(partial(in_cell, r=2.05), inputs))
    assert compiled(x, weights, cell / 3).isnan().all()


@pytest.mark.sampled
@pytest.mark.cpu_only
@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.slow
def test_a_graph_takes_a_list_as_its_cell_and_a_formula_that_captures(dynamic):
    x, _, cell = crystal()
    (scale,), sides = normal(()), cell.tolist()

    def function(x):
        keywords = {"max_distance": 2.05, "cell": sides, "exclude_self": True}
        return lf.pair_reduce(lambda u, v: (scale * (u * v).sum(), v - u), x, x, **keywords)

    compiled = torch.compile(function, backend="aot_eager", fullgraph=True, dynamic=dynamic)
    for own in x, x[:4]:
        close(compiled(own), function(own))


@pytest.mark.cpu_only
@pytest.mark.parametrize("r", [0.4, 2.05])
def test_a_cell_with_unknown_values_gives_the_nearest_image_or_nan(r):
    class Crystal(torch.nn.Module):
        def forward(self, *inputs):
            return in_cell(*inputs, r)

    x, weights, cell = inputs = tuple(crystal())
    want = in_cell(*inputs, r) if r < 1 else torch.full((5,), nan).double()
    close(torch.export.export(Crystal(), inputs).module()(*inputs), want, equal_nan=True)
    close(func.vmap(partial(in_cell, x, weights, r=r))(cell[None])[0], want, equal_nan=True)


@every_sum
def test_derivatives_against_each_cloud(name):
    def apart(x, y, weights):
        return torch.stack([SUMS[name](x, y[own], weights[own]) for own in (slice(1), slice(1, 4))])

    inputs, together = (
        normal((3, 2), (4, 2), (4, 1)),
        partial(SUMS[name], offsets=(None, [0, 1, 4])),
    )
    close(to_second_order(together, inputs), to_second_order(apart, inputs))
    batch = normal((2, 3, 2))[0], *inputs[1:]
    close(torch.vmap(together, (0, None, None))(*batch)[1], apart(batch[0][1], *inputs[1:]))


@pytest.mark.cpu_only
def test_a_graph_sets_rows_against_each_cloud():
    def best(x, y, ends):
        return lf.knn(x, y, 1, offsets=(None, ends)).distances

    inputs = *normal((3, 2), (4, 2)), torch.tensor([0, 1, 4])
    close(torch.compile(best, backend="aot_eager", fullgraph=True)(*inputs), best(*inputs))
