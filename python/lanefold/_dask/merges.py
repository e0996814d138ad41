"""From the results for several chunks of columns, along the axis -2, to the result for all."""

from typing import Any

import numpy as np

from lanefold._core import host
from lanefold._core.merge import soft_merge


def entry(dtype: Any) -> np.dtype[Any]:
    return np.dtype([("value", dtype), ("index", np.int64)])


def as_list(values: Any, index: Any, first_column: int, length: int) -> Any:
    """A chunk's list, filled up with empty slots."""
    entries = np.empty((*values.shape[:-1], length), entry(values.dtype))
    found, empty = np.split(entries, [values.shape[-1]], -1)
    found["value"], found["index"] = values, np.where(index < 0, -1, index + first_column)
    empty["value"], empty["index"] = np.inf, -1
    return entries


def least(lists: Any) -> Any:
    """The sort is stable, so ties go to the lower index. Empty slots follow even NaN."""
    *batch, count, length = lists.shape
    entries = lists.reshape(*batch, count * length)
    order = np.lexsort((entries["value"], entries["index"] < 0))
    return np.take_along_axis(entries, order[..., :length], -1)


@np.errstate(all="ignore")
def within(limit: float, dtype: str, entries: Any) -> Any:
    """Empties the slots whose value is above the limit once both are rounded to the dtype."""
    rounded = entries["value"].astype(dtype)
    kept = entries.copy()
    kept[(rounded > np.float64(limit).astype(dtype)) | (rounded == np.inf)] = np.inf, -1
    return kept


@np.errstate(all="ignore")
def added(sums: Any) -> Any:
    return sums.sum(-2, np.float64)


def soft(temperature: float, parts: Any) -> Any:
    by_row = parts.swapaxes(-1, -2).astype(np.float64)
    return host.run(soft_merge(by_row, temperature))[0].reshape(by_row.shape[:-1])
