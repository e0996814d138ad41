"""Rows that a formula builds. Called on long doubles, each formula is its own reference."""

import numpy as np
import pytest
import scipy.sparse
from oracle import assert_same_bits

import lanefold as lf
from lanefold import _native


def matrix(rows, columns):
    return np.random.default_rng(rows).normal(size=(rows, columns)) / rows**0.5


def joined(u, v):
    return np.concatenate([u * v, np.stack([u[0], 2.0, u @ v]), v[::-1], [v[1]], [0.5]])


def two_layers(u, v):
    return matrix(4, 5) @ np.tanh((u - v) @ matrix(len(u), 5) + np.arange(5))


ROWS = {
    "cross": lambda u, v: np.cross(u[:3], v[-3:] - u[:3]) / (1 + u @ u),
    "cross with a constant": lambda u, v: np.linalg.cross([0, 0, 1], np.cross(u[:3], v[:3])),
    "stack": lambda u, v: np.stack([u @ v, 1, v[0], u[1], u[1] > v[1]]) * v[2] + np.arange(5),
    "concatenate": joined,
    "seams that differ": lambda u, v: np.concatenate([u, v[:2]]) * np.hstack([v[0], v, u[0]]),
    "slices": lambda u, v: np.concatenate([joined(u, v)[s] for s in np.s_[1::2, ::-3, -2:1:-1]]),
    "empty and constant parts": lambda u, v: np.concatenate([u[:0], u**0, v[:2] ** 0, v[3:3], v]),
    "one part": lambda u, v: np.stack([u[0]]) * np.concatenate([v]),
    "conditions": lambda u, v: np.where(
        np.concatenate([u > 0, v > 0]) + np.concatenate([v > 1, u > v]), np.concatenate([v, u]), 3
    ),
    "reductions": lambda u, v: np.stack(
        [f(joined(u, v)) for f in (np.sum, np.mean, np.max, np.min, np.linalg.norm)]
    ),
    "prod": lambda u, v: np.stack([np.prod(np.cos((u - v) / 9)), u[:0].prod(), (v > -2).prod()]),
    "row first": lambda u, v: (u @ matrix(len(u), 2)) * np.dot(v, matrix(len(u), 2)),
    "matrix first": lambda u, v: matrix(2, len(u)) @ (u - v) + np.dot(matrix(len(u), 2).T, v),
    "matrix of one column": lambda u, v: (u * v) @ matrix(len(u), 1) @ [[1, 2, 3]],
    "joined row and matrix": lambda u, v: np.concatenate([u[:2], v[1:]]) @ matrix(len(u) + 1, 3),
    "bools and a matrix": lambda u, v: ((u > v) @ (matrix(len(u), 4) > 0)) * u[0],
    "two layers": two_layers,
}


def terms_of(f, x, y):
    return np.array([[f(u, v) for v in np.longdouble(y)] for u in np.longdouble(x)])


def check(got, want):
    share = 1e-5 if got.dtype == np.float32 else 1e-13
    np.testing.assert_allclose(got, want, 0, share * max(np.abs(want).max(), 1))


@pytest.mark.sampled
@pytest.mark.parametrize("name", ROWS)
@pytest.mark.parametrize(
    ("features", "dtype", "method"), [(3, np.float32, "fused"), (100, np.float64, "staged")]
)
def test_returned_and_in_a_metric(rng, name, features, dtype, method):
    f, (x, y) = ROWS[name], (rng.normal(size=(n, features)).astype(dtype) for n in (5, 7))
    terms = terms_of(f, x, y)
    check(
        lf.cdist(x, y, lambda u, v: np.sum(f(u, v) ** 2) - f(u, v)[-1]),
        (terms**2).sum(-1) - terms[..., -1],
    )

    # An array that is too long to unroll decides the method, even if it is not read.
    def padded(u, _, v):
        return f(u, v)

    rows = x, np.zeros((5, 1 if method == "fused" else 170), dtype)
    assert method in lf.explain(lf.pair_reduce, padded, rows, y).kernel
    check(lf.pair_reduce(padded, rows, y), terms.sum(1))


def test_every_slice_of_a_joined_row():
    x, y = np.array([[1.0, 2, 3]]), np.array([[4.0, 5, 6]])
    keys = [np.s_[a:b:step] for a in range(8) for b in (None, 2, 5) for step in (1, 2, 5, -1, -3)]

    def f(u, v):
        row = np.hstack([u, u[0] + 9, v, v[0] + 9])
        return np.concatenate([row[key] for key in keys])

    assert lf.pair_reduce(f, x, y)[0].tolist() == f(x[0], y[0]).tolist()


