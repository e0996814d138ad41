"""PyTorch as the derivative rules see it. `Arrays` describes each method."""

from collections.abc import Collection, Sequence
from operator import itemgetter
from typing import Any

import torch
from torch import Tensor

from lanefold._core.metric import Metric
from lanefold._core.schema import MOST_ARRAYS, TABLES
from lanefold._derivatives.arrays import Parts, Shape, Step, kahan_step
from lanefold._derivatives.built_in import Distances
from lanefold._derivatives.formulas import SIDE_ARRAYS, Pairs, Terms
from lanefold._torch.primitive import PRIMITIVES
from lanefold._torch.rules import listed

TERM_SLOTS = MOST_ARRAYS - 1


def padded(tensors: Sequence[Any], slots: int) -> list[Any]:
    return [*tensors, *[None] * (slots - len(tensors))]


class TorchArrays:
    np: Any = torch
    widest = torch.float64
    # The vmap behind `is_grads_batched` has rules for these methods, and not for their aliases.
    broadcast_to = staticmethod(lambda x, shape: x.expand(shape))
    moveaxis = staticmethod(lambda x, source, destination: x.movedim(source, destination))
    concatenate = staticmethod(lambda arrays, axis: torch.cat(arrays, axis))
    times_sign = staticmethod(lambda factor, x: factor * x.sign())
    stop_gradient = staticmethod(lambda x: x.detach())
    sum_to = staticmethod(lambda x, shape: x if x.shape == shape else x.sum_to_size(shape))

    def apply(self, family: Any, inputs: Parts) -> Any:
        return family.results(inputs)

    def sealed(self, slabs: Any) -> Distances:
        return Distances(self, slabs.name, slabs.attributes)

    def operator(self, name: str, arguments: Parts, needs: Collection[str] = ()) -> Parts:
        if type(metric := arguments.get("metric")) is Metric:
            name = f"metric_{name}"
            described = {"metric": metric.description, "settings": list(metric.settings)}
            arguments = {**arguments, **described, "order": metric.order}
        primitive = PRIMITIVES[name]
        results = primitive(*primitive.signature.arranged(arguments, needs))
        names = [x.name.removeprefix("grad_") for x in primitive.schema.outputs]
        return dict(zip(names, listed(results), strict=False))

    def terms(self, family: Terms, inputs: Sequence[Any]) -> list[Any]:
        slots, formula = padded(inputs, TERM_SLOTS), (family.text, list(family.numbers))
        if family.reducer:
            reduce = PRIMITIVES["reduction"]
            return [reduce(*slots, list(family.axes), True, *formula, family.reducer)]
        return list(PRIMITIVES["elementwise"](*slots, *formula, family.count)[: family.count])

    def pairs(
        self, family: Pairs, rows: Sequence[Any], columns: Sequence[Any], tables: Parts
    ) -> list[Any]:
        slots = padded(rows, SIDE_ARRAYS) + padded(columns, SIDE_ARRAYS)
        slots += [tables.get(name) for name in TABLES]
        formula = family.text, list(family.numbers), family.reducer, family.width
        count = 2 if family.reducer in ("min", "max") else 1
        return list(PRIMITIVES["pair_reduce"](*slots, *formula, count, *family.attributes)[:count])

    def over_blocks(self, step: Step, rows: int, height: int) -> tuple[Parts, Parts]:
        blocks: list[Parts] = []
        sums: tuple[Parts, Parts] = {}, {}
        for first in range(0, max(rows, 1), height):
            own, shared = step(itemgetter((..., slice(first, first + height), slice(None))))
            blocks.append(own)
            sums = kahan_step(self, *sums, shared)
        return {key: torch.cat([own[key] for own in blocks], -2) for key in blocks[0]}, sums[0]

    def is_float(self, x: Tensor) -> bool:
        return x.dtype.is_floating_point

    def is_complex(self, x: Tensor) -> bool:
        return x.dtype.is_complex

    def complex(self, real: Tensor, imaginary: Tensor) -> Tensor:
        return torch.view_as_complex(torch.stack([real, imaginary], -1))

    def cast(self, x: Tensor, model: Tensor) -> Tensor:
        return x if x.dtype is model.dtype and x.is_cpu == model.is_cpu else x.to(model)

    def full(self, model: Tensor, shape: Shape, value: float, dtype: Any = None) -> Tensor:
        return model.new_full(shape, value, dtype=dtype)

    def arange(self, model: Tensor, count: int) -> Tensor:
        return torch.arange(count, device=model.device)

    def add_rows(self, total: Tensor, places: Tensor, rows: Tensor) -> Tensor:
        return total.index_put((places,), rows, accumulate=True)

    def unsharded(self, x: Any, axes: Sequence[int]) -> Any:
        """A DTensor cannot flatten uneven shards."""
        if len(axes) < 2 or not hasattr(x, "placements"):
            return x
        from lanefold._torch.sharding import gathered

        return gathered(x, [x.dim() + axis for axis in axes])


TORCH = TorchArrays()
