"""An Index that changes, and searches under a filter, against brute force on the rows left."""

import pickle
import threading

import numpy as np
import pytest
import support
from search_support import (
    KINDS,
    METRICS,
    assert_counts,
    assert_lists,
    assert_rows,
    draw_points,
    methods,
    sorted_rows,
)
from support import DTYPES

import lanefold as lf

pytestmark = pytest.mark.cpu_only


def assert_searches(rng, search, queries, points, ids, allowed, metric, label, exclude_self=False):
    """`search(name, size, **keywords)` must find, among the allowed ids, what the points give."""
    shown = (
        True
        if allowed is None
        else np.isin(ids, allowed if allowed.dtype != bool else allowed.nonzero())
    )
    options = {"allowed": allowed, "exclude_self": exclude_self}

    def rows_within(limit):
        rows = sorted_rows(queries, points, shown, limit, exclude_self, **metric)
        return [(distances, ids[columns]) for distances, columns in rows]

    rows, k = rows_within(None), rng.choice([1, 4, 40, 300])
    if allowed is None:
        k = min(k, len(ids) - exclude_self)
    assert_lists(search("knn", max(k, 0), **options), rows, max(k, 0), label)
    some = np.concatenate([[0], *(distances[:20] for distances, _ in rows)])
    r = float(rng.choice(some[some >= 0]))
    rows = rows_within(r)
    assert_rows(search("radius", r, **options), rows, label)
    assert_counts(search("count_within", r, **options), rows, label)


def draw_filter(rng, count):
    flags = rng.random(count) < rng.choice([0, 0.02, 0.5, 0.97])
    return [None, flags, rng.permutation(np.tile(flags.nonzero()[0], 2))][rng.integers(3)]


def drawn(name, kind):
    rng = np.random.default_rng([*name.encode(), *kind.encode()])
    make, others = METRICS[name]
    support.use_target(rng.choice(support.targets()))
    features, dtype = (
        2 if name == "haversine" else rng.choice([1, 3, 3, 20, 70]),
        rng.choice(DTYPES),
    )
    pool = draw_points(rng, kind, 2500, features, dtype)
    return rng, pool, make(rng, features), rng.choice(methods(others))


@pytest.mark.sampled
@pytest.mark.parametrize("kind", ["normal", "lattice", "duplicates", "specials"])
@pytest.mark.parametrize("name", METRICS)
def test_any_history(tmp_path, name, kind):
    rng, pool, metric, method = drawn(name, kind)
    count = rng.choice([0, 5, 900])
    index, ids = lf.Index(pool[:count], method=method, **metric), np.arange(count)
    for step in range(14):
        action = rng.choice(["add", "add", "remove", "remove", "save", "pickle"])
        if action == "add":
            more = min(rng.choice([0, 1, 9, 70, 400]), len(pool) - count)
            added = index.add(pool[count : count + more])
            assert added.tolist() == list(range(count, count + more))
            count += more
            ids = np.concatenate([ids, added])
        elif action == "remove":
            gone = rng.random(len(ids)) < rng.choice(
                [0.01, 0.1, 0.4, 0.6, 1], p=[0.3, 0.3, 0.2, 0.1, 0.1]
            )
            index.remove(rng.permutation(ids[gone]))
            ids = ids[~gone]
        elif action == "save":
            index.save(tmp_path / "index")
            index = lf.Index.load(tmp_path / "index")
        else:
            index = pickle.loads(pickle.dumps(index))
        assert (len(index), index.shape) == (len(ids), (len(ids), pool.shape[1]))
        is_own = 0 < len(ids) < 300 and rng.random() < 0.3
        queries = pool[ids] if is_own else pool[rng.integers(len(pool), size=rng.choice([1, 20]))]

        def search(function, size, index=index, queries=queries, **options):
            return getattr(index, function)(queries, size, **options)

        label = f"{method} {pool.dtype} {pool.shape} step {step}"
        assert_searches(
            rng, search, queries, pool[ids], ids, draw_filter(rng, count), metric, label, is_own
        )


