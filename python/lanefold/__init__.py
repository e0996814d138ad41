"""Fast, exact tensor operators: pairwise distances and their gradients."""

from lanefold import _native
from lanefold._distances import cdist, cdist_backward
from lanefold._elementwise import abs, cross, hypot, neg
from lanefold._explain import Explanation, Launch, OutputSpec, explain
from lanefold._fused import knn, knn_backward, pdist, pdist_backward, softmin, softmin_backward
from lanefold._reductions import sum, vector_norm
from lanefold._settings import CudaInfo, Info, get_num_threads, info, set_num_threads

__version__ = _native.version()

__all__ = [
    "CudaInfo",
    "Explanation",
    "Info",
    "Launch",
    "OutputSpec",
    "abs",
    "cdist",
    "cdist_backward",
    "cross",
    "explain",
    "get_num_threads",
    "hypot",
    "info",
    "knn",
    "knn_backward",
    "neg",
    "pdist",
    "pdist_backward",
    "set_num_threads",
    "softmin",
    "softmin_backward",
    "sum",
    "vector_norm",
]
