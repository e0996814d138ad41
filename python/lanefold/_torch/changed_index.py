"""Derivatives for the queries of an Index that has changed, whose points are no one tensor."""

from collections.abc import Callable
from math import inf
from typing import Any

import numpy as np
import torch

from lanefold._core.prepared import PreparedPoints
from lanefold._torch.autograd import is_recorded


def measured_again(
    x1: Any, found: Any, prepared: PreparedPoints, measure: Callable[..., Any]
) -> Any:
    """The distances of a search of the detached queries, with derivatives if any are wanted."""
    distances, indices, *starts = found
    if not is_recorded([x1]) or len(prepared.points) == 0:
        return distances
    ids, places = np.unique(np.array(indices.tolist(), np.int64).ravel(), return_inverse=True)
    is_found, rows = indices >= 0, x1.flatten(0, -2)
    shown = prepared.among("Index", ids[ids >= 0]).rows(int((ids >= 0).sum()))
    points = torch.as_tensor(shown)[
        torch.as_tensor(places - np.count_nonzero(ids < 0))[is_found.ravel()]
    ]
    counts = starts[0].diff() if starts else is_found.flatten(0, -2).sum(1)
    pairs = measure(rows.repeat_interleave(counts, 0)[:, None], points[:, None]).ravel()
    return torch.full_like(distances, inf).masked_scatter(is_found, pairs.to(distances.dtype))
