"""PyTorch gives integers the dtype of the floats beside them. That rounds only the result."""

import pytest
from torch_support import close, every_device, lt, marks, torch

import lanefold as lf

pytestmark = marks
narrow = pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32], ids=str)


@every_device
@narrow
@pytest.mark.parametrize("first", [0, 2**24, 2**53 - 300])
def test_a_causal_mask(dtype, first, device):
    def mask(s, i, j):
        return torch.where(j <= i, s, -torch.inf)

    s, j = (
        torch.ones(300, 300, dtype=dtype, device=device),
        torch.arange(300, device=device) + first,
    )
    close(lf.elementwise(mask)(s, j[:, None], j), mask(s, j[:, None], j))
    close(lf.reduction(lambda s, i: torch.where(j == i, s, 0))(s, j[:, None], axis=1), s[0])


@narrow
@pytest.mark.parametrize(("label", "kind"), [(256, torch.int16), (2**24, torch.int32)])
def test_labels_of_pairs(dtype, label, kind):
    x, labels = (
        torch.ones(2, 1, dtype=dtype, requires_grad=True),
        torch.tensor([[label], [label + 1]], dtype=kind),
    )
    got = lf.pair_reduce(lambda u, a, v, b: (u @ v) * (a[0] == b[0]), (x, labels), (x, labels))
    close(got, x[:, 0])
    close(torch.autograd.grad(got.sum(), x)[0], 2 * x)


@narrow
@pytest.mark.parametrize(
    "f",
    [
        lt.cdist,
        lambda x, y: lt.knn(x, y, 1)[0],
        lambda x, y: lt.softmin(x, y),
        lambda x, y: lt.softmin(x, y, temperature=torch.ones((), requires_grad=True)),
        lambda x, y: lf.cdist(x, y, lambda u, v: abs(u - v).sum()),
        lambda x, y: lf.kernel_matmul(x, y, x.new_ones(2), lengthscale=4),
    ],
)
def test_points_and_both_modes_of_derivative(dtype, f):
    edge = int(4 / torch.finfo(dtype).eps)
    x, y = torch.tensor([[edge, 0]], dtype=dtype), torch.tensor([[edge + 1, 1], [edge - 3, 7]])
    for derived in (
        lambda x: f(x, y),
        lambda x: torch.func.jvp(lambda x: f(x, y), (x,), (torch.ones_like(x),))[1],
        torch.func.grad(lambda x: f(x, y).sum()),
    ):
        close(derived(x), derived(x.double()).to(dtype))


def test_a_list_of_integers_beside_a_tensor():
    assert lf.cdist(torch.tensor([[2.0**24]]), [[2**24 + 1]]) == 1


def test_numbers_in_a_compiled_graph():
    op = lf.elementwise(lambda x, t, t0: x * (t - t0) + torch.cos(t0))
    compiled = torch.compile(lambda *args: op(*args), backend="aot_eager", fullgraph=True)
    for t in 1700000060, 1700000061:
        want = t - 1700000000 + torch.tensor([1700000000], dtype=torch.float64).cos()
        close(compiled(torch.ones(1), t, 1700000000), want.float())
