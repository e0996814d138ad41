"""What the tests of lanefold.torch share. Importing it skips a module where PyTorch is absent."""

from functools import partial
from math import inf

import pytest
import support

torch = pytest.importorskip("torch")

import lanefold.torch as lt  # noqa: E402

marks = [
    pytest.mark.unmoved,
    pytest.mark.skipif(support.backend == "emulator", reason="the emulator holds no tensors"),
]
needs_card = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a card")
needs_private_names = pytest.mark.skipif("config.getoption('public_torch')")
every_device = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_card)])


def normal(*shapes, device="cpu", dtype=torch.float64, grad=True, seed=0):
    generator = torch.Generator().manual_seed(seed)
    wide = torch.complex128 if dtype.is_complex else torch.float64
    drawn = (torch.randn(shape, dtype=wide, generator=generator) for shape in shapes)
    return tuple(x.to(device, dtype).requires_grad_(grad) for x in drawn)


def plain_cdist(x1, x2, p=2.0, root=True):
    """The oracle: PyTorch's own operators on all the differences."""
    sizes = (x1.unsqueeze(-2) - x2.unsqueeze(-3)).abs()
    if p == inf:
        return sizes.amax(-1)
    return (sizes**p).sum(-1) ** (1 / p if root else 1)


def plain_pdist(x, p=2.0):
    i, j = torch.triu_indices(x.shape[-2], x.shape[-2], 1)
    return ((x[..., i, :] - x[..., j, :]).abs() ** p).sum(-1) ** (1 / p)


def plain_softmin(x1, x2, bias=None, temperature=1.0, **norm):
    logits = (0 if bias is None else bias.unsqueeze(-2)) - plain_cdist(x1, x2, **norm)
    return -temperature * (logits / temperature).logsumexp(-1)


class Case:
    """One call, its twin in PyTorch's own operators, and its inputs."""

    def __init__(self, ours, theirs, *shapes, dtype=torch.float64, **keywords):
        self.ours, self.theirs = partial(ours, **keywords), partial(theirs, **keywords)
        self.shapes, self.dtype = shapes, dtype

    def inputs(self, device="cpu", batch=(), **options):
        shapes = ((*batch, *shape) for shape in self.shapes)
        return normal(*shapes, device=device, dtype=self.dtype, **options)


def _cross(x1, x2, dim=-1):
    return torch.linalg.cross(*torch.broadcast_tensors(x1, x2), dim=dim)


_norm, _complex = torch.linalg.vector_norm, torch.complex128

CASES = {
    **{
        f"cdist-{p}-{'root' if root else 'noroot'}": Case(
            lt.cdist, plain_cdist, (3, 4), (2, 4), p=p, root=root
        )
        for p in (0.5, 1, 1.5, 2, 3, inf)
        for root in (True, False)
    },
    "cdist-broadcast": Case(lt.cdist, plain_cdist, (2, 1, 2, 2), (2, 3, 2), p=2.5),
    "cdist-one-row": Case(lt.cdist, plain_cdist, (1, 2), (2, 1, 2), p=3),
    "cdist-itself": Case(
        lambda x: lt.cdist(x, x, root=False), lambda x: plain_cdist(x, x, root=False), (3, 2)
    ),
    "hypot": Case(lt.hypot, torch.hypot, (2, 1), (3,)),
    "abs": Case(lt.abs, torch.abs, (2, 3)),
    "abs-complex": Case(lt.abs, torch.abs, (4,), dtype=_complex),
    "neg": Case(lt.neg, torch.neg, (2, 3)),
    "neg-complex": Case(lt.neg, torch.neg, (3,), dtype=_complex),
    "cross": Case(lt.cross, _cross, (2, 3), (3,)),
    "cross-complex": Case(lt.cross, _cross, (3, 1), (3, 2), dim=0, dtype=_complex),
    "sum": Case(lt.sum, torch.sum, (2, 3)),
    "sum-axes": Case(lt.sum, torch.sum, (2, 3, 2), dim=(0, -1)),
    "sum-keepdim": Case(lt.sum, torch.sum, (2, 3), dim=1, keepdim=True),
    **{f"norm-{p}": Case(lt.vector_norm, _norm, (2, 3), ord=p, dim=-1) for p in (1, 2, 3, inf)},
    "norm-all": Case(lt.vector_norm, _norm, (2, 3), ord=1.5),
    "norm-axes": Case(lt.vector_norm, _norm, (2, 2, 3), dim=(2, 0), keepdim=True),
    "norm-complex": Case(lt.vector_norm, _norm, (3,), dtype=_complex),
    "pdist": Case(lt.pdist, plain_pdist, (2, 4, 3), p=1.5),
    "knn": Case(
        lambda x1, x2: lt.knn(x1, x2, 2)[0],
        lambda x1, x2: plain_cdist(x1, x2).topk(2, largest=False)[0],
        (2, 3, 2),
        (4, 2),
    ),
    "softmin": Case(lt.softmin, plain_softmin, (3, 2), (2, 4, 2), p=1, temperature=0.5),
    "softmin-bias": Case(
        lambda x1, x2, bias: lt.softmin(x1, x2, root=False, bias=bias),
        partial(plain_softmin, root=False),
        (2, 3, 2),
        (4, 2),
        (4,),
    ),
}
# One case for each set of rules, for the slow tests.
ONE_EACH = ["cdist-broadcast", "hypot", "abs-complex", "neg", "cross", "sum-axes", "norm-axes"]
ONE_EACH += ["pdist", "knn", "softmin-bias"]


def over(names):
    return pytest.mark.parametrize("case", [CASES[name] for name in names], ids=list(names))


def with_gradients(function, inputs):
    result = function(*inputs)
    (weights,) = normal(result.shape, device=result.device, dtype=result.dtype, grad=False, seed=1)
    return result, *torch.autograd.grad(result, inputs, weights)


close = torch.testing.assert_close
