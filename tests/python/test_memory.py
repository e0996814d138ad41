"""No kernel touches memory beyond its tensors, and the paths for very large ones are right."""

import ctypes
import mmap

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
