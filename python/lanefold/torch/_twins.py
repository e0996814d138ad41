"""knn, radius, softmin and pdist once more, from operators that have derivatives of every order.

Values and first gradients come from the operators themselves. A twin gives all else. It takes a
call's tensors and attributes by their names.
"""

import operator
from collections.abc import Callable
from dataclasses import replace
from math import inf
from typing import Any

import torch
from torch import Tensor

from lanefold import _native
from lanefold._formulas import texts
from lanefold._schema import SCHEMAS
from lanefold.torch._autograd import Derivatives
from lanefold.torch._library import call_dtype, holding_dtype, widened
from lanefold.torch._pairs import Pairs, places_of
from lanefold.torch._primitive import PRIMITIVES, Primitive

Call = dict[str, Any]


def _described(call: Call) -> tuple[Any, str, list[float]]:
    """The metric's parameters, description and settings."""
    if "settings" in call:
        return call["parameters"], call["metric"], call["settings"]
    norm = call["p"], call["root"]
    found = norm if call["metric"] is None else _native.as_norm(call["metric"], *norm)
    return (
        (None, call["metric"], [])
        if found is None
        else (None, "p_norm", [found[0], float(found[1])])
    )


def _distances(call: Call, x1: Tensor, x2: Tensor) -> Any:
    parameters, description, settings = _described(call)
    if description == "p_norm":
        return PRIMITIVES["cdist"](x1, x2, settings[0], bool(settings[1]), None)
    return PRIMITIVES["metric_cdist"](x1, x2, parameters, description, settings, 0)


def _pdist(call: Call) -> Any:
    return PRIMITIVES["metric_pdist"](call["x"], *_described(call), 0)


def _rows_at(points: Tensor, places: Tensor) -> Tensor:
    rows = points.flatten(0, -2)
    return (rows if len(rows) else torch.nn.functional.pad(rows, (0, 0, 0, 1)))[places]


def _knn(call: Call) -> Any:
    x2, index = call["x2"], call["index"]
    places = places_of(x2, index.clamp(min=0).flatten(-2)).reshape(index.shape)
    found = _distances(call, call["x1"].unsqueeze(-2), _rows_at(x2, places))
    return found.squeeze(-2).masked_fill(index < 0, 0)


def _radius(call: Call) -> Any:
    x1, x2, index, starts = call["x1"], call["x2"], call["index"], call["starts"]
    broadcast: Any = torch.broadcast_shapes
    rows = torch.arange(x1.shape[-2], device=index.device)
    rows = rows.expand(*broadcast(x1.shape[:-2], x2.shape[:-2]), -1)
    owners = torch.repeat_interleave(starts.diff(), output_size=len(index))
    first = _rows_at(x1, places_of(x1, rows).flatten()[owners])
    second = _rows_at(x2, places_of(x2, rows * 0).flatten()[owners] + index)
    return _distances(call, first.unsqueeze(-2), second.unsqueeze(-2)).flatten()


def _exponents(call: Call, bias: Tensor, shift: Tensor, temperature: Tensor, reducer: str) -> Any:
    """Reduces `(bias + shift - distance) / temperature`, to `[..., P, 1]`."""
    x1, x2, exclude_self = call["x1"], call["x2"], call["exclude_self"]
    parameters, description, settings = _described(call)
    if not texts.can_call(description):
        left_out = (bias == -inf).unsqueeze(-2)
        if exclude_self:
            left_out = left_out | torch.eye(x1.shape[-2], dtype=torch.bool, device=x1.device)
        costs = (_distances(call, x1, x2) - (bias.unsqueeze(-2) + shift)).masked_fill(left_out, 0)
        exponents = (-costs / temperature).masked_fill(left_out, -inf)
        # One more column, far below all others, keeps a row with none from NaN.
        exponents = torch.nn.functional.pad(exponents, (0, 1), value=torch.finfo(costs.dtype).min)
        found = getattr(exponents, "amax" if reducer == "max" else reducer)(-1, keepdim=True)
        return found.masked_fill(found == torch.finfo(costs.dtype).min, -inf)
    rows = [x1, shift, temperature.expand(*temperature.shape[:-2], x1.shape[-2], 1)]
    captured = x1.new_zeros(0) if parameters is None else parameters.to(x1.device)
    rows.append(
        captured.to(shift.dtype).unsqueeze(-2).expand(*captured.shape[:-1], x1.shape[-2], -1)
    )
    features, count = [operator.index(x.shape[-1]) for x in (x1, captured)]
    text, numbers = texts.softmin_exponents(description, settings, features, count)
    return Pairs(rows, [x2, bias.unsqueeze(-1)], text, numbers, 1, exclude_self).reduced(reducer)[0]


def softmin(call: Call) -> Any:
    """Its temperature may be a tensor."""
    dtype = call_dtype([call["x1"], call["x2"], call["bias"]])
    is_wide = isinstance(call["metric"], str) and call["metric"].endswith(" wide")
    held = torch.float64 if is_wide else holding_dtype(dtype, [call["x1"], call["x2"]])
    x1 = widened(call["x1"].to(held))
    bias = x1.new_zeros(call["x2"].shape[-2]) if call["bias"] is None else call["bias"].to(x1.dtype)
    temperature = call["temperature"]
    if isinstance(temperature, Tensor):
        temperature = _CHECKED(temperature.to(x1).reshape(1, 1))
    else:
        info = torch.finfo(x1.dtype)
        temperature = x1.new_full((1, 1), min(max(temperature, info.tiny), info.max))
    call = call | {"x1": x1}
    # Taking each row's least cost from the bias first keeps the digits of a large one.
    least = -_exponents(
        call, bias, x1.new_zeros(x1.shape[-2], 1), torch.ones_like(temperature), "max"
    ).detach()
    least = least.nan_to_num(0, 0, 0)
    logs = _exponents(call, bias, least, temperature, "logsumexp")
    found = least - temperature * logs.masked_fill(logs.isinf(), 0)
    return found.where(~logs.isinf(), -logs.detach()).squeeze(-1).to(dtype)


def _checked(temperature: Tensor) -> Tensor:
    for value in temperature.flatten().tolist():
        if not 0 < value < inf:
            raise ValueError(f"softmin: temperature must be finite and above 0, got {value}")
    return temperature.clone()


_CHECKED = Primitive(
    replace(SCHEMAS["neg"], name="checked_temperature"),
    Derivatives(lambda _, grad: [grad], lambda _, tangent: tangent.clone()),
    _checked,
)

TWINS: dict[str, Callable[[Call], Any]] = {
    "knn_backward": _knn,
    "radius_backward": _radius,
    "softmin_backward": softmin,
    "pdist_backward": _pdist,
}
