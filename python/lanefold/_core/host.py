"""The front end for arrays whose memory C++ can read, such as NumPy's and CuPy's."""

from typing import Any

from lanefold import _native
from lanefold._core.arrays.convert import convert, library_of, unify
from lanefold._core.arrays.library import Library, flat_values
from lanefold._core.call import Call
from lanefold._core.metric import is_formula
from lanefold._core.prepared import native_arguments
from lanefold._core.schema import SUMS

# Runs with no Python code on the way, or gives None if an array needs converting.
run_plain = _native.Operator.run_plain


def library(call: Call) -> Library:
    return library_of(call.op.name, call.arrays)


def _lowered(call: Call) -> tuple[Call, str | None]:
    """The call of a formula's own operator, and the dtype to round its first result to, if any.

    What a formula over pairs captured becomes one more array of rows.
    """
    if (formula := call.formula) is None:
        return call, None
    inputs, narrow = call.inputs, None
    if call.captured:
        library, name = library_of(call.op.name, inputs), "a captured array"
        arrays, dtype = unify(call.op, library, inputs)
        values = [value for x in call.captured for value in flat_values(x).tolist()]
        wide = "float64" if dtype == "float64" or formula.captures_long_integers else "float32"
        row = library.cast_list(name, values, library.adopt(name, values), wide)
        repeated = library.xp.broadcast_to(row, (arrays[0].shape[-2], len(row)))
        rows, columns, tables = call.sides(inputs)
        inputs = *rows, repeated, *columns, *tables
        narrow = None if dtype == wide else dtype
    attributes = *call.attributes, *formula.numbers
    return Call(call.native_schema(), inputs, attributes, call.out, call.progress), narrow


def run_converted(call: Call) -> list[Any]:
    library, operands, output, dtype = convert(call.op, call.arrays, call.out)
    operands, attributes = native_arguments(operands, call.attributes, call.index)
    allocate, stream, threads = library.allocator(), library.stream(), library.threads()
    results = call.op.native.run(
        operands, attributes, output, allocate, stream, threads, call.progress, dtype
    )
    if call.out is not None:
        library.mark_written(call.out)
        return [call.out]
    return [None if result is None else library.wrap(result) for result in results]


def run(call: Call) -> list[Any]:
    (call, narrow), results = _lowered(call), None
    if call.progress is None:
        operands, attributes = native_arguments(call.arrays, call.attributes, call.index)
        results = run_plain(call.op.native, operands, attributes, call.out)
    results = results or run_converted(call)
    return results if narrow is None else [results[0].astype(narrow), *results[1:]]


def plan_converted(call: Call) -> dict[str, Any]:
    _, operands, output, dtype = convert(call.op, call.arrays, call.out)
    operands, attributes = native_arguments(operands, call.attributes, call.index)
    found = call.op.native.explain(operands, attributes, output, dtype)
    # For a sum, `explain` looks at the data to name the method that it would choose.
    if call.op.name in SUMS and " or " in (found["method"] or ""):
        chosen = call.op.native.chosen_methods(operands, attributes, dtype)
        found["method"] = chosen or found["method"]
    return found


def plan(call: Call) -> dict[str, Any]:
    """The fields of an Explanation. It raises what the call would."""
    lowered, narrow = _lowered(call)
    found, formula, metric = plan_converted(lowered), call.formula, call.metric
    if narrow is not None:
        found["outputs"][0] = found["outputs"][0][0], narrow
    if formula is not None and call.op.name == "pair_reduce":
        found["formula"] = _native.simplified_pairs(formula.text, list(formula.numbers))
    elif formula is not None:
        found["formula"] = _native.simplified(formula.text, list(formula.numbers), False)
    elif metric is not None and is_formula(metric):
        found["formula"] = _native.simplified(metric.description, list(metric.settings), True)
    return found
