"""lanefold.torch.cluster against dense float64 references, and the new searches on tensors."""

import pytest
from torch_support import every_device, lt, marks, torch

pytestmark = marks
cluster = lt.cluster


def cloud(rows, device, clouds=3, seed=0, is_sorted=False):
    """One cloud number is left out."""
    generator = torch.Generator().manual_seed(seed)
    batch = torch.randint(clouds, (rows,), generator=generator) * 2
    points = torch.rand(rows, 3, generator=generator, dtype=torch.float64)
    return points.to(device), (batch.sort().values if is_sorted else batch).to(device)


def dense_edges(x, y, batch_x, batch_y, k, r=torch.inf, loop=True, cosine=False):
    if cosine:
        x, y = (torch.nn.functional.normalize(v) for v in (x, y))
    apart = (y[:, None] - x).norm(dim=-1).masked_fill(batch_y[:, None] != batch_x, torch.inf)
    if not loop:
        apart.fill_diagonal_(torch.inf)
    distances, order = apart.sort(stable=True)
    rows, places = (distances[:, :k] < r).nonzero().T
    return torch.stack([rows, order[rows, places]])


@every_device
@pytest.mark.parametrize("is_sorted", [True, False])
@pytest.mark.parametrize("k", [0, 3, 70, 10**12])
def test_edges_stay_in_their_clouds_and_keep_the_nearest(device, is_sorted, k):
    (x, bx), (y, by) = cloud(250, device, 3, 0, is_sorted), cloud(40, device, 4, 1, is_sorted)
    for cosine in (False, True):
        expected = dense_edges(x, y, bx, by, k, cosine=cosine)
        assert cluster.knn(x, y, k, bx, by, cosine).equal(expected)
    assert cluster.knn_graph(x, k, bx).equal(dense_edges(x, x, bx, bx, k, loop=False).flip(0))
    for r in (0.3, 1.2):
        assert cluster.radius(x, y, r, bx, by, k).equal(dense_edges(x, y, bx, by, k, r))
        for loop in (False, True):
            found = cluster.radius_graph(x, r, bx, loop, k, "target_to_source")
            assert found.equal(dense_edges(x, x, bx, bx, k, r, loop))


@every_device
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.int64])
def test_a_pair_at_exactly_r_is_left_out(device, dtype):
    x = torch.tensor([0, 1, 3, 3], dtype=dtype, device=device)
    assert cluster.radius_graph(x, 2).tolist() == [[1, 0, 3, 2], [0, 1, 2, 3]]
    assert cluster.radius_graph(x, 0).shape == cluster.knn(x[:0], x, 2).shape == (2, 0)
    assert cluster.radius(x, x[:0], 1, max_num_neighbors=99).shape == (2, 0)


@every_device
def test_nearest(device):
    (x, bx), (y, by) = cloud(50, device), cloud(20, device, seed=1)
    assert cluster.nearest(x, y, bx, by).equal(dense_edges(y, x, by, bx, 1)[1])
    assert cluster.nearest(x, y).equal(torch.cdist(x, y).argmin(1))
    with pytest.raises(ValueError, match="some cloud of x has no point in y"):
        cluster.nearest(x, y, bx + 1, by)


@every_device
@pytest.mark.parametrize("is_sorted", [True, False])
def test_fps(device, is_sorted):
    x, batch = cloud(90, device, is_sorted=is_sorted)
    expected = []
    for number in batch.unique():
        (rows,) = (batch == number).nonzero().T
        chosen = [0]
        while len(chosen) < len(rows) / 4:
            chosen.append(int(torch.cdist(x[rows], x[rows[chosen]]).amin(1).argmax()))
        expected += rows[chosen].tolist()
    for ratio in (0.25, torch.full((7,), 0.25)):
        assert cluster.fps(x, batch, ratio, False, 7).tolist() == expected
    drawn = []
    for seed in (0, 0, 1):
        torch.manual_seed(seed)
        drawn.append(cluster.fps(x, ptr=[0, 30, 30, 90]))
    assert drawn[0].equal(drawn[1]) and not drawn[0].equal(drawn[2])
    assert (drawn[0] < 30).tolist() == [True] * 15 + [False] * 30


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x, b: cluster.knn(x, x, 1, b), "both batch_x and batch_y"),
        (lambda x, b: cluster.knn_graph(x, 1, b[1:]), "an integer for each of its 9 rows"),
        (lambda x, b: cluster.knn_graph(x, 1, b - 1), "must be 0 or more"),
        (lambda x, b: cluster.knn_graph(x, 1, flow="up"), "flow must be"),
        (lambda x, b: cluster.radius_graph(x, -1), "must be 0 or more"),
        (lambda x, b: cluster.fps(x, ratio=1.5), "ratio must be from 0 to 1"),
    ],
)
def test_errors(call, message):
    with pytest.raises(ValueError, match=message):
        call(*cloud(9, "cpu"))


