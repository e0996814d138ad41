"""pair_reduce against the same function on arrays in extended precision."""

import numpy as np
import oracle
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import compute_dtypes, each_target, every_dtype, phantom

import lanefold as lf
from lanefold import _native

REDUCERS = ["sum", "min", "max", "logsumexp"]
every_reducer = pytest.mark.parametrize("reduce", REDUCERS)
# The second is too long to unroll.
short_and_long = pytest.mark.parametrize("features", [3, 170])


def normal(rng, *shapes, dtype=np.float32):
    return tuple(rng.standard_normal(shape).astype(dtype) for shape in shapes)


def energy(u, charge, v, other):
    return charge[..., 0] * other[..., 0] / np.sqrt(np.mean((u - v) ** 2, axis=-1) + 1)


def all_terms(f, rows, columns):
    first = [x.astype(oracle.WIDE)[..., :, None, :] for x in rows]
    return f(*first, *[x.astype(oracle.WIDE)[..., None, :, :] for x in columns])


def check(f, rows, columns, reduce, exclude_self=False):
    """For a function that gives one number."""
    got = lf.pair_reduce(f, rows, columns, reduce, exclude_self=exclude_self)
    terms, dtype = all_terms(f, rows, columns), rows[0].dtype
    if exclude_self:
        identity = {"sum": 0, "min": np.inf}.get(reduce, -np.inf)
        terms = np.where(np.eye(terms.shape[-1], dtype=bool), identity, terms)
    if reduce == "sum":
        exact, size = terms.sum(-1), np.abs(terms).sum(-1)
    elif reduce == "logsumexp":
        exact = np.logaddexp.reduce(terms, -1)
        size = 1 + np.abs(exact)
    else:
        (got, index), exact = got, getattr(terms, reduce)(-1)
        size = np.abs(exact)
        reached = np.take_along_axis(terms, index[..., None], -1)[..., 0]
        assert index.dtype == np.int64
        assert (np.abs(reached - exact) <= 2 * oracle.base_bound(dtype) * size).all()
    oracle.Expected(dtype, exact, oracle.base_bound(dtype) * size).check(got, reduce)


@every_reducer
@short_and_long
@every_dtype
@pytest.mark.sampled
def test_agrees_with_the_oracle(rng, target, reduce, features, dtype):
    x, q, y, r = normal(
        rng, (2, 1, 19, features), (19, 1), (261, features), (3, 261, 1), dtype=dtype
    )
    check(energy, (x, q), (y, r), reduce)
    check(energy, (y[:131], r[0, :131]), (y[:131], r[0, :131]), reduce, exclude_self=True)


@settings(max_examples=25)
@given(st.integers(1, 300), st.integers(1, 1400), st.sampled_from(REDUCERS), st.booleans())
@pytest.mark.cpu_only
def test_any_size(rows, columns, reduce, exclude_self):
    columns = rows + 1 if exclude_self else columns
    rows += exclude_self
    x, q, y, r = normal(
        np.random.default_rng(rows), (rows, 2), (rows, 1), (columns, 2), (columns, 1)
    )
    check(energy, (x, q), (y, r), reduce, exclude_self)


@every_reducer
@pytest.mark.parametrize(("rows", "columns", "features"), [(2, 9001, 3), (700, 2500, 170)])
@pytest.mark.large
def test_several_splits_and_slabs(rng, reduce, rows, columns, features):
    x, q, y, r = normal(rng, (rows, features), (rows, 1), (columns, features), (columns, 1))
    got = lf.pair_reduce(energy, (x, q), (y, r), reduce)
    check(energy, (x[-2:], q[-2:]), (y, r), reduce)
    alone = lf.pair_reduce(energy, (x[-2:], q[-2:]), (y, r), reduce)
    np.testing.assert_allclose(np.asarray(got)[..., -2:], alone, rtol=1e-5, atol=1e-4)


@every_reducer
def test_columns_that_are_split(rng, reduce):
    x, q, y, r = normal(rng, (2, 3), (2, 1), (9001, 3), (9001, 1))
    assert lf.explain(lf.pair_reduce, energy, (x, q), (y, r), reduce).tiles["splits"] > 1
    check(energy, (x, q), (y, r), reduce)


