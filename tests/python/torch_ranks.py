"""One of two processes that shard calls with DTensor: `torch_ranks.py RANK STORE_FILE [HIDDEN]`."""

import sys
from contextlib import nullcontext
from datetime import timedelta

import hidden_names
import pytest

RULES = len(sys.argv) < 4
hidden_names.hide(*sys.argv[3:])

# ruff: noqa: E402
import torch
import torch.distributed as dist
from torch_support import CASES, close, lt, normal, plain_cdist

# After lanefold.torch, whose rules must then arrive late.
# isort: split
from torch.distributed.tensor import Replicate, Shard, distribute_tensor, init_device_mesh
from torch.distributed.tensor.debug import CommDebugMode

WHOLE, FIRST, SECOND = Replicate(), Shard(0), Shard(1)


def sharded(inputs, placements):
    return [
        distribute_tensor(x.detach(), mesh, [placement]).requires_grad_(x.requires_grad)
        for x, placement in zip(inputs, placements, strict=True)
    ]


def derivatives(result, inputs, order):
    found, wanted = [result], [x for x in inputs if x.requires_grad]
    for remaining in reversed(range(order)):
        loss = sum(x.sin().sum() for x in found[-len(wanted) :])
        found += torch.autograd.grad(loss, wanted, create_graph=remaining > 0)
    return found


def check(function, inputs, placements, result_placement=None, order=1):
    """With `result_placement`, the call itself must not communicate."""
    shards = sharded(inputs, placements)
    with CommDebugMode() as communication:
        result = function(*shards)
    if RULES and result_placement is not None:
        assert (result.placements, communication.get_total_counts()) == ((result_placement,), 0)
    got = [x.full_tensor() for x in derivatives(result, shards, order)]
    close(got, derivatives(function(*inputs), inputs, order))


def check_all():
    x1, x2, batch, other = normal((5, 3), (4, 3), (3, 5, 3), (3, 2, 3))
    check(lambda a, b: lt.cdist(a, b, 3), (x1, x2), (FIRST, WHOLE), FIRST, order=2 if RULES else 1)
    check(lt.cdist, (x1, x2.detach()), (FIRST, WHOLE), FIRST)
    check(lt.cdist, (x1.detach(), x2), (FIRST, WHOLE), FIRST)
    check(lt.cdist, (x1, x2), (WHOLE, FIRST), SECOND)
    check(lt.cdist, (x1, x2), (WHOLE, WHOLE), WHOLE)
    check(lt.cdist, (x1, x2), (FIRST, FIRST))
    check(lt.cdist, (x1, x2), (SECOND, WHOLE))
    check(lt.cdist, (batch, x2), (FIRST, WHOLE), FIRST)
    check(lt.cdist, (batch, x2[None]), (FIRST, WHOLE), FIRST)
    check(lt.cdist, (batch, other), (FIRST, FIRST), FIRST)
    check(lt.cdist, (batch, x2), (SECOND, WHOLE), SECOND)
    check(lt.cdist, (x1[:1], x2), (FIRST, WHOLE))  # One process has no row.

    check(lambda a, b: lt.knn(a, b, 2)[0], (x1, x2), (FIRST, WHOLE), FIRST)
    check(lambda a: lt.knn(a, a, 2, exclude_self=True)[0], (x1,), (FIRST,))
    check(lt.softmin, (x1, x2), (FIRST, WHOLE), FIRST)
    check(CASES["softmin-bias"].ours, (x1, x2, *normal((4,))), (FIRST, WHOLE, WHOLE), FIRST)
    check(lt.pdist, (batch,), (FIRST,), FIRST)
    check(lt.hypot, (x1, x2[0]), (FIRST, WHOLE), FIRST)
    check(lt.cross, (x1, batch[0]), (SECOND, SECOND))
    for dim in (0, 1, None):
        check(lambda x, dim=dim: lt.sum(lt.neg(x), dim), (x1,), (FIRST,))
        check(lambda x, dim=dim: lt.vector_norm(lt.abs(x), 3, dim), (x1,), (FIRST,))


def check_sharded_columns():
    x1, x2, values, batch = normal((5, 3), (5, 3), (5, 2), (3, 5, 3))
    for own in False, True:
        calls = [
            lambda a, b, own=own: lt.knn(a, b, 4, exclude_self=own)[0],
            lambda a, b, own=own: lt.softmin(a, b, "cosine", bias=b[..., 0], exclude_self=own),
            lambda a, b, own=own: lt.kernel_matmul(a, b, b * b, exclude_self=own),
        ]
        for call in calls:
            check(call, (x1, x2), (WHOLE, FIRST))
            check(call, (x1, batch), (WHOLE, SECOND))
    check(lt.kernel_matmul, (x1, x2, values), (WHOLE, FIRST, WHOLE))
    is_old = torch.__version__ < "2.13"
    with pytest.raises(NotImplementedError, match="create_graph") if is_old else nullcontext():
        check(lt.kernel_matmul, (x1, x2, values), (WHOLE, FIRST, WHOLE), order=2)
    check(lt.softmin, (x1, x2[:1]), (WHOLE, FIRST))  # One process has no column.

    weights = torch.tensor([1, 2, 3], dtype=x1.dtype)
    inputs, placements = (x1, x2, weights), (WHOLE, FIRST, WHOLE)
    check(lambda a, b, w: lt.softmin(a, b, lt.metrics.minkowski(2, w)), inputs, placements, order=0)

    tied = torch.tensor([[0.0], [torch.nan], [1], [1], [0], [torch.inf], [1]]).half()
    found = lt.knn(*sharded((tied, tied), (WHOLE, FIRST)), 7)
    close(
        [x.full_tensor() for x in found], [*lt.knn(tied, tied, 7)], rtol=0, atol=0, equal_nan=True
    )

    queries, points = sharded(normal((2, 3), (1000, 3)), (WHOLE, FIRST))
    with ExchangedValues() as exchanged:
        lt.knn(queries, points, 4)
        lt.softmin(queries, points)
        lt.kernel_matmul(queries, points, points)
    assert exchanged.counts == [2 * 4, 2 * 4, 2, 2 * 3]


class ExchangedValues(CommDebugMode):
    def __init__(self):
        super().__init__()
        self.counts = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        before = self.get_total_counts()
        result = super().__torch_dispatch__(function, types, args, kwargs)
        if self.get_total_counts() > before:
            self.counts.append(args[0].numel())
        return result


def check_backward_stays_local():
    x1, x2 = normal((5, 3), (4, 3))
    # Given a gradient in the result's layout, the backward pass does not communicate either.
    shards = sharded((x1, x2), (FIRST, WHOLE))
    for cdist in (lt.cdist, torch.compile(lt.cdist, fullgraph=True, backend="aot_eager")):
        result = cdist(*shards)
        close(result.full_tensor(), plain_cdist(x1, x2))
        with CommDebugMode() as communication:
            first, second = torch.autograd.grad(result, shards, torch.ones_like(result))
        assert communication.get_total_counts() == 0
        assert (first.placements, second.placements[0].is_partial()) == ((FIRST,), True)


if __name__ == "__main__":
    store = dist.FileStore(sys.argv[2], 2)
    dist.init_process_group(
        "gloo", store=store, rank=int(sys.argv[1]), world_size=2, timeout=timedelta(seconds=60)
    )
    mesh = init_device_mesh("cpu", (2,))
    check_all()
    check_sharded_columns()
    if RULES:
        check_backward_stays_local()
    dist.barrier()
    dist.destroy_process_group()
