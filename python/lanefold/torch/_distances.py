"""cdist and its derivatives.

A direction `u` is a pair of tensors shaped like `x1` and `x2`. `push` differentiates the distances
along its directions. `pull` is the gradient of that, weighted by `grad`. Each is linear in `grad`
and in every direction, so the two are each other's derivatives. Above the second order in `x`
they are those of the norm as a formula, whose rows hold the points and then the directions.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from math import inf
from typing import Any

import torch
from torch import Tensor

from lanefold import _native
from lanefold._schema import SCHEMAS, Schema
from lanefold.torch import _with_itself
from lanefold.torch._autograd import Derivatives, Saved, saves_inputs
from lanefold.torch._compat import pass_reaches
from lanefold.torch._library import call_dtype
from lanefold.torch._primitive import PRIMITIVES, Primitive

Pair = Sequence[Any]
_broadcast: Any = torch.broadcast_tensors


def _as_norm(attributes: Sequence[Any]) -> Any:
    """The p and root of any of these operators, or None if its metric is no p-norm."""
    metric = attributes[-1]
    return _native.as_norm(metric, *attributes[:2]) if isinstance(metric, str) else attributes[:2]


def _norm(saved: Saved) -> Any:
    if (norm := _as_norm(saved.attributes)) is None:
        raise NotImplementedError(
            f"cdist: for this derivative of {saved.attributes[-1]}, call lanefold.torch.cdist"
        )
    return norm


def _as_formula(x: Pair, directions: Sequence[Pair], norm: Sequence[Any]) -> tuple[Any, ...]:
    """The rows, the parameters, and the metric as the operators of any metric describe it."""
    dtype = call_dtype([*x, *directions[0]])
    # Integers have no tangent but 0, and stay whole.
    rows = [side.to(dtype) if side.is_floating_point() else side for side in x]
    for direction in directions:
        for side, u in enumerate(direction):
            width = rows[side].shape[-1]
            padded = torch.nn.functional.pad(
                u.to(dtype if u.is_floating_point() else rows[side].dtype), (0, width - u.shape[-1])
            )
            rows[side] = torch.cat(_broadcast(rows[side], padded), -1)
    return *rows, None, "p_norm", [norm[0], float(norm[1])], len(directions)


def _pushed(x: Pair, directions: Sequence[Pair], norm: Sequence[Any]) -> Any:
    return PRIMITIVES["metric_cdist"](*_as_formula(x, directions, norm))


def _pulled(
    grad: Tensor, x: Pair, directions: Sequence[Pair], norm: Sequence[Any], needs: Pair
) -> Any:
    given = _as_formula(x, directions, norm)
    found = PRIMITIVES["metric_cdist_backward"](grad, *given[:3], *needs, False, *given[3:])
    return tuple(
        None if g is None else g[..., : own.shape[-1]].sum_to_size(own.shape).contiguous()
        for g, own in zip(found, x, strict=False)
    )


def _tangent_kernel(*args: Any) -> Any:
    x, *directions = _pairs(args[:-2])
    return _pushed(x, directions, args[-2:])


def _hessian_kernel(grad: Tensor, *args: Any) -> Any:
    return _pulled(grad, args[:2], [args[2:4]], args[4:6], args[6:])


def push(x: Pair, directions: Sequence[Pair], norm: Sequence[Any]) -> Any:
    if len(directions) > 2:
        return _pushed(x, directions, norm)
    primitive = _TANGENT if len(directions) == 1 else _SECOND_TANGENT
    return primitive(*x, *(u for pair in directions for u in pair), *norm)


def pull(
    grad: Tensor,
    x: Pair,
    directions: Sequence[Pair],
    norm: Sequence[Any],
    needs: Pair,
    dist: Any = None,
) -> Any:
    if not any(needs):
        return None, None
    if not directions:
        return CDIST_BACKWARD(grad, *x, dist, *norm, *needs, None)
    if len(directions) > 1:
        return _pulled(grad, x, directions, norm, needs)
    return _HESSIAN_PRODUCT(grad, *x, *directions[0], *norm, *needs)


def _pairs(tensors: Sequence[Any]) -> list[Pair]:
    """Leaves out an odd one at the end: the saved distances, which only spare the kernel work."""
    return list(zip(tensors[::2], tensors[1::2], strict=False))


def _filled(pair: Pair, x: Pair) -> Pair:
    return [torch.zeros_like(like) if u is None else u for u, like in zip(pair, x, strict=True)]


def _variations(x: Pair, directions: list[Pair], tangents: Sequence[Any]) -> list[list[Pair]]:
    """The product rule: a tangent of `x` adds a direction, and that of a direction replaces it."""
    return [
        [*(u for i, u in enumerate(directions, 1) if i != place), _filled(tangent, x)]
        for place, tangent in enumerate(_pairs(tangents))
        if tangent[0] is not None or tangent[1] is not None
    ]


def _is_reached(saved: Saved, index: int) -> bool:
    """An input may require a gradient that this very pass does not lead to."""
    return saved.needs(index) and pass_reaches(saved.node.next_functions[index][0]) is not False


def _pull_each(
    saved: Saved, first: int, grad: Tensor, x: Pair, directions: list[Pair], added: list[Pair]
) -> list[Any]:
    """The gradients of `x`, which is input number `first`, and of the directions after it."""
    grads: list[Any] = []
    for place in range(len(directions) + 1):
        others = [u for i, u in enumerate(directions, 1) if i != place] + added
        indices = first + 2 * place, first + 2 * place + 1
        needs = [_is_reached(saved, i) if len(others) > 1 else saved.needs(i) for i in indices]
        grads += pull(grad, x, others, _norm(saved), needs)
    return grads


def _push_backward(saved: Saved, grad: Tensor) -> list[Any]:
    x, *directions = _pairs(saved.tensors)
    return _pull_each(saved, 0, grad, x, directions, [])


def _push_forward(saved: Saved, *tangents: Any) -> Any:
    x, *directions = _pairs(saved.tensors)
    terms = [push(x, varied, _norm(saved)) for varied in _variations(x, directions, tangents)]
    return reduce(torch.add, terms)


def _pull_backward(saved: Saved, *grads: Any) -> list[Any]:
    grad, (x, *directions) = saved.tensors[0], _pairs(saved.tensors[1:])
    added = [_filled(grads, x)]
    first = push(x, directions + added, _norm(saved)) if saved.needs(0) else None
    return [first, *_pull_each(saved, 1, grad, x, directions, added), *[None] * (not directions)]


def _pull_forward(saved: Saved, grad_tangent: Any, *tangents: Any) -> tuple[Any, ...]:
    grad, (x, *directions) = saved.tensors[0], _pairs(saved.tensors[1:])
    calls = [(grad, varied) for varied in _variations(x, directions, tangents)]
    if grad_tangent is not None:
        calls.append((grad_tangent, directions))
    norm, needs = _norm(saved), saved.attributes[2:4]
    terms = [pull(weights, x, varied, norm, needs) for weights, varied in calls]
    dtype = call_dtype([grad, *x])
    return tuple(
        reduce(torch.add, [term[i] for term in terms] or [torch.zeros_like(x[i], dtype=dtype)])
        if need
        else None
        for i, need in enumerate(needs)
    )


def _cdist_saves(inputs: Pair, attributes: Sequence[Any], dist: Tensor) -> Sequence[Any]:
    """Keeps the matrix only where the gradient reads it, so that it can be freed or overwritten."""
    p, root = _as_norm(attributes) or (0, False)
    is_read = (p == inf or (root and p not in (0, 1))) and dist.dtype.itemsize > 2
    return *inputs, dist if is_read else None


def _cdist_backward(saved: Saved, grad: Tensor) -> Any:
    x1, x2, dist = saved.tensors
    p, root, metric = saved.attributes
    needs = saved.needs(0), saved.needs(1)
    if x1 is x2 and metric is None and all(needs) and _with_itself.repays(grad, x1):
        total = _with_itself.summed_gradient(
            grad, x1, dist, lambda *given: CDIST_BACKWARD(*given, p, root, True, True, None)
        )
        if total is not None:
            return total, None
    return CDIST_BACKWARD(grad, x1, x2, dist, p, root, *needs, metric)


_PUSH = Derivatives(_push_backward, _push_forward, saves_inputs)
_PULL = Derivatives(_pull_backward, _pull_forward, saves_inputs)


def _along(op: Primitive, name: str, directions: str) -> Schema:
    """The schema of a derivative of `op` along directions, for the p-norms."""
    inputs = [x for x in op.schema.inputs if not x.optional]
    inputs += [replace(x, name=u + x.name[-1]) for u in directions for x in inputs[-2:]]
    return replace(op.schema, name=name, inputs=inputs, attributes=op.schema.attributes[:-1])


CDIST = Primitive(SCHEMAS["cdist"], Derivatives(_cdist_backward, _push_forward, _cdist_saves))
CDIST_BACKWARD = Primitive(SCHEMAS["cdist_backward"], _PULL)
_TANGENT = Primitive(_along(CDIST, "cdist_tangent", "u"), _PUSH, _tangent_kernel)
_SECOND_TANGENT = Primitive(_along(CDIST, "cdist_second_tangent", "uv"), _PUSH, _tangent_kernel)
_HESSIAN_PRODUCT = Primitive(
    _along(CDIST_BACKWARD, "cdist_hessian_product", "u"), _PULL, _hessian_kernel
)
