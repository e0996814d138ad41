"""Sparse rows: distances against extended precision, and searches against a sort of those."""

import pickle

import numpy as np
import pytest
import support
from oracle import assert_same_bits
from scipy import sparse
from search_support import assert_counts, assert_lists, assert_rows

import lanefold as lf

pytestmark = pytest.mark.cpu_only

NORMS = [{"p": p, "root": root} for p in (2, 1, 0, 0.5, 3, np.inf) for root in (True, False)]
COUNTING = ["hamming", "jaccard", "dice", "rogerstanimoto", "russellrao", "sokalsneath", "yule"]
FILLED = ["canberra", "correlation", lambda u, v: np.sum(u - v * v)]
METRICS = [*NORMS, *({"metric": x} for x in ["cosine", "inner", *COUNTING, *FILLED])]
KINDS = ["text", "signed", "counts", "near copies", "any scale", "specials"]
each_metric = pytest.mark.parametrize(
    "metric", METRICS, ids=lambda x: str(x).partition(" at 0x")[0]
)


def draw_rows(rng, kind, rows, dtype, features=60):
    """A few columns are in most rows, and some rows are empty."""
    is_set = rng.random((rows, features)) < 1.2 / (2 + np.arange(features))
    x = is_set * (rng.random(is_set.shape) + np.log(2 + np.arange(features)))
    if kind == "text":
        x /= np.linalg.norm(x, axis=1, keepdims=True).clip(1e-9)
    elif kind == "signed":
        x *= rng.normal(size=x.shape)
    elif kind == "counts":
        x = np.round(x / 3)
    elif kind == "near copies":
        x = x[rng.integers(9, size=rows)] * (
            1 + 10.0 ** rng.integers(-12, 0, (rows, 1)) * rng.random(x.shape)
        )
    elif kind == "any scale":
        x *= 10.0 ** rng.integers(*(-300, 300) if dtype == np.float64 else (-36, 36), (rows, 1))
    elif kind == "specials":
        x[rng.integers(rows, size=9), rng.integers(4, size=9)] = [np.nan, np.inf, -np.inf] * 3
    return x.astype(dtype)


@np.errstate(all="ignore")
def exact_distances(x1, x2, p=2, root=True, metric=None):
    """With what the error is relative to."""
    u, v = x1[:, None].astype(np.longdouble), x2.astype(np.longdouble)
    if metric == "inner":
        return -(u * v).sum(2), abs(u * v).sum(2)
    if metric == "cosine":
        u, v = (x / np.sqrt((x * x).sum(-1, keepdims=True)) for x in (u, v))
        exact = ((u - v) ** 2).sum(2) / 2
        return exact, exact + np.sqrt(exact) + 1e-13
    if p in (0, np.inf):
        return ((np.sign(abs(u - v)).sum(2) if p == 0 else abs(u - v).max(2)),) * 2
    return ((abs(u - v) ** p).sum(2) ** (1 / np.longdouble(p) if root else 1),) * 2


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@each_metric
def test_distances(rng, metric, dtype):
    for kind in KINDS:
        x = draw_rows(rng, kind, 90, dtype)
        found, dense = (
            lf.cdist(sparse.csr_array(x[:40]), sparse.csr_array(x), **metric),
            lf.cdist(x[:40], x, **metric),
        )
        assert found.dtype == dtype
        if metric.get("metric") in (*COUNTING, *FILLED):
            assert_same_bits(found, dense, kind)
            continue
        is_finite = np.isfinite(dense)
        np.testing.assert_array_equal(found[~is_finite], dense[~is_finite], kind)
        exact, scale = (y[is_finite] for y in exact_distances(x[:40], x, **metric))
        bound = (1e-13 if dtype == np.float64 else 2e-7) * scale + np.finfo(dtype).tiny
        assert (abs(found[is_finite] - exact) <= bound).all(), kind


@each_metric
def test_a_few_rows_have_the_bits_that_they_have_among_many(rng, metric):
    for kind in KINDS:
        x = sparse.csr_array(draw_rows(rng, kind, 90, np.float64))
        out = np.empty((3, 180))[:, ::2]
        assert_same_bits(lf.cdist(x[:3], x, **metric, out=out), lf.cdist(x, x, **metric)[:3], kind)


