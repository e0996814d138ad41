"""lanefold.scipy against SciPy."""

import inspect

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial import distance

from lanefold import scipy as ours
from lanefold.scipy._metrics import NAMES

METRICS = sorted(set(NAMES.values()))
WEIGHTED = sorted(set(METRICS) - {"jensenshannon", "mahalanobis", "seuclidean"})
X = np.arange(12.0).reshape(4, 3) ** 2


def points(rng, rows, dtype):
    values = rng.random((rows, 7)) * (rng.random((rows, 7)) < 0.6) * 5
    # No row is constant, even as bools.
    first = rng.integers(7, size=rows)
    values[range(rows), first], values[range(rows), first - 1] = 2, 0
    return values.astype(dtype)


def assert_same(a, b, metric, **keywords):
    for name, sets in ("cdist", (a, b)), ("pdist", (a,)):
        got = getattr(ours, name)(*sets, metric, **keywords)
        exact = [x if x.dtype == bool else x.astype(np.float64) for x in sets]
        want = getattr(distance, name)(*exact, metric, **keywords)
        assert got.dtype == np.float64
        np.testing.assert_allclose(got, want, rtol=1e-11, atol=1e-13)


@pytest.mark.parametrize("name", ["cdist", "pdist"])
def test_signatures(name):
    def plain(function):
        return [
            (p.name, p.kind, p.default) for p in inspect.signature(function).parameters.values()
        ]

    assert plain(getattr(ours, name)) == plain(getattr(distance, name))


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int32, bool])
@pytest.mark.parametrize("metric", METRICS)
def test_every_metric(rng, metric, dtype):
    assert_same(points(rng, 31, dtype), points(rng, 19, dtype), metric)


@pytest.mark.parametrize("metric", WEIGHTED)
def test_weights(rng, metric):
    w = np.array([1, 2, 0.5, 0.125, 3, 0.25, 7])
    assert_same(points(rng, 11, bool), points(rng, 9, bool), metric, w=w)
    if metric != "dice":
        w[3] = 0
        assert_same(points(rng, 11, float), points(rng, 9, float), metric, w=w)


def test_aliases_and_functions(rng):
    a, b = points(rng, 12, float), points(rng, 9, float)
    assert {name for name in NAMES if not name.startswith("test_")} >= set(distance._METRIC_ALIAS)
    for alias in distance._METRIC_ALIAS:
        assert_same(a, b, alias.upper())
    assert_same(a, b, "test_cosine")
    assert_same(a, b, distance.minkowski, p=3)


def test_keywords(rng):
    a, b = points(rng, 12, float), points(rng, 9, float)
    for p in 0.5, 1, 3, np.inf:
        assert_same(a, b, "minkowski", p=p, w=rng.random(7))
    assert_same(a, b, "seuclidean", V=rng.random(7) + 1)
    assert_same(a, b, "mahalanobis", VI=np.cov(a.T))
    assert_same(a[:, 3:4], b[:, 3:4], "mahalanobis")
    assert_same(a, b, "euclidean", w=None)
    assert_same(a, b, lambda u, v, cap: np.minimum(abs(u - v), cap).sum(), cap=1.5)


def test_input_as_people_hold_it():
    want = distance.cdist(X, X)
    for held in X.tolist(), pd.DataFrame(X).astype("Int64"), X.astype(">f4"), np.asfortranarray(X):
        np.testing.assert_allclose(ours.cdist(XA=held, XB=held), want, rtol=1e-15)
    assert ours.cdist(X[:0], X).shape == (0, 4)
    assert ours.pdist(X[:1]).shape == (0,)


@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis"])
def test_an_estimate_from_nan_gives_nan(rng, metric):
    a = points(rng, 12, float)
    a[3, 2] = np.nan
    assert_same(a, a, metric)
    assert ours.pdist(a[:1], "seuclidean").shape == (0,)


def test_out():
    out = np.empty((4, 4))
    assert ours.cdist(X, X, "cityblock", out=out) is out
    np.testing.assert_array_equal(out, distance.cdist(X, X, "cityblock"))


@pytest.mark.parametrize(
    "call",
    [
        lambda m: m.cdist(X[0], X),
        lambda m: m.cdist(X, X[None]),
        lambda m: m.pdist(X[0]),
        lambda m: m.cdist(X, X[:, :2]),
        lambda m: m.cdist(X, X, "manhattan"),
        lambda m: m.cdist(X, X, 2),
        lambda m: m.cdist(X + 1j, X),
        lambda m: m.cdist(X.astype(str), X),
        lambda m: m.cdist(X, X, p=3),
        lambda m: m.cdist(X, X, "js", w=X[1]),
        lambda m: m.cdist(X, X, w=-X[1]),
        lambda m: m.cdist(X, X, w=X[1, :2]),
        lambda m: m.cdist(X, X, "seuclidean", V=X[1, :2]),
        lambda m: m.pdist(X[:3], "mahalanobis"),
        lambda m: m.cdist(X, X, out=np.empty((4, 4), np.float32)),
        lambda m: m.cdist(X, X, out=np.empty((4, 4), order="F")),
        lambda m: m.cdist(X, X, out=np.empty((4, 3))),
        lambda m: m.cdist(X, X, out=[]),
    ],
)
def test_errors_are_of_scipys_kind(call):
    with pytest.raises((TypeError, ValueError)) as theirs:
        call(distance)
    with pytest.raises(theirs.type):
        call(ours)


def test_what_scipy_takes_and_this_refuses():
    with pytest.raises(TypeError, match=r"cannot use if.*write where"):
        ours.cdist(X, X, lambda u, v: 1 if u[0] > v[0] else 0)
    with pytest.raises(ValueError, match="p must be greater than 0"):
        ours.cdist(X, X, "minkowski", p=0)
    with pytest.raises(np.linalg.LinAlgError, match="singular"):
        ours.cdist(X[:, [0, 1, 1]] * [1, 0.1, 0.3], X[:, [0, 1, 1]] * [1, 0.1, 0.3], "mahalanobis")
    with pytest.raises(TypeError, match="XA must be dense"):
        ours.cdist(sparse.csr_array(X), X)


def test_weights_keep_a_metric_s_special_values_and_range():
    def weighted(name, u, v, w):
        return ours.cdist([u], [v], name, w=w).item()

    assert np.isnan(weighted("correlation", [0.7] * 3, [0.1] * 3, [1, 2, 3]))
    assert weighted("cosine", [3e200, 4e200], [4, 3], [1, 1]) == pytest.approx(0.04, rel=1e-13)
    u, v, w = np.array([1.0, 0, 3, 2]), np.array([0.0, 2, 1.5, 7]), np.array([1.0, 2, 3, 5])
    for name in "braycurtis", "canberra", "correlation", "cosine", "hamming", "jaccard", "yule":
        want = pytest.approx(weighted(name, u, v, w), rel=1e-13)
        for scale in 2.0**-1040, 2.0**1021:
            assert weighted(name, u * scale, v * scale, w) == want, name
            assert name == "canberra" or weighted(name, u, v, w * scale) == want, name
        assert weighted(name, [np.nan, *u], [1, *v], [0, *w]) == want, name
    assert weighted("correlation", u + 2**45, v, w) == pytest.approx(
        weighted("correlation", u, v, w), rel=1e-13
    )
