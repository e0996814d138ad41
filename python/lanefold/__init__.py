"""Fast, exact tensor operators: pairwise distances and their gradients."""

from lanefold import _native
from lanefold._distances import cdist, cdist_backward
from lanefold._elementwise import abs, cross, hypot, neg
from lanefold._explain import Explanation, Launch, OutputSpec, explain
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
    "neg",
    "set_num_threads",
    "sum",
    "vector_norm",
]
