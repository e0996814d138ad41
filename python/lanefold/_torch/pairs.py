"""The derivatives of a list of pairs. The pairs and their shifts are held fixed."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from lanefold._core.call import Call
from lanefold._core.pair_list import QUANTITIES, find_pairs, with_quantities
from lanefold._torch.autograd import is_recorded


def _directions(vectors: Tensor, distances: Tensor) -> Tensor:
    """As in `cdist`, points that coincide have no derivative of any order."""
    lengths = distances[:, None]
    return vectors / torch.where(lengths == 0, torch.inf, lengths)


def _is_box(cell: Tensor) -> bool:
    return cell.ndim == 1 or (cell.ndim == 2 and cell.shape[0] != cell.shape[1])


def _clouds_of(i: Tensor, cell: Tensor, offsets: Any) -> Tensor | None:
    """Each pair's cloud, or None if all share one cell."""
    if cell.ndim == (1 if _is_box(cell) else 2):
        return None
    return torch.searchsorted(torch.as_tensor(offsets)[1:].contiguous(), i, right=True)


class _Pairs(torch.autograd.Function):
    """Gives all the quantities. Its rules use them and plain operators, so they have rules too."""

    @staticmethod
    def forward(x: Any, cell: Any, periodic: Any, offsets: Any, call: Call) -> tuple[Any, ...]:
        inputs = [v.detach() if isinstance(v, Tensor) else v for v in (x, cell, periodic, offsets)]
        return tuple(find_pairs(replace(call, inputs=tuple(inputs))).values())

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Any, ...]) -> None:
        x, cell, _, offsets, _ = inputs
        cell = cell if isinstance(cell, Tensor) else None
        clouds = None if cell is None else _clouds_of(output[0], cell, offsets)
        ctx.rows = len(x)
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*output, cell, clouds)
        ctx.save_for_forward(*output, cell, clouds)

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> tuple[Any, ...]:
        i, j, distances, vectors, shifts, cell, clouds = ctx.saved_tensors
        of_distances, pull = grads[2:4]
        if of_distances is not None:
            along = _directions(vectors, distances) * of_distances[:, None]
            pull = along if pull is None else pull + along
        of_x = of_cell = None
        if pull is None:
            return (None,) * 5
        pull = pull.to(torch.promote_types(pull.dtype, torch.float32))  # For long sums.
        if ctx.needs_input_grad[0]:
            # PyTorch scatters along the last axis many times faster than along the first.
            zeros, across = pull.new_zeros(pull.shape[1], ctx.rows), pull.T
            of_x = (zeros.index_add(1, j, across) - zeros.index_add(1, i, across)).T
        if ctx.needs_input_grad[1]:
            shifts = shifts.to(pull.dtype)
            if clouds is None:
                of_cell = shifts.T @ pull
            else:
                each = shifts.T[:, None] * pull.T
                of_cell = each.new_zeros(*each.shape[:2], len(cell)).index_add(2, clouds, each)
                of_cell = of_cell.movedim(2, 0)
            of_cell = of_cell.diagonal(0, -2, -1) if _is_box(cell) else of_cell
        return of_x, of_cell, None, None, None

    @staticmethod
    def jvp(ctx: Any, of_x: Any, of_cell: Any, *_: Any) -> tuple[Any, ...]:
        i, j, distances, vectors, shifts, cell, clouds = ctx.saved_tensors
        push = torch.zeros_like(vectors) if of_x is None else of_x[j] - of_x[i]
        if of_cell is not None:
            square = torch.diag_embed(of_cell) if _is_box(cell) else of_cell
            own = square if clouds is None else square[clouds]
            push = push + (shifts[:, None].to(own.dtype) @ own)[:, 0]
        push = push.to(vectors.dtype)
        along = None if distances is None else (_directions(vectors, distances) * push).sum(-1)
        return None, None, along, push, None

    @staticmethod
    def vmap(*_: Any) -> Any:
        raise NotImplementedError("pairs: vmap needs results of one shape; pack the clouds instead")


def with_derivatives(call: Call, quantities: str, measure: Callable[..., Any]) -> dict[str, Any]:
    """As `find_pairs`. `measure` is `cdist` under the call's metric."""
    tensors = [x for x in (*call.inputs, *call.captured) if isinstance(x, Tensor)]
    is_euclidean = call.attributes[0] == 2 and call.attributes[1] and call.attributes[-1] is None
    has_cell = call.inputs[1] is not None
    measures = "d" in quantities and not (is_euclidean or has_cell) and is_recorded(tensors)
    letters = quantities.replace("d", "ij") if measures else quantities
    if is_recorded(tensors) and ("d" in letters or "D" in letters):
        letters += "ijD" + "S" * isinstance(call.inputs[1], Tensor)
    found = _Pairs.apply(*call.inputs, with_quantities(call, letters))  # type: ignore[no-untyped-call]
    results = dict(zip(QUANTITIES, found, strict=True))
    if measures:
        x = torch.as_tensor(call.inputs[0])
        results["d"] = measure(x[results["i"], None], x[results["j"], None])[:, 0, 0]
    return results
