"""Inputs that other libraries have got wrong."""

import ml_dtypes
import numpy as np
import oracle
import pytest
from support import all_outputs, assert_same_outputs, every_dtype, every_kernel, problem

import lanefold as lf

pytestmark = pytest.mark.usefixtures("target")

PAIRS = {
    "cancellation": (np.float32, [700001], [700064], 2, 63, [-1]),
    "early overflow": (np.float32, [3e20, 4e20], [0, 0], 2, 5e20, [0.6, 0.8]),
    "early underflow": (np.float32, [3e-25, 4e-25], [0, 0], 2, 5e-25, [0.6, 0.8]),
    "large p": (np.float32, [10, 20], [0, 0], 50, 20, [2**-49, 1]),
    "16-bit accumulation": (np.float16, [600, 800], [0, 0], 2, 1000, [0.6, 0.8]),
    "equal coordinate": (np.float32, [2, 5], [2, 1], 0.5, 4, [0, 1]),
    "tiny difference": (np.float32, [1e-32], [0], 1, 1e-32, [1]),
    "dropped NaN": (np.float32, [np.nan, 1], [0, 0], np.inf, np.nan, None),
}


@pytest.mark.parametrize("name", PAIRS)
@pytest.mark.parametrize("layout", ["alone", "P", "R", "batch"])
def test_single_pairs_and_301_copies(name, layout):
    dtype, a, b, p, distance, slope = PAIRS[name]
    lead1, lead2 = {
        "alone": ((1,), (1,)),
        "P": ((301,), (1,)),
        "R": ((1,), (301,)),
        "batch": ((301, 1), (301, 1)),
    }[layout]
    x1, x2 = np.tile(np.array(a, dtype), (*lead1, 1)), np.tile(np.array(b, dtype), (*lead2, 1))
    dist = lf.cdist(x1, x2, p)
    np.testing.assert_allclose(dist, distance, rtol=oracle.distance_bound(dtype, p, True))
    oracle.assert_same_bits(dist, np.full_like(dist, dist.flat[0]))
    if slope is not None:
        grad1, grad2 = lf.cdist_backward(np.ones_like(dist), x1, x2, p)
        got = (-grad2 if layout == "R" else grad1).reshape(-1, len(a)).astype(np.float64)
        want = np.broadcast_to(np.array(slope, dtype), got.shape)
        np.testing.assert_allclose(got, want, rtol=oracle.gradient_bound(dtype, p))
        assert (got == got[0]).all()


def test_cancellation_among_other_rows(rng):
    _, x1, x2 = problem(rng, (101, 1), (101, 1))
    x1[37], x2[64] = 700001, 700064
    assert lf.cdist(x1, x2)[37, 64] == 63


def test_zero_diagonal_far_from_the_origin(rng):
    x = (1000 + 10 * rng.standard_normal((256, 64))).astype(np.float32)
    assert not lf.cdist(x, x).diagonal().any()


@pytest.mark.parametrize("p", [0.5, 2, 3, 7])
def test_zero_distances_add_nothing_to_the_gradient(rng, p):
    _, x, _ = problem(rng, (19, 5), (19, 5))
    ones, eye = np.ones((19, 19), np.float32), np.eye(19, dtype=np.float32)
    oracle.assert_gradients_close(lf.cdist_backward(ones, x, x, p), ones, x, x, p)
    assert not np.any(lf.cdist_backward(eye, x, x, p))


@pytest.mark.parametrize("pass_dist", [False, True])
def test_bfloat16_keeps_the_maximum(rng, pass_dist):
    _, x1, x2 = problem(rng, (50, 16), (1, 16), ml_dtypes.bfloat16)
    dist = lf.cdist(x1, x2, np.inf)
    grad, _ = lf.cdist_backward(
        np.ones_like(dist), x1, x2, np.inf, dist=dist if pass_dist else None
    )
    assert grad.astype(np.float32).any(axis=1).all()


@pytest.mark.parametrize("p", [1, 2, np.inf])
def test_one_row(p):
    g, x1, x2 = np.float32([[1, 0]]), np.float32([[0]]), np.float32([[2], [3]])
    grad1, grad2 = lf.cdist_backward(g, x1, x2, p)
    assert grad1.tolist() == [[-1]]
    assert grad2.tolist() == [[1], [0]]


def test_column_major_input(rng):
    g, x1, x2 = problem(rng, (500, 2), (500, 2))
    got = all_outputs(g, np.asfortranarray(x1), np.asfortranarray(x2), 2)
    assert_same_outputs(got, all_outputs(g, x1, x2, 2))


@pytest.mark.large
def test_batch_of_70000(rng):
    g, x1, x2 = problem(rng, (70000, 1, 2), (70000, 2, 2))
    dist, *grads = all_outputs(g, x1, x2, 1)
    oracle.assert_distances_close(dist, x1, x2, 1)
    oracle.assert_gradients_close(grads, g, x1, x2, 1)


@pytest.mark.parametrize(
    ("shape1", "shape2"),
    [
        ((300, 4), (0, 4)),
        ((0, 4), (300, 4)),
        ((0, 4), (0, 4)),
        ((5, 0), (2, 0)),
        ((0, 3, 4), (5, 4)),
        ((1, 3, 4), (2, 0, 5, 4)),
    ],
    ids=str,
)
@every_dtype
def test_empty_sizes(rng, shape1, shape2, dtype):
    inputs = problem(rng, shape1, shape2, dtype)
    for p in (0, 0.5, 2, 3, np.inf):
        assert_same_outputs(
            [np.abs(a) for a in all_outputs(*inputs, p)], [np.zeros_like(a) for a in inputs]
        )


@every_kernel
def test_zero_distances_are_written_when_rows_are_empty(p):
    out = np.full((5, 2), np.nan)
    lf.cdist(np.empty((5, 0)), np.empty((2, 0)), p, out=out)
    assert not out.any()


def test_backward_reads_minus_one_as_infinity(rng):
    inputs = problem(rng, (5, 7), (9, 7))
    assert_same_outputs(lf.cdist_backward(*inputs, -1), lf.cdist_backward(*inputs, np.inf))


@every_dtype
@every_kernel
@pytest.mark.parametrize("features", [3, 40, 300])
def test_a_nan_of_either_sign_is_kept(target, dtype, p, features):
    x = np.ones((4, features), dtype)
    x[0, 0], x[1, 0], x[2, -1], x[3, -1] = np.nan, -np.nan, np.nan, -np.nan
    others = np.zeros((70, features), dtype)
    for dist in (lf.cdist(x, others, p), lf.cdist(others, x, p), lf.vector_norm(x, p, 1)):
        assert np.isnan(dist).all()
