"""Each operator's C++ schema as plain values, which `torch.compile` can read too."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from lanefold import _native

# A backward operator has one flag with this prefix for each gradient that it can leave out.
NEEDS = "needs_"
# The most arrays that an elementwise formula reads and writes, and that one over pairs reads.
MOST_ARRAYS = 12
MOST_PAIR_ARRAYS = 10
# In the order of the attribute `kernel` of kernel_matmul.
KERNELS = ("gaussian", "exponential", "matern32", "matern52")
# In the order of the attribute `method`.
SEARCH_METHODS = ("auto", "brute", "tree", "screen")
SUM_METHODS = ("auto", "brute", "tree", "grid")
SUMS = ("kernel_matmul", "pair_reduce", "softmin", "softmin_backward")
# These run on the host alone, and no graph holds them.
OUTSIDE_GRAPHS = ("pairs", "spanning_tree", "dbscan", "kmeans")
# The last inputs of an operator that takes clouds.
TABLES = ("lengths1", "lengths2", "offsets1", "offsets2")
NO_TABLES = (None,) * len(TABLES)


@dataclass(frozen=True)
class Operand:
    name: str
    core: str
    optional: bool = False
    converts: bool = False
    dtype: str | None = None
    takes_sparse: bool = False
    on_host: bool = False


@dataclass(frozen=True)
class Attribute:
    name: str
    kind: str
    default: Any = None


@dataclass(frozen=True)
class Schema:
    """The fields are those of `lanefold::Schema`. `dtypes` gives the outputs' for each call's."""

    name: str
    inputs: list[Operand]
    outputs: list[Operand]
    attributes: list[Attribute]
    dtypes: dict[str, list[str]]
    reduces: str
    shards: str
    autocast: str
    native: _native.Operator
    # How C++ finds the operator again: "public", "private" or the kind of formula, and then a
    # formula's text and reducer.
    source: tuple[str, str, str]


def _read(op: _native.Operator, form: str, text: str = "", reducer: str = "") -> Schema:
    name, inputs, outputs, attributes, dtypes, reduces, shards, autocast = op.schema()
    ins, outs = ([Operand(*fields) for fields in operands] for operands in (inputs, outputs))
    known = [Attribute(*fields) for fields in attributes]
    source = form, text, reducer
    return Schema(name, ins, outs, known, dtypes, reduces, shards, autocast, op, source)


SCHEMAS = {op.name: op for op in (_read(x, "public") for x in _native.operators(True))}
# Each backward operator has a private form, which also gives the gradient of a metric's parameters.
PRIVATE_SCHEMAS = {op.name: op for op in (_read(x, "private") for x in _native.operators(False))}
WITH_METRIC = frozenset(
    name for name, op in SCHEMAS.items() if "metric" in [a.kind for a in op.attributes]
)
FLOATS = SCHEMAS["cdist"].dtypes
TABLE_OPERANDS = [x for x in SCHEMAS["nearest"].inputs if x.name in TABLES]
PAIR_ATTRIBUTES = [
    Attribute("exclude_self", "bool", False),
    Attribute("method", "integer", 0),
    Attribute("insists", "bool", False),
]


def methods_of(name: str) -> tuple[str, ...]:
    return SUM_METHODS if name in SUMS else SEARCH_METHODS


def backward_name(name: str) -> str:
    return name.replace("nearest", "knn") + "_backward"


@lru_cache(maxsize=512)
def formula_schema(name: str, text: str, reducer: str) -> Schema:
    """Makes the native operator of a formula. Its last attributes are the formula's numbers."""
    if name == "pair_reduce":
        return _read(_native.pair_operator(name, text, reducer), "pairs", text, reducer)
    return _read(_native.formula_operator(name, text, reducer), "formula", text, reducer)


def _outline(name: str, model: str, inputs: list[Operand], **changes: Any) -> Schema:
    return replace(SCHEMAS[model], name=name, inputs=inputs, dtypes=FLOATS, native=None, **changes)  # type: ignore[arg-type]


def side_names(side: str, count: int) -> list[str]:
    return [side] if count == 1 else [f"{side}[{i}]" for i in range(count)]


def _side(side: str, count: int, core: str) -> list[Operand]:
    return [Operand(name, core, converts=True) for name in side_names(side, count)]


# What the call of a formula takes, for each number of arrays. These outlines have no native
# operator, because `torch.compile` cannot trace the making of one.
TERM_OUTLINES = {
    (name, count): _outline(name, model, [Operand(f"x{i}", "") for i in range(count)])
    for name, model in (("elementwise", "hypot"), ("reduction", "sum"))
    for count in range(1, MOST_ARRAYS)
}
PAIR_OUTLINES = {
    (rows, columns): _outline(
        "pair_reduce",
        "kernel_matmul",
        _side("rows", rows, "PL") + _side("columns", columns, "RL") + TABLE_OPERANDS,
        attributes=PAIR_ATTRIBUTES,
    )
    for rows in range(1, MOST_PAIR_ARRAYS)
    for columns in range(1, MOST_PAIR_ARRAYS - rows + 1)
}
