"""The path from a Python function to its native operator."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from lanefold import _native
from lanefold._arrays import convert

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Attributes = Callable[[Mapping[str, Any]], tuple[Any, ...]]

_OPERATORS: dict[Callable[..., Any], _native.Operator] = {}
_ATTRIBUTES: dict[str, _Attributes] = {}


def binds(op: _native.Operator, attributes: _Attributes) -> Callable[[_Function], _Function]:
    """Tells `explain` which operator a function calls, and how to find its attributes."""

    def register(function: _Function) -> _Function:
        _OPERATORS[function] = op
        _ATTRIBUTES[op.name] = attributes
        return function

    return register


def native_operator(function: object) -> _native.Operator | None:
    return next((op for known, op in _OPERATORS.items() if known is function), None)


def run(
    op: _native.Operator, inputs: tuple[Any, ...], attributes: tuple[Any, ...], out: Any = None
) -> list[Any]:
    results = op.run_plain(inputs, attributes, (out,))
    if results is not None:
        return results
    library, operands, outputs = convert(op, inputs, out)
    results = op.run(operands, attributes, outputs, library.allocator())
    if out is not None:
        library.mark_written(out)
        return [out]
    return [None if result is None else library.wrap(result) for result in results]


def explain(op: _native.Operator, arguments: Mapping[str, Any]) -> dict[str, Any]:
    inputs = tuple(arguments[name] for name in op.inputs)
    _, operands, outputs = convert(op, inputs, arguments.get("out"))
    return op.explain(operands, _ATTRIBUTES[op.name](arguments), outputs)
