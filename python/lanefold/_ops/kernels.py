"""A kernel matrix times values."""

from numbers import Real
from typing import Any, Literal

import numpy as np

from lanefold import _dispatch
from lanefold._core.arrays.convert import with_shape
from lanefold._core.arrays.kinds import has_proxy, is_tensor, needs_xla
from lanefold._core.call import Call
from lanefold._core.progress import Progress
from lanefold._core.schema import KERNELS, SCHEMAS
from lanefold._ops.declare import PLANNERS, method_number, tables_of
from lanefold._ops.typing import Pair, SumMethod, of_pairs

Kernel = Literal["gaussian", "exponential", "matern32", "matern52"]
_NAME = "kernel_matmul"


def _lengthscales(value: Any, points: Any) -> tuple[Any, Any]:
    """The operator's input and attribute. An array goes in the first, a number in the second."""
    if is_tensor(value):
        if value.dim() > 0:
            return value, 1.0
        # As anywhere in PyTorch, a tensor without axes does not widen the call.
        is_narrow = is_tensor(points) and points.is_floating_point()
        return (value.to(points) if is_narrow else value).reshape(1), 1.0
    if needs_xla(value):
        return value.reshape(value.shape or 1), 1.0
    if isinstance(value, Real) or value is None or isinstance(value, str):
        return None, value
    return (None, float(value)) if np.ndim(value) == 0 else (value, 1.0)


def _within_batch(lengthscales: Any, arrays: list[Any]) -> Any:
    """Lengthscales never add axes to the result, so they lose leading axes of length 1."""
    shaped = with_shape(_NAME, "lengthscale", lengthscales, arrays)
    if shaped.ndim <= 1:
        return lengthscales
    named = zip(("x1", "x2", "values"), arrays, strict=True)
    rank = max([2, *[with_shape(_NAME, name, x, arrays).ndim for name, x in named]]) - 1
    added = max(shaped.ndim - rank, 0)
    if any([n != 1 for n in shaped.shape[:added]]):  # noqa: C419
        raise ValueError(
            f"{_NAME}: a lengthscale of shape {tuple(shaped.shape)} would add an axis to the "
            "result; give one number, or one for each feature"
        )
    for _ in range(added):
        lengthscales = (
            lengthscales[0] if isinstance(lengthscales, (list, tuple)) else (shaped := shaped[0])
        )
    return lengthscales


def _call(
    x1: Any,
    x2: Any,
    values: Any,
    kernel: Any,
    lengthscale: Any,
    exclude_self: Any,
    lengths: Any,
    offsets: Any,
    method: Any,
    progress: Any,
) -> tuple[Call, bool]:
    """The call, and whether `values` is one vector."""
    if not isinstance(kernel, str) or kernel not in KERNELS:
        raise ValueError(f"{_NAME}: kernel must be one of {', '.join(KERNELS)}, got {kernel!r}")
    array = with_shape(_NAME, "values", values, [x1, x2])
    if is_vector := array.ndim == 1:
        # A list stays one, to be converted straight to the call's dtype.
        is_list = isinstance(values, (list, tuple)) and len(values) > 0
        values = [[x] for x in values] if is_list else array[:, None]
    lengthscales, number = _lengthscales(lengthscale, x1)
    if lengthscales is not None:
        lengthscales = _within_batch(lengthscales, [x1, x2, values])
    inputs = x1, x2, values, lengthscales, *tables_of(_NAME, lengths, offsets)
    attributes = KERNELS.index(kernel), number, exclude_self, method_number(_NAME, method)
    return Call(SCHEMAS[_NAME], inputs, attributes, None, progress), is_vector


@of_pairs
def kernel_matmul(
    x1: Any,
    x2: Any,
    values: Any,
    kernel: Kernel = "gaussian",
    *,
    lengthscale: Any = 1.0,
    exclude_self: bool = False,
    lengths: Pair = None,
    offsets: Pair = None,
    method: SumMethod = "auto",
    progress: Progress = None,
) -> Any:
    """`K @ values` without `K`, which is a function of `(x1[i] - x2[j]) / lengthscale`.

    Args:
        x1: Shape `[..., P, M]`.
        x2: Shape `[..., R, M]`. All leading dimensions broadcast.
        values: Shape `[R]` or `[..., R, E]`.
        kernel: `"gaussian"`, `"exponential"`, `"matern32"` or `"matern52"`.
        lengthscale: A number, or one for each feature. It is finite and above 0.
        exclude_self: Whether row `i` skips row `i`. It needs `P == R`.
        lengths, offsets: Clouds of different sizes, as in `knn`.
        method: `"brute"` visits every pair, and `"tree"` leaves out those that cannot matter.
            `"grid"` serves the Gaussian on 1 to 3 features. `"auto"` takes the quickest.
        progress: True shows a tqdm bar. A callable gets the pairs done and their total.

    Returns:
        Shape `[..., P]` or `[..., P, E]`.
    """
    if has_proxy(x1, x2, values, lengthscale):  # A proxy has no shape to branch on.
        keywords = {"lengthscale": lengthscale, "exclude_self": exclude_self}
        keywords |= {"lengths": lengths, "offsets": offsets, "method": method}
        return _dispatch.add_to_graph(kernel_matmul, x1, x2, values, kernel, **keywords)
    call, is_vector = _call(
        x1, x2, values, kernel, lengthscale, exclude_self, lengths, offsets, method, progress
    )
    (result,) = _dispatch.run_operator(_NAME, call.inputs, call.attributes, None, progress)
    return result[..., 0] if is_vector else result


def _plan(**arguments: Any) -> dict[str, Any]:
    call, is_vector = _call(**arguments)
    found = _dispatch.plan(call)
    ((shape, dtype),) = found["outputs"]
    return found | {"outputs": [(shape[:-1] if is_vector else shape, dtype)]}


kernel_matmul.__module__ = "lanefold"
PLANNERS[kernel_matmul] = _plan
