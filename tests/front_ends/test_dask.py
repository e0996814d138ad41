"""Dask arrays, against the call on one machine."""

import os
import pickle
import signal
import time
from functools import partial

import dask
import dask.array as da
import ml_dtypes
import numpy as np
import pytest
from distributed import Client, LocalCluster
from metric_records import METRICS, metric_of, points
from scipy.special import logsumexp
from support import run_python
from values import assert_same_values

import lanefold as lf

ROWS = [(None, 4), (5, None), ((3, 0, 10), (1, 12)), (7, 1), (-1, -1)]
each_chunking = pytest.mark.parametrize(("first", "second"), ROWS)


@pytest.fixture(autouse=True)
def in_this_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


def lazy(x, rows):
    """Its features and batch are cut too."""
    return x if rows is None else da.from_array(x, (1,) * (x.ndim - 2) + (rows, 2))


def computed(result):
    parts = result if isinstance(result, tuple) else (result,)
    assert all(isinstance(x, da.Array) for x in parts)
    found = dask.compute(*parts)
    assert [(x.shape, x.dtype) for x in found] == [(x.shape, x.dtype) for x in parts]
    return found


def assert_same(result, want):
    for got, own in zip(computed(result), want if isinstance(want, tuple) else [want], strict=True):
        assert_same_values(got, own, "")


def assert_close(result, want):
    tolerance = 20 * np.finfo(want.dtype).eps if want.itemsize > 2 else 1e-3
    np.testing.assert_allclose(*computed(result), want, tolerance, tolerance, strict=True)


def awkward(rng, *shape, dtype=np.float32):
    """With ties, duplicates, NaN and infinity."""
    x = rng.integers(0, 3, shape) + rng.choice([0, 1 / 512], shape)
    x[..., 2, 0], x[..., 9, 1] = np.nan, np.inf
    return x.astype(dtype)


@each_chunking
@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_cdist_and_knn_have_the_same_bits(rng, first, second, dtype):
    a, b = awkward(rng, 2, 13, 3, dtype=dtype), awkward(rng, 13, 3, dtype=dtype)
    for call in (
        partial(lf.cdist, p=3),
        partial(lf.knn, k=13),
        partial(lf.knn, k=0),
        partial(lf.knn, k=12, exclude_self=True, metric="cosine"),
        partial(lf.knn, k=15, max_distance=2, method="tree"),
        partial(lf.knn, k=13, lengths=([13, 6], [4, 11])),
    ):
        assert_same(call(lazy(a, first), lazy(b, second)), call(a, b))
    call = partial(lf.knn, k=5, offsets=([0, 4, 4, 13],) * 2, exclude_self=True)
    assert_same(call(lazy(a[0], first), lazy(b, second)), call(a[0], b))


@each_chunking
@pytest.mark.parametrize(("dtype", "exclude_self"), [("f2", False), ("f4", True), ("f8", False)])
def test_sums(rng, first, second, dtype, exclude_self):
    a, b, values = (rng.normal(size=s).astype(dtype) for s in ((13, 3), (2, 13, 3), (13, 3)))
    bias = np.where(np.arange(13) < 5, -np.inf, values[:, 0])

    def calls(a, b, values, bias):
        options = {"exclude_self": exclude_self}
        yield lf.softmin(a, b, temperature=0.1, bias=bias, **options)
        yield lf.softmin(a, b, bias=bias - np.inf, **options)
        yield lf.kernel_matmul(a, b, values, "matern32", lengthscale=np.ones(3, dtype), **options)
        yield lf.kernel_matmul(a, b, values[:, 0], **options)
        yield lf.pair_reduce(lambda u, v, w: (u - v) * w, a, (b, values), **options)
        yield lf.pair_reduce(lambda u, v: 50 * (u @ v), a, b, "logsumexp", **options)

    lazily = calls(lazy(a, first), lazy(b, second), lazy(values, 6), da.from_array(bias, 9))
    for got, want in zip(lazily, calls(a, b, values, bias), strict=True):
        assert_close(got, want)


