"""Bad arguments raise at once, with a message that names the operator and the argument."""

import contextlib
import re

import numpy as np
import pytest
from support import phantom, result_shape

import lanefold as lf

both_operators = pytest.mark.parametrize("op", ["cdist", "cdist_backward"])
both_inputs = pytest.mark.parametrize("name", ["x1", "x2"])


def call(op, **changes):
    arguments = {"x1": np.ones((4, 3)), "x2": np.ones((5, 3))}
    if op == "cdist_backward":
        arguments["grad"] = np.ones((4, 5))
    return getattr(lf, op)(**(arguments | changes))


@contextlib.contextmanager
def refused(error, op, *words):
    with pytest.raises(error, match=f"^{op}: ") as caught:
        yield
    for word in words:
        assert re.search(rf"(?<!\w){re.escape(word)}(?!\w)", str(caught.value)), word


@both_operators
def test_last_dimensions_differ(op, capfd):
    with pytest.raises(ValueError, match="last dimension") as caught:
        call(op, x2=np.ones((5, 2)))
    want = f"{op}: x1 and x2 need the same last dimension, got (4, 3) and (5, 2)"
    assert str(caught.value) == want
    assert capfd.readouterr() == ("", "")


@both_operators
def test_last_dimension_does_not_broadcast(op):
    with refused(ValueError, op, "x1", "x2", "(5, 1)"):
        call(op, x2=np.ones((5, 1)))


@both_operators
def test_batches_do_not_broadcast(op):
    with refused(ValueError, op, "x1", "x2"):
        call(op, x1=np.ones((2, 4, 3)), x2=np.ones((3, 5, 3)))


@both_operators
@both_inputs
@pytest.mark.parametrize(
    "value",
    [1.0, np.float64(1), np.ones(()), np.ones(3), np.ones((1,) * 15 + (4, 3))],
    ids=["float", "NumPy scalar", "rank 0", "rank 1", "rank 17"],
)
def test_bad_rank(op, name, value):
    with refused(ValueError, op, name):
        call(op, **{name: value})


@both_operators
@both_inputs
@pytest.mark.parametrize("dtype", ["complex64", "complex128", "U1", "datetime64[s]"])
def test_bad_dtype(op, name, dtype):
    with refused(TypeError, op, name):
        call(op, **{name: np.zeros((4 if name == "x1" else 5, 3), dtype)})


@both_operators
@both_inputs
def test_masked_arrays(op, name):
    masked = np.ma.masked_equal(np.eye(4 if name == "x1" else 5, 3), 1)
    with refused((TypeError, ValueError), op, name, "masked"):
        call(op, **{name: masked})


@both_operators
@pytest.mark.parametrize("p", [-2, -0.5, -np.inf, np.nan])
def test_bad_p(op, p):
    with refused(ValueError, op, "p"):
        call(op, p=p)


def test_only_backward_takes_minus_one():
    with refused(ValueError, "cdist", "p", "-1"):
        call("cdist", p=-1)


def test_bad_p_is_refused_with_nothing_to_compute():
    with refused(ValueError, "cdist", "p"):
        call("cdist", x1=np.ones((0, 3)), p=-2)


@both_operators
@pytest.mark.parametrize("p", [None, b"2", 2j])
def test_p_is_not_a_real_number(op, p):
    with refused(TypeError, op, "p"):
        call(op, p=p)


@pytest.mark.parametrize("name", ["grad", "dist"])
@pytest.mark.parametrize("shape", [(5, 4), (4, 6), (2, 4, 5)], ids=str)
def test_bad_shape_of_grad_or_dist(name, shape):
    with refused(ValueError, "cdist_backward", name, "(4, 5)", str(shape)):
        call("cdist_backward", **{name: np.ones(shape)})


@pytest.mark.parametrize("name", ["grad", "dist"])
def test_complex_grad_or_dist(name):
    with refused(TypeError, "cdist_backward", name):
        call("cdist_backward", **{name: np.ones((4, 5), complex)})


@pytest.mark.parametrize("needs", [(True,), (True, True, True)])
def test_needs_takes_two_flags(needs):
    with refused((TypeError, ValueError), "cdist_backward", "needs"):
        call("cdist_backward", needs=needs)


@pytest.mark.parametrize(
    ("shape1", "shape2"),
    [
        ((2**28, 1), (2**28, 1)),
        ((2**31, 1), (2**31, 1)),  # The byte count wraps to zero.
        ((2**32, 1), (2**32, 1)),  # So does the element count.
        ((2**40, 1, 1, 2), (2**40, 1, 2)),
    ],
    ids=str,
)
def test_result_too_large(shape1, shape2):
    with refused(MemoryError, "cdist"):
        lf.cdist(phantom(shape1), phantom(shape2))


def test_gradient_too_large():
    shape1, shape2 = (2**54, 4), (1, 4)
    with refused(MemoryError, "cdist_backward"):
        lf.cdist_backward(phantom(result_shape(shape1, shape2)), phantom(shape1), phantom(shape2))


@pytest.mark.parametrize("n", [0, -1])
def test_bad_thread_count(n):
    lf.set_num_threads(3)
    with refused(ValueError, "set_num_threads"):
        lf.set_num_threads(n)
    assert lf.get_num_threads() == 3


@pytest.mark.cpu_only
def test_an_unsupported_dtype_of_out_is_named():
    swapped = np.dtype(np.float64).newbyteorder()
    with refused(TypeError, "cdist", "out", str(swapped)):
        call("cdist", out=np.empty((4, 5), swapped))
