"""A radius for each query, and the sparse matrix of a result."""

import pickle

import numpy as np
import pytest
from layouts import LAYOUTS
from search_support import (
    KINDS,
    METRICS,
    assert_counts,
    assert_rows,
    draw_points,
    methods,
    sorted_rows,
)
from support import DTYPES

import lanefold as lf


def rows_within(x1, x2, radii, **keywords):
    """From calls with one radius, which the other tests cover."""
    radii = np.broadcast_to(radii, lf.cdist(x1, x2).shape[:-1]).ravel()
    each = {r: sorted_rows(x1, x2, limit=r, **keywords) for r in set(radii)}
    return [each[r][i] for i, r in enumerate(radii)]


@pytest.mark.sampled
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", METRICS)
def test_each_query_keeps_its_own_radius(name, seed):
    rng = np.random.default_rng([*name.encode(), seed])
    make, others = METRICS[name]
    features = 2 if name == "haversine" else rng.choice([2, 3, 20])
    x = draw_points(rng, rng.choice(KINDS), 150, features, rng.choice(DTYPES))
    keywords = make(rng, features) | {"exclude_self": seed == 1}
    matrix = lf.cdist(x, x, keywords.get("p", 2), root=keywords.get("root", True)).astype(float)
    some = np.quantile([0, *matrix[np.isfinite(matrix)]], [0, 0.02, 0.1, 0.6], method="lower")
    radii = rng.choice([*some, np.inf], len(x))
    rows = rows_within(x, x, radii, **keywords)
    for method in methods(others):
        assert_rows(lf.radius(x, x, radii, method=method, **keywords), rows, method)
        assert_counts(lf.count_within(x, x, radii, method=method, **keywords), rows, method)


def test_radii_broadcast_over_the_batch_in_any_layout(rng):
    x1, x2 = rng.random((2, 1, 9, 3), np.float32), rng.random((3, 40, 3), np.float32)
    for shape, layout in zip([(9,), (3, 9), (2, 1, 1), (2, 3, 9), (1,)] * 3, LAYOUTS, strict=False):
        radii = rng.choice([0.1, 0.3, 0.7], shape)
        found = lf.radius(x1, x2, layout(radii))
        assert found.distances.dtype == np.float32
        assert_rows(found, rows_within(x1, x2, radii))


def test_lists_integers_packed_clouds_and_an_index():
    line, offsets = [[0], [1], [3], [0], [9]], [0, 3, 5]
    radii = [1, 0, 3, 9, 8]
    counts = lf.count_within(line, line, radii, offsets=(offsets, offsets))
    assert counts.tolist() == [2, 1, 3, 2, 1]
    assert lf.Index(line).count_within(line, np.array(radii)).tolist() == [3, 1, 4, 5, 3]
    assert lf.Index(line).radius(line[:2], [0.5, 1.5]).indices.tolist() == [0, 3, 1, 0, 3]


@pytest.mark.parametrize("search", [lf.radius, lf.count_within])
@pytest.mark.parametrize(
    ("radii", "message"),
    [
        ([1, -2, 1], r"r\[1\] must be 0 or more, got -2"),
        ([1, 1, np.nan], r"r\[2\] must be a number, got nan"),
        ([1, 1], r"r must be one number or have one for each query, shape \(3,\), got \(2,\)"),
        (np.ones((2, 3)), "r must be one number or have one for each query"),
    ],
)
def test_bad_radii(search, radii, message):
    with pytest.raises(ValueError, match=f"^{search.__name__}: {message}"):
        search(np.zeros((3, 2)), np.zeros((4, 2)), radii)


@pytest.mark.parametrize("dtype", DTYPES)
def test_tocsr_has_every_column_and_keeps_zeros(dtype):
    x1, x2 = np.array([[[0]], [[2]]], dtype), np.array([[3], [2], [0], [50]], dtype)
    for found in (lf.radius(x1, x2, 2), lf.Index(x2).radius(x1, 2)):
        matrix = pickle.loads(pickle.dumps(found)).tocsr()
        assert matrix.toarray().tolist() == [[0, 2, 0, 0], [1, 0, 2, 0]] and matrix.nnz == 5
        found.tocsr().sort_indices()
        assert found.indices.tolist() == [2, 1, 1, 0, 2]


@pytest.mark.cpu_only
@pytest.mark.parametrize("exclude_self", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_radius_of_0_counts_copies_and_not_rows_whose_squares_underflow(rng, dtype, exclude_self):
    tiny = np.finfo(dtype).tiny * 1024
    rows = np.array([[0, 1], [tiny, 1], [2 * tiny, 1], [1, 1]], dtype)
    kinds = rng.integers(len(rows), size=3000)
    counts = lf.count_within(rows[kinds], rows[kinds], 0, method="tree", exclude_self=exclude_self)
    np.testing.assert_array_equal(counts, np.bincount(kinds)[kinds] - exclude_self)
