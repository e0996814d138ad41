"""The functions that build a row, or take one apart. Each takes the recorder first."""

from typing import Any

from lanefold._formulas.recorder import Node, Recorder, unsupported

# Each value of a product, and each row or column of a matrix, is planned apart.
MOST_FACTORS = 1024
LONGEST_SIDE = 128


def check_axis(r: Recorder, name: str, axis: Any, keepdims: Any = False) -> None:
    if not r.is_metric:
        raise unsupported(f"{name} of single elements", "make it with lanefold.reduction")
    if isinstance(axis, Node) or axis not in (None, 0, -1, (0,), (-1,)) or keepdims:
        raise unsupported(f"{name} with axis={axis} or keepdims", "a row has just one axis")


def _check_building(r: Recorder, name: str, axis: Any) -> None:
    if not r.is_metric:
        raise unsupported(f"{name} of single elements", "return a tuple for several results")
    check_axis(r, name, axis)


def _values(r: Recorder, row: Node) -> list[Node]:
    return [r.line(f"at {row.index} {i}") for i in range(row.length or 0)]


def _joined(r: Recorder, nodes: list[Node]) -> Node:
    if not nodes:
        raise ValueError("a formula needs at least one value to stack or concatenate")
    is_condition = all(node.is_condition for node in nodes)
    words = [str((node if is_condition else r.number(node)).index) for node in nodes]
    length = sum([1 if node.length is None else node.length for node in nodes])
    return r.line(" ".join(["concatenate", str(len(words)), *words]), length, is_condition)


def _operand(r: Recorder, x: Any) -> Node:
    """A list that holds values of the formula is a row too."""
    is_list = isinstance(x, (list, tuple)) and any(isinstance(one, Node) for one in x)
    return stack(r, x) if is_list else r.node(x)


def stack(r: Recorder, arrays: Any, axis: Any = 0) -> Node:
    _check_building(r, "stack", axis)
    nodes = [r.node(x) for x in arrays]
    if any(node.length is not None for node in nodes):
        raise unsupported("stack of rows, which is a matrix", "write concatenate for one long row")
    return _joined(r, nodes)


def concatenate(r: Recorder, arrays: Any, axis: Any = 0) -> Node:
    _check_building(r, "concatenate", axis)
    nodes = [_operand(r, x) for x in arrays]
    if any(node.length is None for node in nodes):
        raise unsupported("concatenate of single numbers", "write stack, or hstack beside rows")
    return _joined(r, nodes)


def hstack(r: Recorder, arrays: Any) -> Node:
    _check_building(r, "hstack", None)
    return _joined(r, [_operand(r, x) for x in arrays])


def cross(r: Recorder, a: Any, b: Any, *, axis: Any = None) -> Node:
    _check_building(r, "cross", axis)
    first, second = [r.number(_operand(r, x)) for x in (a, b)]
    if first.length != 3 or second.length != 3:
        raise unsupported(
            "cross of anything but two rows of 3", "in the plane write a[0] * b[1] - a[1] * b[0]"
        )
    x, y = _values(r, first), _values(r, second)
    return _joined(
        r,
        [
            r.apply("-", [r.apply("*", [x[i], y[j]]), r.apply("*", [x[j], y[i]])])
            for i, j in ((1, 2), (2, 0), (0, 1))
        ],
    )


def prod(r: Recorder, x: Any, axis: Any = None, *, keepdims: bool = False) -> Node:
    """As plain products in NumPy's order, its derivatives need no division by a factor of 0."""
    if not r.is_metric:
        raise unsupported("prod of single elements", "take lanefold.reduction of their logarithms")
    check_axis(r, "prod", axis, keepdims)
    row = r.number(x)
    if row.length is None:
        return row
    if row.length > MOST_FACTORS:
        raise ValueError(
            f"prod takes a row of at most {MOST_FACTORS} values, got {row.length}; for positive "
            "ones write exp(sum(log(x)))"
        )
    total = r.constant(1)
    for value in _values(r, row):
        total = r.apply("*", [total, value])
    return total


def matrix_product(r: Recorder, row: Any, matrix: Any, is_row_first: bool) -> Node:
    """`matrix` is captured, and has two axes."""
    given, shape = r.node(row), r.shape_of(matrix)
    depth, length = shape if is_row_first else shape[::-1]
    if given.length is None or 0 in shape:
        raise unsupported(f"this product with a matrix of shape {shape}", "multiply it by a row")
    if given.length != depth:
        shapes = (
            f"({given.length},) and {shape}" if is_row_first else f"{shape} and ({given.length},)"
        )
        raise ValueError(f"dot needs shapes that match, got {shapes}")
    if max(shape) > LONGEST_SIDE:
        raise ValueError(
            f"a formula's matrix has at most {LONGEST_SIDE} rows and columns, got shape {shape}; "
            "multiply the points by it before the call, or use lanefold.metrics.mahalanobis"
        )
    entries = r.captured(matrix, 2)
    word = "vecmat" if is_row_first else "matvec"
    product = r.line(f"{word} {r.number(given).index} {r.number(entries).index} {length}", length)
    return r.condition(product) if given.is_condition and entries.is_condition else product