@short_and_long
def test_vectors_and_a_row_of_one_value(rng, target, features):
    def pull(u, v, mass):
        return mass * (v - u)[::-1] / np.sum((u - v) ** 2) ** 1.5

    x, mass = normal(rng, (37, features), (37, 1), dtype=np.float64)
    apart = (x[None] - x[:, None]).astype(oracle.WIDE)
    squares = np.where(np.eye(37, dtype=bool), np.inf, (apart**2).sum(-1))
    terms = mass * apart[..., ::-1] / squares[..., None] ** 1.5
    got = lf.pair_reduce(pull, x, (x, mass), exclude_self=True)
    oracle.Expected(x.dtype, terms.sum(1), 1e-13 * np.abs(terms).sum(1)).check(got)


@short_and_long
@pytest.mark.parametrize("reduce", ["min", "max"])
def test_winners_are_ordered_as_in_knn(rng, target, reduce, features):
    x, y = (rng.integers(3, size=(n, features)).astype(np.float32) for n in (9, 300))
    y[[0, 200]], x[3], y[1] = np.nan, np.nan, np.inf
    sign = 1 if reduce == "min" else -1

    def f(u, v):
        return sign * np.sum(np.abs(u - v)[:2]) + 0 * np.sum(u)

    values, index = lf.pair_reduce(f, x, y, reduce)
    distances, want = lf.knn(x[:, :2], y[:, :2], 1, 1)
    np.testing.assert_array_equal(index, want[:, 0])
    np.testing.assert_array_equal(values, sign * distances[:, 0])


@short_and_long
def test_logsumexp_at_any_size_of_term(target, features):
    def reduced(*terms):
        columns = np.repeat(np.array(terms, np.float32)[:, None], features, 1)
        return lf.pair_reduce(
            lambda u, v: np.max(v) + np.sum(u), np.zeros((1, features), "f"), columns, "logsumexp"
        )[0]

    assert reduced(-3e38, 3e38, 0) == np.float32(3e38)
    assert reduced(-1e30, -np.inf) == np.float32(-1e30)
    assert reduced(-np.inf, -np.inf) == -np.inf
    assert reduced(1, np.inf, np.inf, 2) == np.inf
    assert np.isnan(reduced(1, np.nan, 2, 3))
    assert reduced(1000, 1000) == pytest.approx(1000 + np.log(2))


@pytest.mark.large
@pytest.mark.parametrize("rise", [3, 3000, -3000])
def test_a_staged_logsumexp_over_many_slabs(rise):
    terms = np.linspace(0, rise, 150_000, dtype="f")
    columns = np.broadcast_to(terms[:, None], (len(terms), 200))
    call = lambda u, v: np.max(v), np.zeros((1, 200), "f"), columns, "logsumexp"
    assert 4 * lf.explain(lf.pair_reduce, *call).tiles["slab_columns"] < len(terms)
    want = np.logaddexp.reduce(terms.astype(oracle.WIDE))
    assert (
        abs(lf.pair_reduce(*call)[0] - want) < oracle.base_bound(np.float32) * (1 + abs(want)) / 10
    )


@pytest.mark.large
@compute_dtypes
def test_a_slowly_rising_logsumexp_keeps_its_digits(dtype):
    terms = np.linspace(0, 3, 3_000_000, dtype=dtype)[:, None]
    got = lf.pair_reduce(lambda u, v: v[0], np.zeros((1, 1), dtype), terms, "logsumexp")
    want = np.log(np.exp(terms.astype(oracle.WIDE)).sum())
    assert abs(got[0] - want) < oracle.base_bound(dtype) / 3


@short_and_long
@pytest.mark.parametrize(("columns", "exclude_self"), [(0, False), (1, True)])
def test_no_columns_give_the_identity(features, columns, exclude_self):
    def reduced(reduce):
        x, y = np.ones((1, features)), np.ones((columns, features))
        return np.ravel(lf.pair_reduce(np.dot, x, y, reduce, exclude_self=exclude_self)).tolist()

    assert [reduced(reduce) for reduce in REDUCERS] == [[0], [np.inf, -1], [-np.inf, -1], [-np.inf]]


