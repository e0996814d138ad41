"""Formulas in Python, on NumPy arrays. Called on long doubles, each is its own reference."""

import math
import pickle

import numpy as np
import oracle
import pytest
import scipy.special
from oracle import assert_same_bits
from support import DTYPES, every_dtype

import lanefold as lf
from lanefold import _native

TOLERANCE = dict(zip(DTYPES, [2e-3, 2e-2, 2e-6, 4e-15], strict=True))


@lf.elementwise
def swiglu(x, y):
    """A gated unit."""
    return x / (1 + np.exp(-x)) * y


def wide(x):
    return np.longdouble(np.asarray(x, np.float64))


SPELLINGS = {
    "arithmetic": lambda x, y: (x + y, 1 - x, x * y / 3, 2 / y, -x, +x, abs(x), x % y, 7 % y),
    "powers": lambda x, y: (
        x**2,
        x**3,
        x**-1,
        abs(x) ** 0.5,
        abs(x) ** y,
        2**x,
        x**7,
        np.square(y),
    ),
    "logarithms": lambda x, y: (
        np.exp(x),
        np.exp2(x),
        np.expm1(x),
        np.log(x),
        np.log2(x),
        np.log1p(x),
        np.tanh(x),
        np.sqrt(x),
    ),
    "rarer": lambda x, y: (np.log10(x), np.cbrt(x), np.logaddexp(abs(x), y)),
    "hyperbolic": lambda x, y: (
        np.sinh(x),
        np.cosh(x),
        np.arcsinh(x),
        np.arccosh(x),
        np.arctanh(x),
    ),
    "angles": lambda x, y: (
        np.sin(x),
        np.cos(x),
        np.tan(x),
        np.arcsin(x),
        np.arccos(x),
        np.arctan(x),
        np.arctan2(x, y),
        np.hypot(x, y),
    ),
    "steps": lambda x, y: (
        np.sign(x),
        np.floor(x),
        np.ceil(x),
        np.rint(x),
        np.round(x),
        x.round(),
        np.minimum(x, y),
        np.maximum(x, 0),
    ),
    "choices": lambda x, y: (
        np.clip(x, -1, y),
        x.clip(min=0),
        np.clip(x, None, 1),
        np.where(x > y, x, 2),
        np.where(x, 1.0, y),
        (x > 0) * y,
    ),
    "conditions": lambda x, y: (
        x < y,
        x >= 1,
        (x == y) | (x != 1),
        (x <= y) & ~(y > 0),
        (x > 0) + (y > 0),
        np.isnan(x),
        np.isinf(x),
        np.isfinite(x),
    ),
}
SPECIAL = [0.0, -0.0, 1, -1, 0.5, 2.5, -1.5, 1e30, np.inf, -np.inf, np.nan]


@pytest.mark.parametrize("name", SPELLINGS)
@pytest.mark.parametrize("dtype", DTYPES[2:], ids=str)
def test_every_spelling_means_what_it_does_in_numpy(rng, target, name, dtype):
    values = np.concatenate([SPECIAL, rng.normal(size=30)]).astype(dtype)
    x, y = values[:, None], values
    with np.errstate(all="ignore"):
        wanted = SPELLINGS[name](*np.broadcast_arrays(wide(x), wide(y)))
        for got, want in zip(lf.elementwise(SPELLINGS[name])(x, y), wanted, strict=True):
            assert got.dtype == (bool if want.dtype == bool else dtype)
            np.testing.assert_allclose(
                got, want.astype(got.dtype), TOLERANCE[dtype], np.finfo(dtype).tiny
            )


def test_erf(rng):
    x = rng.normal(size=50)
    np.testing.assert_allclose(lf.elementwise(scipy.special.erf)(x), list(map(math.erf, x)), 1e-15)
    both = lf.elementwise(lambda x, s: scipy.special.erfc(x) * scipy.special.erfc(s))
    np.testing.assert_allclose(both(8 * x, 0.0), list(map(math.erfc, 8 * x)), 2e-15)


@pytest.mark.parametrize("dtype", DTYPES[2:], ids=str)
def test_whole_logarithms_and_roots_are_exact(target, dtype):
    n = np.arange(11, dtype=dtype)
    assert_same_bits(lf.elementwise(np.log10)(np.array([10**i for i in range(11)], dtype)), n)
    n = np.arange(-255, 256, dtype=dtype)
    assert_same_bits(lf.elementwise(np.cbrt)(n * n * n), n)


