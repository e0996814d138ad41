"""The plan of a call, without running it."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from lanefold._ops.declare import PLANNERS
from lanefold._ops.formulas import FormulaOperator
from lanefold._ops.index import Index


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
    # "compiled" ahead of time, "generated" machine code, "interpreter" or "nvrtc".
    evaluator: str = "compiled"
    # A Python formula, as it was simplified.
    formula: str | None = None
    # For a search or a sum: its `method`. "or" joins those between which the data will decide, and
    # "and" those of several clouds.
    method: str | None = None

    def __str__(self) -> str:
        rows = {
            "outputs": ", ".join(str(output or "not needed") for output in self.outputs),
            "kernel": self.kernel,
            "tiles": ", ".join(f"{name}={size}" for name, size in self.tiles.items()) or "none",
            "threads": self.threads,
            "workspace": f"{self.workspace_bytes} bytes",
        }
        if self.method is not None:
            rows["method"] = self.method
        if self.formula is not None:
            rows["formula"] = self.formula
        if self.evaluator != "compiled":
            rows["evaluator"] = self.evaluator
        lines = [*rows.items(), *(("launch", launch) for launch in self.launches)]
        return "\n".join(f"{label:<10} {value}" for label, value in lines)


_SEARCHES = "knn", "radius", "count_within"


def _bound(function: Any, args: Any, kwargs: Any) -> inspect.BoundArguments:
    bound = inspect.signature(function).bind(*args, **kwargs)
    bound.apply_defaults()
    return bound


def explain(op: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Explanation:
    """The plan for `op(*args, **kwargs)`, which raises what that call would but computes nothing.

    Args:
        op: One of lanefold's operators, such as `lanefold.cdist` or what `elementwise` made, or a
            search of an `Index`. For `radius` it is the plan of the pass that counts.
    """
    if isinstance(op, FormulaOperator):
        plan = op._plan(*args, **kwargs)
    elif isinstance(index := getattr(op, "__self__", None), Index) and op.__name__ in _SEARCHES:
        bound = _bound(op, args, kwargs)
        plan = index._plan(op.__name__, *bound.args, **bound.kwargs)
    elif any(op is known for known in PLANNERS):
        plan = PLANNERS[op](**_bound(op, args, kwargs).arguments)
    else:
        raise TypeError(f"explain: op must be one of lanefold's operators, got {op!r}")
    outputs = tuple(spec and OutputSpec(*spec) for spec in plan.pop("outputs"))
    launches = tuple(Launch(*launch) for launch in plan.pop("launches"))
    return Explanation(outputs=outputs, launches=launches, **plan)