def largest_message(messages, targets, count):
    places = targets[:, None].expand_as(messages)
    zeros = messages.new_zeros(count, messages.shape[1])
    return zeros.scatter_reduce(0, places, messages, "amax", include_self=False)


def set_abstraction(layer, x, batch, search):
    """A step of PointNet++."""
    centres = cluster.fps(x, batch, 0.25, random_start=False)
    targets, sources = search(x, x[centres], batch, batch[centres], 8, 0.4)
    return largest_message(layer(x[sources] - x[centres][targets]), targets, len(centres))


def edge_convolution(layer, x, batch, search):
    """A step of DGCNN, whose second graph is among learned features."""
    for _ in range(2):
        targets, sources = search(x, x, batch, batch, 5, torch.inf)
        x = largest_message(layer(x[sources] - x[targets]) + x[targets], targets, len(x))
    return x


@every_device
@pytest.mark.parametrize("network", [set_abstraction, edge_convolution])
def test_a_network_takes_the_step_that_dense_edges_give(device, network):
    def search(x, y, batch_x, batch_y, k, r):
        if r == torch.inf:
            return cluster.knn_graph(x, k, batch_x, loop=True).flip(0)
        return cluster.radius(x, y, r, batch_x, batch_y, k)

    torch.manual_seed(0)
    x, batch = cloud(200, device, is_sorted=True)
    layer = torch.nn.Sequential(torch.nn.Linear(3, 3), torch.nn.Tanh()).to(x)
    weights = [x.requires_grad_(), *layer.parameters()]
    losses = [network(layer, x, batch, edges).square().mean() for edges in (search, dense_edges)]
    torch.testing.assert_close(*[torch.autograd.grad(loss, weights) for loss in losses])


@every_device
def test_samples_in_graphs_and_under_vmap(device):
    x = cloud(60, device)[0].requires_grad_()
    offsets = torch.tensor([0, 30, 60], device=device)

    def sampled(x):
        padded = lt.farthest_points(x.view(2, 30, 3), 4, metric="cosine", start=1)
        packed = lt.farthest_points(x, 4, offsets=offsets)
        return x[packed.indices].sum(), *padded, *packed

    expected = sampled(x)
    assert not expected[1].requires_grad
    compiled = torch.compile(sampled, backend="aot_eager", fullgraph=True)
    torch.testing.assert_close(compiled(x), expected)
    mapped = torch.vmap(lambda x: lt.farthest_points(x, 4).indices)(x.view(2, 30, 3))
    assert (mapped + offsets[:2, None]).flatten().equal(expected[4])


@every_device
def test_radii_on_tensors(device):
    x = cloud(30, device)[0]
    radii = torch.linspace(0.1, 0.6, 30, device=device)
    counts = (torch.cdist(x, x) <= radii[:, None]).sum(1)
    for count in (
        lt.count_within,
        torch.compile(lt.count_within, backend="aot_eager", fullgraph=True),
    ):
        assert count(x, x, radii).equal(counts)
    for metric in (None, lt.metrics.periodic(1.0)):
        assert torch.autograd.gradcheck(
            lambda a, b, metric=metric: lt.radius(a, b, radii, metric=metric).distances,
            (x.clone().requires_grad_(), (x + 0.01).requires_grad_()),
            fast_mode=True,
        )
    assert lt.radius(x, x, radii).tocsr().indptr[1:].tolist() == counts.cumsum(0).tolist()
    with torch.autocast(torch.device(device).type, torch.bfloat16):
        rounded = x.bfloat16()
        found = lt.count_within(rounded, rounded, radii)
    assert found.equal(lt.count_within(rounded.float(), rounded.float(), radii))
