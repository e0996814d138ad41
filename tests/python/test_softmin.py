"""softmin and its gradients, at any temperature and with masks."""

import numpy as np
import oracle
import pytest
import support
from records import RECORDS
from support import (
    assert_same_outputs,
    both_roots,
    compute_dtypes,
    each_target,
    every_dtype,
    every_kernel,
    phantom,
)

import lanefold as lf


def problem(rng, shape1, shape2, bias_shape=None, dtype=np.float32):
    """Return g, x1, x2 and bias."""
    rows = (*np.broadcast_shapes(shape1[:-2], shape2[:-2]), shape1[-2])
    shapes = rows, shape1, shape2, bias_shape or shape2[-2:-1]
    return [rng.standard_normal(shape).astype(dtype) for shape in shapes]


def check_forward(x1, x2, **keywords):
    got = lf.softmin(x1, x2, **keywords)
    RECORDS["softmin"].expect(x1, x2, **keywords).check(got, "softmin")
    return got


def check(g, x1, x2, **keywords):
    check_forward(x1, x2, **keywords)
    results = lf.softmin_backward(g, x1, x2, **keywords)
    wanted = RECORDS["softmin_backward"].expect(g, x1, x2, **keywords)
    for name, want, got in zip(("grad_x1", "grad_x2", "grad_bias"), wanted, results, strict=True):
        assert (got is None) == (want is None), name
        if want is not None:
            want.check(got, name)
    return results


@every_dtype
@every_kernel
@both_roots
def test_agrees_with_the_oracle(rng, target, dtype, p, root):
    g, x1, x2, bias = problem(rng, (7, 4), (21, 4), dtype=dtype)
    x2[0], x2[1, 0] = x1[0], x1[1, 0]
    check(g, x1, x2, p=p, root=root, temperature=0.7, bias=bias)


@compute_dtypes
@pytest.mark.parametrize("t", [1e-300, 1e-44, 1e-30, 1e-6, 0.01, 100, 1e6, 1e30, 1e37])
def test_any_temperature(rng, target, dtype, t):
    g, x1, x2, bias = problem(rng, (5, 3), (70, 3), dtype=dtype)
    check(g, x1, x2, temperature=t)
    check_forward(x1, x2, temperature=t, bias=bias)


@pytest.mark.parametrize("t", [4e38, 1e39, 1e300])
def test_temperature_beyond_float32(rng, target, t):
    for points in (1, 2, 70):
        g, x1, x2, _ = problem(rng, (5, 3), (points, 3))
        check(g, x1, x2, temperature=t)


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_any_scale(rng, target, scale):
    g, *scaled = problem(rng, (5, 3), (70, 3))
    x1, x2, bias = (x * np.float32(scale) for x in scaled)
    check(g, x1, x2, temperature=scale, bias=bias)


def test_far_from_the_origin(rng, target):
    g, x1, x2, _ = problem(rng, (9, 64), (70, 64))
    check(g, x1 + 1e5, x2 + 1e5, temperature=0.1)


@every_dtype
def test_two_equal_distances_share_the_weight_when_cold(target, dtype):
    """The minimum swallows t * log(2), so weights taken from the result would be 1 each."""
    x1, x2 = np.zeros((1, 2), dtype), np.array([[128, 0], [0, 128]], dtype)
    keywords = {"temperature": 1e-6, "bias": np.zeros(2, dtype)}
    grad1, grad2, grad_bias = check(np.ones(1, dtype), x1, x2, **keywords)
    assert grad1.tolist() == [[-0.5, -0.5]]
    assert grad2.tolist() == [[0.5, 0], [0, 0.5]]
    assert grad_bias.tolist() == [-0.5, -0.5]


@every_dtype
def test_minus_infinity_masks_a_point(rng, target, dtype):
    g, x1, x2, bias = problem(rng, (5, 3), (70, 3), dtype=dtype)
    masked = np.arange(70) % 3 != 1
    bias[masked], x2[0] = -np.inf, x1[0]
    _, grad2, grad_bias = check(g, x1, x2, temperature=0.1, bias=bias)
    assert not grad2[masked].any()
    assert not grad_bias[masked].any()


@every_dtype
def test_rows_without_points_give_infinity_and_no_gradient(rng, target, dtype):
    g, x1, x2, bias = problem(rng, (2, 5, 3), (2, 9, 3), (2, 9), dtype)
    assert (lf.softmin(x1, x2[:, :0]) == np.inf).all()
    assert not lf.softmin_backward(g, x1, x2[:, :0])[0].any()

    bias[0] = -np.inf
    assert (check_forward(x1, x2, bias=bias)[0] == np.inf).all()
    gradients = lf.softmin_backward(g, x1, x2, bias=bias)
    assert not any(gradient[0].any() for gradient in gradients)
    assert all(np.isfinite(gradient[1]).all() and gradient[1].any() for gradient in gradients)


