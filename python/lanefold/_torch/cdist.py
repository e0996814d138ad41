"""cdist's first gradient, which for `cdist(x, x)` takes only half of the pairs.

Autograd only adds the gradients of the two inputs. In that sum a pair and its mirror image have the
same terms, so their weights can be added first.
"""

from collections.abc import Sequence
from math import inf
from typing import Any

import torch
from torch import Tensor

from lanefold._core.metric import as_norm
from lanefold._core.torch_compat import is_plain
from lanefold._torch.autograd import is_recorded
from lanefold._torch.rules import BackwardRule

# The squares on the diagonal are taken whole, so this leaves 9/16 of the pairs.
_STRIPS = 8
# Below these sizes, adding the weights costs as much as it saves.
_FEWEST_ROWS, _FEWEST_FEATURES = 512, 256


def _halving_repays(grad: Tensor, x: Tensor) -> bool:
    return (
        x.shape[-1] >= _FEWEST_FEATURES
        and x.shape[-2] >= _FEWEST_ROWS
        and is_plain((grad, x))
        and x.is_cpu
        and x.dtype.itemsize > 2
        and not is_recorded((grad, x))
    )


class CdistRule(BackwardRule):
    def _for_backward(self, inputs: Sequence[Any], attributes: Any, dist: Any) -> Sequence[Any]:
        """Keeps the matrix only if the gradient reads it, so it can be freed or overwritten."""
        p, root, metric = attributes
        p, root = as_norm(p, root, metric) or (0, False)
        is_read = (p == inf or (root and p not in (0, 1))) and dist.dtype.itemsize > 2
        return *inputs, dist if is_read else None, None

    def _run(self, *arguments: Any) -> Any:
        grad, x, x2, dist, *others = arguments
        if not (x is x2 and others[2:] == [True, True, None] and _halving_repays(grad, x)):
            return self._backward(*arguments)
        total, height = torch.zeros_like(x), -(-x.shape[-2] // _STRIPS)
        for first in range(0, x.shape[-2], height):
            strip, onward = slice(first, first + height), slice(first, None)
            weights = grad[..., strip, onward].clone(memory_format=torch.contiguous_format)
            weights[..., height:] += grad[..., first + height :, strip].mT
            known = None if dist is None else dist[..., strip, onward]
            found = self._backward(weights, x[..., strip, :], x[..., onward, :], known, *others)
            total[..., strip, :] += found[0]
            total[..., onward, :] += found[1]
        # A sum that is not finite may come from weights that overflowed as they were added.
        return (total, None) if total.isfinite().all() else self._backward(*arguments)
