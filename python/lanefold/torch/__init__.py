"""lanefold's operators with PyTorch's argument names: `from lanefold.torch import cdist`."""

from lanefold import _torch, metrics  # noqa: F401 (an exported program needs its operators)
from lanefold._ops.formulas import elementwise, reduction
from lanefold._ops.fused import softmin
from lanefold._ops.index import Index
from lanefold._ops.kernels import kernel_matmul
from lanefold._ops.neighbours import count_within, knn, radius
from lanefold._ops.pair_reduce import pair_reduce
from lanefold._ops.pairs import pairs
from lanefold._ops.sampling import farthest_points
from lanefold.torch import cluster
from lanefold.torch._api import abs, cdist, cross, hypot, neg, pdist, sum, vector_norm

__all__ = [
    "Index",
    "abs",
    "cdist",
    "cluster",
    "count_within",
    "cross",
    "elementwise",
    "farthest_points",
    "hypot",
    "kernel_matmul",
    "knn",
    "metrics",
    "neg",
    "pair_reduce",
    "pairs",
    "pdist",
    "radius",
    "reduction",
    "softmin",
    "sum",
    "vector_norm",
]
