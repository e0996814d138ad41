"""Reductions over pairs on tensors.

The derivative of a sum over pairs is another one, whose text has a few more words at its end. So
one operator is its own derivative, to any order.
"""

import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lanefold._arrays.convert import unify
from lanefold._formulas.pairs import names_of, schema_of
from lanefold._formulas.texts import kernel_terms, mask
from lanefold._formulas.trace import Traced
from lanefold._ops.kernels import KERNELS
from lanefold._progress import Report
from lanefold._schema import SCHEMAS, Attribute, Operand
from lanefold.torch._autograd import Derivatives, Saved, saves_inputs
from lanefold.torch._kernel import launch, reporting
from lanefold.torch._library import (
    TorchLibrary,
    autocast,
    call_dtype,
    dtype_name,
    flat_values,
    holding_dtype,
)
from lanefold.torch._primitive import Primitive

# For each side. More arrays are joined into one.
_SLOTS = 5
_broadcast: Any = torch.broadcast_shapes


def _joined(arrays: Sequence[Tensor], dtype: torch.dtype) -> list[Tensor]:
    shape = _broadcast(*[x.shape[:-1] for x in arrays])
    return [torch.cat([x.to(dtype).expand(*shape, -1) for x in arrays], -1)]


def places_of(points: Tensor, index: Tensor) -> Tensor:
    """From `[..., P]` numbers of rows to their numbers among the rows of the whole batch."""
    *batch, count, _ = points.shape
    starts = torch.arange(prod(batch), device=index.device).reshape(*batch, 1) * count
    return index + starts


@dataclass(frozen=True)
class Pairs:
    """A formula, whose result has `width` features, and the arrays that it reads."""

    rows: Sequence[Tensor]
    columns: Sequence[Tensor]
    text: str
    numbers: Sequence[float]
    width: int
    exclude_self: bool

    def reduced(self, reducer: str = "sum") -> Any:
        """The result, as `[..., P, width]`, and its index or None."""
        rows, columns, text = self.rows, self.columns, self.text
        if max(len(rows), len(columns)) > _SLOTS:
            dtype = call_dtype([*rows, *columns])
            rows, columns, text = _joined(rows, dtype), _joined(columns, dtype), text + " join"
        slots = [
            side[i] if i < len(side) else None for side in (rows, columns) for i in range(_SLOTS)
        ]
        results = 2 if reducer in ("min", "max") else 1
        return _REDUCE(
            *slots, text, list(self.numbers), reducer, self.width, results, self.exclude_self
        )

    def _derived(
        self, rows: Sequence[Tensor], columns: Sequence[Tensor], words: str, width: int
    ) -> Any:
        return Pairs(
            rows, columns, f"{self.text} {words}", self.numbers, width, self.exclude_self
        ).reduced()[0]

    def pull(self, grad: Tensor, side: int, needs: Sequence[bool]) -> list[Any]:
        """The gradients of the sum, for the arrays of the rows, or with `side` 1 of the columns."""
        arrays = (self.rows, self.columns)[side]
        wanted = [i for i in range(len(arrays)) if needs[i]]
        found: list[Any] = [None] * len(needs)
        if wanted:
            sides = [*self.rows, grad], self.columns
            widths = [arrays[i].shape[-1] for i in wanted]
            total = self._derived(
                sides[side], sides[1 - side], f"pull {side} {mask(wanted)}", sum(widths)
            )
            for i, part in zip(wanted, total.split(widths, -1), strict=True):
                found[i] = part.sum_to_size(arrays[i].shape)
        return found

    def push(self, of_rows: Sequence[Any], of_columns: Sequence[Any]) -> Any:
        """The derivative of the sum along tangents, of which None is zero."""
        masks = [
            mask([i for i, t in enumerate(side) if t is not None]) for side in (of_rows, of_columns)
        ]
        rows, columns = _present([*self.rows, *of_rows]), _present([*self.columns, *of_columns])
        return self._derived(rows, columns, f"push {masks[0]} {masks[1]}", self.width)


def _present(tensors: Sequence[Any]) -> list[Tensor]:
    return [x for x in tensors if x is not None]