@pytest.mark.sampled
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", METRICS)
def test_a_filter_without_an_index(name, kind):
    rng, pool, metric, method = drawn(name, kind)
    is_own = rng.random() < 0.3
    points = pool[: rng.choice([3, 200] if is_own else [3, 200, 2000])]
    queries = points if is_own else pool[-rng.choice([1, 40]) :]
    allowed = rng.random(len(points)) < rng.choice([0.02, 0.5, 0.97])

    def search(function, size, **options):
        return getattr(lf, function)(queries, points, size, method=method, **metric, **options)

    label = f"{method} {pool.dtype} {points.shape}"
    assert_searches(
        rng, search, queries, points, np.arange(len(points)), allowed, metric, label, is_own
    )


def test_a_filter_on_batches_and_packed_clouds(rng):
    x1, x2, allowed = rng.random((2, 50, 3)), rng.random((2, 400, 3)), rng.random(400) < 0.3
    same_cloud = (np.arange(50) >= 20)[:, None] == (np.arange(400) >= 150)
    for method in methods():
        found = lf.knn(x1, x2, 5, allowed=allowed, method=method)
        assert_lists(found, sorted_rows(x1, x2, allowed), 5)
        found = lf.knn(
            x1[0], x2[0], 5, allowed=allowed, offsets=([0, 20, 50], [0, 150, 400]), method=method
        )
        assert_lists(found, sorted_rows(x1[0], x2[0], allowed & same_cloud), 5)


def test_ids_stay_and_are_never_used_again(tmp_path):
    index = lf.Index([[0.0], [10], [20]])
    assert [x.tolist() for x in index.knn([[0]], 2, allowed={2})] == [[[20, np.inf]], [[2, -1]]]
    index.remove(2)
    index.save(tmp_path / "index")
    index = lf.Index.load(tmp_path / "index")
    assert index.add([[30]]).tolist() == [3]
    assert index.knn([[29]], 3).indices.tolist() == [[3, 1, 0]]
    assert index.radius([[29]], 2).tocsr().toarray().tolist() == [[0, 0, 0, 1]]


@pytest.mark.parametrize("missing", [1, 3, -1, 2**62])
def test_an_id_that_is_not_there_removes_nothing(missing):
    index = lf.Index([[0.0], [10], [20]])
    index.remove([1])
    with pytest.raises(KeyError, match=f"no point with the id {missing}"):
        index.remove([0, missing])
    assert index.knn([[0]], 2).indices.tolist() == [[0, 2]]


def test_one_point_needs_no_axis_of_rows():
    index = lf.Index([[0.0, 0], [3, 4]])
    assert index.add([6, 8]).tolist() == [2]
    for point in [3, 4], np.array([3.0, 4]):
        assert [x.tolist() for x in index.knn(point, 2)] == [[0, 5], [1, 0]]
        assert index.count_within(point, 5) == 3
        assert index.radius(point, 1).starts.tolist() == [0, 1]


