"""SciPy's k-d trees, on an `Index`."""

import sys
from itertools import pairwise
from math import ceil, inf, isfinite, nextafter, prod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

import lanefold as lf
from lanefold._core.arrays import tables
from lanefold._core.arrays.library import Library

# With a finite `max_distance`, a search may ask for more neighbours than there are points.
_FINITE = sys.float_info.max
# One pass over the pairs sums the weights in this many shells, and keeps a sum of each for a point.
_SHELLS = 16
# For more radii than this, it may be quicker to list the pairs once and bin them.
_FEW_EDGES = 16
# About how many pairs a histogram lists at a time.
_MOST_LISTED = 1 << 20
_SPARSE_TYPES = ("dok_matrix", "dok_array", "coo_matrix", "coo_array")


def _reals(op: str, name: str, value: Any) -> Any:
    array = Library(op).adopt(name, value)
    if array.dtype.kind in "cSUMm":
        raise TypeError(f"{op}: {name} must hold real numbers, got {array.dtype}")
    return array.astype(np.float64, copy=False)


def _radii(op: str, r: Any, name: str = "r") -> Any:
    radii = _reals(op, name, r)
    if not (radii >= 0).all():
        raise ValueError(f"{op}: {name} must be 0 or more, got {radii.min()}")
    return radii


def _radius(op: str, r: Any, name: str = "r") -> float:
    return r if type(r) is float and r >= 0 else float(_radii(op, r, name))


def _check_finite(op: str, name: str, points: Any) -> None:
    # NumPy takes longer to test one point than the search takes.
    is_finite = points.ndim == 1 and isfinite(sum(points.tolist()))
    if not (is_finite or np.isfinite(points).all()):
        raise ValueError(f"{op}: {name} must be finite, and has NaN or infinity")


def _check_workers(op: str, workers: int | None) -> None:
    if workers is not None and workers < 1 and workers != -1:
        raise ValueError(f"{op}: workers must be -1 or above 0, got {workers}")


def _rows_of(starts: Any) -> Any:
    return np.arange(len(starts) - 1).repeat(starts[1:] - starts[:-1])


def _lists(found: lf.NeighbourRows, points: int, by_index: bool) -> list[list[int]]:
    indices = found.indices
    if by_index:
        bases = _rows_of(found.starts) * points
        indices = np.sort(bases + indices) - bases
    flat = indices.tolist()
    return [flat[start:end] for start, end in pairwise(found.starts.tolist())]


def _ball_around(index: lf.Index, point: Any, r: Any) -> list[int]:
    # A list of fixed length takes a fraction of the time to set up, and mostly has room.
    room = 32
    nearest: list[int] = index._nearest(point, room, min(r, _FINITE))[1].tolist()[0]
    if nearest[-1] < 0:
        return sorted(nearest[: nearest.index(-1)])
    return sorted(index.radius(point, r).indices.tolist())


