"""What a formula may call, under NumPy's and PyTorch's names. Each takes the recorder first."""

from collections.abc import Callable
from math import inf
from numbers import Real
from typing import Any

from lanefold._core.arrays.kinds import is_compiling
from lanefold._formulas import rows
from lanefold._formulas.recorder import Node, Recorder, unsupported

Function = Callable[..., Node]

# As in NumPy, a power with one of these exponents takes a cheaper, exact path.
_PLAIN_EXPONENTS = (0, 1, 2, 3, 4, 0.5, -1)


def _unary(name: str) -> Function:
    return lambda r, x: r.apply(name, [r.number(x)])


def _binary(name: str, is_condition: bool = False) -> Function:
    return lambda r, a, b: r.apply(name, [r.number(a), r.number(b)], is_condition)


def _logical(name: str) -> Function:
    return lambda r, *given: r.apply(name, [r.condition(x) for x in given], True)


def _bitwise(name: str, symbol: str) -> Function:
    def function(r: Recorder, *given: Any) -> Node:
        nodes = [r.node(x) for x in given]
        if not all(node.is_condition for node in nodes):
            raise unsupported(f"{symbol} on numbers", "compare first, as in (x > 0) & (y > 0)")
        return r.apply(name, nodes, True)

    return function


def _arithmetic(name: str, on_conditions: str) -> Function:
    """Two conditions give a condition, as they do in NumPy."""

    def function(r: Recorder, a: Any, b: Any) -> Node:
        a, b = r.node(a), r.node(b)
        if a.is_condition and b.is_condition:
            return r.apply(on_conditions, [a, b], True)
        return r.apply(name, [r.number(a), r.number(b)])

    return function


def _keeping_conditions(of_numbers: Function) -> Function:
    """For a function that in NumPy leaves bools as they are."""
    return lambda r, x: r.copy(r.node(x)) if r.node(x).is_condition else of_numbers(r, x)


_abs, _negative, _floor, _sqrt = _unary("abs"), _unary("negative"), _unary("floor"), _unary("sqrt")
_equal, _less, _less_equal = _binary("==", True), _binary("<", True), _binary("<=", True)
_EXTREMES = {"minimum": _arithmetic("minimum", "&"), "maximum": _arithmetic("maximum", "|")}
_not, _or, _divide = _logical("not"), _logical("|"), _binary("/")


def _power(r: Recorder, base: Any, exponent: Any) -> Node:
    if isinstance(exponent, (int, float)) and exponent in _PLAIN_EXPONENTS:
        exponent = r.constant(exponent)
    return r.apply("**", [r.number(base), r.number(exponent)])


def _where(r: Recorder, condition: Any, a: Any, b: Any) -> Node:
    chosen = r.apply("where", [r.condition(condition), r.number(a), r.number(b)])
    return r.condition(chosen) if r.node(a).is_condition and r.node(b).is_condition else chosen


def _isnan(r: Recorder, x: Any) -> Node:
    return _not(r, _equal(r, x, x))


def _clip(r: Recorder, x: Any, min: Any = None, max: Any = None) -> Node:
    """At a bound the derivative goes to `x`, as in PyTorch."""
    if min is not None:
        x = _where(r, _or(r, _less_equal(r, min, x), _isnan(r, x)), x, min)
    if max is not None:
        x = _where(r, _or(r, _less_equal(r, x, max), _isnan(r, x)), x, max)
    return r.copy(r.node(x))


def _round(r: Recorder, x: Any, decimals: int = 0) -> Node:
    if decimals != 0:
        raise unsupported("round with decimals", "write round(x * 100) / 100")
    return r.apply("rint", [r.number(x)])


def _row(r: Recorder, name: str, x: Any, axis: Any, keepdims: Any) -> Node:
    rows.check_axis(r, name, axis, keepdims)
    return r.number(x)


def _reduced(r: Recorder, name: str, *terms: Node) -> Node:
    if terms[0].length is None:
        return terms[0]
    return r.line(" ".join([name, *[str(row.index) for row in terms]]))


