"""Elementwise formulas and reductions on tensors.

A derivative is the same formula with a few more words at the end of its text, so these two
operators are their own derivatives, to any order.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import torch
from torch import Tensor

from lanefold._arrays.convert import unify
from lanefold._formulas.operators import MOST_ARRAYS, schema_of
from lanefold._formulas.texts import mask
from lanefold._formulas.trace import Traced
from lanefold._schema import SCHEMAS, Attribute, Operand, Schema
from lanefold.torch._autograd import Derivatives, Saved, saves_inputs
from lanefold.torch._calls import copy_to, read_once
from lanefold.torch._kernel import launch
from lanefold.torch._library import TorchLibrary, dtype_name, holding_dtype
from lanefold.torch._primitive import Primitive
from lanefold.torch._signature import reduced_axes

_INPUTS = [Operand(f"x{i}", "", optional=i > 0) for i in range(MOST_ARRAYS - 1)]
# A call with more results than this is split.
_MOST_RESULTS = 4
_FORMULA = [Attribute("text", "text", None), Attribute("numbers", "numbers", None)]
_FLOATS = SCHEMAS["cdist"].dtypes
_SUM = SCHEMAS["sum"]


def _present(tensors: Sequence[Any]) -> list[Tensor]:
    return [x for x in tensors if x is not None]


def _padded(tensors: Sequence[Any]) -> list[Any]:
    if len(tensors) > len(_INPUTS):
        raise NotImplementedError(
            f"a formula reads at most {len(_INPUTS)} arrays; this derivative needs {len(tensors)}"
        )
    return [*tensors, *[None] * (len(_INPUTS) - len(tensors))]


def _map(tensors: Sequence[Tensor], text: str, numbers: Any, count: int) -> list[Tensor]:
    most = max(min(_MOST_RESULTS, MOST_ARRAYS - len(tensors)), 1)
    results: list[Tensor] = []
    for first in range(0, count, most):
        kept = range(first, min(first + most, count))
        part = text if count <= most else f"{text} keep {mask(kept)}"
        results += _MAP(*_padded(tensors), part, numbers, len(kept))[: len(kept)]
    return results


def _reduce(
    tensors: Sequence[Tensor], text: str, numbers: Any, axes: Any, reducer: str = "sum"
) -> Any:
    """It keeps the reduced axes."""
    return _REDUCE(*_padded(tensors), axes, True, text, numbers, reducer)


def _groups(places: list[int], inputs: int) -> list[list[int]]:
    """As many at a time as can join that many inputs."""
    most = max(len(_INPUTS) - inputs, 1)
    return [places[first : first + most] for first in range(0, len(places), most)]


def _pull(
    inputs: list[Tensor], text: str, numbers: Any, grads: Sequence[Any], wanted: list[int]
) -> list[Any]:
    broadcast: Any = torch.broadcast_shapes
    shape = broadcast(*(x.shape for x in inputs))
    whole = [i for i in wanted if inputs[i].shape == shape]
    totals: list[Any] = [None] * len(_INPUTS)
    for given in _groups([i for i, grad in enumerate(grads) if grad is not None], len(inputs)):
        tensors, start = inputs + [grads[i] for i in given], f"{text} pull {mask(given)}"
        parts = dict(
            zip(whole, _map(tensors, f"{start} {mask(whole)}", numbers, len(whole)), strict=True)
        )
        # A broadcast input's gradient is summed as it is computed.
        for i in (i for i in wanted if i not in whole):
            own = [1] * (len(shape) - inputs[i].dim()) + list(inputs[i].shape)
            axes = [axis for axis, size in enumerate(shape) if own[axis] != size]
            parts[i] = _reduce(tensors, f"{start} {1 << i}", numbers, axes).reshape(inputs[i].shape)
        for i, part in parts.items():
            totals[i] = part if totals[i] is None else totals[i] + part
    return totals


def _pushes(
    inputs: list[Tensor], text: str, tangents: Sequence[Any]
) -> list[tuple[list[Tensor], str]]:
    """The inputs and the text of each part of the derivative along the tangents."""
    groups = _groups([i for i, tangent in enumerate(tangents) if tangent is not None], len(inputs))
    return [
        (inputs + [tangents[i].to(inputs[0].dtype) for i in group], f"{text} push {mask(group)}")
        for group in groups
    ]


def _wanted(saved: Saved) -> list[int]:
    return [i for i in range(len(_present(saved.tensors))) if saved.needs(i)]


def _map_backward(saved: Saved, *grads: Any) -> list[Any]:
    text, numbers, _ = saved.attributes
    return _pull(_present(saved.tensors), text, numbers, grads, _wanted(saved))


def _map_forward(saved: Saved, *tangents: Any) -> Any:
    text, numbers, count = saved.attributes
    parts = [
        _map(*part, numbers, count) for part in _pushes(_present(saved.tensors), text, tangents)
    ]
    totals = [reduce(torch.add, terms) for terms in zip(*parts, strict=True)]
    return (*totals, *[None] * (_MOST_RESULTS - count))


class _AsSum:
    """Every reduction changes as a sum of some terms does, divided by `total`.

    For `logsumexp` they are the exponentials, and for `min` and `max` the terms that tie.
    """

    def __init__(self, saved: Saved) -> None:
        axis, self.keepdims, self.text, self.numbers, reducer = saved.attributes
        self.inputs = _present(saved.tensors)
        self.axes = reduced_axes(axis, max(x.dim() for x in self.inputs))
        self.dtype, self.total = self.inputs[0].dtype, None
        if reducer == "sum":
            return
        # A result that was rounded to 16 bits would equal none of its terms.
        self.inputs = [x.to(torch.promote_types(x.dtype, torch.float32)) for x in self.inputs]
        fixed = [x.detach() for x in self.inputs]
        peak = _reduce(fixed, self.text, self.numbers, self.axes, reducer)
        is_soft = reducer == "logsumexp"
        self.text += " softness" if is_soft else " ties"
        total = _reduce(
            [*(self.inputs if is_soft else fixed), peak], self.text, self.numbers, self.axes
        )
        self.inputs.append(peak)
        self.total = total.masked_fill(total == 0, 1)

    def shared(self, values: Tensor) -> Any:
        return values if self.total is None else values / self.total


def _reduce_backward(saved: Saved, grad: Tensor) -> list[Any]:
    form = _AsSum(saved)
    for axis in [] if form.keepdims else form.axes:
        grad = grad.unsqueeze(axis)
    grads = _pull(form.inputs, form.text, form.numbers, [form.shared(grad)], _wanted(saved))
    return [None if x is None else x.to(form.dtype) for x in grads]


def _reduce_forward(saved: Saved, *tangents: Any) -> Any:
    form = _AsSum(saved)
    parts = [
        _reduce(*part, form.numbers, form.axes)
        for part in _pushes(form.inputs, form.text, tangents)
    ]
    total = form.shared(reduce(torch.add, parts)).to(form.dtype)
    return total if form.keepdims or not form.axes else total.squeeze(form.axes)


def _map_kernel(*args: Any) -> Any:
    *tensors, text, numbers, count = args
    results = launch(schema_of(text, ""), _present(tensors), tuple(numbers))
    return (*results, *[None] * (_MOST_RESULTS - count))


def _reduce_kernel(*args: Any) -> Any:
    *tensors, axis, keepdims, text, numbers, reducer = args
    return launch(schema_of(text, reducer), _present(tensors), (axis, keepdims, *numbers))[0]


_MAP = Primitive(
    replace(
        SCHEMAS["hypot"],
        name="elementwise",
        inputs=_INPUTS,
        outputs=[Operand(f"out{i}", "") for i in range(_MOST_RESULTS)],
        attributes=[*_FORMULA, Attribute("results", "integer", None)],
        dtypes={dtype: [dtype] * _MOST_RESULTS for dtype in _FLOATS},
    ),
    Derivatives(_map_backward, _map_forward, saves_inputs),
    _map_kernel,
)
_REDUCE = Primitive(
    replace(
        _SUM,
        name="reduction",
        inputs=_INPUTS,
        attributes=[*_SUM.attributes, *_FORMULA, Attribute("reduce", "text", None)],
        dtypes=_FLOATS,
        reduces="otherwise",
    ),
    Derivatives(_reduce_backward, _reduce_forward, saves_inputs),
    _reduce_kernel,
)
# For each number of inputs, none of which may then be None.
_CHECKED = {
    (op.name, count): replace(
        op.schema, inputs=[Operand(x.name, "") for x in _INPUTS[:count]], attributes=_SUM.attributes
    )
    for op in (_MAP, _REDUCE)
    for count in range(1, MOST_ARRAYS)
}


def _operands(op: Schema, arrays: list[Any], out: Any) -> tuple[Sequence[Tensor], torch.dtype]:
    """The inputs in one dtype, and that of the results.

    As in PyTorch, a single value beside 16-bit tensors is not rounded to 16 bits. Nor are integers.
    """
    device = [x.device for x in (*arrays, out) if isinstance(x, Tensor)][0]  # noqa: RUF015
    library = TorchLibrary(op.name, device)
    are_numbers = [type(x) in (int, float) for x in arrays]
    given = [0 if is_number else x for x, is_number in zip(arrays, are_numbers, strict=True)]
    tensors, _ = unify(op, library, tuple(given))
    dtype = tensors[0].dtype
    if all([isinstance(x, Tensor) and x.dtype is dtype for x in arrays]):  # noqa: C419
        return tensors, dtype
    own = [library.adopt("an input", x) for x in arrays]
    are_single = [
        is_number or (isinstance(x, Tensor) and x.dim() == 0 and x.dtype != dtype)
        for x, is_number in zip(arrays, are_numbers, strict=True)
    ]
    wide = torch.promote_types(dtype, torch.float32) if any(are_single) else dtype
    wide = holding_dtype(
        wide, [x for x, is_number in zip(own, are_numbers, strict=True) if not is_number]
    )
    return [
        library.cast(
            "an input", x if is_single or not x.is_floating_point() else tensor, dtype_name(wide)
        )
        for x, tensor, is_single in zip(own, tensors, are_single, strict=True)
    ], dtype


def run(traced: Traced, reducer: str, options: tuple[Any, ...], out: Any) -> list[Any]:
    op = _CHECKED["reduction" if reducer else "elementwise", len(traced.arrays)]
    tensors, dtype = _operands(op, traced.arrays, out)
    if reducer:
        axis, keepdims = read_once(op, options)
        axis = [axis] if isinstance(axis, int) else axis
        results = [_REDUCE(*_padded(tensors), axis, keepdims, traced.text, traced.numbers, reducer)]
    else:
        results = _map(tensors, traced.text, traced.numbers, len(traced.are_conditions))
    results = [x if x.dtype == dtype else x.to(dtype) for x in results]
    return results if out is None else [copy_to(op.name, out, results[0])]
