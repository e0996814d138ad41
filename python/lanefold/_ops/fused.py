"""Distances that are reduced as they are computed, so that their matrix never exists."""

# mypy: disable-error-code="empty-body"
from typing import Any

from lanefold._core.progress import Progress
from lanefold._formulas.metric_argument import MetricArgument
from lanefold._ops.declare import declared
from lanefold._ops.typing import Pair, SumMethod, of_gradient, of_gradients, of_one, of_pairs


@of_one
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


@of_gradient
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


@of_pairs
@declared
def softmin(
    x1: Any,
    x2: Any,
    p: float | MetricArgument = 2.0,
    *,
    root: bool = True,
    metric: MetricArgument = None,
    temperature: Any = 1.0,
    bias: Any = None,
    exclude_self: bool = False,
    lengths: Pair = None,
    offsets: Pair = None,
    method: SumMethod = "auto",
    progress: Progress = None,
) -> Any:
    """`-t * log(sum_j exp((bias[j] - dist[i, j]) / t))`, which is stable at any temperature `t`.

    Args:
        x1: Shape `[..., P, M]`.
        x2: Shape `[..., R, M]`. The leading dimensions broadcast with those of `x1`.
        p, root, metric: As in `cdist`.
        temperature: Finite and above 0. A tensor gets its gradient.
        bias: Shape `[..., R]`. `-inf` masks a point.
        exclude_self: Whether row `i` skips row `i`. It needs `P == R`.
        lengths, offsets: Clouds of different sizes, as in `knn`.
        method: `"brute"` visits every pair. `"tree"` leaves out those that cannot matter, for `p`
            of 1 or 2 on up to 96 features. `"auto"` takes the quicker.
        progress: True shows a tqdm bar. A callable gets the pairs done and their total.

    Returns:
        Shape `[..., P]`. A row with no point, or with all of them masked, gives `inf`.
    """


@of_gradients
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
    exclude_self: bool = False,
    lengths: Pair = None,
    offsets: Pair = None,
    method: SumMethod = "auto",
    needs: tuple[bool, bool, bool] = (True, True, True),
    progress: Progress = None,
) -> tuple[Any, Any, Any]:
    """The gradients of `(grad * softmin(x1, x2, ...)).sum()`. The distances are computed again.

    Returns:
        `(grad_x1, grad_x2, grad_bias)`, shaped like their inputs, with None for one that is not
        needed or not given.
    """
