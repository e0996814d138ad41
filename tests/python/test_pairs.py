"""`pairs` against a plain loop over images in extended precision, and against cdist."""

import itertools
import time

import numpy as np
import pytest
from layouts import LAYOUTS
from oracle import assert_same_bits
from search_support import KINDS, METRICS, draw_points, methods, sorted_rows
from support import DTYPES

import lanefold as lf

pytestmark = pytest.mark.cpu_only


def over_images(x, cell, periodic, r):
    """From each (i, j, *S) within r to its vector."""
    x, cell = x.astype(np.longdouble), cell.astype(np.longdouble)
    periodic = np.broadcast_to(periodic, len(cell))
    dual = np.zeros(cell.shape)
    dual[:, periodic] = np.linalg.pinv(cell[periodic].astype(float))
    reach = np.ceil(r * np.linalg.norm(dual, axis=0) + 0.5).astype(int) * periodic
    around = np.array(list(itertools.product(*[range(-n, n + 1) for n in reach])))
    found = {}
    for i, j in itertools.product(range(len(x)), repeat=2):
        shifts = around - np.rint((x[j] - x[i]) @ dual).astype(int)
        vectors = x[j] - x[i] + shifts @ cell
        for place in np.flatnonzero((vectors**2).sum(-1) <= r * r):
            if i != j or shifts[place].any():
                found[i, j, *shifts[place].tolist()] = vectors[place]
    return found


def keys_of(i, j, shifts):
    return list(map(tuple, np.column_stack([i, j, shifts]).tolist()))


def is_first_of_mirrors(i, j, *shift):
    return (i, *[0] * len(shift)) < (j, *shift) if i == j else i < j


def skewed_cell(rng, features):
    cell = np.diag(rng.uniform(0.6, 2, features)) + rng.normal(0, 0.15, (features, features))
    for _ in range(2 * (features > 1)):
        a, b = rng.choice(features, 2, replace=False)
        cell[a] += rng.integers(-3, 4) * cell[b]
    return cell


def assert_pairs(x, cell, periodic, r, half, found):
    i, j, distances, vectors, shifts = found
    size = np.abs(x).max(initial=0) + np.abs(cell).max()
    error = 16 * np.finfo(x.dtype).eps * (r + (size if x.dtype == np.float64 else 0)) + 1e-14
    near = over_images(x, cell, periodic, r + error)
    near = {key: v for key, v in near.items() if not half or is_first_of_mirrors(*key)}
    keys = keys_of(i, j, shifts)
    assert len(set(keys)) == len(keys) and set(keys) <= near.keys()
    assert all(np.linalg.norm(near[key]) > r - error for key in near.keys() - set(keys))
    assert (np.diff(i) >= 0).all() and (distances <= x.dtype.type(r)).all()
    exact = np.reshape([near[key] for key in keys], vectors.shape)
    assert np.abs(vectors - exact).max(initial=0) <= error
    assert np.abs(distances - np.sqrt((exact**2).sum(-1))).max(initial=0) <= error


@pytest.mark.parametrize("seed", range(40))
def test_skewed_cells_match_a_loop_over_images(seed, target):
    rng = np.random.default_rng(seed)
    features, dtype = rng.choice([1, 2, 3, 3]), rng.choice([np.float32, np.float64])
    cell, periodic = skewed_cell(rng, features), rng.random(features) < 0.8
    x = (rng.normal(size=(rng.integers(1, 12), features)) * rng.choice([0.5, 20])).astype(dtype)
    r, half = rng.uniform(0.3, 2.2), seed % 2 == 1
    if seed % 3 == 0:
        cell[~periodic] = 0
    method = rng.choice(["auto", "brute", "tree", "screen"])
    found = lf.pairs(x, r, "ijdDS", cell=cell, periodic=periodic, half=half, method=method)
    assert [a.dtype for a in found] == [np.int64, np.int64, dtype, dtype, np.int32]
    assert_pairs(x, cell, periodic, r, half, found)


@pytest.mark.parametrize("periodic", [True, [True, True, False], [True, False, False]], ids=str)
def test_a_pair_and_its_mirror_have_the_same_bits(rng, periodic):
    tilted = np.diag([3, 3, 9]) + rng.normal(size=(3, 3)) * 0.2
    box = {"cell": skewed_cell(rng, 3) * 3 if periodic is True else tilted, "periodic": periodic}
    x = rng.normal(size=(600, 3)) * 7
    i, j, distances, vectors, shifts = lf.pairs(x, 1.5, "ijdDS", **box)
    forward, backward = np.lexsort([*shifts.T, j, i]), np.lexsort([*-shifts.T, i, j])
    assert_same_bits(distances[forward], distances[backward])
    np.testing.assert_array_equal(vectors[forward], -vectors[backward])
    assert 2 * len(lf.pairs(x, 1.5, "i", half=True, **box)[0]) == len(i) > 1000