class cKDTree:
    """As SciPy's, with exact results whatever `eps` is.

    It always copies `data`. The other options, and `workers`, have no effect.
    """

    __module__ = "lanefold.scipy"

    def __init__(
        self,
        data: ArrayLike,
        leafsize: int = 16,
        compact_nodes: bool = True,
        copy_data: bool = False,
        balanced_tree: bool = True,
        boxsize: ArrayLike | None = None,
    ) -> None:
        op = type(self).__name__
        points = _reals(op, "data", data)
        if points.ndim != 2:
            raise ValueError(f"{op}: data must be of shape (n, m), got {points.shape}")
        _check_finite(op, "data", points)
        if leafsize < 1:
            raise ValueError(f"{op}: leafsize must be at least 1, got {leafsize}")
        self.leafsize, self.boxsize, self._columns = leafsize, None, tables.columns_of(data)
        if boxsize is not None:
            self.boxsize = np.broadcast_to(_reals(op, "boxsize", boxsize), points.shape[1]).copy()
            if ((self.boxsize > 0) & ((points < 0) | (points >= self.boxsize))).any():
                raise ValueError(f"{op}: data must lie from 0 to below boxsize, {self.boxsize}")
        self._open(points)

    def _open(self, points: Any) -> None:
        self.n, self.m = points.shape
        # The sides of the box, with infinity for an open axis.
        self._sides: tuple[float, ...] = ()
        if self.boxsize is not None:
            self._sides = tuple(np.where(self.boxsize <= 0, inf, self.boxsize).tolist())
        index = lf.Index(points, self._metric("KDTree", 2))
        # By p and the sides. Each is built when it is first needed.
        self._indexes = {(2.0, self._sides): index}
        self.data = index._prepared.points.view()
        self.data.flags.writeable = False

    def __getstate__(self) -> dict[str, Any]:
        return {name: x for name, x in vars(self).items() if name not in ("_indexes", "_sides")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._open(state["data"])

    @property
    def mins(self) -> Any:
        return self.data.min(0) if self.n else np.zeros(self.m)

    @property
    def maxes(self) -> Any:
        return self.data.max(0) if self.n else np.zeros(self.m)

    @property
    def indices(self) -> Any:
        return np.arange(self.n)

    def _metric(self, op: str, p: float) -> Any:
        if not p >= 1:
            raise ValueError(f"{op}: p must be from 1 to infinity, got {p}")
        return lf.metrics.periodic(self._sides, p) if self._sides else float(p)

    def _index_of(self, op: str, other: "cKDTree", p: float) -> lf.Index:
        """The points of a tree, in the box of this one."""
        index = other._indexes.get((p, self._sides))
        if index is None:
            index = other._indexes[p, self._sides] = lf.Index(other.data, self._metric(op, p))
        return index

    def _check_other(self, op: str, other: Any) -> None:
        if not isinstance(other, cKDTree):
            raise TypeError(f"{op}: other must be one of lanefold's trees, got {type(other)}")
        if other.m != self.m:
            raise ValueError(f"{op}: the trees have {self.m} and {other.m} dimensions")
        tables.refuse_other_order(op, {"data": self._columns, "other": other._columns})

    def _queries(self, op: str, x: Any) -> Any:
        """With the dimensions last, and any axes before them."""
        points = x
        if type(x) is not np.ndarray or x.dtype != np.float64 or x.ndim == 0:
            points = np.atleast_1d(_reals(op, "x", x))
            if self._columns:
                tables.refuse_other_order(op, {"data": self._columns, "x": tables.labels_of(x)})
        if points.shape[-1] != self.m:
            raise ValueError(f"{op}: x must be vectors of length {self.m}, got {points.shape}")
        _check_finite(op, "x", points)
        return points

    def query(
        self,
        x: ArrayLike,
        k: Any = 1,
        eps: float = 0.0,
        p: float = 2.0,
        distance_upper_bound: float = inf,
        workers: int | None = 1,
    ) -> tuple[Any, Any]:
        """The distances and indices of the `k` nearest points, or of a list of ranks from 1.

        A neighbour that is missing, or not nearer than the bound, is `inf` and `n`.
        """
        points, ranks = self._queries("query", x), None
        _check_workers("query", workers)
        if type(k) is not int or k < 1:
            given = _reals("query", "k", [] if k is None else k)
            if given.ndim > 1 or given.size == 0 or not given.min() >= 1:
                raise ValueError(f"query: k must be 1 or more, or a list of such ranks, got {k}")
            k, ranks = ceil(given.max()), given.astype(np.intp) - 1 if given.ndim else None
        limit = inf if k <= self.n else _FINITE
        if distance_upper_bound != inf:
            limit = nextafter(_radii("query", distance_upper_bound, "distance_upper_bound"), 0)
        rows = points[None] if points.ndim == 1 else points
        count = k if ranks is None else min(k, self.n + 1)
        distances, indices = self._index_of("query", self, p)._nearest(rows, count, limit)
        if limit != inf:
            is_missing = (indices < 0) | (distance_upper_bound == 0)
            distances[is_missing], indices[is_missing] = inf, self.n
        if ranks is not None:
            distances, indices = (a[..., ranks.clip(0, count - 1)] for a in (distances, indices))
        elif k == 1 and points.ndim == 1:
            return distances.item(), self._single_index(indices)
        elif k == 1:
            return distances[..., 0], indices[..., 0]
        return (distances[0], indices[0]) if points.ndim == 1 else (distances, indices)

    @staticmethod
    def _single_index(indices: Any) -> Any:
        return indices.item()

    def query_ball_point(
        self,
        x: ArrayLike,
        r: ArrayLike,
        p: float = 2.0,
        eps: float = 0.0,
        workers: int | None = 1,
        return_sorted: bool | None = None,
        return_length: bool = False,
    ) -> Any:
        """For each point, a list of the indices within `r`, or with `return_length` their count."""
        op = "query_ball_point"
        points, index = self._queries(op, x), self._index_of(op, self, p)
        _check_workers(op, workers)
        shape, radii = points.shape[:-1], r
        if type(r) is not float or not r >= 0:
            radii = _radii(op, r)
            radii = np.broadcast_to(radii, shape).ravel() if radii.ndim else float(radii)
        rows = points.reshape(prod(shape), self.m)
        if return_length:
            return index.count_within(rows, radii).reshape(shape)[()]
        if not shape:
            return _ball_around(index, rows, radii)
        found = index.radius(rows, radii)
        lists = _lists(found, self.n, return_sorted is None or return_sorted)
        return np.fromiter(lists, object, len(rows)).reshape(shape)

    def _within(self, op: str, other: "cKDTree", r: Any, p: float, name: str = "r") -> Any:
        self._check_other(op, other)
        return self._index_of(op, other, p).radius(self.data, _radius(op, r, name))

    def query_ball_tree(
        self, other: "cKDTree", r: float, p: float = 2.0, eps: float = 0.0
    ) -> list[list[int]]:
        """For each point of this tree, a list of the indices of `other` within `r`."""
        return _lists(self._within("query_ball_tree", other, r, p), other.n, True)

    def query_pairs(
        self, r: float, p: float = 2.0, eps: float = 0.0, output_type: str = "set"
    ) -> Any:
        """Each `(i, j)` within `r` that has `i < j`, as a set or an "ndarray"."""
        op = "query_pairs"
        if output_type not in ("set", "ndarray"):
            raise ValueError(f"{op}: output_type must be set or ndarray, got {output_type!r}")
        i, j = lf.pairs(self.data, _radius(op, r), "ij", p=self._metric(op, p), half=True)
        if output_type == "set":
            return set(zip(i.tolist(), j.tolist(), strict=True))
        return np.stack([i, j], 1)

    def _weights(self, other: "cKDTree", weights: Any) -> list[Any]:
        op = "count_neighbors"
        if not isinstance(weights, tuple):
            if weights is not None and other is not self:
                raise ValueError(f"{op}: two different trees need their weights as a tuple")
            weights = weights, weights
        found = [None if w is None else _reals(op, "weights", w) for w in weights]
        for w, tree in zip(found, (self, other), strict=True):
            if w is not None and w.shape != (tree.n,):
                raise ValueError(f"{op}: weights must have shape ({tree.n},), got {w.shape}")
        return found

    def count_neighbors(
        self,
        other: "cKDTree",
        r: ArrayLike,
        p: float = 2.0,
        weights: Any = None,
        cumulative: bool = True,
    ) -> Any:
        """The pairs within each `r`, or unless `cumulative` beyond the one before it as well.

        With `weights`, a pair counts for the product of its points' weights.
        """
        op = "count_neighbors"
        self._check_other(op, other)
        radii, (own, others) = _radii(op, r), self._weights(other, weights)
        if radii.ndim > 1:
            raise ValueError(f"{op}: r must be one number or a row of them, got {radii.shape}")
        edges = radii.reshape(-1).tolist()
        if not cumulative and edges != sorted(edges):
            raise ValueError(f"{op}: unless counts are cumulative, r must be non-decreasing")
        self._metric(op, p)
        totals = self._totals(other, edges, p, own, others, cumulative)
        found = np.array(totals, np.intp if own is None and others is None else np.float64)
        if radii.ndim == 0:
            return found[0] if found.dtype == np.float64 else int(found[0])
        return found

    def _totals(
        self, other: "cKDTree", edges: Any, p: float, own: Any, others: Any, cumulative: bool
    ) -> Any:
        """For each edge. `own` and `others` are the two trees' weights, or None."""
        if len(edges) > _FEW_EDGES:
            index = self._index_of("count_neighbors", other, p)
            sizes = index.count_within(self.data, max(edges))
            # A count takes whole nodes, so for each point it costs only as much as listing 3 pairs.
            if sizes.sum() < 3 * self.n * len(edges):
                return self._histogram(index, sizes, edges, own, others, cumulative)
        totals: list[Any] = []
        if others is None:
            index, before = self._index_of("count_neighbors", other, p), 0
            for edge in edges:
                counts = index.count_within(self.data, edge)
                each, before = counts - before, 0 if cumulative else counts
                totals.append(each.sum() if own is None else own @ each)
            return totals
        inner = [-inf] * len(edges) if cumulative else [-inf, *edges[:-1]]
        for first in range(0, len(edges), _SHELLS):
            low, high = (np.array(ends[first : first + _SHELLS]) for ends in (inner, edges))
            each = self._weights_between(other, others, low, high, p)
            totals.extend(each.sum(0) if own is None else own @ each)
        return totals

    def _histogram(
        self, index: lf.Index, sizes: Any, edges: Any, own: Any, others: Any, cumulative: bool
    ) -> Any:
        """From lists of the pairs within the largest edge, of which each point has `sizes`."""
        order, totals = np.argsort(edges, kind="stable"), []
        rising, blocks = np.take(edges, order), sizes.cumsum() // _MOST_LISTED
        for first, end in pairwise([0, *np.flatnonzero(np.diff(blocks)) + 1, self.n]):
            distances, j, starts = index.radius(self.data[first:end], rising[-1])
            weights = None if others is None else others[j]
            if own is not None:
                weights = own[first + _rows_of(starts)] * (1 if weights is None else weights)
            totals.append(np.bincount(rising.searchsorted(distances), weights, len(edges)))
        return np.sum(totals, 0).cumsum()[order.argsort()] if cumulative else np.sum(totals, 0)

    def _weights_between(self, other: "cKDTree", w: Any, low: Any, high: Any, p: float) -> Any:
        """For each point, the weight of the other tree's in each of some shells around it."""
        sides, points = np.array(self._sides), other.data
        if self._sides:
            points = np.where(sides < inf, points % sides, points)

        def weight(u: Any, v: Any, own: Any) -> Any:
            apart = np.minimum(abs(u - v), sides - abs(u - v)) if self._sides else u - v
            distance = np.linalg.norm(apart, p)
            return np.where((distance > low) & (distance <= high), own[0], 0)

        return lf.pair_reduce(weight, self.data, (points, w[:, None]))

    def sparse_distance_matrix(
        self, other: "cKDTree", max_distance: float, p: float = 2.0, output_type: str = "dok_matrix"
    ) -> Any:
        """The distances up to `max_distance`, those of 0 included.

        Args:
            output_type: "dok_matrix", "dok_array", "coo_matrix", "coo_array", "dict" or "ndarray".
        """
        op = "sparse_distance_matrix"
        if output_type not in (kinds := (*_SPARSE_TYPES, "dict", "ndarray")):
            raise ValueError(f"{op}: output_type must be one of {kinds}, got {output_type!r}")
        values, j, starts = self._within(op, other, max_distance, p, "max_distance")
        i = _rows_of(starts)
        if output_type == "dict":
            keys = zip(i.tolist(), j.tolist(), strict=True)
            return dict(zip(keys, values.tolist(), strict=True))
        if output_type == "ndarray":
            records = np.empty(len(i), np.dtype([("i", "p"), ("j", "p"), ("v", "d")], align=True))
            records["i"], records["j"], records["v"] = i, j, values
            return records
        from scipy import sparse

        kind = getattr(sparse, "coo" + output_type[3:])
        return kind((values, (i, j)), (self.n, other.n)).asformat(output_type[:3])


class KDTree(cKDTree):
    """As `cKDTree`, but the index of a single neighbour is one of NumPy's integers."""

    __module__ = "lanefold.scipy"

    def __init__(
        self,
        data: ArrayLike,
        leafsize: int = 10,
        compact_nodes: bool = True,
        copy_data: bool = False,
        balanced_tree: bool = True,
        boxsize: ArrayLike | None = None,
    ) -> None:
        super().__init__(data, leafsize, compact_nodes, copy_data, balanced_tree, boxsize)

    @staticmethod
    def _single_index(indices: Any) -> Any:
        return indices[0, 0]
