"""Each operator's C++ schema as plain values, which `torch.compile` can read too."""

from dataclasses import dataclass
from typing import Any

from lanefold import _native


@dataclass(frozen=True)
class Operand:
    name: str
    core: str
    optional: bool = False
    converts: bool = False
    dtype: str | None = None
    on_host: bool = False


@dataclass(frozen=True)
class Attribute:
    name: str
    kind: str
    default: Any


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


def read_schema(op: _native.Operator) -> Schema:
    name, inputs, outputs, attributes, dtypes, reduces, shards, autocast = op.schema()
    ins, outs = ([Operand(*fields) for fields in operands] for operands in (inputs, outputs))
    return Schema(
        name, ins, outs, [Attribute(*a) for a in attributes], dtypes, reduces, shards, autocast, op
    )


SCHEMAS = {schema.name: schema for schema in map(read_schema, _native.operators(True))}
WITH_METRIC = frozenset(
    n for n, op in SCHEMAS.items() if "metric" in [a.kind for a in op.attributes]
)
# A backward operator is here too, with one more output: the gradient of its metric's parameters.
PRIVATE_SCHEMAS = {schema.name: schema for schema in map(read_schema, _native.operators(False))}


def backward_name(name: str) -> str:
    return "knn_backward" if name == "nearest" else f"{name}_backward"
