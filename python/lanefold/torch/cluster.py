"""The searches and the sampling of torch_cluster. docs/point-clouds.md lists the differences."""

from math import inf
from typing import Any

import torch
from torch import Tensor

from lanefold._ops import neighbours
from lanefold._ops.sampling import farthest_points
from lanefold._torch.arguments import HALVES

__all__ = ["fps", "knn", "knn_graph", "nearest", "radius", "radius_graph"]

# Up to this cap each query simply gets that many places.
_SMALL_CAP = 64


class _Clouds:
    """Points in the order of their clouds."""

    def __init__(self, op: str, name: str, points: Tensor, batch: Tensor | None) -> None:
        # In 16 bits the value before r would be far from it.
        points = points.detach().float() if points.dtype in HALVES else points.detach()
        self.points = points[:, None] if points.ndim == 1 else points
        self.batch, self.order, self.count = batch, None, 1
        if self.points.ndim != 2:
            raise ValueError(f"{op}: {name} must have shape (N, F), got {tuple(points.shape)}")
        if batch is None:
            return
        if batch.shape != (len(points),) or batch.is_floating_point():
            raise ValueError(
                f"{op}: the batch of {name} needs an integer for each of its {len(points)} rows, "
                f"got {batch.dtype} of shape {tuple(batch.shape)}"
            )
        self.batch = batch = batch.long().contiguous()
        if bool((batch[1:] < batch[:-1]).any()):
            self.batch, self.order = batch.sort(stable=True)
            self.points = self.points[self.order]
        first, last = self.batch[[0, -1]].tolist() if len(batch) else (0, 0)
        if first < 0:
            raise ValueError(f"{op}: the batch of {name} must be 0 or more, got {first}")
        self.count = last + 1

    def offsets(self, count: int) -> Tensor:
        numbers = torch.arange(count + 1, device=self.points.device)
        if self.batch is None:
            return numbers.clamp(max=1) * len(self.points)
        return torch.searchsorted(self.batch, numbers)

    def rows(self, places: Tensor) -> Tensor:
        """As the caller numbers them."""
        return places if self.order is None else self.order[places]


class _Search:
    """For each query, of the points in its own cloud. `flips` puts the points' rows first."""

    def __init__(
        self, op: str, queries: _Clouds, points: _Clouds, loop: bool = True, flips: bool = False
    ) -> None:
        self.op, self.queries, self.points, self.flips = op, queries, points, flips
        self.keywords: dict[str, Any] = {"exclude_self": not loop}
        count = max(queries.count, points.count)
        if count > 1 and (queries.batch is None or points.batch is None):
            raise ValueError(f"{op}: several clouds need both batch_x and batch_y")
        # With offsets, even of one cloud, `k` may be more than there are points.
        self.keywords["offsets"] = queries.offsets(count), points.offsets(count)

    def run(self, search: Any, size: Any, **keywords: Any) -> Any:
        return search(self.queries.points, self.points.points, size, **keywords, **self.keywords)

    def _edges(self, queries: Tensor, points: Tensor) -> Tensor:
        rows = self.queries.rows(queries), self.points.rows(points)
        edges = torch.stack(rows[::-1] if self.flips else rows).flatten(1)
        if self.queries.order is None:
            return edges
        return edges[:, rows[0].flatten().argsort(stable=True)]

    def nearest(self, k: int, **keywords: Any) -> Tensor:
        k = min(k, len(self.points.points))
        indices = self.run(neighbours.knn, k, **keywords).indices
        rows = torch.arange(len(indices), device=indices.device)[:, None].expand_as(indices)
        if k > 0 and bool((indices[:, -1] < 0).any()):
            rows, places = (indices >= 0).nonzero().T
            return self._edges(rows, indices[rows, places])
        return self._edges(rows, indices)

    def within(self, r: float, cap: int) -> Tensor:
        if not r >= 0 or cap < 0:
            raise ValueError(
                f"{self.op}: r and max_num_neighbors must be 0 or more, got {r}, {cap}"
            )
        # torch_cluster leaves out a pair at exactly r.
        dtype = torch.result_type(self.queries.points, self.points.points)
        bounds = torch.tensor([r, 0], dtype=dtype if dtype.is_floating_point else torch.float64)
        limit, cap = bounds[0].nextafter(bounds[1]).item(), cap if r > 0 else 0
        if cap > _SMALL_CAP:
            counts = self.run(neighbours.count_within, limit)
            if not bool((counts > cap).any()):
                indices = self.run(neighbours.radius, limit).indices
                return self._edges(torch.repeat_interleave(counts), indices)
        return self.nearest(cap, max_distance=limit if r < inf else inf)


