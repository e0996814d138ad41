"""Merges log-sum-exps that were computed over parts of the columns."""

from typing import Any

from lanefold._core.call import Call
from lanefold._core.schema import NO_TABLES, SCHEMAS


def soft_merge(parts: Any, temperature: float) -> Call:
    """The call that takes the soft minima `[..., parts]` to the soft minimum of all, `[..., 1]`.

    It is `softmin` itself, on points with no features, whose biases are the parts. So the merge has
    that operator's range, special values and derivatives.
    """
    points = parts[..., None][..., :0]
    inputs = points[..., :1, :], points, -parts, *NO_TABLES
    return Call(SCHEMAS["softmin"], inputs, (2.0, True, temperature, False, 0, None))
