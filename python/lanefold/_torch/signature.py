"""An operator's schema in PyTorch's terms, and the shapes that follow from it."""

from collections.abc import Callable, Collection, Sequence
from math import prod
from typing import Any

import torch
from torch import Tensor

from lanefold._core.schema import NEEDS, SUMS, TABLES, Operand, Schema
from lanefold._core.torch_compat import assert_traced
from lanefold._derivatives.arrays import from_the_end
from lanefold._torch.rules import listed, packed

Shape = Sequence[Any]
# A batch axis counted from the end, a core axis by its letter, or None for a broadcast axis.
Label = int | str | None


_TYPES = {
    "bool": "bool",
    "integer": "int",
    "real": "float",
    "number": "Scalar",
    "axis": "int",  # An axis of None is settled before the call.
    "axes": "int[]?",
    "metric": "str?",
    "text": "str",
    "numbers": "float[]",
}


class Signature:
    """The schema's axes are those of a generalised ufunc: the core ones last, after the batch."""

    def __init__(self, op: Schema) -> None:
        self.inputs, self.reduces = op.inputs, op.reduces
        self.names = [x.name for x in op.inputs]
        self.attributes = [a.name for a in op.attributes]
        # A gradient goes by the name of its input, and any other result by its core axes.
        self.results = [x.name[5:] if x.name.startswith("grad_") else x.core for x in op.outputs]
        # Each argument's name, and for a flag the input whose gradient it asks for.
        self._fields = [(x, x.partition(NEEDS)[2]) for x in self.names + self.attributes]
        # The rows of `radius` are counted through the batch, so such a call cannot be cut along it.
        self.is_compressed = any(x.core == "S" for x in op.inputs + op.outputs)
        # Exported programs hold these calls, so what was added later has a default, and comes last.
        gained = ("metric", "exclude_self") if op.name.startswith("softmin") else ("metric",)
        is_sum = op.name.removeprefix("metric_") in SUMS
        last = ("method", "insists", *TABLES) if is_sum else ("radii",)
        self._defaults = {name: None for name in self.names if name in last} | {
            a.name: a.default for a in op.attributes if a.name in gained + last and a.kind != "text"
        }
        types = {x.name: f"Tensor{'?' * x.optional}" for x in op.inputs}
        types |= {a.name: _TYPES[a.kind] for a in op.attributes}
        own = list(types)
        # The arguments in PyTorch's order. Everywhere else the tensors come before the attributes.
        self.order = [x for x in own if x not in last] + [x for x in last if x in own]
        self._outward = [own.index(name) for name in self.order]
        self._inward = [self.order.index(name) for name in own]
        declared = [
            f"{types[x]} {x}" + f"={self._defaults.get(x)}" * (x in self._defaults)
            for x in self.order
        ]
        returns = ", ".join(["Tensor"] * len(self.results))
        self.schema = f"({', '.join(declared)}) -> ({returns})"

    def outward(self, values: Sequence[Any]) -> list[Any]:
        """From one value for each argument to the same in PyTorch's order."""
        return [values[i] for i in self._outward]

    def inward(self, values: Sequence[Any]) -> tuple[Any, ...]:
        """The reverse, with None for the values at the end that are left out."""
        return tuple([values[i] if i < len(values) else None for i in self._inward])

    def complete(self, args: Sequence[Any]) -> tuple[Any, ...]:
        """The same for the dispatcher's arguments. It leaves out last ones that have defaults."""
        return self.inward([*args, *map(self._defaults.get, self.order[len(args) :])])

    def arranged(self, arguments: dict[str, Any], needs: Collection[str]) -> list[Any]:
        """From arguments by name, and the inputs that need a gradient, to arguments by place."""
        return [flag in needs if flag else arguments.get(name) for name, flag in self._fields]

    def bind(self, args: Sequence[Any]) -> dict[str, Any]:
        return dict(zip(self.names + self.attributes, args, strict=True))

    def _given(self, bound: dict[str, Any]) -> list[tuple[Operand, Shape]]:
        return [(o, bound[o.name].shape) for o in self.inputs if bound[o.name] is not None]

    def sizes(self, bound: dict[str, Any]) -> dict[Label, Any]:
        """The length of each labelled axis. Lengths may be symbolic."""
        given = self._given(bound)
        broadcast: Callable[..., Shape] = torch.broadcast_shapes
        batch = broadcast(*(shape[: len(shape) - len(o.core)] for o, shape in given))
        sizes: dict[Label, Any] = {None: 1, **{name: bound[name] for name in "kE" if name in bound}}
        sizes |= dict(enumerate(batch, -len(batch)))
        for operand, shape in given:
            for letter, size in zip(reversed(operand.core), reversed(shape), strict=False):
                is_same = sizes.setdefault(letter, size) == size
                if assert_traced is not None:
                    assert_traced(is_same)
        if self.is_compressed:
            sizes.setdefault("S", prod(batch) * sizes["P"] + 1)
            sizes.setdefault("T", bound.get("total"))
        if "N" in sizes:
            sizes["C"] = sizes["N"] * (sizes["N"] - 1) // 2
        return sizes

    def wanted(self, bound: dict[str, Any]) -> list[str | None]:
        """The results, with None for those that the call leaves out."""
        count = bound.get("results", len(self.results))
        return [
            r
            if i < count and bound.get(r, True) is not None and bound.get(f"needs_{r}", True)
            else None
            for i, r in enumerate(self.results)
        ]

    def result_labels(
        self, result: str, bound: dict[str, Any], sizes: dict[Label, Any]
    ) -> list[Label]:
        """For a result that is no gradient."""
        batch: list[Label] = [label for label in sizes if isinstance(label, int)]
        if self.is_compressed:
            return [result]
        if self.reduces:
            axes = from_the_end(bound["axis"], len(batch))
            batch = [None if a in axes else a for a in batch if bound["keepdims"] or a not in axes]
        return [*batch, *result]

    def shapes(self, bound: dict[str, Any]) -> list[Shape | None]:
        sizes = self.sizes(bound)

        def shape(result: str) -> Shape:
            if result in self.names:
                return list(bound[result].shape)
            return [sizes[label] for label in self.result_labels(result, bound, sizes)]

        return [None if r is None else shape(r) for r in self.wanted(bound)]

    def batched(
        self, size: int, in_dims: Sequence[int | None], args: Sequence[Any]
    ) -> tuple[dict[str, Any], dict[str, Shape]]:
        """The arguments with vmap's axis as their first batch axis, and the inputs' own shapes.

        An input without that axis is expanded, as a view, since each sample has its own gradient.
        """
        bound, shapes = self.bind(args), {}
        for name, dim in zip(self.names, in_dims, strict=False):
            x: Tensor | None = bound[name]
            if x is not None:
                bound[name] = x.expand(size, *x.shape) if dim is None else x.movedim(dim, 0)
                shapes[name] = bound[name].shape[1:]
        ranks = {o.name: len(shapes[o.name]) - len(o.core) for o in self.inputs if o.name in shapes}
        rank = max(ranks.values())
        for name, own in ranks.items():
            for _ in range(rank - own):
                bound[name] = bound[name].unsqueeze(1)
        if self.reduces:
            axes = range(rank) if bound["axis"] is None else bound["axis"]
            bound["axis"] = [axis + (axis >= 0) for axis in axes]
        elif bound.get("axis", -1) >= 0:
            bound["axis"] += 1
        return bound, shapes

    def unbatched(self, size: int, shapes: dict[str, Shape], found: Any) -> tuple[Any, Any]:
        """For vmap: the results, with each gradient in its input's shape, and their batch axes."""
        results = [
            x.reshape(size, *shapes[name]) if x is not None and name in shapes else x
            for name, x in zip(self.results, listed(found), strict=True)
        ]
        return packed(results), packed([None if x is None else 0 for x in results])
