"""Clusterings, each with its target."""

from collections.abc import Iterable
from dataclasses import replace

from .cases.clusters import Dense, Hierarchy, Means, Silhouette, Tree
from .peers.registry import HDBSCAN_RS, PARALLEL_DBSCAN, QUITEFASTMST, SKLEARN, SUPERKMEANS
from .runner import Row, target_scale


def cluster_rows() -> Iterable[Row]:
    scale = target_scale()
    yield Row(Tree(1_000_000, 3, "normal"), 2 * scale, (QUITEFASTMST,))
    yield Row(Tree(100_000, 8, "normal"), 3 * scale, (QUITEFASTMST,))
    yield Row(Tree(10_000, 384, "embeddings"), 25 * scale, (QUITEFASTMST,))
    yield Row(Hierarchy(200_000, 3, "blobs"), 3 * scale, (HDBSCAN_RS,))
    yield Row(Hierarchy(10_000, 384, "embeddings"), 30 * scale, (HDBSCAN_RS,))
    yield Row(Dense(1_000_000, 3, "blobs"), 4 * scale, (PARALLEL_DBSCAN,))
    yield Row(Means(50_000, 768, "embeddings"), 2 * scale, (SUPERKMEANS,))
    estimator = Means(50_000, 384, "embeddings", centres=256, steps=30, is_estimator=True)
    yield Row(estimator, 8 * scale, (SKLEARN,))
    yield Row(Silhouette(20_000, 384, "embeddings"), 8 * scale, (SKLEARN,))


def cluster_growth_rows() -> Iterable[Row]:
    for kind in Tree, Hierarchy, Dense, Means:
        case = kind(2_000_000, 3, "blobs")
        yield Row(case, twin=replace(case, rows=200_000), most=13)
