"""Makes each operator's function from its schema.

A declaration in this package adds only types, a docstring and the order of the arguments. An
operator without one takes its inputs, and then its attributes by keyword.
"""

import inspect
from collections.abc import Callable
from functools import update_wrapper
from typing import Any, TypeVar, cast

from lanefold import _calls, _progress  # noqa: F401 (the bodies use them)
from lanefold._calls import FUNCTIONS, NEEDS
from lanefold._schema import SCHEMAS, Schema

_Function = TypeVar("_Function", bound=Callable[..., Any])
_P = inspect.Parameter


def _body(op: Schema, parameters: list[str]) -> str:
    attributes = [a.name for a in op.attributes]
    if flags := [i for i, name in enumerate(attributes) if name.startswith(NEEDS)]:
        attributes[flags[0] : flags[-1] + 1] = [
            f"*_calls.flags_of({op.name!r}, needs, {len(flags)})"
        ]
    inputs = "".join(f"{x.name}, " for x in op.inputs)
    values = "".join(f"{name}, " for name in attributes)
    out = "out" if "out" in parameters else "None"
    report = "report" if "progress" in parameters else "None"
    call = f"_calls.run({op.name!r}, ({inputs}), ({values}), {out}, {report})"
    body = f"return {call}[0]" if len(op.outputs) == 1 else f"return tuple({call})"
    if "progress" in parameters:
        return f"with _progress.reporter({op.name!r}, progress) as report: {body}"
    return body


def _function(op: Schema, signature: inspect.Signature) -> Any:
    """Written as source, since binding arguments at each call would outlast a small kernel."""
    parameters = signature.parameters.values()
    bare = inspect.Signature([_P(p.name, p.kind) for p in parameters])
    made: dict[str, Any] = {}
    exec(f"def {op.name}{bare}:\n {_body(op, list(signature.parameters))}", globals(), made)
    function = FUNCTIONS[op.name] = made[op.name]
    optional = [p for p in parameters if p.default is not p.empty]
    function.__defaults__ = tuple(p.default for p in optional if p.kind is not p.KEYWORD_ONLY)
    function.__kwdefaults__ = {p.name: p.default for p in optional if p.kind is p.KEYWORD_ONLY}
    function.__module__ = "lanefold"
    return function


def declared(declaration: _Function) -> _Function:
    function = _function(SCHEMAS[declaration.__name__], inspect.signature(declaration))
    return cast(_Function, update_wrapper(function, declaration, ("__doc__", "__annotations__")))


def _plain_function(op: Schema) -> Any:
    inputs = [_P(x.name, _P.POSITIONAL_OR_KEYWORD) for x in op.inputs]
    keywords = {a.name: a.default for a in op.attributes}
    keywords |= {"out": None} if len(op.outputs) == 1 else {}
    others = [_P(name, _P.KEYWORD_ONLY, default=value) for name, value in keywords.items()]
    return _function(op, inspect.Signature(inputs + others))


def internal(name: str, module: str) -> Any:
    """For an operator that only other functions call. `torch.fx` finds it in `module`."""
    function = _plain_function(SCHEMAS[name])
    function.__module__ = module
    return function


def undeclared() -> dict[str, Callable[..., Any]]:
    """The functions of the operators that have no declaration."""
    return {name: _plain_function(op) for name, op in SCHEMAS.items() if name not in FUNCTIONS}
