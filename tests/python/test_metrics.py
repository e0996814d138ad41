"""What holds for every metric, derived from its entry in `metric_records`."""

import metric_records as records
import numpy as np
import pytest
import scipy.spatial.distance
import sklearn.metrics.pairwise
from metric_records import METRICS, NAMED, NORMS, check, exact, metric_of, points
from oracle import assert_same_bits
from support import DTYPES

import lanefold as lf
from lanefold import _native

every_metric = pytest.mark.parametrize("name", METRICS)
new_metrics = pytest.mark.parametrize("name", [name for name in METRICS if name not in NORMS])
continuous = pytest.mark.parametrize("name", [n for n in METRICS if not METRICS[n].counts])


def exact_softmin(name, x1, x2):
    return -np.logaddexp.reduce(-exact(name, x1, x2), -1)


def assert_gradients(got, loss, *sets):
    """Against central differences in long double."""
    sets, step = [np.longdouble(x) for x in sets], 2.0**-26
    for gradient, x in zip(got, sets, strict=True):
        want = np.zeros_like(x)
        for index in np.ndindex(x.shape):
            x[index] += step
            above = loss(*sets)
            x[index] -= 2 * step
            want[index] = (above - loss(*sets)) / (2 * step)
            x[index] += step
        np.testing.assert_allclose(gradient, want, 1e-7, 1e-9 * (1 + abs(loss(*sets))))


def test_every_metric_has_a_record():
    assert _native.metrics() == sorted([*NORMS, *NAMED, *records.PACKED])


@every_metric
def test_distances(rng, target, name):
    x1, x2 = points(rng, name, (2, 19), 37), points(rng, name, (41,), 37)
    check(name, lf.cdist(x1, x2, metric=metric_of(name)), x1, x2)
    softmin = lf.softmin(x1, x2, metric_of(name))
    np.testing.assert_allclose(softmin, exact_softmin(name, x1, x2), 1e-12, 1e-12)


@pytest.mark.sampled
@new_metrics
@pytest.mark.parametrize("dtype", DTYPES[:3], ids=str)
def test_narrower_floats(rng, target, name, dtype):
    x1, x2 = points(rng, name, (7,), 300, dtype), points(rng, name, (3, 33), 300, dtype)
    check(name, lf.cdist(x1, x2, metric_of(name)), x1, x2)


@pytest.mark.sampled
@new_metrics
@pytest.mark.parametrize("dtype", DTYPES[2:], ids=str)
def test_any_scale_and_close_rows(rng, name, dtype):
    info = np.finfo(dtype)
    scales = [info.tiny * 2**12, np.sqrt(info.tiny) / 8, 1, np.sqrt(info.max), info.max / 64]
    if name == "formula" or name.startswith("periodic") or name == "haversine":
        scales = [2.0**-20, 1, 64 if name == "formula" else 1024]
    if name in ("weighted 0.1", "weighted 50") and dtype == np.float64:
        scales = [1e-80, 1, 1e80]  # Long double must hold the powers.
    for scale in scales:
        x = points(rng, name, (9,), 11)
        x[4:] = x[3] * (1 + rng.normal(size=x[4:].shape) * np.logspace(-1, -13, 5)[:, None])
        x = (x * np.float64(scale)).astype(dtype)
        # Whitened rows lose to their size what their difference does not have.
        x = x[:4] if name == "mahalanobis" else x
        check(name, lf.cdist(x, x, metric_of(name)), x, x)


@pytest.mark.parametrize("name", [name for name in NAMED if name != "inner"])
def test_scipy_and_scikit_learn_agree(rng, name):
    x1, x2 = (points(rng, name, (n,), 70) for n in (6, 7))
    if METRICS[name].counts and name != "hamming":
        x1, x2 = x1 != 0, x2 != 0
    theirs = getattr(sklearn.metrics.pairwise, f"{name}_distances", None)
    want = theirs(x1, x2) if theirs else scipy.spatial.distance.cdist(x1, x2, name)
    np.testing.assert_allclose(lf.cdist(x1, x2, name), want, 1e-12)


