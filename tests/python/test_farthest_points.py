"""`farthest_points` against a plain loop over the rows of cdist."""

import itertools

import numpy as np
import pytest
import support
from layouts import LAYOUTS
from oracle import assert_same_bits
from search_support import KINDS, METRICS, TREE, draw_points, methods
from support import DTYPES

import lanefold as lf


def plain_samples(x, k, start=0, p=2):
    computed = np.float32 if x.dtype.itemsize <= 4 and x.dtype.kind in "fV" else np.float64
    matrix = lf.cdist(*[x if x.dtype.kind == "i" else x.astype(computed)] * 2, p)
    is_usable = np.isfinite(x.astype(float)).all(1) & ~np.isnan(matrix.diagonal())
    nearest = np.where(is_usable, np.inf, np.nan).astype(computed)
    left, distances, indices = list(range(len(x))), [], []
    for step in range(k):
        usable = [row for row in left if not np.isnan(nearest[row])]
        row = usable[np.argmax(nearest[usable])] if usable else left[0]
        row = start if step == 0 and start in usable else row
        distances.append(nearest[row])
        indices.append(left.pop(left.index(row)))
        is_lower = (matrix[row] < nearest) | (np.isnan(matrix[row]) & (step == 0))
        nearest = np.where(is_lower, matrix[row], nearest)
    return np.array(distances, computed), np.array(indices, np.int64)


def assert_samples(found, expected, label=""):
    np.testing.assert_array_equal(found[1], expected[1], label)
    with np.errstate(over="ignore"):
        assert_same_bits(found[0], expected[0].astype(found[0].dtype), label)


def test_samples_never_repeat():
    for method in methods(TREE):
        found = lf.farthest_points([[0], [0], [4], [4], [1]], 5, method=method)
        assert found.indices.tolist() == [0, 2, 4, 1, 3]
        assert found.distances.tolist() == [np.inf, 4, 1, 0, 0]


def test_points_that_are_not_finite_come_last_even_at_the_start():
    found = lf.farthest_points([[np.nan], [1], [np.inf], [3]], 4)
    assert found.indices.tolist() == [1, 3, 0, 2]
    np.testing.assert_array_equal(found.distances, [np.inf, 2, np.nan, np.nan])


def test_a_row_with_no_direction_comes_last_even_at_the_start():
    found = lf.farthest_points([[0, 0], [1, 0], [0, 2], [-3, 0]], 4, "cosine")
    assert found.indices.tolist() == [1, 3, 2, 0]
    np.testing.assert_array_equal(found.distances, [np.inf, 2, 1, np.nan])


@pytest.mark.parametrize(
    ("p", "scale", "others"),
    [
        (lf.metrics.Metric("weighted_cosine", ([1, 2, 0.5],)), 1.0, ()),
        (lf.metrics.Metric("weighted_correlation", ([1, 2, 1e-30],)), np.float32(1), ()),
        ("cosine", 2**55, TREE),
        ("braycurtis", 1.0, ()),
        (lambda u, v: np.sum(np.abs(u / np.sum(u) - v / np.sum(v))), np.float32(1), ()),
    ],
    ids=["weighted", "widened", "long integers", "braycurtis", "formula"],
)
def test_rows_with_no_distance_from_themselves_come_last(rng, p, scale, others):
    x = rng.integers(1, 50, size=(70, 3)).astype(type(scale)) * scale
    x[[0, 1, 66]] = 0
    for method, offsets in itertools.product(methods(others), (None, [0, 70])):
        found = lf.farthest_points(x, 70, p, offsets=offsets, method=method)
        assert found.indices[0] == 2 and {0, 1, 66} <= {*found.indices[np.isnan(found.distances)]}
        assert_samples(found, plain_samples(x, 70, 0, p))