def _reduction(name: str) -> Function:
    def function(r: Recorder, x: Any, axis: Any = None, keepdims: bool = False) -> Node:
        row = _row(r, name, x, axis, keepdims)
        if name in ("min", "max") and r.node(x).is_condition:
            return r.condition(_reduced(r, name, row))
        if name != "mean":
            return _reduced(r, name, row)
        return _divide(
            r, _reduced(r, "sum", row), r.constant(1 if row.length is None else row.length)
        )

    return function


def _extreme(name: str) -> Function:
    """PyTorch's `max` also takes two arrays."""
    of_row, of_two = _reduction(name), _EXTREMES[name + "imum"]

    def function(r: Recorder, x: Any, axis: Any = None, keepdims: bool = False) -> Node:
        is_array = isinstance(axis, Node) or hasattr(axis, "detach")
        return of_two(r, x, axis) if is_array else of_row(r, x, axis, keepdims)

    return function


def _dot(r: Recorder, a: Any, b: Any) -> Node:
    rows.check_axis(r, "dot", None)
    if len(r.shape_of(b)) == 2:
        return rows.matrix_product(r, a, b, True)
    if len(r.shape_of(a)) == 2:
        return rows.matrix_product(r, b, a, False)
    factors = [r.number(a), r.number(b)]
    product, (first, second) = r.apply("*", factors), [row.length for row in factors]
    if first is not None and second is not None:
        if first != second:
            raise ValueError(f"dot needs rows of the same shape, got ({first},) and ({second},)")
        product = _reduced(r, "dot", *factors)
    return r.condition(product) if r.node(a).is_condition and r.node(b).is_condition else product