def test_an_outlier_along_an_open_axis_leaves_the_others_their_digits(rng):
    box = {"cell": np.diag([3, 3, 9]) + rng.normal(size=(3, 3)) * 0.2, "periodic": [1, 1, 0]}
    x = rng.random((40, 3)) * 3
    alone = np.sort(lf.pairs(x, 1.5, "d", **box)[0])
    beside = np.sort(lf.pairs(np.vstack([x, [0, 0, 1e12]]), 1.5, "d", **box)[0])
    np.testing.assert_allclose(beside, alone, rtol=1e-13)


def test_rounding_fractions_is_not_the_nearest_image():
    (distances,) = lf.pairs([[0, 0], [0, 0.4]], 0.5, "d", cell=[[4, 0], [21, 1]])
    np.testing.assert_allclose(distances, [0.4, 0.4], rtol=1e-13)


def test_images_beyond_the_adjacent_cells():
    cell = [[1, 0, 0], [3, 1, 0], [0, 0, 1]]
    (shifts,) = lf.pairs(np.zeros((1, 3)), 1.1, "S", cell=cell, half=True)
    assert sorted(shifts.tolist()) == [[0, 0, 1], [1, 0, 0], [3, -1, 0]]
    assert len(lf.pairs(np.zeros((1, 3)), 1.1, "S", cell=cell)[0]) == 6


def test_a_cutoff_over_half_the_box():
    faces = np.array([[0, 0, 0], [0, 2, 2], [2, 0, 2], [2, 2, 0]])
    silicon = np.concatenate([faces, faces + 1]) * 5.43 / 4
    assert len(lf.pairs(silicon, 5, "i", cell=[5.43] * 3)[0]) == 224


def test_no_periodic_axis():
    distances, shifts = lf.pairs([[0, 0, 0], [3, 4, 0]], 6, "dS", cell=np.eye(3), periodic=False)
    assert distances.tolist() == [5, 5] and not shifts.any()


@pytest.mark.parametrize("half", [False, True])
def test_each_cloud_has_its_own_cell(rng, half):
    offsets = np.cumsum([0, 5, 0, 9, 1, 7])
    cells = np.stack([skewed_cell(rng, 3) for _ in range(5)])
    periodic, x = rng.random((5, 3)) < 0.7, rng.normal(size=(offsets[-1], 3))
    i, j, *rest = lf.pairs(
        x, 1.4, "ijdDS", cell=cells, periodic=periodic, offsets=offsets, half=half
    )
    for cloud, (first, end) in enumerate(itertools.pairwise(offsets)):
        own = (i >= first) & (i < end)
        found = i[own] - first, j[own] - first, *(a[own] for a in rest)
        assert_pairs(x[first:end], cells[cloud], periodic[cloud], 1.4, half, found)


@pytest.mark.sampled
@pytest.mark.parametrize("name", [name for name in METRICS if name != "squares"])
def test_without_a_cell_they_are_the_pairs_of_cdist(rng, name, target):
    make, others = METRICS[name]
    for kind in rng.choice(KINDS, 3, replace=False):
        features = 2 if name == "haversine" else rng.choice([2, 3, 20])
        x = draw_points(rng, kind, rng.choice([40, 300]), features, rng.choice(DTYPES))
        p, half = make(rng, features).get("p", 2), rng.random() < 0.5
        matrix = lf.cdist(x, x, p).astype(float)
        r = np.quantile([0, *matrix[np.isfinite(matrix)]], 0.1, method="lower")
        allowed = np.triu(np.ones(matrix.shape, bool)) | (not half)
        rows = sorted_rows(x, x, allowed, r, exclude_self=True, p=p)
        expected = [(i, j) for i, (_, columns) in enumerate(rows) for j in sorted(columns)]
        for method in methods(others):
            i, j, distances = lf.pairs(x, r, p=p, half=half, method=method)
            assert (np.diff(i) >= 0).all()
            assert sorted(zip(i, j, strict=True)) == expected, (kind, method)
            assert_same_bits(distances, lf.cdist(x, x, p)[i, j], f"{kind} {method}")


