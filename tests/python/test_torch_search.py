"""Searches on tensors: their gradients, and PyTorch's transforms."""

import pickle
from functools import partial

import numpy as np
import pytest
from torch_support import close, every_device, lt, marks, normal, torch

from lanefold._torch import kernel

pytestmark = marks
gradcheck = partial(torch.autograd.gradcheck, check_batched_grad=False)


def finite(found):
    return found.distances.masked_fill(found.indices < 0, 0)


@every_device
@pytest.mark.parametrize("make", [lambda w: None, lambda w: lt.metrics.seuclidean(w.exp())])
def test_gradients(make, device):
    lengths = torch.tensor([[3, 1], [2, 5]], device=device).unbind()
    offsets = torch.tensor([[0, 1, 3], [0, 4, 5]], device=device).unbind()

    def searches(x1, x2, w):
        return (
            lt.radius(x1, x2, 2, metric=make(w), lengths=lengths).distances,
            finite(lt.knn(x1, x2, 3, metric=make(w), lengths=lengths)),
            finite(lt.knn(x1[0], x2[0], 3, metric=make(w), offsets=offsets, max_distance=2.5)),
        )

    gradcheck(searches, normal((2, 3, 2), (2, 5, 2), (2,), device=device), fast_mode=True)


def test_empty_slots_and_padding_have_no_gradient():
    x = torch.tensor([[0.0], [2], [torch.nan]], requires_grad=True)
    lt.knn(x, x, 4, lengths=(2, 2), exclude_self=True).distances.sum().backward()
    assert x.grad.tolist() == [[-2], [2], [0]]


@every_device
@pytest.mark.parametrize("metric", [None, "cosine"])
def test_an_index_gives_its_queries_gradients(metric, device):
    queries, points = normal((4, 3), (300, 3), device=device)
    index = lt.Index(points, metric=metric)
    gradcheck(
        lambda x: (index.knn(x, 2).distances, index.radius(x, 0.4).distances),
        [queries],
        fast_mode=True,
    )
    want = lt.knn(queries, points, 2, metric=metric)
    close(tuple(pickle.loads(pickle.dumps(index)).knn(queries, 2)), tuple(want))
    close(torch.vmap(lambda x: index.knn(x, 2).indices)(queries[:, None]), want.indices[:, None])


@pytest.mark.parametrize("metric", [None, "cosine"])
def test_an_index_keeps_its_structure_under_transforms(metric, monkeypatch):
    queries, points = normal((2, 4, 3), (300, 3))
    index, arguments, used = lt.Index(points, metric=metric), kernel.native_arguments, []

    def watched(*given):
        operands, attributes = arguments(*given)
        used.extend(x for x in operands if x is index._prepared.native)
        return operands, attributes

    monkeypatch.setattr(kernel, "native_arguments", watched)

    def total(x):
        return index.knn(x, 2).distances.sum()

    def beside_a_mode(x):
        with torch.device("cpu"):
            return total(x)

    for function in total, beside_a_mode, torch.vmap(torch.func.grad(total)):
        used.clear()
        function(queries)
        assert len(used) == 1


def test_an_index_of_arrays_serves_tensors_and_bfloat16_pickles():
    (points,) = normal((50, 3), grad=False)
    assert lt.Index(points.numpy()).knn(points, 1).indices.equal(torch.arange(50)[:, None])
    again = pickle.loads(pickle.dumps(lt.Index(points.bfloat16())))
    close(
        tuple(again.knn(points.bfloat16(), 2)),
        tuple(lt.knn(points.bfloat16(), points.bfloat16(), 2)),
    )


@every_device
@pytest.mark.parametrize("metric", [None, "cosine", lambda u, v: abs(u - v).sum()])
def test_count_within(metric, device):
    def counts(x1, x2):
        return lt.count_within(x1, x2, 0.9, metric=metric)

    torch.compiler.reset()
    x1, x2 = normal((2, 7, 3), (2, 40, 3), device=device)
    want = (lt.cdist(x1, x2, metric=metric) <= 0.9).sum(-1)
    assert want.min() < want.max()
    compiled = torch.compile(counts, backend="aot_eager", fullgraph=True)
    for found in counts(x1, x2), torch.vmap(counts)(x1, x2), compiled(x1, x2):
        assert found.equal(want)
        assert not found.requires_grad
    assert lt.Index(x2, metric=metric).count_within(x1, 0.9).equal(want)


def test_compiled_mapped_and_traced():
    def nearest(x, n):
        return finite(lt.knn(x, x, 3, lengths=(n, n), max_distance=1.5, method="tree"))

    torch.compiler.reset()
    (x,), n = normal((2, 6, 2)), torch.tensor([6, 2])
    want, index = nearest(x, n), lt.Index(x[0])
    close(torch.compile(nearest, backend="aot_eager", fullgraph=True)(x, n), want)
    close(torch.vmap(nearest)(x, n), want)
    close(torch.fx.symbolic_trace(nearest)(x, n), want)

    def rows(x):
        return lt.radius(x + 1, x, 2).distances.sum() + index.knn(x, 2).distances.sum()

    close(torch.compile(rows, backend="aot_eager")(x), rows(x))
    close(torch.func.grad(rows)(x), torch.autograd.grad(rows(x), x)[0])
    with pytest.raises(NotImplementedError, match="vmap needs results of one shape"):
        torch.vmap(rows)(x)


def test_the_operators_describe_their_results():
    (x,), starts = normal((2, 3, 2)), torch.arange(7)
    common = x, x, None, None, None, None
    for op, arguments in [
        (torch.ops.lanefold.nearest, (*common, 2.0, True, 5, 1.0, False, 0)),
        (torch.ops.lanefold.radius_starts, (*common, 2.0, True, 0.0, False, 0)),
        (torch.ops.lanefold.radius, (*common, starts, 2.0, True, np.inf, 6, True, 0)),
    ]:
        torch.library.opcheck(op.default, arguments, test_utils=["test_schema", "test_faketensor"])