@pytest.mark.parametrize(
    ("name", "keywords"),
    [
        ("minkowski", {"p": 1.7, "w": records.WEIGHTS}),
        ("minkowski", {"p": np.inf, "w": records.WEIGHTS}),
        ("seuclidean", {"V": records.VARIANCES}),
        ("mahalanobis", {"VI": records.VI + np.triu(records.VI, 1) - np.tril(records.VI, -1)}),
    ],
)
def test_scipy_agrees_on_parameters(rng, name, keywords):
    x = rng.normal(size=(9, records.FEATURES))
    got = lf.pdist(x, getattr(lf.metrics, name)(**keywords))
    np.testing.assert_allclose(got, scipy.spatial.distance.pdist(x, name, **keywords), 1e-12)


@pytest.mark.parametrize("name", ["hamming", "jaccard"])
@pytest.mark.parametrize("bits", [8, 72, 8 * 1100])
def test_packed_rows_give_what_their_bits_do(rng, target, name, bits):
    x1, x2 = rng.random((2, 5, bits)) < 0.3, rng.random((21, bits)) < 0.6
    packed = np.packbits(x1, -1), np.asfortranarray(np.packbits(x2, -1))
    got = lf.cdist(*packed, getattr(lf.metrics, name)(packed=True))
    check(name, got, x1, x2)
    assert_same_bits(got, lf.cdist(x1, x2, name))


@every_metric
def test_pdist_and_knn_have_the_bits_of_cdist(rng, target, name):
    x, metric = np.round(points(rng, name, (70,), 3) * 2), metric_of(name)
    matrix = lf.cdist(x, x, metric)
    assert_same_bits(lf.pdist(x, metric), matrix[np.triu_indices(70, 1)])
    distances, indices = lf.knn(x, x, 9, metric)
    np.testing.assert_array_equal(indices, np.argsort(matrix, kind="stable")[:, :9])
    assert_same_bits(distances, np.take_along_axis(matrix, indices, -1))


@pytest.mark.sampled
@pytest.mark.cpu_only
@new_metrics
def test_no_layout_thread_count_or_evaluator_changes_a_bit(rng, target, name):
    x1, x2 = (points(rng, name, (n,), 260, np.float32) for n in (1100, 1300))
    metric, g = metric_of(name), rng.normal(size=(40, 50)).astype(np.float32)
    lf.set_num_threads(3)
    matrix = (
        lf.cdist(x1, x2, metric) if target != "baseline" else lf.cdist(x1[-40:], x2[-50:], metric)
    )
    gradients = lf.cdist_backward(g, x1[-40:], x2[-50:], metric)
    lf.set_num_threads(1)
    _native.set_generates_code(False)
    rows, columns = np.asfortranarray(x1[-40:]), x2[-50:, ::-1].copy()[:, ::-1]
    assert_same_bits(lf.cdist(rows, columns, metric), matrix[-40:, -50:])
    assert_same_bits(
        lf.cdist(rows[:, None], columns[:40, None], metric)[:, 0, 0], matrix[-40:, -50:].diagonal()
    )
    for got, want in zip(lf.cdist_backward(g, rows, columns, metric), gradients, strict=True):
        assert_same_bits(got, want)


@continuous
def test_gradients_of_cdist(rng, name):
    x1, x2, g = points(rng, name, (2, 4)), points(rng, name, (5,)), rng.normal(size=(2, 4, 5))
    got = lf.cdist_backward(g, x1, x2, metric_of(name))
    assert_gradients(got, lambda a, b: (g * exact(name, a, b)).sum(), x1, x2)


@pytest.mark.sampled
@continuous
def test_gradients_of_the_fused_calls(rng, name):
    x1, x2, g = points(rng, name, (4,)), points(rng, name, (5,)), rng.normal(size=(4, 5))
    metric = metric_of(name)
    got = lf.softmin_backward(g[:, 0], x1, x2, metric)[:2]
    assert_gradients(got, lambda a, b: g[:, 0] @ exact_softmin(name, a, b), x1, x2)
    index = lf.knn(x1, x2, 5, metric)[1]
    got = lf.knn_backward(g, x1, x2, index, metric)
    assert_gradients(
        got, lambda a, b: (g * np.take_along_axis(exact(name, a, b), index, 1)).sum(), x1, x2
    )
    upper, condensed = np.triu_indices(5, 1), g.ravel()[:10]
    got = [lf.pdist_backward(condensed, x2, metric)]
    assert_gradients(got, lambda b: condensed @ exact(name, b, b)[upper], x2)