@pytest.mark.parametrize(
    "keywords",
    [{}, {"half": True}, {"cell": [1, 1, 1]}, {"method": "brute"}, {"method": "screen"}],
    ids=str,
)
def test_the_order_does_not_depend_on_the_threads(rng, keywords):
    x, results = rng.random((5000, 3), np.float32), []
    for threads in (1, 2, 7):
        lf.set_num_threads(threads)
        results.append(lf.pairs(x, 0.12, "ijd", **keywords))
    for other in results[1:]:
        np.testing.assert_array_equal(other, results[0])
    i, j, _ = results[0]
    metric = lf.metrics.periodic(1) if "cell" in keywords else None
    counts = lf.count_within(x, x, 0.12, metric=metric, exclude_self=True)
    both = np.concatenate([i, j]) if "half" in keywords else i
    assert np.abs(np.bincount(both, minlength=len(x)) - counts).sum() <= 4 * ("cell" in keywords)


def test_each_letter_gives_its_array_in_any_layout(rng):
    x, cell = rng.normal(size=(30, 3)), skewed_cell(rng, 3)
    whole = dict(zip("ijdDS", lf.pairs(x, 1, "ijdDS", cell=cell), strict=True))
    for layout, letters in zip(LAYOUTS, itertools.cycle(["S", "Dj", "dd", "ji"])):
        found = lf.pairs(layout(x), 1, letters, cell=layout(cell))
        for letter, array in zip(letters, found, strict=True):
            np.testing.assert_array_equal(array, whole[letter])


def test_points_that_are_not_finite_have_no_pairs(rng):
    x = rng.random((50, 3))
    x[[3, 17], 1] = np.nan, np.inf
    kept = np.flatnonzero(np.isfinite(x).all(1))
    i, j, shifts = lf.pairs(x[kept], 0.7, "ijS", cell=[1, 1, 1])
    found = lf.pairs(x, 0.7, "ijS", cell=[1, 1, 1])
    assert sorted(keys_of(*found)) == sorted(keys_of(kept[i], kept[j], shifts))


@pytest.mark.parametrize("cell", [None, [1, 1]])
def test_no_points(cell):
    found = lf.pairs(np.zeros((0, 2)), 1, "idS", cell=cell)
    assert [a.shape for a in found] == [(0,), (0,), (0, 2)]


@pytest.mark.parametrize(
    ("rows", "r", "cell"), [(1_000_000, 2, None), (10, 1e5, [1, 1, 1]), (200_000, 3, [1, 1, 1])]
)
def test_a_list_that_cannot_fit_is_refused_with_its_count(rng, rows, r, cell):
    x, started = rng.random((rows, 3)), time.process_time()
    with pytest.raises(MemoryError, match=r"pairs: .*\d{9,}.* (pairs|images)"):
        lf.pairs(x, r, cell=cell)
    assert time.process_time() - started < 30


@pytest.mark.parametrize(
    ("keywords", "error", "message"),
    [
        ({"r": -1}, ValueError, "r must be 0 or more"),
        ({"r": np.nan}, ValueError, "r must not be NaN"),
        ({"cell": [[1, 2], [2, 4]]}, ValueError, "cell"),
        ({"cell": [1, np.inf]}, ValueError, "cell"),
        ({"cell": [1, np.nan]}, ValueError, "cell"),
        ({"cell": [1, 1, 1]}, ValueError, r"cell must have shape \(2, 2\)"),
        ({"cell": [1, 1], "periodic": [True] * 3}, ValueError, "periodic must"),
        ({"cell": [1, 1], "p": 1}, ValueError, "must be Euclidean"),
        ({"offsets": [0, 5, 3]}, ValueError, r"offsets\[1\]"),
        ({"quantities": "ix"}, ValueError, "quantities must"),
        ({"x": np.zeros((2, 3, 2))}, ValueError, r"x must have shape \(N, M\)"),
        ({"x": [[0, 0], [1e12, 0]], "cell": [1, 1], "quantities": "S"}, ValueError, "int32"),
    ],
)
def test_errors_name_their_cause(keywords, error, message):
    with pytest.raises(error, match="^pairs: .*" + message):
        lf.pairs(**{"x": np.zeros((3, 2)), "r": 1} | keywords)


@pytest.mark.parametrize("keywords", [{}, {"half": True, "method": "brute"}, {"cell": [1, 1, 1]}])
def test_progress_rises_to_its_total_and_can_stop_the_call(rng, keywords):
    x, reports = rng.random((3000, 3)), []
    lf.pairs(x, 0.1, progress=lambda *report: reports.append(report), **keywords)
    assert reports == sorted(reports) and reports[-1][0] == reports[-1][1]
    with pytest.raises(ZeroDivisionError):
        lf.pairs(x, 0.1, progress=lambda *_: 1 / 0, **keywords)


def test_explain_names_the_method(rng):
    assert lf.explain(lf.pairs, rng.random((10_000, 3)), 0.1).method == "tree"
