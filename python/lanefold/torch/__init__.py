"""lanefold's operators with PyTorch's argument names: `from lanefold.torch import cdist`."""

from lanefold._ops.fused import knn, softmin
from lanefold.torch._api import abs, cdist, cross, hypot, neg, pdist, sum, vector_norm

__all__ = [
    "abs",
    "cdist",
    "cross",
    "hypot",
    "knn",
    "neg",
    "pdist",
    "softmin",
    "sum",
    "vector_norm",
]
