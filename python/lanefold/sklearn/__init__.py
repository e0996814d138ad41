"""scikit-learn's estimators, on lanefold's operators. docs/front-ends.md lists the differences."""

from lanefold.sklearn._density import KernelDensity
from lanefold.sklearn._density_clusters import DBSCAN, HDBSCAN
from lanefold.sklearn._kmeans import KMeans
from lanefold.sklearn._neighbours import (
    KNeighborsTransformer,
    NearestNeighbors,
    RadiusNeighborsTransformer,
    kneighbors_graph,
    radius_neighbors_graph,
)
from lanefold.sklearn._pairwise import pairwise_distances, silhouette_samples, silhouette_score
from lanefold.sklearn._predictors import KNeighborsClassifier, KNeighborsRegressor

__all__ = [
    "DBSCAN",
    "HDBSCAN",
    "KMeans",
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "KNeighborsTransformer",
    "KernelDensity",
    "NearestNeighbors",
    "RadiusNeighborsTransformer",
    "kneighbors_graph",
    "pairwise_distances",
    "radius_neighbors_graph",
    "silhouette_samples",
    "silhouette_score",
]

# Pickles name a class by its module, so they get the one that stays.
for _name in __all__:
    globals()[_name].__module__ = __name__