@each_chunking
@pytest.mark.parametrize("reduce", ["min", "max"])
def test_winners(rng, first, second, reduce):
    a, b, weights = awkward(rng, 13, 3), awkward(rng, 13, 3), np.array([1, 2, 3])
    call = partial(
        lf.pair_reduce, lambda u, v: weights @ abs(u - v), reduce=reduce, exclude_self=True
    )
    assert_same(call(lazy(a, first), lazy(b, second)), call(a, b))


@pytest.mark.parametrize(("rows", "columns"), [(0, 3), (3, 0)])
def test_no_rows_or_columns(rows, columns):
    a, b = np.ones((rows, 2)), np.ones((columns, 2))
    for call in lf.cdist, lf.softmin, partial(lf.pair_reduce, np.dot, reduce="min"):
        assert_same(call(lazy(a, 2), lazy(b, 2)), call(a, b))


@pytest.mark.parametrize("name", METRICS)
def test_every_metric_survives_plain_pickling(rng, name):
    a, b = points(rng, name, (4,)), points(rng, name, (5,))
    found = lf.knn(lazy(a, 3), lazy(b, 2), 3, metric=metric_of(name))
    assert_same(pickle.loads(pickle.dumps(found)), lf.knn(a, b, 3, metric=metric_of(name)))


def test_mixed_inputs_and_values_that_change_after_the_call():
    ints, weights = np.arange(12).reshape(4, 3), np.ones(3)
    found = lf.cdist(lazy(ints, 3), [[0, 1, 2.5]], lambda u, v: weights @ abs(u - v))
    want = lf.cdist(ints, [[0, 1, 2.5]], 1)
    weights[:] = 0
    assert_same(found, want)


def test_packed_bits_beside_a_narrow_bias():
    bits, call = (
        np.uint8([[1, 7], [255, 0], [3, 3]]),
        partial(lf.softmin, metric="packed_hamming", bias=np.zeros(3, "f2")),
    )
    assert_close(call(bits, lazy(bits, 2)), call(bits, bits))


def never_loaded(*shape):
    return da.from_delayed(dask.delayed(pytest.fail)("it was loaded"), shape, float)


def test_nothing_is_computed_at_the_call():
    x = never_loaded(10**6, 3)
    assert lf.cdist(x, x).shape == (10**6, 10**6)
    assert lf.knn(x, x, 2, lambda u, v: u @ v).indices.shape == (10**6, 2)
    assert lf.softmin(x, x).shape == lf.pair_reduce(np.dot, x, x).shape == (10**6,)
    assert lf.kernel_matmul(x, x, x).shape == (10**6, 3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: lf.cdist(x, x[:, :1]), r"^cdist: .*\(4, 3\) and \(4, 1\)"),
        (lambda x: lf.knn(x, x, 5), "^knn: k must be"),
        (lambda x: lf.knn(x, x, 1, lengths=(5, None)), "^knn: lengths"),
        (lambda x: lf.knn(x, x, 1, offsets=([0, 3, 2, 4],) * 2), "^knn: offsets"),
        (lambda x: lf.softmin(x, x[:2], exclude_self=True), "exclude_self"),
        (lambda x: lf.kernel_matmul(x, x, x, lengthscale=[1, 0, 1]), "lengthscale"),
        (lambda x: lf.pair_reduce(np.dot, x, x[:2], exclude_self=True), "exclude_self"),
        (lambda x: lf.cdist(x[x[:, 0] > 0], x), r"x1\.compute_chunk_sizes"),
    ],
)
def test_bad_arguments_are_refused_at_the_call(call, message):
    with pytest.raises(ValueError, match=message):
        call(never_loaded(4, 3))


def test_other_operators_say_that_they_load_it():
    with pytest.warns(UserWarning, match="pdist: the Dask array x is loaded whole"):
        assert lf.pdist(lazy(np.eye(2), 1), 1) == 2