@pytest.mark.parametrize("features", [3, 130])
def test_opposite_rows_tie_under_cosine(rng, features):
    """Their unit vectors are a rounding more or less than 2 apart."""
    for _ in range(4):
        x = rng.normal(size=features) * np.r_[1, -rng.random(300)][:, None]
        x = x.astype(np.float32)
        for method in methods(TREE):
            found = lf.farthest_points(x, 4, "cosine", method=method)
            assert_samples(found, plain_samples(x, 4, 0, "cosine"))


@pytest.mark.sampled
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", [name for name in METRICS if name != "squares"])
def test_every_method_gives_the_bits_of_cdist(name, kind):
    rng = np.random.default_rng([*name.encode(), *kind.encode()])
    make, others = METRICS[name]
    support.use_target(rng.choice(support.targets()))
    features = 2 if name == "haversine" else rng.choice([1, 2, 3, 3, 5, 20, 70])
    rows = rng.choice([1, 30, 65, 300, 1100] if support.backend == "cpu" else [1, 30, 300])
    x = draw_points(rng, kind, rows, features, rng.choice(DTYPES))
    p, start = make(rng, features).get("p", 2), rng.integers(rows)
    k = min(rows, rng.choice([20, 300]) if support.backend == "cpu" else 30)
    expected = plain_samples(x, k, start, p)
    for method in methods(TREE if "tree" in others else ()):
        found = lf.farthest_points(x, k, p, start=start, method=method)
        assert_samples(found, expected, f"{method} {x.shape} {x.dtype}")


@pytest.mark.parametrize("p", [1, 2, np.inf, "cosine"])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.cpu_only
def test_norms_on_each_instruction_set(rng, target, kind, p):
    for dtype in (np.float32, np.float64):
        x = draw_points(rng, kind, 150, 3, dtype)
        expected = plain_samples(x, len(x), 7, p)
        for method in ("brute", "tree"):
            assert_samples(lf.farthest_points(x, len(x), p, start=7, method=method), expected)


@pytest.mark.parametrize("metric", [None, "canberra", "cosine"])
def test_a_large_cloud(rng, metric):
    x = np.round(rng.random((20_000, 3), np.float32) * 40) + 1
    k, nearest, rows = 400 if support.backend == "cpu" else 5, np.full(len(x), np.inf), [0]
    while len(rows) < k:
        nearest = np.minimum(nearest, lf.cdist(x[rows[-1:]], x, metric=metric)[0])
        rows.append(nearest.argmax())
    for threads in (1, 3):
        lf.set_num_threads(threads)
        assert lf.farthest_points(x, k, metric=metric).indices.tolist() == rows


@pytest.mark.parametrize("p", [2, "cosine"])
def test_batches_with_lengths_and_starts(rng, p):
    x = rng.normal(size=(2, 3, 70, 3)).astype(np.float32)
    lengths, starts = np.array([[70, 0, 4], [69, 1, 9]]), np.array([3, 0, 2])
    for method in methods(TREE):
        found = lf.farthest_points(x, 9, p, start=starts, lengths=lengths, method=method)
        for place in np.ndindex(2, 3):
            count = min(lengths[place], 9)
            expected = plain_samples(x[place][: lengths[place]], count, starts[place[1]], p)
            assert_samples([a[place][:count] for a in found], expected)
            assert (found.indices[place][count:] == -1).all()
            assert (found.distances[place][count:] == np.inf).all()


@pytest.mark.parametrize("p", [2, "cosine"])
@pytest.mark.parametrize(
    ("sizes", "k", "start"),
    [([5, 0, 300, 1, 40], [2, 0, 12, 1, 0], [4, 0, 17, 0, 0]), ([9, 70], 4, 3), ([80], [3], 0)],
)
def test_packed_clouds(rng, sizes, k, start, p):
    offsets = np.cumsum([0, *sizes])
    x, expected = rng.normal(size=(offsets[-1], 3)), []
    for (first, end), count, own in zip(
        itertools.pairwise(offsets), *np.broadcast_arrays(k, start, sizes)[:2], strict=True
    ):
        distances, indices = plain_samples(x[first:end], count, own, p)
        expected.append((distances, first + indices))
    for method in methods(TREE):
        found = lf.farthest_points(x, k, p, start=start, offsets=offsets, method=method)
        assert_samples(found, [np.concatenate(part) for part in zip(*expected, strict=True)])