def _between(op: str, x: Tensor, y: Tensor, batch_x: Any, batch_y: Any) -> _Search:
    return _Search(op, _Clouds(op, "y", y, batch_y), _Clouds(op, "x", x, batch_x))


def _among(op: str, x: Tensor, batch: Tensor | None, loop: bool, flow: str) -> _Search:
    if flow not in ("source_to_target", "target_to_source"):
        raise ValueError(f"{op}: flow must be source_to_target or target_to_source, got {flow!r}")
    clouds = _Clouds(op, "x", x, batch)
    return _Search(op, clouds, clouds, loop, flow == "source_to_target")


def knn(
    x: Tensor,
    y: Tensor,
    k: int,
    batch_x: Tensor | None = None,
    batch_y: Tensor | None = None,
    cosine: bool = False,
    num_workers: int = 1,
    batch_size: int | None = None,
) -> Tensor:
    """The `k` nearest rows of `x` for each row of `y`, as `[2, E]`: the rows of `y` come first."""
    return _between("knn", x, y, batch_x, batch_y).nearest(k, metric="cosine" if cosine else None)


def knn_graph(
    x: Tensor,
    k: int,
    batch: Tensor | None = None,
    loop: bool = False,
    flow: str = "source_to_target",
    cosine: bool = False,
    num_workers: int = 1,
    batch_size: int | None = None,
) -> Tensor:
    """Edges from its `k` nearest rows to each row of `x`, as `[2, E]`."""
    search = _among("knn_graph", x, batch, loop, flow)
    return search.nearest(k, metric="cosine" if cosine else None)


def radius(
    x: Tensor,
    y: Tensor,
    r: float,
    batch_x: Tensor | None = None,
    batch_y: Tensor | None = None,
    max_num_neighbors: int = 32,
    num_workers: int = 1,
    batch_size: int | None = None,
) -> Tensor:
    """As `knn`, for the nearest `max_num_neighbors` of the rows that are nearer than `r`."""
    return _between("radius", x, y, batch_x, batch_y).within(r, max_num_neighbors)


def radius_graph(
    x: Tensor,
    r: float,
    batch: Tensor | None = None,
    loop: bool = False,
    max_num_neighbors: int = 32,
    flow: str = "source_to_target",
    num_workers: int = 1,
    batch_size: int | None = None,
) -> Tensor:
    """As `knn_graph`, for the nearest `max_num_neighbors` of the rows that are nearer than `r`."""
    return _among("radius_graph", x, batch, loop, flow).within(r, max_num_neighbors)


def nearest(
    x: Tensor, y: Tensor, batch_x: Tensor | None = None, batch_y: Tensor | None = None
) -> Tensor:
    """For each row of `x`, the nearest row of `y` in its cloud."""
    op = "nearest"
    edges = _Search(op, _Clouds(op, "x", x, batch_x), _Clouds(op, "y", y, batch_y)).nearest(1)
    if edges.shape[1] != len(x):
        raise ValueError(f"{op}: some cloud of x has no point in y")
    return edges[1]


def fps(
    src: Tensor,
    batch: Tensor | None = None,
    ratio: Tensor | float | None = None,
    random_start: bool = True,
    batch_size: int | None = None,
    ptr: Tensor | list[int] | None = None,
) -> Tensor:
    """The rows of the farthest points of each cloud in turn.

    Args:
        ratio: The share of a cloud's points, rounded up, or one for each cloud. None is 0.5.
        random_start: Whether PyTorch's generator draws each cloud's first sample.
        ptr: In the place of `batch`: where each cloud starts, and where the last ends.
    """
    clouds = _Clouds(
        "fps", "src", src.flatten(1) if src.ndim > 2 else src, batch if ptr is None else None
    )
    if ptr is None:
        ptr = clouds.offsets(max(clouds.count, batch_size or 0))
    offsets = torch.as_tensor(ptr, device=src.device)
    sizes = offsets.diff().cpu()
    shares = torch.as_tensor(0.5 if ratio is None else ratio).detach().cpu().float()
    if not bool(((shares >= 0) & (shares <= 1)).all()):
        raise ValueError(f"fps: ratio must be from 0 to 1, got {ratio}")
    # As in torch_cluster the product is float32, which decides how a count is rounded.
    counts = (sizes.float() * shares).ceil().long().minimum(sizes).clamp(min=0)
    starts = (
        (torch.rand(len(sizes), dtype=torch.float64) * sizes).long().tolist() if random_start else 0
    )
    return clouds.rows(
        farthest_points(clouds.points, counts, start=starts, offsets=offsets).indices
    )