def test_new_points_take_the_dtype_of_the_index():
    index = lf.Index(np.int8([[1, 2]]))
    index.add([[3.0, -128]])
    assert (repr(index), index.knn([[3, -128]], 1).distances) == (
        "<lanefold.Index of int8 (2, 2)>",
        0,
    )
    for bad in [[1, 128]], [[0.5, 1]], [[np.nan, 1]]:
        with pytest.raises(ValueError, match="int8, which cannot hold the new ones"):
            index.add(bad)
    index = lf.Index(np.int64([[0]]))
    index.add([[2**60 + 1], [2**60]])
    assert index.knn([[2**60]], 2).distances.tolist() == [[0, 1]]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda index: index.add(np.ones((2, 4))), ValueError, r"must have shape \(N, 3\)"),
        (lambda index: index.add(np.ones((2, 3), complex)), TypeError, "real numbers"),
        (lambda index: index.remove([0.5]), TypeError, "ids must hold integers"),
        (lambda index: index.remove([True, False]), TypeError, "ids must be int64"),
        (lambda index: index.knn(np.eye(3), 3), ValueError, "k must be from 0 to the 2 rows"),
        (
            lambda index: index.knn(np.eye(3), 1, allowed=[True] * 2),
            ValueError,
            r"a bool for each id, shape \(3,\)",
        ),
        (lambda index: index.knn(np.eye(3), 1, allowed=[3]), ValueError, "below 3, got 3"),
        (lambda index: index.knn(np.eye(3), 1, allowed=[[1]]), ValueError, "one axis"),
        (lambda index: index.knn(np.eye(3), 1, allowed=[0.0]), TypeError, "hold integers"),
        (lambda index: index.knn(np.eye(3), 1, lengths=(None, 1)), ValueError, "has changed"),
        (lambda index: lf.Index(np.ones((2, 2, 3))).add(np.eye(3)), ValueError, r"shape \(R, M\)"),
    ],
)
def test_bad_arguments(call, error, message):
    index = lf.Index(np.eye(3))
    index.remove(0)
    with pytest.raises(error, match=message):
        call(index)
    assert len(index) == 2


def test_memory_follows_the_rows_that_are_left(rng):
    index = lf.Index(rng.random((2000, 32), np.float32))
    start = index.nbytes
    for first in range(0, 40_000, 100):
        index.add(rng.random((100, 32), np.float32))
        index.remove(range(first, first + 100))
        assert index.nbytes < 2.2 * start


def test_a_search_beside_changes_sees_each_whole_or_not_at_all(rng):
    index, counts, is_done = lf.Index(rng.random((700, 3))), [], threading.Event()

    def search():
        while not is_done.is_set():
            counts.append(len(index.radius(np.zeros((1, 3)), 9).indices))

    def change():
        for _ in range(100):
            index.remove(index.add(np.ones((14, 3)))[::2])

    searching, *changing = [threading.Thread(target=x) for x in (search, change, change)]
    for thread in searching, *changing:
        thread.start()
    for thread in changing:
        thread.join()
    is_done.set()
    searching.join()
    assert len(index) == 2100
    assert {count % 7 for count in counts} == {0}


@pytest.mark.parametrize("metric", [None, "cosine"])
def test_gradients_after_changes_and_under_a_filter(rng, metric):
    torch = pytest.importorskip("torch")
    points, queries = (torch.tensor(rng.random((rows, 3)), requires_grad=True) for rows in (200, 9))
    index, ids = lf.Index(points[:150], metric=metric), torch.arange(5, 200, 2)
    index.add(points[150:])
    index.remove([1, 3])
    for name, size in ("knn", 4), ("radius", 0.2):
        wanted = getattr(lf, name)(queries, points[ids], size, metric=metric)
        gradients = torch.autograd.grad(wanted[0].sum(), (queries, points))
        found = getattr(index, name)(queries, size, allowed=torch.arange(1, 200, 2))
        torch.testing.assert_close(found[:2], (wanted[0], ids[wanted[1]]), rtol=0, atol=0)
        torch.testing.assert_close(torch.autograd.grad(found[0].sum(), queries), gradients[:1])
        found = getattr(lf, name)(queries, points, size, metric=metric, allowed=ids)
        torch.testing.assert_close(
            torch.autograd.grad(found[0].sum(), (queries, points)), gradients
        )
    assert index.knn(queries, 2, allowed=[]).distances.isinf().all()
    assert torch.autograd.gradcheck(
        lambda x: index.knn(x, 2, allowed=[7])[0][:, 0], queries, check_forward_ad=True
    )
    compiled = torch.compile(
        lambda x: lf.knn(x, points, 1, allowed=[7]).indices + 1, backend="eager"
    )
    assert compiled(queries).unique().tolist() == [8]