def test_any_layout_and_a_repeated_cloud(rng):
    x = rng.normal(size=(2, 90, 3))
    expected = lf.farthest_points(x, 10)
    for layout, method in zip(LAYOUTS, itertools.cycle(methods(TREE))):
        assert_samples(lf.farthest_points(layout(x), 10, method=method), expected)
    found = lf.farthest_points(np.broadcast_to(x[0], x.shape), 10, start=[0, 5])
    assert_samples([a[1] for a in found], plain_samples(x[0], 10, 5))


@pytest.mark.parametrize("base", [0, 2**60])
def test_integers_are_not_rounded(rng, base):
    x = rng.integers(50, size=(80, 2)) + base
    for method in methods(TREE):
        assert_samples(lf.farthest_points(x, 20, method=method), plain_samples(x - base, 20))


def test_empty_sizes():
    assert lf.farthest_points(np.zeros((2, 0, 3)), 0).indices.shape == (2, 0)
    assert lf.farthest_points(np.zeros((0, 3)), [], offsets=[0]).indices.shape == (0,)
    assert lf.farthest_points(np.zeros((3, 0)), 3, start=1).indices.tolist() == [1, 0, 2]


@pytest.mark.parametrize(
    ("keywords", "error", "message"),
    [
        ({"k": 6}, ValueError, "k must be from 0 to the 5 rows of x, got 6"),
        ({"k": -1}, ValueError, "k must be from 0"),
        ({"k": 1.5}, TypeError, "k must be an integer"),
        ({"k": 1.5, "offsets": [0, 5]}, TypeError, "k must be an integer"),
        ({"k": [1, 2]}, TypeError, "k must be one integer"),
        ({"k": 3, "offsets": [0, 3, 5]}, ValueError, "k must be from 0 to the 2 rows of cloud 1"),
        ({"k": [1, 3], "offsets": [0, 3, 5]}, ValueError, "to the 2 rows of cloud 1, got 3"),
        ({"k": [1, 9], "offsets": [0, 3, 5]}, ValueError, "k must be from 0"),
        ({"k": [1, -1], "offsets": [0, 3, 5]}, ValueError, "k must be 0 or more"),
        ({"k": [1], "offsets": [0, 3, 5]}, ValueError, "one for each of the 2 clouds"),
        ({"start": 5}, ValueError, "start must be one of the 5 rows of x, got 5"),
        ({"start": [0, -7], "offsets": [0, 3, 5]}, ValueError, "rows of cloud 1, got -7"),
        ({"start": [0, 1]}, ValueError, "start must have one entry for each cloud"),
        ({"lengths": 6}, ValueError, "lengths must be from 0 to the 5 rows"),
        ({"offsets": [0, 4]}, ValueError, r"offsets\[1\] must be the 5 rows"),
        ({"offsets": [0, 5], "lengths": 5}, ValueError, "got both"),
        ({"method": "screen"}, ValueError, "auto, brute or tree"),
        ({"method": "tree", "metric": "canberra"}, ValueError, "tree"),
        ({"x": np.zeros(5)}, ValueError, "x .* dimensions"),
    ],
)
def test_errors_name_their_cause(keywords, error, message):
    with pytest.raises(error, match="^farthest_points: .*" + message):
        lf.farthest_points(**{"x": np.zeros((5, 2)), "k": 2} | keywords)


@pytest.mark.cpu_only
def test_progress_and_explain(rng):
    x, reports = rng.random((5000, 3)), []
    lf.farthest_points(x, 500, progress=lambda *report: reports.append(report))
    assert reports == sorted(reports) and reports[-1] == (5000 * 500,) * 2
    assert lf.explain(lf.farthest_points, x, 500).method == "tree"
    assert lf.explain(lf.farthest_points, x, 2, offsets=[0, 9, 5000]).outputs[1].shape == (4,)
