"""Makes each operator's function from its schema.

A declaration adds only types, a docstring and the order of the arguments. An operator without one
takes its inputs, and then its attributes by keyword.
"""

import inspect
from collections.abc import Callable, Collection
from functools import partial, update_wrapper
from math import inf  # noqa: F401 (generated functions read it)
from typing import Any, TypeVar, cast

from lanefold import _dispatch
from lanefold._core.arrays.kinds import has_proxy, is_compiling
from lanefold._core.call import Call
from lanefold._core.prepared import filtered
from lanefold._core.schema import NEEDS, SCHEMAS, Schema, methods_of

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Result = TypeVar("_Result")
_P = inspect.Parameter
# For `explain`: what gives the plan of each public function, from that function's arguments.
PLANNERS: dict[Any, Callable[..., dict[str, Any]]] = {}
# For each operator that is not simply run, what takes its Call to the function's result.
_FINISHERS: dict[str, Callable[[Call], Any]] = {}


def outside_graph(function: Callable[..., _Result]) -> Callable[..., _Result]:
    if not is_compiling():
        return function
    from lanefold._core.torch_compiler import untraced

    return partial(untraced, function)


def _flags(caller: str, needs: Any, count: int) -> tuple[bool, ...]:
    message = f"{caller}: needs must be {'two' if count == 2 else 'three'} flags, got "
    try:
        flags = tuple(needs)
    except TypeError:
        raise TypeError(message + repr(needs)) from None
    for flag in flags:
        if flag is not None and (getattr(flag, "ndim", 0) != 0 or flag not in (False, True)):
            raise TypeError(message + repr(needs))
    if len(flags) != count:
        raise ValueError(message + repr(needs))
    return tuple(map(bool, flags))


def _both(caller: str, name: str, pair: Any) -> tuple[Any, ...]:
    if pair is None:
        return None, None
    if not isinstance(pair, (tuple, list)) or len(pair) != 2:
        raise TypeError(f"{caller}: {name} must be a pair, with one array for x1 and one for x2")
    return tuple(pair)


def several(value: Any) -> Any:
    """The value if it is a list or has axes, and else None."""
    return value if isinstance(value, (tuple, list)) or getattr(value, "ndim", 0) != 0 else None


def tables_of(caller: str, lengths: Any, offsets: Any) -> tuple[Any, ...]:
    return *_both(caller, "lengths", lengths), *_both(caller, "offsets", offsets)


def method_number(caller: str, method: Any) -> int:
    methods = methods_of(caller)
    if not isinstance(method, str) or method not in methods:
        raise ValueError(
            f"{caller}: method must be {', '.join(methods[:-1])} or {methods[-1]}, got {method!r}"
        )
    return methods.index(method)


def _among(name: str, only_plans: bool, x1: Any, x2: Any, allowed: Any, **others: Any) -> Any:
    """A filter is part of the operand `x2`."""
    function = PLANNERS[_dispatch.FUNCTIONS[name]] if only_plans else _dispatch.FUNCTIONS[name]
    if has_proxy(x1, x2, allowed):
        return _dispatch.add_to_graph(function, x1, x2, allowed=allowed, **others)
    return function(x1, filtered(name, x1, x2, allowed), **others)


def _tuple_source(caller: str, fields: list[Any], parameters: Collection[str]) -> str:
    """`needs` holds all the flags, `lengths` both sides' lengths, and `r` may be the radii."""
    names = [x.name for x in fields]

    def source(name: str) -> str:
        if name in ("r", "radii"):
            return "several(r)" if name == "radii" else "r if several(r) is None else inf"
        if name in parameters:
            return f"method_number({caller!r}, method)" if name == "method" else name
        if name.startswith(NEEDS):
            return f"*_flags({caller!r}, needs, {sum(x.startswith(NEEDS) for x in names)})"
        return f"*_both({caller!r}, {name[:-1]!r}, {name[:-1]})"

    return f"({''.join(f'{x}, ' for x in dict.fromkeys(map(source, names)))})"


def _compiled(name: str, signature: inspect.Signature, result: str) -> Any:
    """Written as source, since binding arguments at each call would outlast a small kernel."""
    parameters = signature.parameters.values()
    bare = inspect.Signature([_P(p.name, p.kind) for p in parameters])
    made: dict[str, Any] = {}
    exec(f"def {name}{bare}: return {result}", globals(), made)
    function, optional = made[name], [p for p in parameters if p.default is not p.empty]
    function.__defaults__ = tuple(p.default for p in optional if p.kind is not p.KEYWORD_ONLY)
    function.__kwdefaults__ = {p.name: p.default for p in optional if p.kind is p.KEYWORD_ONLY}
    function.__module__ = "lanefold"
    return function


def _function(name: str, op: Schema, signature: inspect.Signature, in_graph: bool = True) -> Any:
    given = signature.parameters
    arguments = [_tuple_source(name, fields, given) for fields in (op.inputs, op.attributes)]
    arguments += [x if x in given else "None" for x in ("out", "progress")]
    call = f"Call(SCHEMAS[{op.name!r}], {', '.join(arguments)}, {name!r})"
    result = f"_dispatch.run_operator({op.name!r}, {', '.join(arguments)})"
    result = f"{result}[0]" if len(op.outputs) == 1 else f"tuple({result})"
    if op.name in _FINISHERS:
        result = f"{'' if in_graph else 'outside_graph'}(_FINISHERS[{op.name!r}])({call})"
    plan = f"_dispatch.plan({call})"
    if "allowed" in given:
        keywords = ", ".join(f"{x}={x}" for x in given)
        result += f" if allowed is None else outside_graph(_among)({name!r}, False, {keywords})"
        plan += f" if allowed is None else _among({name!r}, True, {keywords})"
    function = _compiled(name, signature, result)
    function = _dispatch.FUNCTIONS[name] = function if in_graph else _dispatch.one_node(function)
    PLANNERS[function] = _compiled(name, signature, plan)
    return function


def declared(declaration: _Function, op: str | None = None, in_graph: bool = True) -> _Function:
    """The function of the operator `op`, or else of the one that has the declaration's name."""
    name = declaration.__name__
    function = _function(name, SCHEMAS[op or name], inspect.signature(declaration), in_graph)
    return cast(_Function, update_wrapper(function, declaration, ("__doc__", "__annotations__")))


def declared_for(
    op: str, finish: Callable[[Call], Any], in_graph: bool = True
) -> Callable[[_Function], _Function]:
    """As `declared`, for a function that hands its call of `op` to `finish`."""
    _FINISHERS[op] = finish
    return lambda declaration: declared(declaration, op, in_graph)


def undeclared(public: Collection[str]) -> dict[str, Callable[..., Any]]:
    """The functions of the operators that have neither a declaration nor a name in `public`."""
    functions = {}
    for name in sorted(SCHEMAS.keys() - {*public, *_FINISHERS}):
        op = SCHEMAS[name]
        keywords = {a.name: a.default for a in op.attributes}
        keywords |= {"out": None} if len(op.outputs) == 1 else {}
        parameters = [_P(x.name, _P.POSITIONAL_OR_KEYWORD) for x in op.inputs]
        parameters += [_P(key, _P.KEYWORD_ONLY, default=x) for key, x in keywords.items()]
        functions[name] = _function(name, op, inspect.Signature(parameters))
    return functions
