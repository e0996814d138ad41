"""pair_reduce with max_distance, with a periodic cell, and with a tuple as its result."""

from itertools import product

import numpy as np
import oracle
import pytest
from support import compute_dtypes, every_dtype

import lanefold as lf

every_reducer = pytest.mark.parametrize("reduce", ["sum", "min", "max", "logsumexp"])
# An array of this many features beside the points makes the fold staged.
unrolled_and_staged = pytest.mark.parametrize("ballast", [1, 170])


def count(x, y, **keywords):
    return lf.pair_reduce(lambda u, v: 1, x, y, **keywords)


def decay(u, v, *_):
    return np.exp(-np.sum((u - v) ** 2, axis=-1))


def check_reduced(got, terms, reduce, dtype, columns=None):
    """`terms` are `[P, pairs]`, with NaN for those that do not count."""
    empty = {"sum": 0, "min": np.inf}.get(reduce, -np.inf)
    fold = {"sum": np.add, "min": np.minimum, "max": np.maximum}.get(reduce, np.logaddexp)
    filled = np.where(np.isnan(terms), empty, terms)
    bound = 20 * oracle.base_bound(dtype)
    values = got[0] if reduce in ("min", "max") else got
    np.testing.assert_allclose(values, fold.reduce(filled, -1), bound, bound)
    assert values.dtype == dtype
    if reduce in ("min", "max"):
        want = getattr(filled, f"arg{reduce}")(-1) % (columns or terms.shape[-1])
        assert (got[1] == np.where(np.isnan(terms).all(-1), -1, want)).all()


@pytest.mark.sampled
@every_reducer
@unrolled_and_staged
@compute_dtypes
@pytest.mark.parametrize("exclude_self", [False, True])
def test_only_near_pairs_count(rng, reduce, ballast, dtype, exclude_self):
    x, y = rng.standard_normal((2, 150, 3)).astype(dtype)
    y[7] = np.nan
    columns = y, np.zeros((150, ballast), dtype)
    got = lf.pair_reduce(decay, x, columns, reduce, max_distance=0.5, exclude_self=exclude_self)
    terms = decay(x.astype(oracle.WIDE)[:, None], y)
    terms[~(oracle.distances(x, y, 2) <= 0.5) | (np.eye(150, dtype=bool) & exclude_self)] = np.nan
    assert 0 < np.isnan(terms).all(-1).sum() < 150
    check_reduced(got, terms, reduce, dtype)


@pytest.mark.sampled
@every_dtype
@pytest.mark.parametrize("features", [1, 3, 20])
@pytest.mark.parametrize("end", [-1, 0, 1])
def test_it_keeps_what_radius_keeps(rng, dtype, features, end):
    """Each limit is some pair's distance, at an ordinary scale or near an end of the range."""
    scale = 2.0 ** (end * {"float16": 10, "float64": 1000}.get(dtype.name, 120))
    x, y = (rng.standard_normal((2, 40, features)) * scale).astype(dtype)
    y[0] = x[0]
    distances = lf.cdist(x, y)[0, :12]
    below = np.nextafter(distances, np.zeros_like(distances))
    for limit in *distances.astype(float), *below.astype(float), 1e308:
        assert (count(x, y, max_distance=limit) == lf.count_within(x, y, limit)).all(), limit


def test_a_captured_array_does_not_widen_the_test():
    x, y, one = np.float16([[0, 0]]), np.float16([[1, 0.02]]), np.ones(1)
    assert lf.pair_reduce(lambda u, v: one[0], x, y, max_distance=1).tolist() == [1]


@unrolled_and_staged
def test_a_far_pair_may_be_singular_and_a_near_nan_shows(ballast):
    x, y = np.zeros((1, 1)), np.array([[5.0], [1.0], [0.5]])

    def reduced(values, reduce):
        columns = y, np.repeat(np.array(values)[:, None], ballast, 1)
        return lf.pair_reduce(lambda u, v, w: w[0], x, columns, reduce, max_distance=1)

    assert reduced([np.nan, 1, 2], "sum") == 3
    assert np.isnan(reduced([1, np.nan, 2], "sum"))
    assert reduced([0, np.nan, np.nan], "min")[1] == 1
    assert reduced([0, np.nan, np.inf], "min")[1] == 2
    assert reduced([1, -0.0, 0], "max") == (0, 1)


def test_explain_shows_the_condition():
    x = np.ones((2, 3))
    plan = lf.explain(lf.pair_reduce, lambda u, v: (u[0], v), x, x, max_distance=2.5)
    assert [output.shape for output in plan.outputs] == [(2,), (2, 3)]
    assert plan.formula.endswith("if sqrt(dot(t0, t0)) <= 2.5")


