"""Densities, silhouettes and matrices of lanefold.sklearn against plain sums and scikit-learn."""

import tracemalloc

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.special import logsumexp
from sklearn import metrics, neighbors

from lanefold import sklearn as ours
from lanefold.sklearn import _pairwise

KERNELS = ["gaussian", "tophat", "epanechnikov", "exponential", "linear", "cosine"]


@pytest.mark.parametrize("metric", ["euclidean", "chebyshev", "canberra"])
@pytest.mark.parametrize("kernel", KERNELS)
def test_densities(rng, kernel, metric):
    points, queries, weights = rng.random((300, 3)), rng.random((50, 3)) * 1.5, rng.random(300)
    got, want = (
        x.KernelDensity(kernel=kernel, metric=metric, bandwidth=0.4).fit(points, None, weights)
        for x in (ours, neighbors)
    )
    np.testing.assert_allclose(
        *(np.exp(x.score_samples(queries)) for x in (got, want)), 1e-9, 1e-12
    )


@pytest.mark.parametrize("bandwidth", [0.05, 4])
@pytest.mark.parametrize("kernel", ["gaussian", "epanechnikov"])
def test_densities_on_the_sphere(rng, kernel, bandwidth):
    points = (rng.random((3000, 2)) - 0.5) * [np.pi, 2 * np.pi]
    queries = np.vstack([points[:1000], points[:50] * [-1, 1] + [0, np.pi]])
    fitted = ours.KernelDensity(kernel=kernel, metric="haversine", bandwidth=bandwidth).fit(points)
    (lat1, lon1), (lat2, lon2) = np.longdouble(queries).T[..., None], np.longdouble(points).T
    along, across = np.cos(lon2 - lon1) * np.cos(lat2), np.sin(lon2 - lon1) * np.cos(lat2)
    sine = np.hypot(across, np.cos(lat1) * np.sin(lat2) - np.sin(lat1) * along)
    angles = np.arctan2(sine, np.sin(lat1) * np.sin(lat2) + np.cos(lat1) * along)
    r = np.float64(angles) / bandwidth
    terms = np.exp(-r * r / 2) if kernel == "gaussian" else 4 * (1 - r * r).clip(0)
    want = terms.mean(1) / (2 * np.pi * bandwidth**2)
    np.testing.assert_allclose(np.exp(fitted.score_samples(queries)), want, 1e-10, 1e-13)


def test_keywords_that_change_no_distance(rng):
    x, labels = rng.random((30, 3)), np.arange(30) % 3
    for call in (
        lambda m: m.silhouette_samples(x, labels, working_memory=10),
        lambda m: m.pairwise_distances(x[:4], x, Y_norm_squared=(x * x).sum(1)),
        lambda m: m.pairwise_distances(x, metric="seuclidean", V=None),
    ):
        np.testing.assert_allclose(call(ours), call(metrics), atol=1e-7)


@pytest.mark.parametrize("kernel", KERNELS)
def test_a_density_in_the_plane_integrates_to_one(kernel):
    radii = (np.arange(30_000) + 0.5) / 1000
    fitted = ours.KernelDensity(kernel=kernel).fit([[0, 0]])
    densities = np.exp(fitted.score_samples(np.stack([radii, 0 * radii], 1)))
    assert 2 * np.pi * densities @ radii / 1000 == pytest.approx(1, 1e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_far_tail(rng, dtype):
    points, queries = rng.random((3000, 2)).astype(dtype), np.arange(60.0).reshape(30, 2) ** 2 / 99
    exponents = -cdist(queries, points, "sqeuclidean") / (2 * 0.1**2)
    want = logsumexp(exponents, 1) - np.log(3000 * 2 * np.pi * 0.1**2)
    got = ours.KernelDensity(bandwidth=0.1).fit(points).score_samples(queries)
    np.testing.assert_allclose(got, want, 1e-11, 1e-11)


@pytest.mark.parametrize("kernel", ["gaussian", "tophat"])
@pytest.mark.parametrize("bandwidth", [0.3, "scott", "silverman"])
def test_bandwidths_and_samples(rng, bandwidth, kernel):
    points = rng.random((40, 3))
    got, want = (
        x.KernelDensity(kernel=kernel, bandwidth=bandwidth).fit(points) for x in (ours, neighbors)
    )
    assert got.score(points) == pytest.approx(want.score(points))
    np.testing.assert_allclose(got.sample(9, 0), want.sample(9, 0))


@pytest.mark.parametrize("held", [1, 700, 1 << 22])
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "cityblock", "seuclidean"])
@pytest.mark.parametrize("clusters", [2, 9, 80])
def test_silhouettes(rng, monkeypatch, clusters, metric, held):
    monkeypatch.setattr(_pairwise, "_MOST_DISTANCES", held)
    points, labels = rng.normal(size=(120, 4)), rng.integers(clusters, size=120).astype(str)
    got, want = (x.silhouette_samples(points, labels, metric=metric) for x in (ours, metrics))
    np.testing.assert_allclose(got, want, atol=1e-10)
    options = {"metric": metric, "sample_size": 100, "random_state": 0}
    got, want = (x.silhouette_score(points, labels, **options) for x in (ours, metrics))
    assert got == pytest.approx(want)


def test_a_silhouette_stores_no_matrix(rng):
    points = rng.random((12_000, 2), np.float32)
    tracemalloc.start()
    ours.silhouette_score(points, points[:, 0] < 0.5)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 12_000**2 * 4 / 20
    with pytest.raises(ValueError, match="Number of labels is 1"):
        ours.silhouette_score(points, np.zeros(len(points)))


@pytest.mark.filterwarnings("ignore:Data was converted to boolean")
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32])
@pytest.mark.parametrize(
    "options",
    [
        *({"metric": x} for x in ("euclidean", "cosine", "l1", "chebyshev", "hamming", "jaccard")),
        {"metric": "minkowski", "p": 3},
        {"metric": "seuclidean", "V": np.arange(1.0, 4)},
        {"metric": "nan_euclidean"},
        {"squared": True},
    ],
    ids=str,
)
def test_matrices(rng, options, dtype):
    a, b = (rng.integers(3, size=(rows, 3)).astype(dtype) for rows in (60, 40))
    for other in b, None:
        got, want = (x.pairwise_distances(a, other, **options) for x in (ours, metrics))
        np.testing.assert_allclose(got, want, atol=1e-6, strict=True)