def test_long_rows_keep_their_digits(rng):
    x = 1 + rng.random((3, 200_000))
    for metric in {}, {"p": 1}, {"metric": "cosine"}, {"metric": "inner"}:
        exact, scale = exact_distances(x, x, **metric)
        found = lf.cdist(sparse.csr_array(x), x, **metric)
        assert (abs(found - exact) <= 1e-14 * scale).all()


def sorted_matrix(matrix, keep):
    rows = []
    for distances, is_kept in zip(matrix, np.broadcast_to(keep, matrix.shape), strict=True):
        columns = is_kept.nonzero()[0][np.argsort(distances[is_kept], kind="stable")]
        rows.append((distances[columns], columns))
    return rows


@pytest.mark.sampled
@pytest.mark.parametrize("kind", KINDS)
@each_metric
def test_searches_have_the_bits_and_ties_of_cdist(metric, kind):
    rng = np.random.default_rng([METRICS.index(metric), *kind.encode()])
    support.use_target(rng.choice(support.targets()))
    x = sparse.csr_array(draw_rows(rng, kind, 420, rng.choice([np.float32, np.float64])))
    matrix, others, allowed = (
        lf.cdist(x, x, **metric),
        ~np.eye(420, dtype=bool),
        rng.random(420) < 0.7,
    )
    index = lf.Index(x[:350], **metric)
    index.add(x[350:])
    index.remove([5, 400])
    is_left = ~np.isin(np.arange(420), [5, 400])
    for k in 1, 6, 50:
        assert_lists(lf.knn(x, x, k, exclude_self=True, **metric), sorted_matrix(matrix, others), k)
        assert_lists(
            index.knn(x[:70], k, allowed=allowed), sorted_matrix(matrix[:70], allowed & is_left), k
        )
    for share in 0.01, 0.1:
        r = float(np.quantile(matrix[np.isfinite(matrix)], share, method="lower"))
        rows = sorted_matrix(matrix, matrix <= r)
        assert_rows(lf.radius(x, x, r, **metric), rows)
        assert_counts(lf.count_within(x, x, r, method="brute", **metric), rows)
        assert_rows(index.radius(x, r), sorted_matrix(matrix, (matrix <= r) & is_left))
        if metric.get("root", True):
            i, j, d = lf.pairs(
                x, r, half=True, **{key: y for key, y in metric.items() if key != "root"}
            )
            assert sorted(zip(i, j, strict=True)) == list(
                zip(*np.triu(matrix <= r, 1).nonzero(), strict=True)
            )
            assert_same_bits(d, matrix[i, j])


@pytest.mark.parametrize("kind", ["text", "signed", "counts", "near copies"])
@pytest.mark.parametrize("metric", ["cosine", "inner", "euclidean", "sqeuclidean"])
def test_searches_over_several_blocks_of_rows(rng, metric, kind):
    """Only the first columns are common, so some queries meet none of those."""
    support.use_target(rng.choice(support.targets()))
    x = draw_rows(rng, kind, 13_000, np.float32, 300)
    x = sparse.csr_array(x[x.any(1)])
    queries, allowed = x[::199], np.arange(x.shape[0]) > 7000
    matrix = lf.cdist(queries, x, metric)
    for k in 2, 40:
        assert_lists(lf.knn(queries, x, k, metric), sorted_matrix(matrix, True), k)
    assert_lists(lf.knn(queries, x, 3, metric, allowed=allowed), sorted_matrix(matrix, allowed), 3)
    for r in np.quantile(matrix, [2e-4, 3e-3], method="lower").tolist():
        assert_rows(lf.radius(queries, x, r, metric), sorted_matrix(matrix, matrix <= r))


@pytest.mark.parametrize("metric", ["cosine", "cityblock", "canberra"])
def test_clusters_and_clouds(rng, metric):
    x = draw_rows(rng, "signed", 700, np.float64) + np.eye(60)[0]
    rows, r = sparse.csr_array(x), np.quantile(lf.cdist(x, x, metric), 0.01) * 1.0001
    np.testing.assert_array_equal(lf.dbscan(rows, r, 4, metric), lf.dbscan(x, r, 4, metric))
    np.testing.assert_allclose(
        *(lf.spanning_tree(y, metric, min_samples=3)[0] for y in (rows, x)), atol=1e-12
    )
    offsets = ([0, 300, 700],) * 2
    np.testing.assert_allclose(
        *(lf.knn(y, y, 3, metric, offsets=offsets)[0] for y in (rows, x)), atol=1e-12
    )