@unrolled_and_staged
def test_a_tuple_gives_a_tuple(rng, ballast):
    x, y = rng.standard_normal((2, 2, 9, 3))
    columns = y, np.zeros((9, ballast))
    got = lf.pair_reduce(lambda u, v, _: (u @ v, u - v, v[:1], 2, v[:0]), x, columns)
    total = y.sum(1, keepdims=True)
    want = (x * total).sum(-1), 9 * x - total, total[..., :1] + 0 * x[..., :1], 18 + 0 * x[..., 0]
    for found, exact in zip(got, (*want, x[..., :0]), strict=True):
        np.testing.assert_allclose(found, exact, 1e-12, strict=True)
    (alone,) = lf.pair_reduce(lambda u, v: (u @ v,), x, y)
    np.testing.assert_allclose(alone, want[0], 1e-12, strict=True)


def image_terms(x, y, cell, periodic, r, exclude_self=False):
    """`decay` of every image within `r`, and NaN for the others, as `[P, shifts * R]`."""
    cell = np.diag(cell) if cell.ndim == 1 else cell
    vectors = cell[np.array(periodic)].astype(float)
    duals = np.linalg.pinv(vectors)
    apart = np.abs((x[:, None].astype(float) - y) @ duals).max((0, 1), initial=0)
    most = (apart + r * np.linalg.norm(duals, axis=0)).astype(int)
    shifts = np.array(list(product(*[range(-n, n + 1) for n in most])), oracle.WIDE)
    images = y + (shifts @ vectors.astype(oracle.WIDE))[:, None]
    squares = ((x[:, None, None] - images) ** 2).sum(-1)
    is_own = np.eye(len(x), len(y), dtype=bool)[:, None] & ~shifts.any(-1)[:, None] & exclude_self
    return np.where((squares <= r * r) & ~is_own, np.exp(-squares), np.nan).reshape(len(x), -1)


def skewed(rng, features):
    shear = np.eye(features) + np.tril(rng.integers(-2, 3, (features, features)), -1)
    return shear @ (2 * np.eye(features) + rng.uniform(-0.4, 0.4, (features, features)))


@pytest.mark.sampled
@every_reducer
@compute_dtypes
@pytest.mark.parametrize("periodic", [[True], [True] * 2, [True] * 3, [True, False, True]])
@pytest.mark.parametrize("is_box", [False, True])
def test_images_in_random_cells(rng, reduce, dtype, periodic, is_box):
    features = len(periodic)
    for r in 0.7, 1.5, 2.9:
        cell = rng.uniform(1.5, 4, features) if is_box else skewed(rng, features)
        cell = (cell.T * periodic).T.astype(dtype)
        x, y = rng.uniform(-3, 3, (2, 6, features)).astype(dtype)
        for exclude_self in False, True:
            keywords = {"periodic": periodic, "exclude_self": exclude_self}
            got = lf.pair_reduce(decay, x, y, reduce, max_distance=r, cell=cell, **keywords)
            check_reduced(got, image_terms(x, y, cell, r=r, **keywords), reduce, dtype, 6)


@unrolled_and_staged
@pytest.mark.parametrize("r", [0.8, 2.5])
def test_a_point_meets_its_own_images(rng, ballast, r):
    x, cell = rng.uniform(-3, 3, (9, 3)), skewed(rng, 3)
    columns = x, np.zeros((9, ballast))
    got = lf.pair_reduce(decay, x, columns, max_distance=r, cell=cell, exclude_self=True)
    check_reduced(got, image_terms(x, x, cell, [True] * 3, r, True), "sum", np.float64)


def test_rounded_fractions_are_not_the_nearest_image():
    keywords = {"cell": [[4, 0], [21, 1]], "max_distance": 0.45}
    found = lf.pair_reduce(lambda u, v: v - u, [[0, 0]], [[0, 0.4]], **keywords)
    assert found.tolist() == [[0, 0.4]]


def test_images_beyond_the_adjacent_cells():
    x, cell = np.zeros((1, 3)), [[1, 0, 0], [3, 1, 0], [0, 0, 1]]
    assert count(x, x, cell=cell, max_distance=1.1, exclude_self=True) == 6
    assert count(x, x, cell=cell, max_distance=1) == 7