def test_a_product_rounds_and_overflows_in_numpys_order(rng):
    x = np.float32([[1e30, 1e30, 1e-30, 1e-30], [1e-30, 1e-30, np.inf, 1], rng.normal(size=4)])
    with np.errstate(all="ignore"):
        want = x[:, 0] * x[:, 1] * x[:, 2] * x[:, 3]
    np.testing.assert_array_equal(lf.cdist(x, x[:1], lambda u, v: np.prod(u))[:, 0], want)


def test_a_returned_stack_costs_what_its_values_do(rng):
    x, y = rng.normal(size=(2, 300, 3)).astype(np.float32)
    assert "where" not in lf.explain(lf.pair_reduce, np.cross, x, y).formula
    alone = lf.pair_reduce(lambda u, v: u[0] * v[1] - u[1] * v[0], x, y)
    assert_same_bits(lf.pair_reduce(np.cross, x, y)[:, 2], alone)


def test_the_largest_matrices_can_be_chained(rng):
    (x, y), a = rng.normal(size=(2, 2, 128)), matrix(128, 128)

    def f(u, v):
        return np.sum((np.tanh(u @ a) @ a - v @ a) ** 2)

    check(lf.cdist(x, y, f), terms_of(f, x, y))
    check(lf.pair_reduce(f, x, y), terms_of(f, x, y).sum(1))


def test_a_matrix_is_read_at_each_use():
    def f(u, v):
        a = np.eye(2)
        first = u @ a
        a[0, 1] = 3
        return first + u @ a

    assert lf.pair_reduce(f, [[1, 2]], [[0, 0]]).tolist() == [[2, 7]]


def doubles(u, v):
    for _ in range(40):
        u = np.concatenate([u, u])
    return u[0]


def uses_a_matrix_as_a_row(u, v):
    a = np.ones((3, 1))
    return np.sum(u @ a * a)


@pytest.mark.unmoved
@pytest.mark.parametrize(
    ("formula", "error", "message"),
    [
        (lambda u, v: np.stack([u, v]), TypeError, "stack of rows.*write concatenate"),
        (lambda u, v: np.stack([u[0]], 1), TypeError, "stack with axis=1"),
        (lambda u, v: np.concatenate([u, v[0]]), TypeError, "single numbers; write stack"),
        (lambda u, v: np.cross(u[:2], v[:2]), TypeError, r"rows of 3.*a\[0\] \* b\[1\]"),
        (lambda u, v: np.dot(u[0], np.eye(3)), TypeError, "multiply it by a row"),
        (lambda u, v: u @ np.ones((2, 3, 3)), TypeError, r"shape \(2, 3, 3\)"),
        (lambda u, v: u @ scipy.sparse.eye_array(3).tocsr(), TypeError, "toarray"),
        (uses_a_matrix_as_a_row, TypeError, "a matrix only as in u @ A"),
        (lambda u, v: np.ones((3, 2)) @ u, ValueError, r"got \(3, 2\) and \(3,\)"),
        (lambda u, v: u @ np.ones((3, 129)), ValueError, "at most 128 rows and columns"),
        (lambda u, v: np.prod(u[0] * np.ones(1025)), ValueError, "at most 1024 values"),
        (doubles, ValueError, "at most 1024 pieces"),
    ],
)
def test_what_is_not_offered_is_refused_with_advice(formula, error, message):
    with pytest.raises(error, match=message):
        lf.cdist(np.ones((2, 3)), np.ones((2, 3)), formula)


@pytest.mark.unmoved
def test_single_elements_make_no_row():
    with pytest.raises(TypeError, match="return a tuple"):
        lf.elementwise(lambda x: np.stack([x, x]))([1.0])


@pytest.mark.unmoved
@pytest.mark.parametrize(
    "nodes",
    [
        "concatenate 0 sum 2",
        "< 0 1 concatenate 2 0 2 sum 3",
        "matvec 0 1 2 sum 2",
        "at 0 0 vecmat 2 1 3 sum 3",
    ],
)
def test_a_damaged_text_is_refused(nodes):
    text = f"1 3 0 0 u v {nodes} = 1 {int(nodes[-1]) + 1}"
    with pytest.raises(ValueError, match="damaged"):
        _native.Metric(text, np.zeros(0), np.zeros(0), 0)
