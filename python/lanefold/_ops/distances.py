"""Pairwise distances and their gradients."""

# mypy: disable-error-code="empty-body"
from typing import Any

from lanefold._formulas.metric_argument import MetricArgument
from lanefold._ops.declare import declared
from lanefold._ops.typing import of_gradients, of_pairs


@of_pairs
@declared
def cdist(
    x1: Any,
    x2: Any,
    p: float | MetricArgument = 2.0,
    *,
    root: bool = True,
    metric: MetricArgument = None,
    out: Any = None,
) -> Any:
    """The distance between each row of `x1` and each row of `x2`.

    Distances come from true differences and never overflow or underflow on the way. Each depends
    on its two rows alone, so `cdist(x, x)` is symmetric with a zero diagonal.

    Args:
        x1: Shape `[..., P, M]`. float16, bfloat16, float32 or float64; integers become float64.
        x2: Shape `[..., R, M]`. The leading dimensions broadcast with those of `x1`.
        p: From 0, which counts unequal coordinates, to `inf`, which takes the largest difference.
        root: False leaves the root out, which at `p=2` gives squared distances.
        metric: In place of `p` and `root`: a name such as `"cosine"`, an object from
            `lanefold.metrics`, or a formula of two rows. It may also stand where `p` does.
        out: Where to write the result. It may overlap the inputs.

    Returns:
        Shape `[..., P, R]`, in the inputs' dtype and kind of array.

    Raises:
        ValueError: For a bad shape, `p`, `metric` or `out`.
        TypeError: For a bad dtype or device.
        MemoryError: If the result cannot be allocated.
    """


@of_gradients
@declared
def cdist_backward(
    grad: Any,
    x1: Any,
    x2: Any,
    p: float | MetricArgument = 2.0,
    *,
    dist: Any = None,
    root: bool = True,
    metric: MetricArgument = None,
    needs: tuple[bool, bool] = (True, True),
) -> tuple[Any, Any]:
    """The gradients of `(grad * cdist(x1, x2, p, root=root)).sum()`.

    A coordinate whose difference is zero adds exactly zero, for every `p`.

    Args:
        grad: Shaped like the distances, `[..., P, R]`.
        x1, x2, p, root, metric: As in `cdist`. A `p` of -1 also means `inf`.
        dist: What `cdist` returned for the same arguments, which saves computing it again.
        needs: Which of the two gradients to return.

    Returns:
        `(grad_x1, grad_x2)`, shaped like `x1` and `x2`, with None for one that is not needed.

    Raises:
        ValueError: For a bad shape or `p`.
        TypeError: For a bad dtype or device.
        MemoryError: If the results or the workspace cannot be allocated.
    """