@every_dtype
def test_a_cutoff_over_half_the_box(dtype):
    corners = np.array([[0, 0, 0], [0, 2, 2], [2, 0, 2], [2, 2, 0]])
    silicon = (np.concatenate([corners, corners + 1]) * 5.43 / 4).astype(dtype)
    found = count(silicon, silicon, cell=[5.43] * 3, max_distance=5, exclude_self=True)
    assert (found.dtype, found.astype(float).sum()) == (dtype, 224)


def test_no_periodic_axis():
    keywords = {"cell": np.eye(3), "periodic": False, "max_distance": 6}
    assert lf.pair_reduce(lambda u, v: v, [[0, 0, 0]], [[3, 4, 0]], **keywords).tolist() == [
        [3, 4, 0]
    ]


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_a_cell_of_any_size(scale):
    x, cell = np.zeros((1, 2)), np.array([[1, 0], [7, 1]]) * scale
    assert count(x, x, cell=cell, max_distance=1.5 * scale) == 9


@pytest.mark.parametrize("is_box", [False, True])
def test_each_cloud_has_its_cell(rng, is_box):
    ends, x = [0, 3, 3, 8], rng.uniform(-2, 2, (8, 2))
    cells = rng.uniform(1, 4, (3, 2)) if is_box else np.stack([skewed(rng, 2) for _ in range(3)])
    keywords = {"cell": cells, "max_distance": 1.9, "exclude_self": True}
    got = lf.pair_reduce(decay, x, x, offsets=(ends, ends), **keywords)
    against_each = lf.pair_reduce(decay, x, x, offsets=(None, ends), **keywords)
    assert against_each.shape == (3, 8)
    for b in 0, 2:
        own = slice(*ends[b : b + 2])
        want = image_terms(x[own], x[own], cells[b], [True] * 2, 1.9, True)
        check_reduced(got[own], want, "sum", np.float64)
        check_reduced(against_each[b, own], want, "sum", np.float64)


def test_padding_has_no_images():
    x = np.array([[[0], [0.5]], [[0], [np.nan]]])
    found = count(x, x, cell=[1], max_distance=1.2, lengths=([2, 1], [2, 1]))
    assert found.tolist() == [[5, 5], [3, 0]]


@pytest.mark.parametrize(("rows", "columns"), [(0, 2), (2, 0), (0, 0)])
def test_no_points_in_a_cell(rows, columns):
    found = count(np.ones((rows, 2)), np.ones((columns, 2)), cell=[1, 1], max_distance=2)
    assert found.tolist() == [0] * rows


@pytest.mark.parametrize(
    ("keywords", "error", "message"),
    [
        ({"max_distance": -1}, ValueError, "max_distance must be 0 or more, got -1"),
        ({"max_distance": np.nan}, ValueError, "max_distance must be 0 or more, got nan"),
        ({"max_distance": None}, TypeError, "max_distance must be a real number, got NoneType"),
        (
            {"cell": [1, 1], "max_distance": np.inf},
            ValueError,
            "a cell needs a finite max_distance",
        ),
        ({"cell": [1, 0]}, ValueError, "cell has no volume"),
        ({"cell": [[0.1, 0.2], [0.3, 0.6]]}, ValueError, "cell has no volume"),
        ({"cell": [1, np.inf]}, ValueError, "cell must be finite, got inf"),
        ({"cell": [1, 1, 1]}, ValueError, r"cell must have shape \(2, 2\) or \(2,\).* got \(3,\)"),
        ({"cell": np.ones((3, 2, 2))}, ValueError, "cell must have shape"),
        ({"cell": ["a", "b"]}, TypeError, "cell must hold real numbers"),
        ({"cell": [1, 1], "periodic": [True]}, ValueError, "periodic needs 2 flags, got 1"),
        ({"cell": [1, 1], "periodic": "xy"}, TypeError, "periodic must be a flag"),
        ({"cell": [1e-8, 1e-8]}, MemoryError, r"max_distance reaches \d+ images"),
        ({"cell": [1e-300, 1]}, MemoryError, r"max_distance reaches \d+ images"),
    ],
)
def test_bad_keywords_are_named(keywords, error, message):
    with pytest.raises(error, match=f"^pair_reduce: {message}"):
        count(np.ones((3, 2)), np.ones((3, 2)), **{"max_distance": 1} | keywords)


def test_the_first_arrays_must_be_points():
    with pytest.raises(ValueError, match="max_distance needs as many features"):
        count(np.ones((3, 2)), np.ones((3, 1)), max_distance=1)
    with pytest.raises(ValueError, match="a cell needs points of 1 to 3 features, got 4"):
        count(np.ones((3, 4)), np.ones((3, 4)), max_distance=1, cell=np.ones(4))
