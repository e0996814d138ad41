"""knn, softmin and kernel_matmul where the rows of a DTensor x2 are sharded.

Each rank reduces over its own rows, and only those results are exchanged. They are merged in the
order of the ranks.
"""

from collections.abc import Callable, Sequence
from math import inf
from typing import Any

import torch
from torch import Tensor
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard

from lanefold._core.call import Call
from lanefold._core.merge import soft_merge
from lanefold._core.schema import Schema
from lanefold._torch.arguments import call_dtype

# Runs a call on plain tensors.
Run = Callable[[Call], list[Any]]


def _cut(x: Any, axis: int) -> list[int]:
    return [i for i, placement in enumerate(x.placements) if placement.is_shard(x.dim() + axis)]


def applies(inputs: Sequence[Any], exclude_self: bool) -> bool:
    """x1 may be sharded by rows along other axes of the mesh. All else is left to DTensor."""
    given = [x for x in inputs if x is not None]
    if not all(isinstance(x, DTensor) and x.device_mesh == given[0].device_mesh for x in given):
        return False
    x1, x2 = given[:2]
    if min(x1.dim(), x2.dim()) < 2:
        return False
    rows, columns = _cut(x1, -2), _cut(x2, -2)
    sharded = [i for x in (x1, x2) for i, p in enumerate(x.placements) if not p.is_replicate()]
    return (
        len(columns) == 1
        and sharded == rows + columns
        and columns[0] not in rows
        and not (rows and exclude_self)
    )


def _refuse_higher_orders(grad: Tensor) -> None:
    """Older releases of DTensor drop the history of a gradient in silence."""
    if torch.is_grad_enabled():
        raise NotImplementedError(
            "create_graph with a sharded x2 needs PyTorch 2.13; upgrade it, or replicate x2"
        )


class _Ranks:
    def __init__(self, x1: Any, x2: Any) -> None:
        self.mesh, self.rows, (self.axis,) = x2.device_mesh, _cut(x1, -2), _cut(x2, -2)
        self.count, self.row_count = self.mesh.size(self.axis), x1.shape[-2]
        # DTensor cuts as torch.chunk does.
        share = -(-x2.shape[-2] // self.count)
        self.first_column = min(share * self.mesh.get_local_rank(self.axis), x2.shape[-2])

    def _placements(self, of_rows: Any, of_columns: Any) -> list[Any]:
        return [
            of_columns if i == self.axis else of_rows if i in self.rows else Replicate()
            for i in range(self.mesh.ndim)
        ]

    def local(self, x: Any, core: str) -> Any:
        """Where ranks share an input, each has a part of its gradient."""
        cuts = [Shard(x.dim() - len(core)) if core[0] == axis else None for axis in "PR"]
        own = x.redistribute(placements=self._placements(*(cut or Replicate() for cut in cuts)))
        return own.to_local(grad_placements=self._placements(*(cut or Partial() for cut in cuts)))

    def _distributed(self, local: Tensor, shape: list[int], of_columns: Any) -> DTensor:
        shape[-2] = self.row_count
        placements = self._placements(Shard(len(shape) - 2), of_columns)
        whole = torch.empty(shape, device="meta")
        return DTensor.from_local(
            local, self.mesh, placements, shape=whole.shape, stride=whole.stride()
        )

    def gathered(self, part: Tensor) -> Tensor:
        """From `[..., P, E]` to `[ranks, ..., P, E]`."""
        parts = self._distributed(part[None], [self.count, *part.shape], Shard(0))
        return parts.redistribute(
            placements=self._placements(Shard(part.dim() - 1), Replicate())
        ).to_local()

    def result(self, local: Tensor) -> DTensor:
        if local.requires_grad and torch.__version__ < "2.13":
            local.register_hook(_refuse_higher_orders)  # type: ignore[no-untyped-call]
        return self._distributed(local.contiguous(), list(local.shape), Replicate())


def _own_results(
    op: Schema, inputs: list[Any], values: dict[str, Any], first: int, run: Run
) -> list[Any]:
    """Each is `[..., P, E]`. `exclude_self` concerns only the rows whose columns are here."""
    x1, columns = inputs[0], inputs[1].shape[-2]
    sizes = [x1.shape[-2]]
    if values["exclude_self"]:
        sizes = [first, columns, x1.shape[-2] - first - columns]
    parts = []
    for place, rows in enumerate(x1.split(sizes, -2)):
        own = values | {"exclude_self": place == 1 and columns > 0}
        if op.name == "knn":
            own["k"] = min(values["k"], columns - own["exclude_self"])
        found = run(Call(op, (rows, *inputs[1:]), tuple(own.values())))
        if op.name == "knn":
            padding, pad = (0, values["k"] - own["k"]), torch.nn.functional.pad
            parts.append(
                [pad(found[0], padding, value=inf), pad(found[1] + first, padding, value=-1)]
            )
        else:
            parts.append([found[0].unsqueeze(-1)] if op.name == "softmin" else found)
    return [torch.cat(pieces, -2) for pieces in zip(*parts, strict=True)]


def _nearest(distances: Tensor, index: Tensor) -> list[Tensor]:
    """Stable sorts leave ties to the lower index, and put empty slots after NaN."""
    k = index.shape[-1]
    distances, index = (x.movedim(0, -2).flatten(-2) for x in (distances, index))
    order = distances.detach().argsort(dim=-1, stable=True)
    order = order.gather(-1, (index.gather(-1, order) < 0).argsort(dim=-1, stable=True)[..., :k])
    return [distances.gather(-1, order), index.gather(-1, order)]


def run(op: Schema, inputs: Sequence[Any], values: dict[str, Any], run_local: Run) -> list[Any]:
    """`values` are the attributes, by name."""
    ranks, dtype = _Ranks(*inputs[:2]), call_dtype(inputs)
    local = [
        None if x is None else ranks.local(x, o.core)
        for o, x in zip(op.inputs, inputs, strict=True)
    ]
    if dtype.itemsize == 2:  # The result is rounded once, at the end.
        local = [None if x is None else x.to(dtype).float() for x in local]
    own = _own_results(op, local, values, ranks.first_column, run_local)
    parts = [ranks.gathered(x) for x in own]
    if op.name == "knn":
        distances, index = _nearest(*parts)
        return [ranks.result(distances.to(dtype)), ranks.result(index)]
    if op.name == "softmin":
        (merged,) = run_local(
            soft_merge(parts[0][..., 0].movedim(0, -1).double(), values["temperature"])
        )
        return [ranks.result(merged.to(dtype)).squeeze(-1)]
    return [ranks.result(parts[0].sum(0, dtype=torch.float64).to(dtype))]
