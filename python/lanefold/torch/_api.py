"""The functions that PyTorch has too, under its argument names."""

# mypy: disable-error-code="no-any-return"
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx import Proxy

from lanefold import _dispatch
from lanefold._core.call import Call
from lanefold._core.schema import SCHEMAS
from lanefold._formulas.metric_argument import MetricArgument
from lanefold._torch.arguments import copy_to
from lanefold._torch.calls import run_plain

Dims = int | Sequence[int] | None

_IF_NECESSARY = "use_mm_for_euclid_dist_if_necessary"
_COMPUTE_MODES = (_IF_NECESSARY, "use_mm_for_euclid_dist", "donot_use_mm_for_euclid_dist")


def _check_tensor(op: str, name: str, x: Any) -> None:
    if not isinstance(x, (Tensor, Proxy)):
        raise TypeError(f"{op}: {name} must be a tensor, got {type(x).__name__}")


def _run(
    name: str, inputs: tuple[Any, ...], attributes: tuple[Any, ...], out: Any = None
) -> Tensor:
    op = SCHEMAS[name]
    if out is None and (results := run_plain(op, inputs, attributes)):
        return results[0]
    if not isinstance(inputs[-1], (Tensor, Proxy)) and not isinstance(out, Tensor):
        _check_tensor(name, op.inputs[0].name, inputs[0])
    return _dispatch.run(Call(op, inputs, attributes, out))[0]


def cdist(
    x1: Tensor,
    x2: Tensor,
    p: float | MetricArgument = 2.0,
    compute_mode: str = _IF_NECESSARY,
    *,
    root: bool = True,
    metric: MetricArgument = None,
) -> Tensor:
    """As `torch.cdist`, but from true differences in every `compute_mode`.

    `root=False` leaves the root out, which at `p=2` gives squared distances. `metric` takes the
    place of both, as in `lanefold.cdist`.
    """
    if compute_mode not in _COMPUTE_MODES:
        raise ValueError(
            f"cdist: compute_mode must be one of {_COMPUTE_MODES}, got {compute_mode!r}"
        )
    return _run("cdist", (x1, x2), (p, root, metric))


def pdist(
    input: Tensor,
    p: float | MetricArgument = 2.0,
    *,
    root: bool = True,
    metric: MetricArgument = None,
) -> Tensor:
    """As `torch.pdist`, with any batch dimensions."""
    return _run("pdist", (input,), (p, root, metric))


def hypot(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """As `torch.hypot`, with the gradient 0 at the origin."""
    return _run("hypot", (input, other), (), out)


def abs(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """As `torch.abs`."""
    return _run("abs", (input,), (), out)


def neg(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """As `torch.neg`."""
    return _run("neg", (input,), (), out)


def cross(input: Tensor, other: Tensor, *, dim: int = -1, out: Tensor | None = None) -> Tensor:
    """As `torch.linalg.cross`. The inputs may differ in rank."""
    return _run("cross", (input, other), (dim,), out)


def _check_dtype(op: str, dtype: Any) -> None:
    if dtype is not None and not isinstance(dtype, torch.dtype):
        raise TypeError(f"{op}: dtype must be a torch.dtype or None, got {dtype!r}")


def _axis(x: Tensor, dim: Dims) -> Dims:
    """To PyTorch an empty list means every axis, and a 0-d tensor has one."""
    if not isinstance(dim, (list, tuple)):
        return None if x.dim() == 0 and dim in (0, -1) else dim
    return None if not dim else _axis(x, dim[0]) if len(dim) == 1 else list(dim)


def sum(
    input: Tensor,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: torch.dtype | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """As `torch.sum`. Its error does not grow with the number of elements."""
    if isinstance(input, Proxy):  # It has no dtype to branch on.
        return _dispatch.add_to_graph(sum, input, dim, keepdim, dtype=dtype, out=out)
    _check_tensor("sum", "input", input)
    _check_dtype("sum", dtype)
    x = input if dtype is None else input.to(dtype)
    if x.is_complex():
        total = torch.complex(sum(x.real, dim, keepdim), sum(x.imag, dim, keepdim))
    else:
        x = x.to(torch.uint8) if x.dtype == torch.bool else x
        total = _run("sum", (x,), (_axis(x, dim), keepdim))
    if dtype is not None or total.dtype == torch.uint64:
        total = total.to(dtype or torch.int64)
    return total if out is None else copy_to("sum", out, total)


def vector_norm(
    x: Tensor,
    ord: float = 2,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: torch.dtype | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """As `torch.linalg.vector_norm` for `ord` from 0 to `inf`, with no overflow on the way."""
    if isinstance(x, Proxy):
        return _dispatch.add_to_graph(vector_norm, x, ord, dim, keepdim, dtype=dtype, out=out)
    _check_tensor("vector_norm", "x", x)
    _check_dtype("vector_norm", dtype)
    if dtype is not None:
        if dtype.is_complex != x.is_complex() or not (dtype.is_complex or dtype.is_floating_point):
            kind = "complex" if x.is_complex() else "a real float"
            raise TypeError(f"vector_norm: dtype must be {kind} for {x.dtype}, got {dtype}")
        x = x.to(dtype)
    norm = _run("vector_norm", (abs(x) if x.is_complex() else x,), (_axis(x, dim), keepdim, ord))
    if dtype is not None and not dtype.is_complex:
        norm = norm.to(dtype)  # It outranks autocast.
    return norm if out is None else copy_to("vector_norm", out, norm)
