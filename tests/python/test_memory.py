"""No kernel touches memory beyond its tensors, and the paths for very large ones are right."""

import ctypes
import mmap
from functools import partial

import numpy as np
import pytest
from records import RECORDS
from support import each_target
from test_generic import NAMES, WITH_OUT, assert_same_results, call, make_inputs, run

import lanefold as lf

pytestmark = pytest.mark.cpu_only

PAGE = mmap.PAGESIZE
mprotect = ctypes.CDLL(None).mprotect
mprotect.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int


def guarded(x, at_end, order):
    """A copy that ends, or starts, at a page whose use kills the process."""
    inside = -(-x.nbytes // PAGE) * PAGE
    memory = np.frombuffer(mmap.mmap(-1, inside + 2 * PAGE), np.uint8)
    for offset in (0, PAGE + inside):
        assert mprotect(memory.ctypes.data + offset, PAGE, 0) == 0
    start = PAGE + (inside - x.nbytes if at_end else 0)
    copy = np.ndarray(x.shape, x.dtype, memory, start, order=order)
    copy[...] = x
    return copy


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("at_end", [False, True])
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("name", NAMES)
def test_tensors_beside_guard_pages(rng, name, dtype, at_end, order):
    for case in RECORDS[name].cases:
        inputs = make_inputs(rng, name, dtype, case)
        plain = {key: np.array(x, order=order) for key, x in inputs.items()}
        moved = {key: guarded(x, at_end, order) for key, x in inputs.items()}
        for target in each_target():
            wanted = run(name, plain, case)
            assert_same_results(run(name, moved, case), wanted, f"{case} on {target}")
            if name in WITH_OUT:
                out = guarded(np.zeros_like(wanted[0]), at_end, order)
                call(name, moved, case, out=out)
                assert_same_results([out], wanted, f"out of {case} on {target}")


@pytest.mark.parametrize("width", [2, 3, 4, 5, 63, 70])
@pytest.mark.parametrize("dtype", ["float32", "float64", "int64"])
def test_short_rows_beside_a_guard_page(rng, target, dtype, width):
    x = guarded(rng.integers(-99, 99, (1237, width)).astype(dtype), True, "C")
    for axis in (0, 1):
        np.testing.assert_array_equal(lf.sum(x, axis), x.sum(axis))


@pytest.mark.parametrize("dtype", ["int8", "float32", "float64", "complex64"])
def test_results_that_bypass_the_caches(target, dtype):
    count = (56 << 20) // 2 // np.dtype(dtype).itemsize + 13
    x = np.resize(np.arange(-101, 100).astype(dtype), count)
    for shift in (0, 3):
        room = np.full(count + shift + 1, 7, dtype)
        assert np.array_equal(lf.neg(x, out=room[shift:-1]), -x)
        assert (room[:shift] == 7).all() and room[-1] == 7


def test_large_results_keep_their_own_memory():
    x = np.arange(9 << 20, dtype=np.float32)
    first = lf.neg(x)
    address = first.ctypes.data
    del first
    reused, other = lf.abs(x), lf.neg(x)
    assert reused.ctypes.data == address and reused.flags.owndata
    assert np.array_equal(reused, x) and np.array_equal(other, -x)
    reused.resize(10 << 20, refcheck=False)
    assert np.array_equal(reused[: x.size], x)


def _swiglu(x, gate):
    return x * gate / (1 + np.exp(-gate))


def _capped(u, v):
    return np.sum(np.minimum(abs(u - v), 1)) / np.sum(1 + abs(u * v))


# Each takes x1, x2, a value for each row of x2, and a gradient for each pair.
GENERATED = {
    "map": lambda x, y, v, g: lf.elementwise(_swiglu)(g, g),
    "broadcast map": lambda x, y, v, g: lf.elementwise(_swiglu)(g, v),
    "reduce along": lambda x, y, v, g: lf.reduction(_swiglu, "sum")(g, g, axis=1),
    "reduce across": lambda x, y, v, g: lf.reduction(_swiglu, "max")(g, g, axis=0),
    "metric": lambda x, y, v, g: lf.cdist(x, y, _capped),
    "its gradients": lambda x, y, v, g: np.vstack(lf.cdist_backward(g, x, y, _capped)),
    "counts": lambda x, y, v, g: lf.cdist(x, y, "jaccard"),
    "kernel sum": lambda x, y, v, g: lf.kernel_matmul(x, y, v),
    "softmin": lambda x, y, v, g: lf.softmin(x, y, bias=v),
    "tree": lambda x, y, v, g: lf.knn(x, y, 1, method="tree").distances,
    "screen": lambda x, y, v, g: lf.knn(x, y, 1, method="screen").distances,
}


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", GENERATED)
def test_generated_code_and_searches_beside_guard_pages(rng, target, name, dtype):
    """Lengths lie on both sides of each width of vector and tile."""
    for rows, columns, features in (1, 1, 1), (3, 7, 3), (17, 33, 9), (64, 16, 32), (35, 131, 67):
        shapes = (rows, features), (columns, features), (columns,), (rows, columns)
        inputs = [rng.standard_normal(shape).astype(dtype) for shape in shapes]
        for order in "CF":
            want = GENERATED[name](*(np.array(x, order=order) for x in inputs))
            for at_end in False, True:
                got = GENERATED[name](*(guarded(x, at_end, order) for x in inputs))
                np.testing.assert_array_equal(got, want)


@pytest.mark.parametrize("at_end", [False, True])
@pytest.mark.parametrize("columns", [1, 7, 33, 131])
def test_generated_code_writes_beside_guard_pages(rng, target, columns, at_end):
    x, y = (rng.standard_normal((n, 9)).astype(np.float32) for n in (35, columns))
    for function, inputs in (
        (partial(lf.cdist, metric=_capped), (x, y)),
        (lf.elementwise(_swiglu), (y, y)),
    ):
        want = function(*inputs)
        out = guarded(np.zeros_like(want), at_end, "C")
        np.testing.assert_array_equal(function(*inputs, out=out), want)
