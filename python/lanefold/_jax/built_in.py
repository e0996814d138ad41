"""Any built-in operator. Its first gradient is `<name>_backward`, which takes things by name."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import jax.numpy as jnp
import numpy as np

from lanefold._calls import NEEDS
from lanefold._formulas import metric_argument
from lanefold._jax import ffi
from lanefold._jax.formulas import summed_to
from lanefold._jax.primitives import Family, Point
from lanefold._jax.twins import TWINS, Call
from lanefold._schema import PRIVATE_SCHEMAS, SCHEMAS, Schema, backward_name


def _then(row: Any, tangent: Any) -> Any:
    padding = [(0, 0)] * (row.ndim - 1) + [(0, row.shape[-1] - tangent.shape[-1])]
    return jnp.concatenate([row, jnp.pad(tangent, padding)], -1)


class BuiltIn(Family):
    """Its inputs are those of `op` that are given, and then its metric's traced parameters."""

    def __init__(
        self,
        op: Schema,
        inputs: Sequence[Any],
        attributes: Call,
        dtype: str,
        metric: metric_argument.Metric | None,
        has_parameters: bool,
    ) -> None:
        self._op, self._dtype = op, dtype
        self._attributes = attributes | ({} if metric is None else {"metric": ffi.Metric(metric)})
        names = [o.name for o, x in zip(op.inputs, inputs, strict=True) if x is not None]
        self._names = names + ["parameters"] * has_parameters
        self.unbatched = [len(names)] * has_parameters
        self.takes_batches = "offsets1" not in names and not op.name.startswith("radius")
        if op.name.endswith("_backward") or any(name.startswith("lengths") for name in names):
            self.whole = range(len(names))
        elif "bias" in names:
            self.whole = [0]  # A bias cannot add axes to the batch.

    def __repr__(self) -> str:
        return self._op.name

    def named(self, inputs: Sequence[Any]) -> Call:
        return (
            self._attributes | dict(zip(self._names, inputs, strict=True)) | {"dtype": self._dtype}
        )

    def _launch(self, op: Schema, call: Call) -> list[Any]:
        native = ffi.Native("public" if SCHEMAS.get(op.name) is op else "private", op.name)
        inputs, attributes = (
            [call.get(x.name) for x in op.inputs],
            [call[a.name] for a in op.attributes],
        )
        return native(inputs, attributes, self._dtype, call.get("parameters"))

    def results(self, inputs: Sequence[Any]) -> list[Any]:
        return self._launch(self._op, self.named(inputs))

    def twin(self, results: Sequence[Any], inputs: Sequence[Any]) -> Any:
        if self._op.name not in TWINS:
            raise NotImplementedError(f"{self._op.name}: JAX has no such derivative of it")
        return TWINS[self._op.name](self.named(inputs) | {"index": results[-1]})

    def _along(self, at: Point) -> Call:
        """A distance's derivative is a metric of rows that hold the points, then their tangents."""
        rows = [
            x if name == "parameters" else x.astype(self._dtype)
            for name, x in zip(self._names, at.inputs, strict=True)
        ]
        for direction in at.directions:
            rows = [_then(x, direction.get(i, x[..., :0])) for i, x in enumerate(rows)]
        call, order = self.named(rows), len(at.directions)
        metric = metric_argument.as_formula(
            call["p"], call["root"], getattr(call["metric"], "given", call["metric"])
        )
        values = np.concatenate([[], *metric.parameters])
        padded = (np.pad(values, (0, len(values) * (2**order - 1))),)
        return call | {
            "p": 2.0,
            "root": True,
            "metric": ffi.Metric(replace(metric, parameters=padded), order),
        }

    def push(self, at: Point) -> Any:
        if self._op.name not in ("cdist", "pdist"):
            return super().push(at)
        return self._launch(self._op, self._along(at))[0]

    def pull(self, at: Point, grad: Any, needs: Sequence[int]) -> list[Any]:
        wanted, name = [self._names[i] for i in needs], backward_name(self._op.name)
        backward = (
            SCHEMAS | PRIVATE_SCHEMAS if "parameters" in wanted else PRIVATE_SCHEMAS | SCHEMAS
        ).get(name)
        if backward is None or (at.directions and self._op.name not in ("cdist", "pdist")):
            return super().pull(at, grad, needs)
        call = self._along(at) if at.directions else self.named(at.inputs)
        call |= {NEEDS + x.name: x.name in wanted for x in self._op.inputs}
        call |= {"grad": grad, "index": at.results[-1]}
        if not at.directions and grad.dtype.itemsize > 2:
            call["dist"] = at.results[0]
        given = [x.name.removeprefix("grad_") for x in backward.outputs]
        flags = [a.name for a in backward.attributes]
        computed = [x for x in given if NEEDS + x not in flags or call[NEEDS + x]]
        found = dict(zip(computed, self._launch(backward, call), strict=True))
        grads = []
        for name, x in zip(wanted, (at.inputs[i] for i in needs), strict=True):
            own = found[name][..., : x.shape[-1]] if at.directions else found[name]
            grads.append(summed_to(own, x.shape).astype(x.dtype))
        return grads