@pytest.mark.parametrize("dtype", [np.float32, np.int8, np.uint64, bool])
@pytest.mark.parametrize("name", ["csr", "csc", "coo", "bsr", "lil", "dok", "dia"])
def test_any_format_on_either_side(rng, name, dtype):
    x = draw_rows(rng, "counts", 12, dtype, 8)
    wanted = lf.cdist(x, x, 1)
    for kind in "array", "matrix":
        rows = getattr(sparse, f"{name}_{kind}")(x)
        for x1, x2 in (rows, rows), (rows, x), (x, rows):
            np.testing.assert_array_equal(lf.cdist(x1, x2, 1), wanted, strict=True)
        for points, queries in (rows, x), (x, rows):
            np.testing.assert_array_equal(lf.Index(points, 1).knn(queries, 12)[0], np.sort(wanted))


def test_untidy_rows_are_tidied_in_a_copy():
    rows = sparse.csr_array(([4.0, 1, 2, 0], [2, 0, 0, 1], [0, 4]), (1, 3))
    assert lf.cdist(rows, [[3, 0, 4]]) == lf.cdist(rows, [[1, 0, 1]], "jaccard") == 0
    assert (rows.data.tolist(), rows.indices.tolist()) == ([4, 1, 2, 0], [2, 0, 0, 1])


@pytest.mark.parametrize(
    "metric", ["euclidean", "chebyshev", "cosine", "inner", "jaccard", "hamming"]
)
def test_time_and_memory_do_not_follow_the_width(tmp_path, metric):
    rows = sparse.csr_array(([3.0, 4, 5], [7, 2**40 - 1, 7], [0, 2, 3]), (2, 2**40))
    index = lf.Index(rows, metric=metric)
    index.add(rows[[0]])
    index.remove(0)
    index.save(tmp_path / "index")
    for each in pickle.loads(pickle.dumps(index)), lf.Index.load(tmp_path / "index"):
        distances, ids = each.knn(rows[[0]], 2)
        assert ids.tolist() == [[2, 1]]
        assert_same_bits(distances, lf.cdist(rows[[0]], rows, metric))


@pytest.mark.parametrize("value", [-1, 10**9])
@pytest.mark.parametrize(
    ("name", "array"),
    [
        ("csr", "indices"),
        ("csr", "indptr"),
        ("csc", "indices"),
        ("csc", "indptr"),
        ("bsr", "indices"),
        ("coo", "row"),
        ("coo", "col"),
    ],
)
def test_broken_index_arrays_are_refused(name, array, value):
    rows = sparse.csr_array(np.eye(5)).asformat(name)
    getattr(rows, array)[2] = value
    with pytest.raises(ValueError, match=r"^knn: the sparse x2 is broken"):
        lf.knn(np.eye(5), rows, 1)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: lf.knn(x, x, 1, method="tree"), ValueError, "cannot serve sparse rows"),
        (lambda x: lf.cdist(x, x[:, :2]), ValueError, "same last dimension"),
        (lambda x: lf.cdist(x, np.ones((2, 2, 3))), ValueError, "x2 must have 2 dimensions"),
        (lambda x: lf.cdist(x * 1j, x), TypeError, "x1 must hold float32, float64 or integers"),
        (lambda x: lf.cdist(x.astype(int) * 2**60, x), ValueError, r"within 2\^53"),
        (lambda x: lf.pairs(x, 1, "D"), TypeError, "need dense points"),
        (lambda x: lf.dbscan(x * np.inf, 1), ValueError, "row 0 of x is not finite"),
        (lambda x: lf.knn(x, x, 1, offsets=(None, [0, 3])), TypeError, "offsets for both sides"),
        (lambda x: lf.softmin(x, x), TypeError, "x1 must be dense"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call(sparse.csr_array(np.eye(3)))
