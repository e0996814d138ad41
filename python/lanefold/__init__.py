"""Fast, exact tensor operators: pairwise distances and their gradients."""

from lanefold import _native
from lanefold._distances import cdist, cdist_backward
from lanefold._explain import Explanation, OutputSpec, explain
from lanefold._settings import Info, get_num_threads, info, set_num_threads

__version__ = _native.version()

__all__ = [
    "Explanation",
    "Info",
    "OutputSpec",
    "cdist",
    "cdist_backward",
    "explain",
    "get_num_threads",
    "info",
    "set_num_threads",
]
