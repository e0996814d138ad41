"""Functions that return a writable copy of an array, laid out differently in memory."""

import numpy as np


def _fill(view, x):
    view[...] = x
    return view


def contiguous(x):
    return x.copy()


def fortran(x):
    return x.copy(order="F")


def channel_first(x):
    return x.swapaxes(-1, -2).copy().swapaxes(-1, -2)


def sliced(x):
    # NaN in the gaps shows any read outside the view.
    padded = np.full([2 * n + 1 for n in x.shape], np.nan, x.dtype)
    return _fill(padded[(slice(1, None, 2),) * x.ndim], x)


def padded_rows(x):
    return _fill(np.full((*x.shape[:-1], x.shape[-1] + 3), np.nan, x.dtype)[..., 1:-2], x)


def reversed_axes(x):
    return np.flip(np.flip(x).copy())


def unaligned(x):
    return _fill(np.ndarray(x.shape, x.dtype, np.zeros(x.nbytes + 1, np.uint8), offset=1), x)


def record_field(x):
    """Strides that are no multiple of the item size."""
    return _fill(np.zeros(x.shape, [("value", x.dtype), ("tag", np.uint8)])["value"], x)


LAYOUTS = [
    contiguous,
    fortran,
    channel_first,
    sliced,
    padded_rows,
    reversed_axes,
    unaligned,
    record_field,
]