@pytest.mark.parametrize("others", [0, -np.inf])
@pytest.mark.parametrize("at", [0, 33, 69])
def test_nan_bias_gives_nan_in_its_batch(rng, target, at, others):
    g, x1, x2, bias = problem(rng, (2, 5, 3), (2, 70, 3), (2, 70))
    want = lf.softmin(x1, x2, bias=bias), *lf.softmin_backward(g, x1, x2, bias=bias)
    bias[0] = others
    bias[0, at] = np.nan
    got = lf.softmin(x1, x2, bias=bias), *lf.softmin_backward(g, x1, x2, bias=bias)
    assert np.isnan(got[0][0]).all()
    assert np.isnan(got[1][0]).all()
    assert_same_outputs([x[1] for x in got], [x[1] for x in want])


def test_infinite_and_nan_inputs(rng, target):
    _, x1, x2, bias = problem(rng, (5, 3), (70, 3))
    x1[1, 0], x1[2, 0], x2[7, 1] = np.nan, np.inf, np.inf
    got = check_forward(x1, x2)
    assert np.isfinite(got).tolist() == [True, False, False, True, True]
    bias[3] = np.inf
    assert lf.softmin(x1, x2, bias=bias)[0] == -np.inf


@pytest.mark.parametrize("bias_shape", [(9,), (1, 9), (3, 9), (2, 1, 9), (2, 3, 9)])
@pytest.mark.parametrize(("first", "second"), [((2, 3), ()), ((), (2, 3)), ((2, 1), (3,))])
def test_batches_and_bias_broadcast(rng, target, first, second, bias_shape):
    g, x1, x2, bias = problem(rng, (*first, 4, 3), (*second, 9, 3), bias_shape)
    check(g, x1, x2, bias=bias)


def test_each_gradient_alone_has_the_same_bits(rng, target):
    g, x1, x2, bias = problem(rng, (9, 3), (21, 3))
    everything = lf.softmin_backward(g, x1, x2, bias=bias)
    for i, needs in enumerate(np.eye(3, dtype=bool)):
        alone = lf.softmin_backward(g, x1, x2, bias=bias, needs=needs)
        assert [x is not None for x in alone] == needs.tolist()
        oracle.assert_same_bits(alone[i], everything[i])


@pytest.mark.parametrize(("p", "root"), [(2, True), (2, False), (1, True), (3, True)])
def test_finite_differences(rng, target, p, root):
    g, *inputs = problem(rng, (2, 4, 3), (6, 3), dtype=np.float64)
    keywords = {"p": p, "root": root, "temperature": 0.5}
    gradients = lf.softmin_backward(g, *inputs[:2], bias=inputs[2], **keywords)

    def loss(i, step):
        x1, x2, bias = (x + step if j == i else x for j, x in enumerate(inputs))
        return (g * lf.softmin(x1, x2, bias=bias, **keywords)).sum()

    for i, gradient in enumerate(gradients):
        step = 1e-6 * rng.standard_normal(gradient.shape)
        assert (loss(i, step) - loss(i, -step)) / 2 == pytest.approx(
            (gradient * step).sum(), rel=1e-6, abs=0
        )


# Too long for slabs of whole rows.
LONG_ROW = 4501 if support.backend == "cpu" else 33001


def slab_of(op, *shapes):
    """At p=inf, which is never unrolled."""
    tiles = lf.explain(op, *map(phantom, shapes), np.inf).tiles
    return tiles["slab_rows"], tiles["slab_columns"]


@pytest.mark.large
def test_forward_over_several_slabs(rng):
    rows, columns = slab_of(lf.softmin, (10**5, 2), (10**5, 2))
    _, x1, x2, bias = problem(rng, (rows + 37, 2), (3 * columns + 101, 2))
    slab = slab_of(lf.softmin, x1.shape, x2.shape)
    assert len(x1) % slab[0] and len(x1) > slab[0] and len(x2) % slab[1] and len(x2) > 2 * slab[1]
    # A slab that is all masked comes first, and another in the middle.
    bias[: slab[1]] = bias[2 * slab[1] : 3 * slab[1]] = -np.inf
    some = [0, slab[0] - 1, slab[0], len(x1) - 1]
    for name in each_target():
        for t in (1e-4, 1):
            want = RECORDS["softmin"].expect(x1[some], x2, np.inf, temperature=t, bias=bias)
            want.check(lf.softmin(x1, x2, np.inf, temperature=t, bias=bias)[some], f"{name} t={t}")


