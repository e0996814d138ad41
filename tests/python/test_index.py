"""What an Index adds to a search: its copy of the points, its memory, threads and its pickle."""

import copy
import gc
import json
import pickle
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from search_support import assert_lists, assert_rows, methods, sorted_rows
from support import DTYPES, every_dtype

import lanefold as lf

pytestmark = pytest.mark.cpu_only
STORED = Path(__file__).with_name("index_format_1.pickle")


def test_it_owns_its_points_and_its_metric(rng):
    points, weights = rng.normal(size=(3, 500)).T, np.array([1.0, 2, 3])
    queries = points[:9].copy()
    for metric in lf.metrics.minkowski(w=weights), lambda u, v: np.sum(weights * abs(u - v)):
        index, rows = lf.Index(points, metric), sorted_rows(queries, points, p=metric)
        points += 1
        weights[0] *= 5
        assert_lists(index.knn(queries, 4), rows, 4)


@pytest.mark.parametrize("stored", [*DTYPES[::2], np.uint8, np.int64, ">f8"], ids=str)
@pytest.mark.parametrize("asked", [np.float16, np.float32, np.float64])
def test_queries_of_another_dtype(rng, stored, asked):
    points, queries = (
        (rng.random((400, 5)) * 99).astype(stored),
        (rng.random((2, 9, 5)) * 99).astype(asked),
    )
    for method in methods():
        for metric in "l2", "cosine":
            want = lf.knn(queries, points, 3, metric, method="brute")
            got = lf.Index(points, metric, method=method).knn(queries, 3)
            assert got.distances.dtype == want.distances.dtype
            np.testing.assert_array_equal(got, want)


def test_batches_lengths_and_no_points(rng):
    points, queries = rng.normal(size=(3, 200, 2)), rng.normal(size=(2, 1, 5, 2))
    for method in methods():
        index = lf.Index(points, method=method)
        assert_lists(index.knn(queries, 3), sorted_rows(queries, points), 3)
        near = sorted_rows(queries, points, np.arange(200) < 50, 0.3)
        assert_rows(index.radius(queries, 0.3, lengths=(None, 50)), near)
        assert not lf.Index(np.ones((0, 2)), method=method).radius(queries, 1).starts.any()


@every_dtype
@pytest.mark.parametrize("features", [1, 3, 8, 16, 100])
def test_its_memory_is_bounded(rng, dtype, features):
    points = rng.normal(size=(8193, features)).astype(dtype)
    assert points.nbytes <= lf.Index(points).nbytes <= 1.5 * points.nbytes + 32 * len(points)


def test_a_query_builds_nothing_and_the_memory_goes_with_the_index(rng):
    def resident():
        return int(Path("/proc/self/statm").read_text().split()[1]) * 4096

    points = rng.random((20_000, 256), np.float32)
    sizes = []
    for turn in range(24):
        index = lf.Index(points)
        assert index.knn(points[turn, None], 1).indices == turn
        plan = lf.explain(index.knn, points[:1], 1)
        assert plan.workspace_bytes < points.nbytes / 8
        del index
        gc.collect()
        sizes.append(resident())
    assert sizes[-1] < sizes[3] + 2 * points.nbytes


@pytest.mark.parametrize("features", [3, 64])
def test_many_threads_at_once(rng, features):
    points = rng.normal(size=(5000, features)).astype(np.float32)
    index, parts = lf.Index(points), np.array_split(points, 40)
    with ThreadPoolExecutor(4) as pool:
        found = np.concatenate([x.indices for x in pool.map(lambda x: index.knn(x, 3), parts)])
    np.testing.assert_array_equal(found, lf.knn(points, points, 3, method="brute").indices)


@every_dtype
@pytest.mark.parametrize(
    "options",
    [
        {"p": np.inf},
        {"root": False},
        {"metric": "l1"},
        {"p": "cosine"},
        {"metric": lf.metrics.periodic([1, np.inf])},
        {"metric": lambda u, v: np.sum([2, 0.3] * abs(u - v))},
    ],
)
def test_it_pickles(rng, dtype, options):
    points = rng.normal(size=(99, 2)).astype(dtype)
    index = lf.Index(points, **options)
    for again in pickle.loads(pickle.dumps(index)), copy.deepcopy(index):
        assert_lists(again.knn(points, 3), sorted_rows(points, points, **options), 3)


