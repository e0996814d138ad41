"""lanefold's operators with PyTorch's argument names: `from lanefold.torch import cdist`."""

from lanefold import metrics
from lanefold._formulas.operators import elementwise, reduction
from lanefold._index import Index
from lanefold._ops.fused import softmin
from lanefold._ops.neighbours import knn, radius
from lanefold.torch import _formulas  # noqa: F401 (an exported program needs its operators)
from lanefold.torch._api import abs, cdist, cross, hypot, neg, pdist, sum, vector_norm

__all__ = [
    "Index",
    "abs",
    "cdist",
    "cross",
    "elementwise",
    "hypot",
    "knn",
    "metrics",
    "neg",
    "pdist",
    "radius",
    "reduction",
    "softmin",
    "sum",
    "vector_norm",
]