@pytest.mark.large
@pytest.mark.parametrize("whole_rows", [True, False])
def test_backward_over_several_slabs(rng, whole_rows):
    columns = LONG_ROW // (1 + whole_rows)
    rows, _ = slab_of(lf.softmin_backward, (10**4,), (10**4, 1), (columns, 1))
    g, x1, x2, bias = problem(rng, (3 * rows + 37, 1), (columns, 1))
    slab = slab_of(lf.softmin_backward, g.shape, x1.shape, x2.shape)
    assert len(x1) % slab[0] and len(x1) > slab[0]
    assert len(x2) == slab[1] if whole_rows else len(x2) % slab[1] and len(x2) > slab[1]
    # Millions of pairs are too slow in extended precision, and float64 is enough for float32.
    d = x1.astype(np.float64) - x2.T
    weights = np.exp(bias - np.abs(d))
    pull = g[:, None] * weights / weights.sum(axis=1, keepdims=True)
    terms = [(pull * np.sign(d), 1), (-pull * np.sign(d), 0), (-pull, 0)]
    for name in each_target():
        for got, (term, axis) in zip(
            lf.softmin_backward(g, x1, x2, np.inf, bias=bias), terms, strict=True
        ):
            want = oracle.Expected(got.dtype, term.sum(axis), 1e-5 * np.abs(term).sum(axis))
            want.check(got.ravel(), name)


@pytest.mark.large
@pytest.mark.parametrize("t", [1e-3, 0.3, 30, 1e39])
@pytest.mark.parametrize("order", [1, -1], ids=["nearest first", "nearest last"])
def test_the_reference_moves_between_slabs(order, t):
    """Each slab's least cost differs from the last by far more, or far less, than t."""
    x1, x2 = np.zeros((1000, 1), "f"), np.linspace(1, 9, 40000, dtype="f")[::order, None]
    g, bias = np.float32(np.arange(1000) == 999), np.full(40000, 1e4, "f")
    assert 4 * slab_of(lf.softmin_backward, g.shape, x1.shape, x2.shape)[1] < len(x2)
    keywords = {"p": np.inf, "temperature": t}
    RECORDS["softmin"].expect(x1[:1], x2, **keywords).check(lf.softmin(x1, x2, **keywords)[:1])
    # The oracle gets no bias, since it would allow for a rounded one.
    want = RECORDS["softmin_backward"].expect(g[-1:], x1[-1:], x2, **keywords)[1]
    want.check(lf.softmin_backward(g, x1, x2, bias=bias, **keywords)[1])


@pytest.mark.large
def test_a_nan_row_skips_its_own_column_in_every_slab(rng):
    g, x1, x2, bias = problem(rng, (LONG_ROW, 1), (LONG_ROW, 1))
    assert slab_of(lf.softmin_backward, g.shape, x1.shape, x2.shape)[1] < len(x2)
    x1[5], bias[2000:] = np.nan, -np.inf
    keywords = {"p": np.inf, "bias": bias, "exclude_self": True}
    assert np.isnan(lf.softmin(x1, x2, **keywords)).nonzero()[0].tolist() == [5]
    of_bias = lf.softmin_backward(g, x1, x2, **keywords)[2]
    assert np.isfinite(of_bias).nonzero()[0].tolist() == [5, *range(2000, LONG_ROW)]


@pytest.mark.large
@compute_dtypes
def test_long_row_of_equal_weights(target, dtype):
    count = 3000001
    x2 = phantom((count, 1), dtype)
    x1, bias = np.zeros((1, 1), dtype), np.full(count, 0.9, dtype)
    bias[0] = 1
    exact = -np.log1p((count - 1) * np.exp(bias[1:2].astype(oracle.WIDE) - 1))
    want = oracle.Expected(dtype, exact, 3 * oracle.base_bound(dtype))
    want.check(lf.softmin(x1, x2, bias=bias))


@pytest.mark.parametrize(
    ("keywords", "error", "message"),
    [
        ({"temperature": 0}, ValueError, "temperature must be finite and above 0, got 0"),
        ({"temperature": -0.5}, ValueError, "temperature .* got -0.5"),
        ({"temperature": np.nan}, ValueError, "temperature .* got nan"),
        ({"temperature": np.inf}, ValueError, "temperature .* got inf"),
        ({"temperature": "1"}, TypeError, "temperature"),
        ({"temperature": None}, TypeError, "temperature"),
        ({"bias": np.ones(4)}, ValueError, r"bias .*\(5,\), got \(4,\)"),
        ({"bias": np.ones((4, 5))}, ValueError, r"bias .* got \(4, 5\)"),
        ({"bias": 1.0}, ValueError, r"bias .* got \(\)"),
        ({"bias": np.ones(5, complex)}, TypeError, "bias .* got complex128"),
    ],
)
def test_bad_temperature_or_bias(keywords, error, message):
    x1, x2 = np.ones((4, 3)), np.ones((5, 3))
    with pytest.raises(error, match=f"^softmin: .*{message}"):
        lf.softmin(x1, x2, **keywords)
    with pytest.raises(error, match=f"^softmin_backward: .*{message}"):
        lf.softmin_backward(np.ones(4), x1, x2, **keywords)
