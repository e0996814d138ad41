"""The gradient of `cdist(x, x)` from half of the pairs.

Autograd only adds the gradients of the two inputs. In that sum a pair and its mirror image have the
same terms, so their weights can be added first.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from lanefold.torch._autograd import is_recorded
from lanefold.torch._compat import is_plain

# The squares on the diagonal are taken whole, so this leaves 9/16 of the pairs.
_STRIPS = 8
# Below these, adding the weights costs as much as it saves.
_FEWEST_ROWS, _FEWEST_FEATURES = 512, 256


def repays(grad: Tensor, x: Tensor) -> bool:
    return (
        is_plain((grad, x))
        and x.shape[-1] >= _FEWEST_FEATURES
        and x.shape[-2] >= _FEWEST_ROWS
        and x.is_cpu
        and x.dtype.itemsize > 2
        and not is_recorded((grad, x))
    )


def summed_gradient(
    grad: Tensor, x: Tensor, dist: Tensor | None, both_gradients: Callable[..., Any]
) -> Tensor | None:
    """None if it is not finite, since the added weights may then have overflowed."""
    total = torch.zeros_like(x)
    height = -(-x.shape[-2] // _STRIPS)
    for first in range(0, x.shape[-2], height):
        strip, onward = slice(first, first + height), slice(first, None)
        weights = grad[..., strip, onward].clone(memory_format=torch.contiguous_format)
        weights[..., height:] += grad[..., first + height :, strip].mT
        known = None if dist is None else dist[..., strip, onward]
        rows, columns = both_gradients(weights, x[..., strip, :], x[..., onward, :], known)
        total[..., strip, :] += rows
        total[..., onward, :] += columns
    return total if total.isfinite().all() else None
