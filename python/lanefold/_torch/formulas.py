"""The three operators that run formulas on tensors, and the calls that reach them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from lanefold._core.arrays.convert import unify
from lanefold._core.arrays.torch import TorchLibrary, dtype_name
from lanefold._core.call import Call, Traced
from lanefold._core.schema import (
    FLOATS,
    PAIR_ATTRIBUTES,
    SCHEMAS,
    TABLE_OPERANDS,
    TABLES,
    Attribute,
    Operand,
    formula_schema,
)
from lanefold._derivatives.formulas import MOST_RESULTS, SIDE_ARRAYS, Pairs, Terms, by_sides
from lanefold._torch import arguments
from lanefold._torch.arguments import call_dtype, first_device, holding_dtype, read_once
from lanefold._torch.arrays import TERM_SLOTS, TORCH, padded
from lanefold._torch.kernel import launch
from lanefold._torch.primitive import Primitive
from lanefold._torch.rules import CallRule

_INPUTS = [Operand(f"x{i}", "", optional=i > 0) for i in range(TERM_SLOTS)]
_FORMULA = [Attribute("text", "text"), Attribute("numbers", "numbers")]
_REDUCER, _RESULTS = Attribute("reduce", "text"), Attribute("results", "integer")


def _present(tensors: Sequence[Any]) -> list[Tensor]:
    return [x for x in tensors if x is not None]


def _map_kernel(tensors: Sequence[Any], attributes: Sequence[Any]) -> Any:
    text, numbers, _ = attributes
    results = launch(formula_schema("elementwise", text, ""), _present(tensors), tuple(numbers))
    return tuple(padded(results, MOST_RESULTS))


def _reduce_kernel(tensors: Sequence[Any], attributes: Sequence[Any]) -> Any:
    axis, keepdims, text, numbers, reducer = attributes
    op = formula_schema("reduction", text, reducer)
    return launch(op, _present(tensors), (axis, keepdims, *numbers))[0]


def _pairs_kernel(tensors: Sequence[Any], attributes: Sequence[Any]) -> Any:
    text, numbers, reducer, _, _, *options = attributes
    op = formula_schema("pair_reduce", text, reducer)
    inputs = *_present(tensors[: -len(TABLES)]), *tensors[-len(TABLES) :]
    found = launch(op, inputs, (*options, *numbers), call_dtype(tensors))
    return tuple(padded([x if op.outputs[0].core == "PE" else x.unsqueeze(-1) for x in found], 2))


def _pairs_saves(inputs: Sequence[Any], attributes: Sequence[Any], result: Any) -> Sequence[Any]:
    return *inputs, result[0] if attributes[2] == "logsumexp" else None, result[1]


_MAP = replace(
    SCHEMAS["hypot"],
    name="elementwise",
    inputs=_INPUTS,
    outputs=[Operand(f"out{i}", "") for i in range(MOST_RESULTS)],
    attributes=[*_FORMULA, _RESULTS],
    dtypes={dtype: [dtype] * MOST_RESULTS for dtype in FLOATS},
)
_REDUCE = replace(
    SCHEMAS["sum"],
    name="reduction",
    inputs=_INPUTS,
    attributes=[*SCHEMAS["sum"].attributes, *_FORMULA, _REDUCER],
    dtypes=FLOATS,
    reduces="otherwise",
)
_PAIRS = replace(
    SCHEMAS["kernel_matmul"],
    name="pair_reduce",
    inputs=[
        Operand(f"{name}{i}", axis + letters[i], optional=i > 0, converts=True)
        for name, axis, letters in (("rows", "P", "abcde"), ("columns", "R", "fghij"))
        for i in range(SIDE_ARRAYS)
    ]
    + TABLE_OPERANDS,
    outputs=[Operand("out", "PE"), Operand("index", "PE")],
    attributes=[*_FORMULA, _REDUCER, Attribute("E", "integer"), _RESULTS, *PAIR_ATTRIBUTES],
    dtypes={dtype: [dtype, "int64"] for dtype in FLOATS},
)


def _terms(given: dict[str, Any]) -> Terms:
    options = given.get("results", 1), given.get("reduce", ""), given.get("axis", ())
    return Terms(TORCH, given["text"], given["numbers"], *options)


def _pairs(given: dict[str, Any]) -> Pairs:
    options = given["E"], given["reduce"], *[given[a.name] for a in PAIR_ATTRIBUTES]
    return Pairs(TORCH, given["text"], given["numbers"], *options)


Primitive(CallRule(_MAP, _terms, keys=range(TERM_SLOTS)), _map_kernel)
_REDUCTION = Primitive(CallRule(_REDUCE, _terms, keys=range(TERM_SLOTS)), _reduce_kernel)
_PAIR_KEYS = [*by_sides(range(SIDE_ARRAYS), range(SIDE_ARRAYS)), *TABLES]
Primitive(CallRule(_PAIRS, _pairs, _pairs_saves, _PAIR_KEYS), _pairs_kernel)


def _in_one_dtype(call: Call) -> tuple[Sequence[Tensor], torch.dtype]:
    """The inputs in one dtype, and the dtype of the results.

    As in PyTorch, a single value beside 16-bit tensors is not rounded to 16 bits. Nor are integers.
    """
    arrays = call.inputs
    library = TorchLibrary(call.op.name, first_device((*arrays, call.out)))
    are_numbers = [type(x) in (int, float) for x in arrays]
    given = [0 if is_number else x for x, is_number in zip(arrays, are_numbers, strict=True)]
    tensors, _ = unify(call.op, library, tuple(given))
    dtype = tensors[0].dtype
    if all([isinstance(x, Tensor) and x.dtype is dtype for x in arrays]):  # noqa: C419
        return tensors, dtype
    wide, sources = dtype, []
    for x, unified, is_number in zip(arrays, tensors, are_numbers, strict=True):
        own = library.adopt("an input", x)
        is_single = is_number or (isinstance(x, Tensor) and x.dim() == 0 and x.dtype != dtype)
        wide = torch.promote_types(wide, torch.float32) if is_single else wide
        wide = wide if is_number else holding_dtype(wide, [own])
        sources.append(own if is_single or not own.is_floating_point() else unified)
    return [library.cast("an input", x, dtype_name(wide)) for x in sources], dtype


def _run_terms(call: Call, formula: Traced) -> list[Any]:
    tensors, dtype = _in_one_dtype(call)
    text, numbers = formula.text, list(formula.numbers)
    if call.reducer:
        axis, keepdims = read_once(call, call.attributes)
        slots, axis = padded(tensors, TERM_SLOTS), arguments.axis_list(axis)
        results = [_REDUCTION(*slots, axis, keepdims, text, numbers, call.reducer)]
    else:
        family = Terms(TORCH, text, numbers, len(formula.are_conditions))
        results = family.results(dict(enumerate(tensors)))
    results = [x if x.dtype == dtype else x.to(dtype) for x in results]
    return results if call.out is None else [arguments.copy_to(call.op.name, call.out, *results)]


def _run_pairs(call: Call, formula: Traced) -> list[Any]:
    op, device = call.op, first_device((*call.inputs, *formula.arrays))
    unified, _ = unify(op, TorchLibrary(op.name, device), call.inputs)
    rows, columns, tables = call.sides(arguments.autocast(op, unified))
    dtype = call_dtype(rows + columns)
    held = torch.float64 if formula.captures_long_integers else holding_dtype(dtype, rows + columns)
    if held != dtype:  # The operator converts the other inputs as it reads them.
        rows[0] = rows[0].to(held)
    if formula.arrays:
        wide = torch.promote_types(held, torch.float32)
        captured = torch.cat([arguments.flat_tensor(x).to(device, wide) for x in formula.arrays])
        rows.append(captured.expand(rows[0].shape[-2], -1))
    exclude_self, *options = read_once(call, call.attributes)
    width = 1 if formula.length is None else formula.length
    family = Pairs(
        TORCH, formula.text, formula.numbers, width, call.reducer, bool(exclude_self), *options
    )
    values, *index = family.results(by_sides(rows, columns, tables))
    return [x.squeeze(-1) if formula.length is None else x for x in (values.to(dtype), *index)]


def run(call: Call) -> list[Any]:
    assert call.formula is not None
    return (_run_pairs if call.op.name == "pair_reduce" else _run_terms)(call, call.formula)