def test_no_rows_and_no_features():
    assert lf.pair_reduce(lambda u, v: u * v, np.ones((0, 3)), np.ones((4, 3))).shape == (0, 3)
    assert lf.pair_reduce(lambda u, v: u * v, np.ones((2, 0)), np.ones((4, 0))).shape == (2, 0)
    assert lf.pair_reduce(lambda u, v: u @ v + 1, np.ones((2, 0)), np.ones((4, 0))).tolist() == [
        4,
        4,
    ]


@short_and_long
def test_terms_that_ignore_a_side(features):
    x, y = np.full((2, features), 2.0), np.full((5, features), 3.0)
    assert lf.pair_reduce(lambda u, v: 1.5, x, y).tolist() == [7.5, 7.5]
    assert (lf.pair_reduce(lambda u, v: u, x, y) == np.full(x.shape, 10)).all()
    assert (lf.pair_reduce(lambda u, v: v, x, y) == np.full(x.shape, 15)).all()
    assert (lf.pair_reduce(lambda u, v: u < v, x, y) == np.full(x.shape, 5)).all()


def test_lists_integers_and_bools():
    labels, keep = np.array([[0], [1]], np.uint8), np.array([[True], [False], [True]])
    got = lf.pair_reduce(lambda a, b, k: np.where(k, a + b, 0)[0], labels, ([[1], [2], [4]], keep))
    assert (got.dtype, got.tolist()) == (np.float64, [5, 7])


@every_dtype
def test_captured_values_are_read_at_each_call_and_compile_nothing(dtype):
    x, weights = np.ones((2, 3), dtype), np.zeros(3)

    def call(offset):
        return lf.pair_reduce(lambda u, v: np.sum(weights * u * v) + offset, x, x)

    call(0.25)
    made = _native.cache_counts()[1]
    weights[:] = 1, 2, 3
    got = call(0.75)
    assert (got.dtype, got.tolist()) == (dtype, [13.5, 13.5])
    assert _native.cache_counts()[1] == made


@pytest.mark.cpu_only
@every_reducer
@pytest.mark.parametrize(
    ("rows", "columns", "features"), [(301, 517, 3), (3, 20_001, 3), (70, 300, 40), (70, 300, 170)]
)
def test_same_bits_on_any_threads_and_without_generated_code(rng, reduce, rows, columns, features):
    x, q, y, r = normal(rng, (rows, features), (rows, 1), (columns, features), (columns, 1))
    x[1] = np.nan

    def f(u, charge, v, other):
        return energy(u, charge, v, other) + np.sin(other[0] * charge[0] * 1e4)

    for name in each_target():
        results = []
        for threads, generates in (1, True), (2, True), (7, True), (2, False):
            lf.set_num_threads(threads)
            _native.set_generates_code(generates)
            results.append(np.asarray(lf.pair_reduce(f, (x, q), (y, r), reduce)))
            oracle.assert_same_bits(results[-1], results[0], f"{name} {threads} {generates}")


@pytest.mark.cpu_only
@short_and_long
def test_progress_counts_the_pairs_and_can_stop_a_vast_call(features):
    reports, x = [], phantom((10**6, features))
    lf.pair_reduce(np.dot, x[:5], x[:7], progress=lambda *counts: reports.append(counts))
    assert reports[-1] == (35, 35)

    def stop(done, total):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        lf.pair_reduce(np.dot, x, x, progress=stop)


@every_reducer
@short_and_long
def test_200000_points_against_as_many_take_under_100_mb(reduce, features):
    lf.set_num_threads(16)
    x = phantom((200_000, features)), phantom((200_000, 1))
    plan = lf.explain(lf.pair_reduce, energy, x, x, reduce)
    assert plan.workspace_bytes < 100e6
    assert "sqrt(" in plan.formula


@pytest.mark.parametrize("columns", [1, 4])
def test_exp_keeps_its_bound_and_range_in_a_sum(target, rng, columns):
    x = np.float32([*rng.uniform(-106, 88.7, 3000), -1e30, -np.inf, 89, np.inf, np.nan])[:, None]
    shifts = np.float32([0, -1e38, -1e38, -1e38])[:columns, None]
    with np.errstate(over="ignore"):
        exact = np.exp(x[:, 0].astype(np.float64))
        rounded = exact.astype(np.float32)
    got = lf.pair_reduce(lambda u, v: np.exp(u[0] + v[0]), x, shifts)
    np.testing.assert_array_equal(got[-5:], rounded[-5:])
    assert np.all(np.abs(got[:-5] - exact[:-5]) <= 2 * np.spacing(rounded[:-5]))
    # Here an infinity that came too early would not show in the sum.
    got = lf.pair_reduce(lambda u, v: 1 / np.exp(u[0] - v[0]), np.float32([[80]]), shifts)
    np.testing.assert_allclose(got, np.exp(-80), rtol=1e-6)


