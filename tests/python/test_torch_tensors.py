"""Tensors as people hold them, and the arguments of PyTorch's own functions."""

from math import inf

import numpy as np
import pytest
from torch_support import close, every_device, lt, marks, normal, torch, with_gradients

import lanefold as lf

pytestmark = [*marks, pytest.mark.filterwarnings("ignore:ComplexHalf support is experimental")]
FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]


@every_device
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_every_float_dtype_trains(dtype, device):
    inputs = normal((4, 3), (4, 3), device=device, dtype=dtype)
    for function in (
        lt.cdist,
        lt.hypot,
        lt.cross,
        lt.softmin,
        lambda a, b: lt.knn(a, b, 2)[0],
        lambda a, b: lt.vector_norm(lt.abs(a), inf, 0) + lt.sum(lt.neg(b), 0),
        lambda a, b: lt.pdist(torch.cat([a, b])),
    ):
        wide = [x.detach().double().requires_grad_() for x in inputs]
        want = [x.to(dtype) for x in with_gradients(function, wide)]
        bound = 16 * torch.finfo(dtype).eps
        close(with_gradients(function, inputs), want, rtol=bound, atol=bound)


@every_device
def test_complex32(device):
    parts = torch.tensor([[3, -4], [0, 0]], dtype=torch.float16, device=device, requires_grad=True)
    size = lt.abs(lt.neg(torch.view_as_complex(parts)))
    assert (size.dtype, size.tolist()) == (torch.float16, [5, 0])
    close(torch.autograd.grad(size.sum(), parts)[0], parts.detach() / 5)


@every_device
def test_lazy_conjugates_and_negatives(device):
    z, w = normal((4, 3), (4, 3), device=device, dtype=torch.complex128)
    assert z.conj().imag.is_neg()
    for ours, theirs in [
        (lambda a, b: lt.cross(a.conj(), b), lambda a, b: torch.linalg.cross(a.conj(), b)),
        (lambda a, b: lt.neg(a.conj()) * lt.abs(b.conj()), lambda a, b: -a.conj() * b.abs()),
        (lambda a, b: lf.cdist(a.conj().imag, b.real), lambda a, b: torch.cdist(-a.imag, b.real)),
    ]:
        close(with_gradients(ours, (z, w)), with_gradients(theirs, (z, w)))


def test_inputs_are_not_copied():
    (x,) = normal((300, 200), grad=False)
    with torch.profiler.profile() as profile:
        lt.cdist(x.T[::2], x.T[:1].expand(5, -1))
    assert not {"aten::copy_", "aten::clone"} & {event.name for event in profile.events()}


@every_device
@pytest.mark.parametrize("dtype", [torch.bool, torch.uint8, torch.int16, torch.cfloat], ids=str)
def test_sum_gives_pytorchs_dtype(dtype, device):
    x = torch.arange(200, device=device).view(2, 100).to(dtype)
    close(lt.sum(x, 1), torch.sum(x, 1))


@pytest.mark.parametrize("shape", [(), (2, 3)], ids=str)
@pytest.mark.parametrize("dim", [None, 0, -1, (), [0], np.int64(0)], ids=repr)
@pytest.mark.parametrize("keepdim", [False, True])
def test_pytorchs_spellings_of_a_reduction(shape, dim, keepdim):
    inputs = normal(shape, dtype=torch.float32)
    keywords = {"dim": dim, "keepdim": keepdim, "dtype": torch.float64}
    for pair in (lt.sum, torch.sum), (lt.vector_norm, torch.linalg.vector_norm):
        close(*(with_gradients(lambda x, f=f: f(x, **keywords), inputs) for f in pair))


def test_every_compute_mode_is_exact():
    x1, x2 = torch.full((30, 1), 700001.0), torch.full((30, 1), 700064.0)
    for mode in ("use_mm_for_euclid_dist", "donot_use_mm_for_euclid_dist"):
        assert (lt.cdist(x1=x1, x2=x2, p=2, compute_mode=mode) == 63).all()
    with pytest.raises(ValueError, match=r"^cdist: compute_mode"):
        lt.cdist(x1, x2, compute_mode="fast")


@every_device
@pytest.mark.parametrize("dtype", FLOATS[:2], ids=str)
def test_autocast(dtype, device):
    x1, x2, weight = normal((4, 3), (5, 3), (3, 3), device=device, dtype=torch.float32)
    with torch.autocast(device, dtype):
        low = x1 @ weight
        dist = lt.cdist(low, x2)
        close(dist, torch.cdist(low, x2))
        assert lt.cdist(low, low).dtype == lt.softmin(low, low).dtype == torch.float32
        assert lt.sum(low).dtype == torch.sum(low).dtype
        assert lt.vector_norm(low).dtype == torch.linalg.vector_norm(low).dtype
        assert lt.hypot(low, low).dtype == lt.cross(low, low).dtype == dtype
    dist.sum().backward()
    assert weight.grad.isfinite().all()


