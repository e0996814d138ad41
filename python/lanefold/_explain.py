"""The plan of a call, without running it."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from lanefold import _calls
from lanefold._schema import SCHEMAS


@dataclass(frozen=True)
class OutputSpec:
    """The shape and dtype of one result."""

    shape: tuple[int, ...]
    dtype: str

    def __str__(self) -> str:
        return f"{self.dtype} {self.shape}"


@dataclass(frozen=True)
class Launch:
    """One CUDA kernel launch: its blocks, the threads of each, and each one's shared memory."""

    name: str
    grid: int
    block: int
    shared_bytes: int

    def __str__(self) -> str:
        return (
            f"{self.name}: grid={self.grid}, block={self.block}, shared={self.shared_bytes} bytes"
        )


@dataclass(frozen=True)
class Explanation:
    """A plan. The kernel's name and the tiles are for reading, and may change between releases."""

    outputs: tuple[OutputSpec | None, ...]
    kernel: str
    tiles: dict[str, int]
    threads: int
    workspace_bytes: int
    launches: tuple[Launch, ...] = ()

    def __str__(self) -> str:
        rows = {
            "outputs": ", ".join(str(output or "not needed") for output in self.outputs),
            "kernel": self.kernel,
            "tiles": ", ".join(f"{name}={size}" for name, size in self.tiles.items()) or "none",
            "threads": self.threads,
            "workspace": f"{self.workspace_bytes} bytes",
        }
        lines = [*rows.items(), *(("launch", launch) for launch in self.launches)]
        return "\n".join(f"{label:<10} {value}" for label, value in lines)


def explain(op: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Explanation:
    """The plan for `op(*args, **kwargs)`, which raises what that call would but computes nothing.

    Args:
        op: One of lanefold's operators, such as `lanefold.cdist`.
    """
    if not any(op is known for known in _calls.FUNCTIONS.values()):
        raise TypeError(f"explain: op must be one of lanefold's operators, got {op!r}")
    bound = inspect.signature(op).bind(*args, **kwargs)
    bound.apply_defaults()
    inputs, attributes = _calls.in_schema_order(SCHEMAS[op.__name__], bound.arguments)
    plan = _calls.explain(op.__name__, inputs, attributes, bound.arguments.get("out"))
    outputs = tuple(spec and OutputSpec(*spec) for spec in plan.pop("outputs"))
    launches = tuple(Launch(*launch) for launch in plan.pop("launches"))
    return Explanation(outputs=outputs, launches=launches, **plan)
