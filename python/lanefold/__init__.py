"""Fast, exact tensor operators: pairwise distances and their gradients."""

from lanefold import _native, metrics
from lanefold._ops import declare as _declare
from lanefold._ops.clusters import DenseClusters, Means, SpanningTree, dbscan, kmeans, spanning_tree
from lanefold._ops.distances import cdist, cdist_backward
from lanefold._ops.elementwise import abs, cross, hypot, neg
from lanefold._ops.explain import Explanation, Launch, OutputSpec, explain
from lanefold._ops.formulas import elementwise, reduction
from lanefold._ops.fused import pdist, pdist_backward, softmin, softmin_backward
from lanefold._ops.index import Index
from lanefold._ops.kernels import kernel_matmul
from lanefold._ops.neighbours import count_within, knn, knn_backward, radius, radius_backward
from lanefold._ops.pair_reduce import pair_reduce
from lanefold._ops.pairs import pairs
from lanefold._ops.reductions import sum, vector_norm
from lanefold._ops.sampling import farthest_points
from lanefold._ops.settings import CudaInfo, Info, get_num_threads, info, set_num_threads
from lanefold._ops.typing import NeighbourRows, Neighbours

__version__ = _native.version()

__all__ = [
    "CudaInfo",
    "DenseClusters",
    "Explanation",
    "Index",
    "Info",
    "Launch",
    "Means",
    "NeighbourRows",
    "Neighbours",
    "OutputSpec",
    "SpanningTree",
    "abs",
    "cdist",
    "cdist_backward",
    "count_within",
    "cross",
    "dbscan",
    "elementwise",
    "explain",
    "farthest_points",
    "get_num_threads",
    "hypot",
    "info",
    "kernel_matmul",
    "kmeans",
    "knn",
    "knn_backward",
    "metrics",
    "neg",
    "pair_reduce",
    "pairs",
    "pdist",
    "pdist_backward",
    "radius",
    "radius_backward",
    "reduction",
    "set_num_threads",
    "softmin",
    "softmin_backward",
    "spanning_tree",
    "sum",
    "vector_norm",
]

for _name, _function in _declare.undeclared([*__all__, "farthest_points_packed"]).items():
    globals()[_name] = _function
    __all__ += [_name]