@every_device
def test_out(device):
    a, b = torch.tensor([[1.0, 2, 3], [4, 5, 6]], device=device)
    assert lt.cross(a, b, out=a) is a
    assert a.tolist() == [-3, 6, -3]
    assert lt.sum(b, 0, out=a[0]) == 15
    for x in (b, b.clone().requires_grad_()):
        with pytest.raises(ValueError, match=r"^neg: out must have"):
            lt.neg(x, out=b.new_empty(2, 3))
        with pytest.raises(TypeError, match=r"^neg: .*out"):
            lt.neg(x, out=b.double())


def test_autograd_notices_a_write_to_a_saved_tensor():
    x = torch.ones(3, requires_grad=True)
    other = torch.ones(3)
    product = x * other
    lt.neg(other, out=other)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        product.sum().backward()


def test_an_l1_matrix_may_be_changed_in_place():
    (x,) = normal((4, 3))
    lt.cdist(x, x, 1).fill_diagonal_(inf).amin(1).sum().backward()
    assert x.grad.isfinite().all()


def test_modes_without_gradients():
    (x,) = normal((4, 3))
    for mode in (torch.no_grad, torch.inference_mode):
        with mode():
            assert not lt.cdist(torch.nn.Parameter(x), x + 1).requires_grad
            close(lt.neg(x, out=torch.empty_like(x)), -x)
    assert lf.explain(lf.cdist, x, x).outputs[0].shape == (4, 4)


def test_subclasses_and_checkpoints():
    class Tagged(torch.Tensor):
        pass

    inputs = normal((4, 3), (5, 3))
    assert type(lt.cdist(inputs[0].as_subclass(Tagged), inputs[1])) is Tagged

    def recomputed(x1, x2):
        return torch.utils.checkpoint.checkpoint(lt.cdist, x1, x2, use_reentrant=False)

    close(with_gradients(recomputed, inputs), with_gradients(lt.cdist, inputs))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (torch.Tensor.to_sparse, "plain dense tensor, got torch.sparse_coo"),
        (torch.Tensor.to_sparse_csr, "plain dense tensor, got torch.sparse_csr"),
        (lambda x: torch.nested.nested_tensor([x, x]), "plain dense tensor, got a nested tensor"),
        (lambda x: torch.quantize_per_tensor(x, 1.0, 0, torch.qint8), "got qint8"),
        (lambda x: x.to(torch.float8_e5m2), "got float8_e5m2"),
        (torch.Tensor.cfloat, "got complex64"),
    ],
)
def test_unsupported_tensors(spoil, words):
    x = torch.ones(2, 3)
    for function in (lt.cdist, lf.cdist):
        with pytest.raises(TypeError, match=f"^cdist: x2 must be .*{words}"):
            function(x, spoil(x))


def test_bad_arguments():
    x = torch.ones(2, 3, requires_grad=True)
    with pytest.raises(TypeError, match=r"^cdist: x1 must be a tensor, got ndarray"):
        lt.cdist(np.ones((2, 3)), np.ones((2, 3)))
    with pytest.raises(ValueError, match=r"^vector_norm: p"):
        lt.vector_norm(x, -1)
    with pytest.raises(TypeError, match=r"^vector_norm: dtype"):
        lt.vector_norm(x, dtype=torch.int32)
    with pytest.raises(ValueError, match=r"^sum: axis"):
        lt.sum(x, 2)
    with pytest.raises(ValueError, match=r"^cross: .* some axis"):
        lf.cross(x[:, :2], x[:, :2], None)
    with pytest.raises(TypeError, match=r"^cdist: p has no derivative"):
        lt.cdist(x, x, x[0, 0])
    with pytest.raises(TypeError, match=r"^hypot: x2"):
        lf.hypot(x, 2**70)
    # Neither sample has the axis that vmap's own could pass for.
    with pytest.raises(ValueError, match=r"^cdist: x1"):
        torch.func.vmap(lt.cdist)(x, x)
    with pytest.raises(ValueError, match=r"^sum: axis"):
        torch.func.vmap(lambda row: lt.sum(row, -2))(x)


@pytest.mark.parametrize("transform", [lambda f: f, torch.func.vmap], ids=["plain", "vmap"])
def test_progress(transform):
    (x,) = normal((2, 300, 3))
    for function in (lambda *xs, **k: lt.knn(*xs, 1, **k)[0], lt.softmin):
        seen = []
        result = transform(function)(x, x, progress=lambda *call, seen=seen: seen.append(call))
        reports = len(seen)
        assert seen[-1][0] == seen[-1][1]
        result.sum().backward()
        assert len(seen) == reports