@every_metric
def test_softmin_and_its_gradients_never_hold_the_matrix(rng, name):
    """The matrix would take 80 GB."""
    x = np.broadcast_to(points(rng, name, (1,)), (10**5, points(rng, name, ()).size))
    for call in [lf.softmin], [lf.softmin_backward, x[:, 0]]:
        plan = lf.explain(*call, x, x, metric_of(name), bias=x[:, 0])
        assert plan.workspace_bytes < 400e6


@pytest.mark.cpu_only
@pytest.mark.parametrize("name", ["cosine", "mahalanobis", "formula"])
def test_gradients_over_many_slabs(rng, name):
    x1, x2, g = points(rng, name, (700,)), points(rng, name, (900,)), rng.normal(size=(700, 900))
    metric = metric_of(name)
    assert lf.explain(lf.cdist_backward, g, x1, x2, metric).tiles["slab_columns"] < 900
    got = lf.cdist_backward(g, x1, x2, metric)
    assert_gradients([got[0][-1:]], lambda a: (g[-1:] * exact(name, a, x2)).sum(), x1[-1:])
    assert_gradients([got[1][:1]], lambda b: (g[:, :1] * exact(name, x1, b)).sum(), x2[:1])


@continuous
def test_equal_rows_and_unused_points_add_nothing(rng, name):
    x, metric = np.nan_to_num(points(rng, name, (2, 3))), metric_of(name)
    x[:, 1], x[:, 2] = np.nan, np.inf
    g = np.zeros((2, 3, 3))
    g[:, 0, 0] = 1
    for gradient in lf.cdist_backward(g, x, x[0], metric):
        assert np.isfinite(gradient).all()
        assert not gradient[..., 1:, :].any()
    if name not in ("inner", "formula"):
        assert lf.cdist(x[0, :1], x[0, :1], metric) == 0
        assert not np.any(lf.cdist_backward(g[0, :1, :1], x[0, :1], x[0, :1], metric))


@pytest.mark.sampled
@pytest.mark.parametrize("name", NAMED)
def test_empty_sets_and_rows(rng, name):
    x = points(rng, name, (3,))
    assert lf.cdist(x[:0], x, name).shape == (0, 3)
    assert not lf.cdist_backward(np.ones((0, 3)), x[:0], x, name)[1].any()
    if name != "haversine":
        is_zero = name in ("inner", "canberra", "jaccard", "yule")
        want = 0 if is_zero else np.inf if name == "jensenshannon" else np.nan
        np.testing.assert_array_equal(lf.cdist(x[:, :0], x[:2, :0], name), np.full((3, 2), want))
        assert lf.cdist_backward(np.ones((3, 2)), x[:, :0], x[:2, :0], name)[0].shape == (3, 0)


def test_counting_has_gradient_0(rng):
    x = points(rng, "jaccard", (3,))
    assert not np.any(lf.cdist_backward(np.ones((3, 3)), x, x[::-1], "jaccard"))


def test_a_p_norm_keeps_its_bits_however_it_is_named(rng):
    x = rng.random((4, 3))
    assert_same_bits(lf.pdist(x, 3, metric="minkowski"), lf.pdist(x, 3))
    assert_same_bits(lf.pdist(x, lf.metrics.minkowski(3, root=False)), lf.pdist(x, 3, root=False))


@pytest.mark.cpu_only
@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("name", ["cosine", "correlation", "jensenshannon", "inner"])
def test_few_points_against_many(rng, name, threads):
    """Threads take whole blocks of the many points, and each of their gradients has one part."""
    few, many = points(rng, name, (3,), 130), points(rng, name, (2, 2001), 130)
    g, metric = rng.normal(size=(2, 3, 2001)), metric_of(name)
    lf.set_num_threads(threads)
    matrix = lf.cdist(few, many, metric)
    check(name, matrix, few, many)
    check(name, lf.cdist(many, few, metric), many, few)
    assert_same_bits(matrix[..., -9:], lf.cdist(few, many[:, -9:], metric))
    gradient = lf.cdist_backward(g, few, many, metric)[1]
    for column in 0, 1000, 2000:
        own = np.s_[1, column : column + 1]
        weights = g[1, :, column, None]
        assert_gradients(
            [gradient[own]], lambda b, w=weights: (w * exact(name, few, b)).sum(), many[own]
        )