@every_dtype
@pytest.mark.parametrize(
    "shapes", [((1000,), (1000,)), ((3, 1, 70), (5, 1)), ((), ()), ((0, 3), (3,))]
)
def test_dtypes_and_broadcasting(rng, target, dtype, shapes):
    x, y = (rng.normal(size=shape).astype(dtype) for shape in shapes)
    got = swiglu(x, y)
    assert (got.dtype, got.shape) == (dtype, np.broadcast_shapes(*shapes))
    np.testing.assert_allclose(
        wide(got),
        swiglu.__wrapped__(wide(x), wide(y)),
        TOLERANCE[dtype],
        1e-7 * (dtype == np.float16),
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("length", [64, 67, 2049, 4100])
def test_one_value_for_each_long_row(rng, target, dtype, length):
    """The loop reads it as one number, also in ends that are too short for a whole step."""
    x, y = rng.normal(size=(5, length)).astype(dtype), rng.normal(size=(5, 1)).astype(dtype)
    formula = lf.elementwise(lambda a, b, c: a * b - c / b)
    for rows in x, np.asfortranarray(x):
        assert_same_bits(formula(rows, y, y[:1]), x * y - y[:1] / y)
    expected = x * y - y / y
    assert_same_bits(formula(x, y, y, out=x), expected)


def test_it_rounds_where_it_is_written_to(rng, target):
    x, y = rng.normal(size=(2, 999)).astype(np.float32)
    assert_same_bits(
        lf.elementwise(lambda a, b: a * b + a / 3 - b * b)(x, y), x * y + x / 3 - y * y
    )


def test_numbers_lists_integers_and_bools():
    assert swiglu(np.float32([0, 100]), 2).dtype == np.float32
    np.testing.assert_array_equal(swiglu([0, 100], np.int8([1, 2])), [0, 200])
    masked = lf.elementwise(lambda keep, x: np.where(~keep, 0, x))
    for keep in np.array([True, False]), [True, False]:
        np.testing.assert_array_equal(masked(keep, [2, np.nan]), [2, 0])
    assert masked(np.True_, 2) == 2
    assert lf.elementwise(np.divide)(np.float16([1000]), 1e5) == np.float16(0.01)


def test_frames_and_series():
    pd = pytest.importorskip("pandas")
    weights, keep = pd.Series([2.0, 3]), pd.DataFrame([[True, False]])
    np.testing.assert_array_equal(lf.elementwise(lambda k: weights * ~k)(keep), [[0, 3]])


def test_out(rng):
    x, y = rng.normal(size=(2, 77))
    want = swiglu(x[::-1], y)
    assert swiglu(x[::-1], y, out=x) is x
    assert_same_bits(x, want)
    swap, before = lf.elementwise(lambda a, b: (b, a)), y.copy()
    swap(x, y, out=(x, y))
    assert_same_bits(np.stack([x, y]), np.stack([before, want]))
    with pytest.raises(ValueError, match=r"out must have shape \(77,\), got \(3,\)"):
        swap(x, y, out=(x, y[:3]))
    assert_same_bits(x, before)


def test_captured_values_are_read_at_each_call_and_compile_nothing():
    scale, weights = 0.3, np.array([1.0, 2])
    op = lf.elementwise(lambda x, shift=0: x * scale * weights + shift)

    def metric(u, v):
        return scale * np.sum(weights * abs(u - v))

    x, made = np.ones((1, 2)), []
    for scale in 0.7, 7, -1e300:
        weights *= 2
        np.testing.assert_array_equal(op(x, shift=scale / 2), x * scale * weights + scale / 2)
        assert lf.cdist(x, 0 * x, metric) == scale * weights.sum()
        made.append(_native.cache_counts()[1])
    assert made[0] == made[-1]


def test_a_captured_zero_keeps_its_sign():
    op = lf.elementwise(lambda x, by: x / by)
    assert [op(np.ones(1), by=zero) for zero in (0.0, -0.0)] == [np.inf, -np.inf]


REDUCERS = {"sum": np.add, "min": np.minimum, "max": np.maximum, "logsumexp": np.logaddexp}


@pytest.mark.parametrize("reduce", REDUCERS)
@pytest.mark.parametrize("axis", [None, 0, -1, (0, 2)])
def test_reductions(rng, target, reduce, axis):
    x, y = rng.random((5, 3, 2100)).astype(np.float32), rng.random((3, 1)).astype(np.float32)
    op, terms = lf.reduction(lambda a, b: 200 * a * b + 1, reduce), 200 * wide(x) * wide(y) + 1
    want = REDUCERS[reduce].reduce(terms, axis, keepdims=True)
    np.testing.assert_allclose(op(x, y, axis=axis, keepdims=True), want, 2e-6)
    assert op(x, y, axis=axis).shape == terms.sum(axis).shape


@pytest.mark.parametrize(
    ("reduce", "identity"), [("sum", 0), ("min", np.inf), ("max", -np.inf), ("logsumexp", -np.inf)]
)
def test_reductions_of_nothing_and_of_nan(reduce, identity):
    op = lf.reduction(lambda x: x + 1, reduce)
    np.testing.assert_array_equal(op(np.ones((2, 0), np.float16), axis=1), [identity] * 2)
    np.testing.assert_array_equal(
        op(np.float16([[1, np.nan], [-np.inf] * 2]), axis=1), [np.nan, -np.inf]
    )


def in_place(u, v):
    difference = u - v
    alias, copy, total = difference, +difference, u[0]
    first = total
    difference *= 3
    total += alias @ copy
    return total * first


ROW_FORMULAS = {
    "methods": lambda u, v: (u * v).sum() + u.mean() * v.max() - np.min(u - v) + u.dot(v) / len(u),
    "norms": lambda u, v: sum(np.linalg.norm(u - v, p) for p in (None, 0, 1, 3, np.inf, -np.inf)),
    "slices": lambda u, v: (
        np.sum((u[::-2] - v[1::2]) ** 2) + (u * v)[-1] + np.sum(u[3:3]) + u[2:][1:4] @ v[:3]
    ),
    "nested sums": lambda u, v: np.sum(abs(u - (u @ v) / (v @ v) * v)),
    "a rare branch in a tile": lambda u, v: np.hypot(u, v).sum(),
    "other spellings": lambda u, v: np.max(u, np.int64(0)) + np.linalg.norm(v, np.float32(3), (0,)),
    "in place": in_place,
    "one side": lambda u, v: v[3],
    "a constant": lambda u, v: 3,
    "many values": lambda u, v: sum(a * np.sin(b) for a, b in zip(u, v, strict=True)),
    "many rows": lambda u, v: np.sum(sum(u[i : i + 4] * v[i + 1 : i + 5] for i in range(20))),
}


@pytest.mark.sampled
@pytest.mark.parametrize("name", ROW_FORMULAS)
def test_metrics_and_their_gradients(rng, target, name):
    formula, (x1, x2), g = ROW_FORMULAS[name], rng.normal(size=(2, 3, 26)), rng.normal(size=(3, 3))

    def exact(a, b):
        return np.array([[formula(u, v) for v in wide(b)] for u in wide(a)])

    np.testing.assert_allclose(lf.cdist(x1, x2, formula), exact(x1, x2), 1e-12)
    d1, d2 = rng.normal(size=(2, 3, 26)) * 2.0**-22
    grad1, grad2 = lf.cdist_backward(g, x1, x2, formula)
    change = (g * (exact(x1 + d1, x2 + d2) - exact(x1 - d1, x2 - d2))).sum() / 2
    np.testing.assert_allclose((grad1 * d1 + grad2 * d2).sum(), change, 1e-7)


def test_a_sum_over_features_has_the_order_of_cdist(rng, target):
    x = rng.normal(size=(9, 1000)).astype(np.float32)
    assert_same_bits(lf.cdist(x, x, lambda u, v: np.sum(abs(u - v))), lf.cdist(x, x, 1))


def test_explain_shows_the_simplified_formula_and_its_evaluator(target):
    op, x = lf.elementwise(lambda a, b: abs(a - b) ** 2 * 1 + np.exp(a - b)), np.ones((2, 3))
    plan = lf.explain(op, x, x)
    assert plan.formula == "t0 = x0 - x1; (t0 * t0) + exp(t0)"
    assert plan.evaluator == {"cuda": "nvrtc", "baseline": "interpreter"}.get(target, "generated")
    assert f"evaluator  {plan.evaluator}" in str(plan)
    plan = lf.explain(lf.knn, x, x, 1, lambda u, v: np.max(u[1:] - v[:2]))
    assert plan.formula == "max(u[1:3] - v[0:2])"
    assert lf.explain(lf.cdist, x, x).evaluator == "compiled"
    assert lf.explain(lf.reduction(np.exp), x, axis=0).outputs == (lf.OutputSpec((3,), "float64"),)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("exponent", [-16, -12, -3, -2, 5, 6, 7, 13, 16])
@pytest.mark.sampled
def test_small_whole_powers_have_the_error_of_pow(rng, target, dtype, exponent):
    info = np.finfo(dtype)
    sizes = 2.0 ** (rng.uniform(-1.2, 1.2, 4000) * info.maxexp / abs(exponent))
    special = [0, -0.0, 1, -1, np.inf, -np.inf, np.nan, info.smallest_subnormal, info.max]
    x = np.concatenate([sizes * rng.choice([-1, 1], len(sizes)), special]).astype(dtype)
    # Only an exponent that is written in the formula is a constant.
    got = lf.elementwise(eval(f"lambda x: x ** {exponent}"))(x)
    with np.errstate(all="ignore"):
        exact = x.astype(oracle.WIDE) ** exponent
        allowed = 1.5 * np.spacing(np.minimum(abs(got), info.max / 2)).astype(oracle.WIDE)
        oracle.Expected(np.dtype(dtype), exact, allowed).check(got)
    np.testing.assert_array_equal(np.signbit(got)[x == x], np.signbit(exact)[x == x])


def test_an_operator_is_like_its_function():
    assert (swiglu.__name__, swiglu.__doc__) == ("swiglu", "A gated unit.")
    assert pickle.loads(pickle.dumps(swiglu)) is swiglu
    assert pickle.loads(pickle.dumps(lf.reduction(np.square, "max")))([-3, 2]) == 9
    stored = pickle.dumps(lf.elementwise(np.square))
    assert pickle.loads(stored)([-3]) == 9
    assert b"lanefold._" not in stored
    assert lf.reduction(lambda x: swiglu(x, 2))([100, 200]) == 600


def assigns(u, v):
    u[0] = 1


def changes_a_slice(u, v):
    part = u[:2]
    part += 1


def endless(u, v):
    while True:
        u = u * v


@pytest.mark.unmoved
@pytest.mark.parametrize(
    ("formula", "error", "message"),
    [
        (lambda u, v: u[0] if u[0] > 0 else v[0], TypeError, r"cannot use if.*write where\("),
        (lambda u, v: max(u[0], v[0]), TypeError, "own min and max .* minimum or maximum"),
        (lambda u, v: math.exp(u[0]), TypeError, "math.exp.*np.exp"),
        (lambda u, v: np.sinc(u), TypeError, "cannot use sinc; write it with"),
        (lambda u, v: np.sort(u), TypeError, "cannot use sort"),
        (lambda u, v: u.std(), TypeError, "cannot use std"),
        (lambda u, v: u // v, TypeError, r"write floor\(a / b\)"),
        (lambda u, v: u & v, TypeError, "& on numbers; compare first"),
        (lambda u, v: u[u > 0], TypeError, "this index.*where"),
        (lambda u, v: u[[0, 1]], TypeError, "this index"),
        (lambda u, v: np.array([u[0], v[0]]), TypeError, "an array made of its values"),
        (lambda u, v: np.add(u, v, where=u > 0), TypeError, "add with where"),
        (lambda u, v: np.sum(u, axis=1), TypeError, "sum with axis=1"),
        (lambda u, v: u * np.eye(3), TypeError, r"shape \(3, 3\).*u @ A"),
        (lambda u, v: u[0] * 1j, TypeError, "a value of type complex"),
        (lambda u, v: None, TypeError, "a value of type NoneType"),
        (lambda u, v: u - v, TypeError, "must return one number"),
        (assigns, TypeError, "assignment"),
        (changes_a_slice, TypeError, r"\+= and its kin on a row that has slices"),
        (lambda u, v: u @ np.ma.ones(3), TypeError, "a masked array"),
        (lambda u, v: u[3], IndexError, r"index 3 is outside a row of shape \(3,\)"),
        (lambda u, v: u @ np.ones(4), ValueError, r"same shape, got \(3,\) and \(4,\)"),
        (endless, ValueError, "at most 10000 nodes"),
    ],
)
def test_what_is_not_offered_is_refused_with_advice(formula, error, message):
    with pytest.raises(error, match=message):
        lf.cdist(np.ones((2, 3)), np.ones((2, 3)), formula)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: lf.elementwise(3), TypeError, "must be a function, got 3"),
        (lambda: lf.reduction(abs, "mean"), ValueError, "reduce must be one of .* got 'mean'"),
        (lambda: lf.reduction(lambda x: (x, x))(1), TypeError, "one value, got a tuple"),
        (lambda: lf.elementwise(np.sum)(1), TypeError, "lanefold.reduction"),
        (lambda: lf.elementwise(lambda x: x / x.shape[0])([1]), TypeError, "cannot use shape"),
        (
            lambda: lf.elementwise(lambda *x: sum(x))(*np.arange(12)),
            ValueError,
            "at most 12 arrays",
        ),
        (lambda: swiglu([1, 2], [1, 2, 3]), ValueError, r"must broadcast, got \(2,\) and \(3,\)"),
        (lambda: swiglu([1j], 1), TypeError, "x0 must be float16.* got complex128"),
        (lambda: lf.reduction(abs)([1], axis=1), ValueError, "axis must be an axis"),
        (lambda: lf.cdist([1], [1], lambda u, v: u @ v), ValueError, "needs at least 2 dimensions"),
    ],
)
def test_bad_calls(call, error, message):
    with pytest.raises(error, match=message):
        call()