def test_the_first_format_still_opens():
    periodic, formula = pickle.loads(STORED.read_bytes())
    assert repr(periodic) == "<lanefold.Index of float32 (3, 2)>"
    assert [x.tolist() for x in periodic.knn([[9, 0]], 2)] == [[[1, 5]], [[0, 1]]]
    assert [x.tolist() for x in formula.knn([[9, 0]], 2)] == [[[12, 18]], [[2, 0]]]


def test_a_newer_or_damaged_pickle_is_refused():
    state = lf.Index(np.ones((3, 2))).__getstate__()
    damaged = [
        None,
        {},
        state | {"points": state["points"][:-1] + b"\0"},
        state | {"header": state["header"].replace("2.0", "3.0")},
        state | {"format": "1"},
    ]
    for given, message in [
        (state | {"format": 4}, "has format 4.*upgrade"),
        *((x, "is damaged") for x in damaged),
    ]:
        with pytest.raises(ValueError, match=f"^Index: this pickle {message}"):
            lf.Index.__new__(lf.Index).__setstate__(given)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: lf.Index([1.0, 2]), ValueError, "Index: points needs at least 2 dimensions"),
        (lambda: lf.Index([[1j]]), TypeError, "Index: points must be float16"),
        (lambda: lf.Index([[1]], p=-1), ValueError, "Index: p must be 0 or more"),
        (lambda: lf.Index([[1]], p=1, metric="cosine"), ValueError, "Index: p and root"),
        (lambda: lf.Index([[1]]).knn([[1, 2]], 1), ValueError, "knn: .* same last dimension"),
        (lambda: lf.Index([[1]]).knn([[1]], 2), ValueError, "knn: k must be from 0 to the 1 rows"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize(
    "change",
    [
        {"dtype": "x"}, {"dtype": "U2"}, {"dtype": 7}, {"shape": [5, 5]}, {"shape": None},
        {"p": "x"}, {"metric": {}}, {"method": 3}, {"other": 1}, {"columns": 5},
        {"library": "torch", "dtype": "x"}, {"library": "torch", "shape": [2**40, 2**20]},
    ],
    ids=str,
)  # fmt: skip
def test_a_pickle_with_nonsense_and_a_valid_checksum_is_refused(change):
    if change.get("library") == "torch":
        pytest.importorskip("torch")
    state = lf.Index(np.ones((3, 2))).__getstate__()
    header = json.dumps(json.loads(state["header"]) | change)
    state |= {"header": header, "checksum": zlib.crc32(header.encode() + state["points"])}
    with pytest.raises(ValueError, match=r"^Index: this pickle is damaged"):
        lf.Index.__new__(lf.Index).__setstate__(state)


def test_a_stored_index_of_format_2_keeps_its_labels():
    frame = pytest.importorskip("pandas").DataFrame({"a": [3.0], "b": [5.0]})
    index = pickle.loads(STORED.with_name("index_format_2.pickle").read_bytes())
    assert index.knn(frame, 1) == (1, 1)
    with pytest.raises(ValueError, match="another order"):
        index.knn(frame[["b", "a"]], 1)


def test_errors_name_the_function_that_was_called():
    x = np.ones((3, 2))
    index = lf.Index(x)
    for name, call in [
        ("Index", lambda: lf.Index(x, metric="dot")),
        ("Index", lambda: lf.Index(x, root="yes")),
        ("knn", lambda: lf.explain(index.knn, x, 9)),
        ("knn", lambda: lf.explain(lf.knn, x, x, 9, method="brute")),
        ("radius", lambda: lf.explain(lf.radius, x, x, -1)),
    ]:
        with pytest.raises((ValueError, TypeError), match=f"^{name}: "):
            call()