@pytest.mark.cpu_only
@pytest.mark.parametrize("features", [2048, 5000, 13 * 128 + 1])
@pytest.mark.parametrize("name", ["cosine", "correlation", "canberra", "braycurtis"])
def test_a_few_long_rows_have_the_bits_that_they_have_among_many(rng, target, name, features):
    for dtype in (np.float32, np.float64):
        x1, x2 = points(rng, name, (2, 2, 32), features, dtype)
        matrix = lf.cdist(x1, x2, name)
        assert_same_bits(lf.cdist(x1[0, :1], x2[0, :1], name), matrix[0, :1, :1])
        assert_same_bits(lf.cdist(x1[:, :2], x2[:, :6:2], name), matrix[:, :2, :6:2])
        check(name, matrix[0, :1, :2], x1[0, :1], x2[0, :2])


@pytest.mark.cpu_only
@pytest.mark.parametrize("name", ["cosine", "canberra", "jaccard"])
def test_progress_counts_every_pair_and_scratch_is_bounded(rng, name):
    x, reports = points(rng, name, (1500,)), []
    lf.knn(x, x[:1200], 2, name, progress=lambda *counts: reports.append(counts))
    assert reports[-1] == (1500 * 1200, 1500 * 1200)
    many = np.broadcast_to(x[:1, :1], (10**6, 64))
    assert lf.explain(lf.knn, many, many, 2, name).workspace_bytes < 32 * 2**20


M = lf.metrics


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (
            lambda: {"metric": "near"},
            ValueError,
            "cdist: metric must be one of .*cosine, .*got 'near'",
        ),
        (
            lambda: {"metric": "seuclidean"},
            ValueError,
            r"needs values, so make it with metrics.seuclidean\(",
        ),
        (lambda: {"metric": 1}, TypeError, "cdist: metric must be a metric, .* got an integer"),
        (lambda: {"metric": "l1", "p": 3}, ValueError, "cdist: p and root .* beside the metric l1"),
        (
            lambda: {"metric": "cosine", "root": False},
            ValueError,
            "p and root .* the metric cosine",
        ),
        (lambda: {"metric": "l1", "p": "l2"}, TypeError, "in the place of p, and as metric too"),
        (
            lambda: {"p": "haversine"},
            ValueError,
            r"latitude and longitude, shape \(2,\), got \(3,\)",
        ),
        (lambda: {"p": M.jaccard(packed=True)}, TypeError, "dense rows of uint8.* got float64"),
        (lambda: {"p": M.minkowski(w=[1, 2])}, ValueError, r"cdist: w must .*\(3,\), got \(2,\)"),
        (lambda: {"p": M.seuclidean([1])}, ValueError, r"V must .*\(3,\), got \(1,\)"),
        (lambda: {"p": M.periodic([1, 2])}, ValueError, r"box must .*\(3,\), got \(2,\)"),
        (lambda: {"p": M.mahalanobis(np.eye(2))}, ValueError, r"VI must .*\(3, 3\), got \(2, 2\)"),
        (lambda: M.mahalanobis(np.ones((2, 3))), ValueError, r"shape \(M, M\) .* got \(2, 3\)"),
        (lambda: M.mahalanobis([[1, 2], [2, 1]]), ValueError, "must be positive semi-definite"),
        (lambda: M.mahalanobis([[1, 0], [0, np.nan]]), ValueError, "VI must be finite"),
        (lambda: M.minkowski(w=[1, -1]), ValueError, "w must be finite and 0 or more, got -1"),
        (lambda: M.minkowski(0, [1]), ValueError, "p must be above 0, got 0"),
        (lambda: M.minkowski("2"), TypeError, "p must be a real number"),
        (lambda: M.minkowski(w=["a"]), TypeError, "w must hold real numbers"),
        (lambda: M.seuclidean([np.nan]), ValueError, "V must be 0 or more, got nan"),
        (lambda: M.periodic(0), ValueError, "box must be above 0"),
        (lambda: M.hamming("yes"), TypeError, "packed must be true or false"),
    ],
)
def test_a_bad_choice_is_refused(make, error, message):
    with pytest.raises(error, match=message):
        lf.cdist(np.ones((2, 3)), np.ones((2, 3)), **make())
