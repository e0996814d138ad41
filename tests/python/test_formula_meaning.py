"""A formula gives what the same function gives on real arrays."""

import os
import signal
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lanefold as lf

ORIGIN, POINT = np.zeros((1, 2)), np.array([[3.0, 4]])


@pytest.mark.parametrize(
    ("f", "args"),
    [
        (lambda x, t, t0: x * (t - t0), (1700000060, 1700000000)),
        (lambda x, t, t0: x * (t - t0), (1700000000000000060, 1700000000000000000)),
        (lambda x, t: x * np.sin(t), (1700000060.0,)),
        (lambda x, t: x * (t % 7) + t // 10**8, (1700000060,)),
        (lambda x, t: x * np.clip(t, a_min=None, a_max=2) + np.where(t > 2, t, 0), (3,)),
        (lambda x, a, b: x * (a + b), (True, True)),
        (lambda x, a, b: x * np.add(a, b), (True, True)),
        (lambda x, a, b: x * ((a > 0) + (b > 0)), (1.5, 2)),
        (lambda x, a: ((x > 0) + a) * x, (True,)),
    ],
)
def test_python_numbers_meet_before_they_are_rounded(f, args):
    x = np.float32([1, -2])
    got = lf.elementwise(f)(x, *args)
    assert got.dtype == np.float32
    assert_allclose(got, f(x, *args), rtol=1e-6)


def test_numbers_give_infinity_and_nan_where_python_would_raise():
    assert lf.elementwise(lambda x, t: x + 1 / t)([1.0], 0) == np.inf
    assert np.isnan(lf.elementwise(lambda x, t: x + t**0.5)([1.0], -1))


def test_the_inverse_of_a_python_bool_is_refused():
    with pytest.raises(TypeError, match="write logical_not"):
        lf.elementwise(lambda keep, x: np.where(~keep, 0, x))(True, [2])


@pytest.mark.parametrize("c", [2.0, 2, np.float64(2)])
def test_an_in_place_operator_leaves_a_number_alone(c):
    def f(x, c):
        t, derived = c, c * 1
        t *= x
        other = derived
        other += x
        return t + c + derived

    assert lf.elementwise(f)([5], c) == 14


@pytest.mark.parametrize("make", [np.ones, lambda n: [1.0] * n])
def test_a_captured_array_that_changes(make):
    def f(u, v):
        w, total = make(2), 0
        for _ in range(2):
            total += np.sum(abs(u - v) * w)
            w[:] = [x * 0.5 for x in w]
        return total

    def g(x):
        w = make(2)
        first = x * w
        w[0] = 9
        return first + x * w

    assert lf.cdist(ORIGIN, POINT, f) == lf.pair_reduce(f, ORIGIN, POINT) == 10.5
    assert_array_equal(lf.elementwise(g)(POINT), [[30, 8]])


def test_a_captured_row_of_one_stays_a_row():
    w, x, y = np.array([2.0]), np.array([[1.0], [2]]), np.array([[4.0]])
    assert_array_equal(lf.cdist(x, y, lambda u, v: w @ abs(u - v)), [[6], [4]])
    assert_array_equal(lf.pair_reduce(lambda u, v: w @ abs(u - v), x, y), [6, 4])
    assert_array_equal(lf.pair_reduce(lambda u, v: w * (u @ v), x, y), [[8], [16]])
    # Where only a number can be meant, it passes for one.
    assert_array_equal(lf.cdist(x, y, lambda u, v: w * (u @ v)), [[8], [16]])
    assert_array_equal(lf.pair_reduce(lambda u, v: w * (u @ v), x, y, "max")[0], [8, 16])


@pytest.mark.parametrize("features", [1, 200], ids=["fold", "stages"])
@pytest.mark.parametrize("c", [0.0, np.zeros(()), 1e-300])
def test_a_factor_of_0_hides_no_nan(features, c):
    x = np.ones((2, features), np.float32)
    x[0] = np.nan
    for f in lambda u, v: (u @ v) * c, lambda u, v: 0 * (u @ v), lambda u, v: np.sum(u * v * c):
        assert_array_equal(lf.pair_reduce(f, x, x[1:]), [np.nan, 0])
        assert_array_equal(lf.cdist(x, x[1:], f), [[np.nan], [0]])


@pytest.mark.parametrize("features", [1, 200], ids=["fold", "stages"])
def test_only_a_value_of_0_masks_a_column(features):
    x, y = np.zeros((1, features)), np.zeros((2, features))
    y[0, 0] = 100
    assert np.isnan(lf.kernel_matmul(x, y, [np.nan, 1]))
    y[0, 0] = np.nan
    assert lf.kernel_matmul(x, y, [0, 1]) == 1
    assert np.isnan(lf.kernel_matmul(x, y, [1e-300, 1]))


@pytest.mark.parametrize(
    "f",
    [
        lambda a, b: a @ b,
        lambda a, b: a.max() + b.min(),
        lambda a, b: np.sum(np.maximum(a, b) + np.minimum(a, b)),
        lambda a, b: np.sum(abs(a) + b),
        lambda a, b: np.dot(a[0], b[0]) + a[1],
        lambda a, b: np.sum(a) + np.sum(b),
    ],
)
def test_conditions_stay_conditions(f):
    x = np.ones((1, 3))
    assert lf.cdist(x, x, lambda u, v: f(u > 0, v > 0)) == f(x[0] > 0, x[0] > 0)


def centred_rounds(count):
    def f(u, v):
        d = u - v
        for _ in range(count):
            d = np.tanh(d - np.mean(d)) * 1.25
        return np.sum(abs(d))

    return f


def difference_rounds(count):
    def f(u, v):
        d = u - v
        for _ in range(count):
            d = d[1:] - d[:-1]
        return np.sum(d * d)

    return f


@pytest.mark.cpu_only
@pytest.mark.parametrize(
    ("f", "features"), [(centred_rounds(1500), 8), (difference_rounds(24), 64)]
)
def test_deep_formulas_and_their_gradients(rng, f, features):
    x, y, step = rng.normal(size=(3, 2, features))
    wide = [z.astype(np.longdouble) for z in (x, y, step * 1e-7)]

    def oracle(points):
        return np.array([[f(u, v) for v in wide[1]] for u in points])

    assert_allclose(lf.cdist(x, y, f), oracle(wide[0]).astype(float), rtol=1e-8)
    slopes = (oracle(wide[0] + wide[2]) - oracle(wide[0] - wide[2])).sum(-1) / 2e-7
    got, _ = lf.cdist_backward(np.ones((2, 2)), x, y, f)
    assert_allclose((got * step).sum(-1), slopes.astype(float), rtol=1e-6, atol=1e-9)


@pytest.mark.cpu_only
def test_a_plan_grows_with_its_formula_and_no_faster():
    x = np.ones((20, 8))
    small, large = (
        lf.explain(lf.cdist, x, x, centred_rounds(n)).workspace_bytes for n in (100, 1000)
    )
    assert large < 12 * small


@pytest.mark.cpu_only
def test_a_formula_whose_kernels_would_be_vast_is_refused():
    def f(u, v):
        d, total = u - v, 0
        for _ in range(2500):
            d = np.tanh(d)
            total = total + np.sum(d)
        return total

    with pytest.raises(ValueError, match="more than 1000000 steps"):
        lf.cdist(ORIGIN, POINT, f)
    with pytest.raises(ValueError, match="more than 400000 nodes"):
        lf.cdist(np.ones((1, 512)), np.ones((1, 512)), difference_rounds(200))


@pytest.mark.cpu_only
def test_other_threads_run_and_ctrl_c_is_heard_while_a_matrix_is_factored(rng, request):
    # A job in the background starts with the signal ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    rows = rng.normal(size=(2500, 2400))
    singular = rows @ rows.T
    interrupter = threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT))
    interrupter.start()
    # With the GIL held, the timer's thread could send the signal only after the call.
    with pytest.raises(KeyboardInterrupt) as caught:
        lf.metrics.mahalanobis(singular)
    interrupter.join()
    assert caught.traceback[-1].name == "_made"
    assert "_native.Metric" in str(caught.traceback[-1].statement)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_angles_and_remainders_of_large_values(rng, dtype):
    x = (10 ** rng.uniform(3, 36, 4000) * rng.choice([-1, 1], 4000)).astype(dtype)
    for function, ulps in (np.sin, 2), (np.cos, 2), (np.tan, 4):
        want = function(x.astype(np.longdouble))
        assert np.all(
            abs(lf.elementwise(function)(x) - want) <= ulps * np.spacing(abs(want).astype(dtype))
        )
    y = (10 ** rng.uniform(-3, 20, 4000) * rng.choice([-1, 1], 4000)).astype(dtype)
    assert_array_equal(lf.elementwise(np.remainder)(x, y), x % y)
