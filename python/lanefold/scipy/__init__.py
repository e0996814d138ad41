"""Stand-ins for parts of `scipy.spatial`. docs/front-ends.md lists the differences."""

from lanefold.scipy._distance import cdist, pdist
from lanefold.scipy._squareform import squareform
from lanefold.scipy._tree import KDTree, cKDTree

__all__ = ["KDTree", "cKDTree", "cdist", "pdist", "squareform"]
