"""DTensor rules: an operator runs on shards of a batch axis, or of a core axis that it names."""

from collections.abc import Callable
from typing import Any

from torch.distributed.tensor import DTensor, Partial, Placement, Replicate, Shard
from torch.distributed.tensor.experimental import register_sharding

from lanefold._core.schema import TABLES
from lanefold._core.torch_compat import cache_sharding_by_attributes
from lanefold._derivatives.arrays import from_the_end
from lanefold._torch.signature import Label, Signature

Placements = list[Placement | None]


def _choices(signature: Signature, shards: str, *args: Any) -> list[tuple[Placements, Placements]]:
    bound = signature.bind(signature.complete(args))
    sizes = signature.sizes(bound)
    batch = [label for label in sizes if isinstance(label, int)]
    labels: dict[str, list[Label]] = {}
    for operand in sorted(signature.inputs, key=lambda x: signature.order.index(x.name)):
        if (x := bound[operand.name]) is not None:
            own = batch[len(batch) - (len(x.shape) - len(operand.core)) :]
            spread = (a if n == sizes[a] else None for a, n in zip(own, x.shape, strict=False))
            labels[operand.name] = [*spread, *operand.core]
    results = [
        (labels[r] if r in labels else signature.result_labels(r, bound, sizes))
        if r is not None
        else None
        for r in signature.wanted(bound)
    ]

    whole: list[Label] = []
    # Partial sums add up, and partial norms do not.
    if "axis" in bound and signature.reduces != "by adding":
        whole = [*from_the_end(bound["axis"], len(batch))]
    if bound.get("exclude_self") or not labels.keys().isdisjoint(TABLES):
        whole = ["P"]  # A shard does not know its rows' numbers.
    if signature.is_compressed:
        whole = [*batch]

    def place(axes: list[Label] | None, split: Label, otherwise: Placement) -> Placement | None:
        if axes is None or split is None:
            return None if axes is None else Replicate()
        return Shard(axes.index(split)) if split in axes else otherwise

    return [
        (
            [place(axes, split, Partial()) for axes in results],
            [place(axes, split, Replicate()) for axes in labels.values()],
        )
        for split in (None, *batch, *shards)
        if split not in whole
    ]


def gathered(x: DTensor, axes: list[int]) -> DTensor:
    placements = [Replicate() if any(map(p.is_shard, axes)) else p for p in x.placements]
    return x.redistribute(placements=placements)


def register(op: Any, signature: Signature, shards: str) -> bool:
    """False if DTensor would reuse a rule's answer for other attributes, and so go wrong."""
    decorate: Any = register_sharding(op)
    decorate(lambda *args: _choices(signature, shards, *args))
    is_tensor = [name in signature.names for name in signature.order]
    return cache_sharding_by_attributes(op, [*is_tensor, False].index(False))


def on_whole_tensors(call: Callable[..., Any]) -> Callable[..., Any]:
    """`call` without sharding rules: every rank gathers the inputs and computes all results."""

    def replicated(*args: Any) -> Any:
        meshes = [x.device_mesh for x in args if isinstance(x, DTensor)]
        if not meshes:
            return call(*args)
        result = call(*(x.full_tensor() if isinstance(x, DTensor) else x for x in args))
        if not isinstance(result, tuple):
            return DTensor.from_local(result, meshes[0])
        return tuple(None if x is None else DTensor.from_local(x, meshes[0]) for x in result)

    return replicated