def _norm(r: Recorder, x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Node:
    row = _row(r, "norm", x, axis, keepdims)
    if ord is not None and not isinstance(ord, (int, float, Real)):
        raise unsupported("norm with this ord", "give a plain number, or write the powers out")
    if ord is None or ord == 2:
        return _sqrt(r, _dot(r, row, row))
    if ord in (inf, -inf):
        return _reduced(r, "max" if ord == inf else "min", _abs(r, row))
    if ord == 0:
        return _reduced(r, "sum", r.number(r.condition(row)))
    p = float(ord)
    return _power(r, _reduced(r, "sum", _power(r, _abs(r, row), p)), 1 / p)


_SAME_NAME = "sign exp exp2 expm1 log log2 log10 log1p cbrt sinh cosh tanh sin cos tan rint"
_BY_NAMES: dict[str, Function] = {
    **{name: _unary(name) for name in _SAME_NAME.split()},
    **_EXTREMES,
    "hypot": _binary("hypot"),
    "logaddexp": _binary("logaddexp"),
    "add": _arithmetic("+", "|"),
    "subtract sub": _binary("-"),
    "multiply mul": _arithmetic("*", "&"),
    "divide div true_divide truediv": _divide,
    "remainder mod": _binary("%"),
    "power pow": _power,
    "negative neg": _negative,
    "positive pos": lambda r, x: r.copy(r.node(x)),
    "abs absolute": _keeping_conditions(_abs),
    "fabs": _abs,
    "sqrt": _sqrt,
    "square": lambda r, x: _power(r, x, 2),
    "erf special_erf": _unary("erf"),
    "erfc special_erfc": _unary("erfc"),
    "arcsinh asinh": _unary("arcsinh"),
    "arccosh acosh": _unary("arccosh"),
    "arctanh atanh": _unary("arctanh"),
    "arcsin asin": _unary("arcsin"),
    "arccos acos": _unary("arccos"),
    "arctan atan": lambda r, x: r.apply("arctan2", [r.number(x), r.constant(1)]),
    "arctan2 atan2": _binary("arctan2"),
    "floor": _keeping_conditions(_floor),
    "ceil": _keeping_conditions(lambda r, x: _negative(r, _floor(r, _negative(r, x)))),
    "round around": _round,
    "clip clamp": _clip,
    "where": _where,
    "equal eq": _equal,
    "not_equal ne": lambda r, a, b: _not(r, _equal(r, a, b)),
    "less lt": _less,
    "less_equal le": _less_equal,
    "greater gt": lambda r, a, b: _less(r, b, a),
    "greater_equal ge": lambda r, a, b: _less_equal(r, b, a),
    "bitwise_and and": _bitwise("&", "&"),
    "bitwise_or or": _bitwise("|", "|"),
    "bitwise_xor xor": _bitwise("^", "^"),
    "bitwise_not invert": _bitwise("not", "~"),
    "logical_and": _logical("&"),
    "logical_or": _or,
    "logical_xor": _logical("^"),
    "logical_not": _not,
    "isnan": _isnan,
    "isinf": lambda r, x: _equal(r, _abs(r, x), r.constant(inf)),
    "isfinite": lambda r, x: _less(r, _abs(r, x), r.constant(inf)),
}
_OF_ROWS: dict[str, Function] = {
    "sum": _reduction("sum"),
    "prod": rows.prod,
    "mean": _reduction("mean"),
    "max amax": _extreme("max"),
    "min amin": _extreme("min"),
    "dot matmul mv matvec vecmat": _dot,
    "norm linalg_norm vector_norm linalg_vector_norm": _norm,
    "cross linalg_cross": rows.cross,
    "stack": rows.stack,
    "hstack": rows.hstack,
    "concatenate concat cat": rows.concatenate,
}
FUNCTIONS = {
    name: function for names, function in (_BY_NAMES | _OF_ROWS).items() for name in names.split()
}
# The functions that may be applied to known numbers, each with its name in NumPy.
_OF_NUMBERS = {
    name: names.split()[0].replace("fabs", "abs") for names in _BY_NAMES for name in names.split()
}

_KEYWORDS = {"dim": "axis", "keepdim": "keepdims", "a_min": "min", "a_max": "max", "p": "ord"}
_INSTEAD = {
    "floor_divide": "write floor(a / b)",
    "floordiv": "write floor(a / b)",
    "sigmoid": "write 1 / (1 + exp(-x))",
    "expit": "write 1 / (1 + exp(-x))",
    "relu": "write maximum(x, 0)",
    "shape": "it sees single elements, so pass a size as a keyword",
    "ndim": "it sees single elements",
    "torch.equal": "write sum(a != b) == 0",
    "any": "write sum(condition) > 0",
    "all": "write sum(~condition) == 0",
}
_OFFERED = (
    "write it with + - * / ** %, comparisons, where, clip, minimum, maximum, abs, sign, floor, "
    "ceil, round, sqrt, cbrt, hypot, exp, expm1, log, log1p, logaddexp, erf, erfc, sin, cos, tan, "
    "sinh, cosh, tanh and their inverses, and on rows with sum, prod, mean, max, min, dot, cross, "
    "linalg.norm, stack and concatenate"
)


def unknown(name: str) -> TypeError:
    return unsupported(name, _INSTEAD.get(name, _OFFERED))


def _in_order(name: str, args: tuple[Any, ...], given: dict[str, Any]) -> tuple[Any, ...]:
    """The operands of a function of known numbers, or none if the formula must look at them."""
    if _OF_NUMBERS[name] == "clip" and given.keys() <= {"min", "max"}:
        return (*args, *[given.get("min"), given.get("max")][len(args) - 1 :])
    return () if given or (_OF_NUMBERS[name] == "round" and len(args) > 1) else args


def _has_no_axes(value: Any) -> bool:
    if isinstance(value, Node):
        return value.has_no_axes
    return getattr(value, "ndim", int(isinstance(value, (list, tuple)))) == 0


def call(r: Recorder, name: str, args: tuple[Any, ...], keywords: dict[str, Any]) -> Node:
    if name not in FUNCTIONS:
        raise unknown(name)
    function = FUNCTIONS[name]
    given = {_KEYWORDS.get(key, key): x for key, x in keywords.items() if x is not None}
    if given.get("ord") == "fro":  # PyTorch's default.
        del given["ord"]
    operands = [*args, *given.values()]
    try:
        if (
            name in _OF_NUMBERS
            and r.are_known(operands)
            and (found := _in_order(name, args, given))
        ):
            return r.step(_OF_NUMBERS[name], found)
        result = function(r, *args, **given)
        if not r.is_metric and not is_compiling():
            result.is_scalar = result.has_no_axes = name != "where" and all(
                map(_has_no_axes, operands)
            )
        return result
    except TypeError as error:
        if isinstance(error, AttributeError):
            raise
        what = f"{name} with {', '.join(given) or f'{len(args)} arguments'}"
        raise unsupported(what, "pass just its operands, in order") from error