class _AsSum:
    """For `logsumexp`, the change is that of a sum of exponentials, divided by that sum."""

    def __init__(self, saved: Saved) -> None:
        text, numbers, reducer, width, _, exclude_self = saved.attributes
        *inputs, self.found = saved.tensors
        self.dtype, self.total = call_dtype(inputs), None
        self.pairs = Pairs(
            _present(inputs[:_SLOTS]), _present(inputs[_SLOTS:]), text, numbers, width, exclude_self
        )
        if reducer != "logsumexp":
            return
        peak = self.found.detach()
        if (
            self.dtype.itemsize == 2
        ):  # A result that was rounded to 16 bits is too far from its terms.
            self.pairs = replace(self.pairs, rows=[x.float() for x in self.pairs.rows])
            peak = self.pairs.reduced(reducer)[0].detach()
        self.pairs = replace(self.pairs, rows=[*self.pairs.rows, peak], text=text + " softness")
        total = self.pairs.reduced()[0]
        self.total = total.masked_fill(total == 0, 1)

    def pull(self, grad: Tensor, needs: Sequence[Sequence[bool]]) -> list[Any]:
        if self.total is not None:
            grad = grad / self.total.masked_fill((grad == 0) & self.total.isnan(), 1)
        return [
            x
            for side in (0, 1)
            for x in self.pairs.pull(grad, side, [*needs[side], False])[:_SLOTS]
        ]

    def push(self, of_rows: Sequence[Any], of_columns: Sequence[Any]) -> Any:
        change = self.pairs.push(of_rows, of_columns)
        return (change if self.total is None else change / self.total).to(self.dtype)


class _AsWinners(_AsSum):
    """For `min` and `max`, each row is a batch entry of its own, whose one column is its winner."""

    def __init__(self, saved: Saved) -> None:
        super().__init__(saved)
        self.columns = self.pairs.columns
        self.is_empty = self.columns[0].shape[-2] <= self.pairs.exclude_self
        if not self.is_empty:
            rows = [x.unsqueeze(-2) for x in self.pairs.rows]
            self.pairs = replace(
                self.pairs,
                rows=rows,
                columns=[self._chosen(x) for x in self.columns],
                exclude_self=False,
            )

    def _chosen(self, x: Tensor) -> Tensor:
        return x.flatten(0, -2)[places_of(x, self.found[..., 0])].unsqueeze(-2)

    def _returned(self, x: Tensor, shares: Tensor) -> Tensor:
        places = places_of(x, self.found[..., 0]).flatten()
        zeros = shares.new_zeros(prod(x.shape[:-1]), x.shape[-1])
        return zeros.index_put((places,), shares.flatten(0, -2), accumulate=True).reshape(x.shape)

    def pull(self, grad: Tensor, needs: Sequence[Sequence[bool]]) -> list[Any]:
        if self.is_empty:
            return super().pull(grad, needs)
        found = super().pull(grad.unsqueeze(-2), needs)
        return [
            None
            if x is None
            else x.squeeze(-2)
            if i < _SLOTS
            else self._returned(self.columns[i - _SLOTS], x)
            for i, x in enumerate(found)
        ]

    def push(self, of_rows: Sequence[Any], of_columns: Sequence[Any]) -> Any:
        if self.is_empty:
            return super().push(of_rows, of_columns)
        of_rows = [None if t is None else t.unsqueeze(-2) for t in of_rows]
        return (
            super()
            .push(of_rows, [None if t is None else self._chosen(t) for t in of_columns])
            .squeeze(-2)
        )


def _form(saved: Saved) -> _AsSum:
    return (_AsWinners if saved.attributes[2] in ("min", "max") else _AsSum)(saved)


def _backward(saved: Saved, grad: Tensor, of_index: None) -> list[Any]:
    needs = [saved.needs(i) for i in range(2 * _SLOTS)]
    return _form(saved).pull(grad, (needs[:_SLOTS], needs[_SLOTS:]))


def _forward(saved: Saved, *tangents: Any) -> Any:
    return _form(saved).push(tangents[:_SLOTS], tangents[_SLOTS:]), None


def _saves(inputs: Sequence[Any], attributes: Sequence[Any], result: Any) -> Sequence[Any]:
    return *inputs, result[0] if attributes[2] == "logsumexp" else result[1]


def _kernel(*args: Any) -> Any:
    tensors = _present(args[: 2 * _SLOTS])
    text, numbers, reducer, _, results, exclude_self = args[2 * _SLOTS :]
    op = schema_of(text, reducer)
    found = launch(op, tensors, (exclude_self, *numbers), dtype=dtype_name(call_dtype(tensors)))
    found = [x if op.outputs[0].core == "PE" else x.unsqueeze(-1) for x in found]
    return found[0], found[1] if results == 2 else None