X, Y = np.ones((4, 3)), np.ones((5, 3))


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (
            (np.multiply, X, Y, "min"),
            ValueError,
            r"reduce='min' f must return one number, .*\(3,\)",
        ),
        ((np.dot, X, Y, "mean"), ValueError, "reduce must be sum, min, max or logsumexp"),
        ((energy, (X, Y), (Y, Y)), ValueError, r"rows\[0\] and rows\[1\] need as many rows"),
        ((np.dot, X, Y[0]), ValueError, r"columns needs at least 2 dimensions, .*reshape\(-1, 1\)"),
        ((np.dot, (), Y), ValueError, "rows needs at least one array"),
        ((np.dot, X, Y[:, :2]), ValueError, r"\(3,\) and \(2,\)"),
        ((np.dot, [X, X], [Y, Y, Y]), ValueError, "rows and columns must broadcast"),
        ((np.dot, X, Y.astype(complex)), TypeError, "columns must be .* got complex128"),
        ((lambda *rows: 1, (X,) * 6, (Y,) * 5), ValueError, "at most 10 arrays together, got 11"),
        ((lambda u, v: (), X, Y), TypeError, "got an empty tuple"),
        ((lambda u, v: (u[0], v[0]), X, Y, "min"), TypeError, "one number, or .* got a tuple"),
        ((lambda u, v: u[0] if v[0] else 0, X, Y), TypeError, "write where"),
        (("dot", X, Y), TypeError, "f must be a function"),
    ],
)
def test_bad_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        lf.pair_reduce(*arguments)


def test_exclude_self_needs_a_square():
    with pytest.raises(ValueError, match="exclude_self needs as many rows as columns, got 4 and 5"):
        lf.pair_reduce(np.dot, X, Y, exclude_self=True)


@pytest.mark.cpu_only
def test_a_damaged_text_is_refused_or_runs(rng):
    text = "1 0 0 0 row 0 3 row 1 1 column 0 3 column 1 1 call 1 matern32 0 4 0 2 1 3 = 1 4"
    words = f"{text} pull 1 1 push 1 3 join".split()
    _native.pair_operator("pair_reduce", " ".join(words), "sum")
    refused = 0
    for _ in range(400):
        damaged = list(words)
        damaged[rng.integers(len(words))] = rng.choice([*words, "-1", "", "9" * 12, "hamming"])
        try:
            op = _native.pair_operator("pair_reduce", " ".join(damaged), "sum")
            op.run_plain((np.ones((2, 7)), np.ones((2, 9)), *[None] * 4), (False,), None)
        except ValueError:
            refused += 1
    assert 200 < refused < 400


@pytest.mark.cpu_only
@pytest.mark.parametrize("generates", [True, False])
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("sizes", [(1, 1), (2, 2), (4, 4), (3, 7), (4, 32), (13, 13)], ids=str)
def test_tiny_sets_in_a_batch_have_the_bits_of_each_alone(rng, target, generates, dtype, sizes):
    lf._native.set_generates_code(generates)
    x, y = (
        rng.normal(size=(2, 150, sizes[0], 3)).astype(dtype)[:, ::-1],
        rng.normal(size=(150, sizes[1], 3)).astype(dtype),
    )
    x[0, 5, 0, 0], y[9, -1, 1] = np.nan, np.inf
    alone = sizes[0] == sizes[1]
    for call in (
        lambda a, b: [lf.kernel_matmul(a, b, b, exclude_self=alone)],
        lambda a, b: lf.pair_reduce(np.dot, a, b, "min", exclude_self=alone),
        lambda a, b: [lf.pair_reduce(np.dot, a, b, "logsumexp")],
    ):
        together = call(x, y)
        for entry in 0, 5, 9, 37, 149:
            for got, want in zip(together, call(x[:, entry], y[entry]), strict=True):
                np.testing.assert_array_equal(got[:, entry], want)
