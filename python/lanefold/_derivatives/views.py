"""The linear maps that twins use, each with its transpose. They take an array or a Value."""

from math import prod
from typing import Any

from lanefold._derivatives.arrays import Arrays, Shape
from lanefold._derivatives.family import linear, value_of


def cast(xp: Arrays, x: Any, model: Any) -> Any:
    own = value_of(x)
    return linear(x, lambda v: xp.cast(v, model), lambda grad: xp.cast(grad, own))


def reshaped(x: Any, before: Shape, after: Shape) -> Any:
    return linear(x, lambda v: v.reshape(after), lambda grad: grad.reshape(before))


def moved(xp: Arrays, x: Any, old: Shape, new: Shape) -> Any:
    return linear(x, lambda v: xp.moveaxis(v, old, new), lambda grad: xp.moveaxis(grad, new, old))


def as_row(x: Any) -> Any:
    """From `[..., M]` to `[..., 1, M]`."""
    return linear(x, lambda v: v[..., None, :], lambda grad: grad[..., 0, :])


def only_row(x: Any) -> Any:
    """From `[..., 1, M]` to `[..., M]`."""
    return linear(x, lambda v: v[..., 0, :], lambda grad: grad[..., None, :])


def repeated(xp: Arrays, x: Any, count: int) -> Any:
    """From `[..., M]` to `[..., count, M]`."""
    *batch, width = value_of(x).shape
    shape = (*batch, count, width)
    return linear(x, lambda v: xp.broadcast_to(v[..., None, :], shape), lambda grad: grad.sum(-2))


def first_rows(xp: Arrays, points: Any) -> Any:
    """`[..., 1]`: for each entry of the batch, the number of its first row among all rows."""
    *batch, count, _ = points.shape
    return xp.arange(points, prod(batch)).reshape((*batch, 1)) * count


def rows_at(xp: Arrays, x: Any, places: Any) -> Any:
    """The rows with these numbers, counted through the whole batch. With no rows it gives zeros."""
    shape = value_of(x).shape
    count, width = prod(shape[:-1]), shape[-1]

    def gather(v: Any) -> Any:
        return (v.reshape((count, width)) if count else xp.full(v, (1, width), 0))[places]

    def scatter(grad: Any) -> Any:
        if grad.dtype.itemsize == 2:  # A sum in 16 bits stops growing after a few hundred terms.
            grad = xp.cast(grad, xp.full(grad, (), 0, xp.np.float32))
        total = xp.add_rows(xp.full(grad, (count or 1, width), 0), places, grad)
        return total[:count].reshape(shape)

    return linear(x, gather, scatter)