_REDUCE = Primitive(
    replace(
        SCHEMAS["kernel_matmul"],
        name="pair_reduce",
        inputs=[
            Operand(f"{name}{i}", axis + letters[i], optional=i > 0, converts=True)
            for name, axis, letters in (("rows", "P", "abcde"), ("columns", "R", "fghij"))
            for i in range(_SLOTS)
        ],
        outputs=[Operand("out", "PE"), Operand("index", "PE")],
        attributes=[
            Attribute("text", "text", None),
            Attribute("numbers", "numbers", None),
            Attribute("reduce", "text", None),
            Attribute("E", "integer", None),
            Attribute("results", "integer", None),
            Attribute("exclude_self", "bool", False),
        ],
        dtypes={dtype: [dtype, "int64"] for dtype in SCHEMAS["cdist"].dtypes},
    ),
    Derivatives(_backward, _forward, _saves),
    _kernel,
)


def run(
    traced: Traced,
    rows: tuple[Any, ...],
    columns: tuple[Any, ...],
    reducer: str,
    exclude_self: Any,
    report: Report | None,
) -> list[Any]:
    names = names_of("rows", rows) + names_of("columns", columns)
    op = replace(
        SCHEMAS["kernel_matmul"],
        name="pair_reduce",
        inputs=[Operand(name, "", converts=True) for name in names],
    )
    if not isinstance(exclude_self, (int, np.bool_)) or exclude_self not in (0, 1):
        raise TypeError(f"pair_reduce: exclude_self must be true or false, got {exclude_self!r}")
    device = [x.device for x in (*rows, *columns, *traced.arrays) if isinstance(x, Tensor)][0]  # noqa: RUF015
    library = TorchLibrary(op.name, device)
    tensors = list(autocast(op, unify(op, library, rows + columns)[0]))
    dtype = call_dtype(tensors)
    held = torch.float64 if traced.captures_long_integers else holding_dtype(dtype, tensors)
    if held != dtype:  # The operator converts the others as it reads them.
        tensors[0] = tensors[0].to(held)
    first, second = tensors[: len(rows)], tensors[len(rows) :]
    if traced.arrays:
        wide = torch.promote_types(held, torch.float32)
        captured = torch.cat([flat_values(x).to(device, wide) for x in traced.arrays])
        first.append(library.repeated(captured, first[0].shape[-2]))
    width = 1 if traced.length is None else traced.length
    with reporting(report):
        values, index = Pairs(
            first, second, traced.text, traced.numbers, width, bool(exclude_self)
        ).reduced(reducer)
    results = _present([values.to(dtype), index])
    return [x.squeeze(-1) for x in results] if traced.length is None else results


def _kernel_pairs(saved: Saved) -> Pairs:
    (x1, x2, values, scales), (kernel, number, exclude_self) = saved.tensors, saved.attributes
    dtype = torch.promote_types(call_dtype(saved.tensors), torch.float32)
    scales = x1.new_full((1,), number, dtype=dtype) if scales is None else scales.to(dtype)
    scales = scales.unsqueeze(-2)
    own, other = (scales.expand(*scales.shape[:-2], x.shape[-2], -1) for x in (x1, x2))
    features, count, width = [operator.index(x.shape[-1]) for x in (x1, scales, values)]
    text = kernel_terms(KERNELS[kernel], features, count, width)
    return Pairs([x1, own], [x2, values, other.detach()], text, [], width, exclude_self)


def _kernel_backward(saved: Saved, grad: Tensor) -> list[Any]:
    pairs = _kernel_pairs(saved)
    of_x1, of_scales = pairs.pull(grad, 0, [saved.needs(0), saved.needs(3)])
    of_x2, of_values, _ = pairs.pull(grad, 1, [saved.needs(1), saved.needs(2), False])
    return [of_x1, of_x2, of_values, None if of_scales is None else of_scales.sum(-2)]


def _kernel_forward(saved: Saved, of_x1: Any, of_x2: Any, of_values: Any, of_scales: Any) -> Any:
    pairs = _kernel_pairs(saved)
    if of_scales is not None:
        of_scales = of_scales.unsqueeze(-2).expand(pairs.rows[1].shape)
    return pairs.push([of_x1, of_scales], [of_x2, of_values]).to(call_dtype(saved.tensors))


Primitive(SCHEMAS["kernel_matmul"], Derivatives(_kernel_backward, _kernel_forward, saves_inputs))
