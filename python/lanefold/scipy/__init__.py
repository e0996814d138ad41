"""`cdist` and `pdist` of `scipy.spatial.distance`. docs/front-ends.md lists the differences."""

from lanefold.scipy._distance import cdist, pdist

__all__ = ["cdist", "pdist"]
