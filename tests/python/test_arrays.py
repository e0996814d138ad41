"""Arrays as people hold them."""

import ml_dtypes
import numpy as np
import pytest
from layouts import LAYOUTS
from oracle import assert_same_bits
from support import all_outputs, assert_same_outputs, every_dtype, problem

import lanefold as lf

SHAPES = [((2, 9, 37), (19, 37)), ((1, 131), (33, 131)), ((40, 1, 3), (40, 1, 3))]


@pytest.fixture
def inputs(rng):
    return problem(rng, (5, 3), (7, 3))


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.mark.parametrize("layout", LAYOUTS)
@every_dtype
@pytest.mark.sampled
def test_layouts(rng, target, layout, dtype):
    for shapes in SHAPES:
        g, x1, x2 = problem(rng, *shapes, dtype)
        for p in (2, 1.5, np.inf):
            want = all_outputs(g, x1, x2, p)
            assert_same_outputs(all_outputs(g, layout(x1), x2, p), want, "x1")
            assert_same_outputs(all_outputs(g, x1, layout(x2), p), want, "x2")
            got = lf.cdist_backward(layout(g), x1, x2, p, dist=layout(want[0]))
            assert_same_outputs(got, want[1:], "grad and dist")


@pytest.mark.parametrize("axis", [0, 1, 2, None])
@every_dtype
def test_zero_strides(rng, target, axis, dtype):
    views = [
        np.broadcast_to(a.take([0], axis), a.shape)
        for a in problem(rng, (3, 9, 21), (3, 19, 21), dtype)
    ]
    assert_same_outputs(all_outputs(*views, 2), all_outputs(*(v.copy() for v in views), 2))


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_byte_swapped(rng, dtype):
    inputs = problem(rng, (5, 3), (7, 3), dtype)
    swapped = [a.astype(a.dtype.newbyteorder()) for a in inputs]
    assert_same_outputs(all_outputs(*swapped, 2), all_outputs(*inputs, 2))


def test_read_only(inputs):
    frozen = [np.frombuffer(a.tobytes(), a.dtype).reshape(a.shape) for a in inputs]
    assert_same_outputs(all_outputs(*frozen, 2), all_outputs(*inputs, 2))


def test_memory_mapped(inputs, tmp_path):
    for index, a in enumerate(inputs):
        np.save(tmp_path / f"{index}.npy", a)
    mapped = [np.load(tmp_path / f"{index}.npy", mmap_mode="r") for index in range(3)]
    assert_same_outputs(all_outputs(*mapped, 2), all_outputs(*inputs, 2))


@every_dtype
def test_inputs_are_left_alone(rng, dtype):
    g, x1, x2 = problem(rng, (9, 5), (19, 5), dtype)
    want = [a.copy() for a in (g, x1, x2, lf.cdist(x1.copy(), x2.copy()))]
    dist = lf.cdist(x1, x2)
    lf.cdist_backward(g, x1, x2, dist=dist)
    assert_same_outputs((g, x1, x2, dist), want)


def test_results_are_ordinary_arrays(inputs):
    for result in all_outputs(*inputs, 2):
        assert type(result) is np.ndarray
        assert result.flags.writeable
        assert result.flags.c_contiguous


def test_lists_and_tuples():
    dist, grad1, grad2 = all_outputs([[1]], [[3.0, 4.0]], ((0, 0),), 1)
    assert_same_outputs((dist, grad1, grad2), map(np.array, ([[7.0]], [[1.0] * 2], [[-1.0] * 2])))


def test_p_defaults_to_two_with_the_root(inputs):
    got = lf.cdist(*inputs[1:]), *lf.cdist_backward(*inputs)
    assert_same_outputs(got, all_outputs(*inputs, 2.0, root=True))


@pytest.mark.parametrize("p", [3, np.int64(3), np.float32(3)], ids=repr)
def test_p_is_any_real_scalar(inputs, p):
    assert_same_outputs(all_outputs(*inputs, p), all_outputs(*inputs, 3.0))


def test_objects_with_an_array_method(inputs):
    class Wrapper:
        def __init__(self, values):
            self.values = values

        def __array__(self, dtype=None, copy=None):
            return np.array(self.values, dtype=dtype, copy=copy)

    assert_same_outputs(all_outputs(*map(Wrapper, inputs), 2), all_outputs(*inputs, 2))


def test_pandas_frames(inputs):
    pandas = pytest.importorskip("pandas")
    assert_same_outputs(all_outputs(*map(pandas.DataFrame, inputs), 2), all_outputs(*inputs, 2))


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "int32", "int64", "uint64"])
def test_integers_become_float64(dtype):
    # The extremes would wrap if they were subtracted as integers.
    info = np.iinfo(dtype)
    inputs = [np.array(a, dtype) for a in ([[2]], [[info.min, 3]], [[info.max, 7]])]
    want = all_outputs(*(a.astype(np.float64) for a in inputs), 2)
    assert_same_outputs(all_outputs(*inputs, 2), want)


@pytest.mark.parametrize(
    ("first", "second", "common"),
    [
        (np.float32, np.float64, np.float64),
        (np.float16, np.float32, np.float32),
        (ml_dtypes.bfloat16, np.float32, np.float32),
        (np.int32, np.float32, np.float64),
        (np.int8, np.float32, np.float32),
    ],
)
def test_mixed_dtypes_follow_numpy(inputs, first, second, common):
    g, x1, x2 = inputs[0].astype(common), inputs[1].astype(first), inputs[2].astype(second)
    want = all_outputs(g, x1.astype(common), x2.astype(common), 2)
    assert_same_outputs(all_outputs(g, x1, x2, 2), want)
    assert_same_bits(lf.cdist(x2, x1), want[0].T)


@every_dtype
def test_torch_tensors_give_torch_tensors(rng, torch, dtype):
    inputs = problem(rng, (2, 5, 3), (7, 3), dtype)
    kind = getattr(torch, dtype.name)
    tensors = [torch.from_numpy(a.astype(np.float64)).to(kind).mT.contiguous().mT for a in inputs]
    for got, want in zip(all_outputs(*tensors, 3), all_outputs(*inputs, 3), strict=True):
        assert isinstance(got, torch.Tensor)
        assert (got.dtype, got.device.type) == (kind, "cpu")
        assert_same_bits(got.double().numpy(), want.astype(np.float64))


def test_mixed_torch_dtypes_follow_torch(torch):
    # NumPy would give float64 for this pair.
    got = lf.cdist(torch.tensor([[3, 4]], dtype=torch.int32), torch.zeros(1, 2))
    assert (got.dtype, got.tolist()) == (torch.float32, [[5]])
    integers = torch.tensor([[3, 4]])
    assert lf.cdist(integers, integers).dtype == torch.float64


def test_torch_tensor_as_out(rng, torch):
    _, x1, x2 = problem(rng, (5, 3), (7, 3))
    out = torch.empty(7, 5).T
    assert lf.cdist(torch.from_numpy(x1), torch.from_numpy(x2), out=out) is out
    assert_same_bits(out.numpy(), lf.cdist(x1, x2))
