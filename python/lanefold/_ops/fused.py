"""Distances that are reduced as they are computed, so that their matrix never exists."""

# mypy: disable-error-code="empty-body"
from typing import Any

from lanefold._formulas.metric_argument import MetricArgument
from lanefold._ops import declared
from lanefold._progress import Progress


@declared
def pdist(
    x: Any,
    p: float | MetricArgument = 2.0,
    *,
    root: bool = True,
    metric: MetricArgument = None,
    out: Any = None,
) -> Any:
    """The distances between the rows of `x`, each pair once, with the bits that `cdist` gives.

    Args:
        x: Shape `[..., N, M]`.
        p, root, metric: As in `cdist`.
        out: Where to write the result. It may overlap `x`.

    Returns:
        Shape `[..., N * (N - 1) / 2]`: the pairs `i < j`, ordered by `i` and then by `j`.
    """


@declared
def pdist_backward(
    grad: Any,
    x: Any,
    p: float | MetricArgument = 2.0,
    *,
    root: bool = True,
    metric: MetricArgument = None,
) -> Any:
    """The gradient of `(grad * pdist(x, p, root=root)).sum()`, shaped like `x`."""


@declared
def knn(
    x1: Any,
    x2: Any,
    k: int,
    p: float | MetricArgument = 2.0,
    *,
    root: bool = True,
    metric: MetricArgument = None,
    exclude_self: bool = False,
    progress: Progress = None,
) -> tuple[Any, Any]:
    """The `k` nearest rows of `x2` for each row of `x1`: a stable sort of `cdist`, cut at `k`.

    Args:
        x1: Shape `[..., P, M]`.
        x2: Shape `[..., R, M]`. The leading dimensions broadcast with those of `x1`.
        k: From 0 to `R`.
        p, root, metric: As in `cdist`.
        exclude_self: Whether row `i` skips row `i`. It needs `P == R` and `k < R`.
        progress: True shows a tqdm bar. A callable gets the pairs done and their total.

    Returns:
        `(dist, index)`, each `[..., P, k]`, nearest first. Ties go to the lower index, and NaN
        goes last. The indices are int64.
    """


@declared
def knn_backward(
    grad: Any,
    x1: Any,
    x2: Any,
    index: Any,
    p: float | MetricArgument = 2.0,
    *,
    root: bool = True,
    metric: MetricArgument = None,
    needs: tuple[bool, bool] = (True, True),
) -> tuple[Any, Any]:
    """The gradients of `(grad * dist).sum()`, where `dist, index = knn(x1, x2, ...)`.

    An index outside `x2` puts NaN in that row of `grad_x1`, and adds nothing to `grad_x2`.

    Returns:
        `(grad_x1, grad_x2)`, shaped like `x1` and `x2`, with None for one that is not needed.
    """


@declared
def softmin(
    x1: Any,
    x2: Any,
    p: float | MetricArgument = 2.0,
    *,
    root: bool = True,
    metric: MetricArgument = None,
    temperature: float = 1.0,
    bias: Any = None,
    progress: Progress = None,
) -> Any:
    """`-t * log(sum_j exp((bias[j] - dist[i, j]) / t))`, which is stable at any temperature `t`.

    Args:
        x1: Shape `[..., P, M]`.
        x2: Shape `[..., R, M]`. The leading dimensions broadcast with those of `x1`.
        p, root, metric: As in `cdist`.
        temperature: Finite and above 0.
        bias: Shape `[..., R]`. `-inf` masks a point.
        progress: True shows a tqdm bar. A callable gets the pairs done and their total.

    Returns:
        Shape `[..., P]`. A row with no point, or with all of them masked, gives `inf`.
    """


@declared
def softmin_backward(
    grad: Any,
    x1: Any,
    x2: Any,
    p: float | MetricArgument = 2.0,
    *,
    root: bool = True,
    metric: MetricArgument = None,
    temperature: float = 1.0,
    bias: Any = None,
    needs: tuple[bool, bool, bool] = (True, True, True),
    progress: Progress = None,
) -> tuple[Any, Any, Any]:
    """The gradients of `(grad * softmin(x1, x2, ...)).sum()`. The distances are computed again.

    Returns:
        `(grad_x1, grad_x2, grad_bias)`, shaped like their inputs, with None for one that is not
        needed or not given.
    """
