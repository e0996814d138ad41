"""Each built-in operator once more, from formulas and distances, which have every derivative.

A twin takes a call's arrays and attributes by their names.
"""

from collections.abc import Callable
from dataclasses import replace
from math import inf, prod
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax.lax import stop_gradient

import lanefold as lf
from lanefold._formulas import metric_argument, texts
from lanefold._jax.formulas import Pairs, rows_at, widened
from lanefold._jax.library import held_dtype
from lanefold._ops.kernels import KERNELS

Call = dict[str, Any]
_hypot, _magnitude = lf.elementwise(np.hypot), lf.elementwise(abs)
_largest = lf.reduction(abs, "max")


def _abs(call: Call) -> Any:
    x = call["x"]
    return _hypot(x.real, x.imag) if jnp.iscomplexobj(x) else _magnitude(x)


def _vector_norm(call: Call) -> Any:
    x, axes = call["x"], call["axis"]
    shape = [1 if i - x.ndim in axes else n for i, n in enumerate(x.shape)]
    if call["p"] == inf:  # Tied coordinates share the gradient, where in cdist each gets all of it.
        return _largest(x, axis=axes, keepdims=True)
    features = prod(x.shape[axis] for axis in axes)
    rows = jnp.moveaxis(x, axes, range(-len(axes), 0)).reshape(prod(shape), features)
    return lf.cdist(rows, jnp.zeros((1, features), x.dtype), call["p"]).reshape(shape)


def _floats(call: Call, *names: str) -> list[Any]:
    is_wide = getattr(_metric(call) if "metric" in call else None, "description", "").endswith(
        " wide"
    )
    dtype = held_dtype("float64") if is_wide else call["dtype"]
    return [widened(call[name].astype(dtype)) for name in names]


def _metric(call: Call) -> Any:
    """A name, None for a p-norm, or a metric with its parameters."""
    metric: Any = getattr(call["metric"], "given", call["metric"])
    return replace(metric, parameters=(call["parameters"],)) if "parameters" in call else metric


def _distances(call: Call, x1: Any, x2: Any) -> Any:
    return lf.cdist(x1, x2, call["p"], root=call["root"], metric=_metric(call))


def _points(call: Call) -> list[Any]:
    """To a packed metric, bytes are bits and not numbers."""
    return [x if x.dtype == jnp.uint8 else widened(x) for x in (call["x1"], call["x2"])]


def _knn(call: Call) -> Any:
    (x1, x2), index = _points(call), call["index"]
    return jnp.where(
        index < 0, 0, _distances(call, x1[..., None, :], rows_at(x2, index))[..., 0, :]
    )


def _for_each(row: Any, points: Any) -> Any:
    return jnp.broadcast_to(row[..., None, :], (*row.shape[:-1], points.shape[-2], row.shape[-1]))


def _spoiled_unless_positive(result: Any, values: Any) -> Any:
    """A factor of NaN reaches the gradients too."""
    return result * jnp.where(jnp.all((values > 0) & (values < inf)), 1, jnp.nan)


def _kernel_matmul(call: Call) -> Any:
    x1, x2, values = _floats(call, "x1", "x2", "values")
    has_scales = "lengthscales" in call
    (scales,) = (
        _floats(call, "lengthscales")
        if has_scales
        else [jnp.full(1, call["lengthscale"], x1.dtype)]
    )
    text = texts.kernel_terms(
        KERNELS[call["kernel"]], x1.shape[-1], scales.shape[-1], values.shape[-1]
    )
    rows, columns = (x1, _for_each(scales, x1)), (x2, values, stop_gradient(_for_each(scales, x2)))
    (sums,) = Pairs(text, (), "sum", 2, call["exclude_self"])(*rows, *columns)
    # The call refuses a bad lengthscale, but XLA drops it where only a derivative is used.
    return _spoiled_unless_positive(sums, scales)


def _exponents(call: Call, bias: Any, shift: Any, temperature: Any, reducer: str) -> Any:
    """Reduces `(bias + shift - distance) / temperature`, to `[..., P, 1]`."""
    metric = metric_argument.as_formula(call["p"], call["root"], _metric(call))
    if not texts.can_call(metric.description):
        distances, kept = _distances(call, *_points(call)), (bias != -inf)[..., None, :]
        if call["exclude_self"]:
            kept &= ~jnp.eye(distances.shape[-1], dtype=bool)
        exponents = lf.reduction(
            lambda d, b, s, t, keeps: np.where(keeps, (b + s - d) / t, -inf), reducer
        )
        return exponents(
            distances, bias[..., None, :], shift, temperature, kept, axis=-1, keepdims=True
        )
    x1, x2 = _floats(call, "x1", "x2")
    captured = jnp.concatenate([jnp.zeros(0), *metric.parameters], dtype=x1.dtype)
    text, numbers = texts.softmin_exponents(
        metric.description, metric.settings, x1.shape[-1], len(captured)
    )
    rows = x1, shift, _for_each(temperature[None], x1), _for_each(captured, x1)
    return Pairs(text, tuple(numbers), reducer, 4, call["exclude_self"])(
        *rows, x2, bias[..., None]
    )[0]


def _softmin(call: Call, temperature: Any = None) -> Any:
    x1, x2 = _floats(call, "x1", "x2")
    (bias,) = _floats(call, "bias") if "bias" in call else [jnp.zeros(x2.shape[-2], x1.dtype)]
    if temperature is None:
        info = jnp.finfo(x1.dtype)
        temperature = min(max(call["temperature"], float(info.tiny)), float(info.max))
    temperature = jnp.asarray(temperature, x1.dtype)
    # Taking each row's least cost from the bias first keeps the digits of a large one.
    zeros, one = jnp.zeros((x1.shape[-2], 1), x1.dtype), jnp.ones_like(temperature)
    least = -stop_gradient(_exponents(call, bias, zeros, one, "max"))
    least = jnp.where(jnp.isfinite(least), least, 0)
    logs = _exponents(call, bias, least, temperature, "logsumexp")
    found = least - temperature * jnp.where(jnp.isinf(logs), 0, logs)
    return jnp.where(jnp.isinf(logs), -stop_gradient(logs), found)[..., 0]


def softmin_at(call: Call, temperature: Any) -> Any:
    """With a traced temperature. That cannot be refused, so a bad one gives NaN."""
    if temperature.size != 1:
        raise ValueError(f"softmin: temperature must be one number, got shape {temperature.shape}")
    t = temperature.reshape(())
    return _spoiled_unless_positive(_softmin(call, t), t).astype(call["dtype"])


TWINS: dict[str, Callable[[Call], Any]] = {
    "abs": _abs,
    "cross": lambda call: jnp.cross(call["x1"], call["x2"], axis=call["axis"]),
    "hypot": lambda call: _hypot(call["x1"], call["x2"]),
    "kernel_matmul": _kernel_matmul,
    "knn": _knn,
    "nearest": _knn,
    "neg": lambda call: -call["x"],
    "softmin": _softmin,
    "sum": lambda call: lf.reduction(lambda x: x)(call["x"], axis=call["axis"], keepdims=True),
    "vector_norm": _vector_norm,
}