WORKER_BYTES = 400 * 2**20
CHUNK, CHUNKS, FEATURES = 2**15, 112, 64


def read_chunk(path, number, marker):
    """The first worker that comes to the middle of the file dies."""
    if number == CHUNKS // 2 and not marker.exists():
        marker.touch()
        os.kill(os.getpid(), signal.SIGKILL)
    values = CHUNK * FEATURES
    return np.fromfile(path, np.float32, values, offset=4 * values * number).reshape(CHUNK, -1)


@pytest.mark.slow
def test_a_cluster_loses_a_worker_on_points_that_exceed_its_memory(rng, tmp_path):
    path, marker = tmp_path / "points", tmp_path / "killed"
    disk = np.memmap(path, np.float32, "w+", shape=(CHUNKS * CHUNK, FEATURES))
    assert disk.nbytes > 2 * WORKER_BYTES
    # The rest of the file is a hole, which reads as zeros and takes no room.
    disk[::1001] = rng.normal(size=disk[::1001].shape)
    disk.flush()
    queries, weights = disk[::1001][::400] + np.float32(0.01), rng.random(FEATURES)

    def calls(x):
        return [
            *lf.knn(queries, x, 5, lambda u, v: weights @ abs(u - v)),
            *lf.knn(queries, x, 5, lf.metrics.minkowski(2, weights)),
            lf.softmin(queries, x, temperature=0.5),
        ]

    read = dask.delayed(read_chunk)
    chunks = [
        da.from_delayed(read(path, i, marker), (CHUNK, FEATURES), np.float32) for i in range(CHUNKS)
    ]
    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": tmp_path}
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, memory_limit=WORKER_BYTES, **options
        ) as cluster,
        Client(cluster) as client,
    ):
        found = client.gather(client.compute(calls(da.concatenate(chunks))))
    assert marker.exists()
    want = calls(disk)
    for got, own in zip(found[:4], want[:4], strict=True):
        assert_same_values(got, own, "")
    # A softmin's bound is relative to its temperature and winner, since the result may be near 0.
    distances = lf.cdist(queries, disk)
    exact = np.array([-0.5 * logsumexp(row.astype(np.float64) / -0.5) for row in distances])
    for got in found[4], want[4]:
        np.testing.assert_array_less(abs(got - exact), 1e-5 * (0.5 + distances.min(1)))
    path.unlink()


def test_the_order_of_a_sum_does_not_follow_the_order_of_its_tasks(rng):
    a, b = rng.normal(size=(5, 3)), lazy(rng.normal(size=(90, 3)), 4)
    shuffled = b.map_blocks(lambda x: time.sleep(abs(x[0, 0]) / 100) or x, meta=b[:0].compute())
    want = lf.kernel_matmul(a, b, b).compute()
    assert_same_values(lf.kernel_matmul(a, shuffled, b).compute(scheduler="threads"), want, "")


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_a_16_bit_limit(rng, dtype):
    x = rng.normal(size=(30, 2)).astype(dtype)
    for r in lf.cdist(x, x)[0, :9].astype(float):
        got = computed(lf.knn(lazy(x, 9), lazy(x, 7), 30, max_distance=r))
        for a, b in zip(got, lf.knn(x, x, 30, max_distance=r), strict=True):
            assert_same_values(a, b)


def test_under_query_planning():
    code = """
        import dask.array as da, numpy as np, lanefold as lf
        x = da.from_array(np.float16([[0], [1], [5], [7]]), 2)
        for limit in np.inf, 1:
            print(*lf.knn(x, x, 1, exclude_self=True, max_distance=limit)[1].compute().ravel())
        print(*lf.pair_reduce(np.dot, x, 3 - x, "min")[1].compute())
        print(lf.cdist(x, x).compute().sum(), lf.softmin(x, x).compute().shape)
    """
    printed = run_python(code, DASK_ARRAY__QUERY_PLANNING="True")
    assert printed.splitlines() == ["1 0 3 2", "1 0 -1 -1", "0 3 3 3", "50.0 (4,)"]
