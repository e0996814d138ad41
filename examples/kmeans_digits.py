"""Clusters 1,797 handwritten digits with Lloyd's k-means, and checks it against scikit-learn.

Each step finds every image's nearest centre with lf.knn, which never stores the distance matrix.
"""

import numpy as np
from numpy.typing import NDArray
from sklearn.cluster import KMeans, kmeans_plusplus
from sklearn.datasets import load_digits

import lanefold as lf

Floats = NDArray[np.float64]
Labels = NDArray[np.int64]

CLUSTERS = 10


def kmeans(points: Floats, centres: Floats) -> tuple[Labels, float]:
    """Each point's cluster once none changes, and the sum of squared distances to the centres."""
    centres, labels = centres.copy(), np.full(len(points), -1)
    while True:
        squared, index = lf.knn(points, centres, 1, root=False)
        if np.array_equal(index[:, 0], labels):
            return labels, float(squared.sum())
        labels = index[:, 0]
        for cluster in np.unique(labels):  # A centre without points stays where it is.
            centres[cluster] = points[labels == cluster].mean(axis=0)


def main() -> None:
    images, _ = load_digits(return_X_y=True)
    # Pixels are whole numbers. Noise keeps an image from lying exactly between two first centres.
    start, _ = kmeans_plusplus(images, CLUSTERS, random_state=0)
    start += np.random.default_rng(0).normal(0, 0.01, start.shape)

    labels, inertia = kmeans(images, start)
    print(f"{len(images):,} digits in {CLUSTERS} clusters, inertia {inertia:,.0f}")

    reference = KMeans(CLUSTERS, init=start, n_init=1, tol=0).fit(images)
    np.testing.assert_array_equal(labels, reference.labels_)
    np.testing.assert_allclose(inertia, reference.inertia_, rtol=1e-10)
    print("The clusters and the inertia match scikit-learn")


if __name__ == "__main__":
    main()
