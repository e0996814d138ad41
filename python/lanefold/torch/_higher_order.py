"""Forward mode, and the derivatives of a backward operator, from a twin of its forward call."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from lanefold._schema import Schema
from lanefold.torch._autograd import Derivatives, Saved, saves_inputs
from lanefold.torch._library import call_dtype, widened
from lanefold.torch._primitive import PRIMITIVES, listed, packed
from lanefold.torch._twins import Call

Twin = Callable[[Call], Any]
_vjp: Any = torch.func.vjp


def _dtype_of(call: Call) -> torch.dtype:
    return call_dtype(
        [x for name, x in call.items() if isinstance(x, Tensor) and name != "parameters"]
    )


def _widened(call: Call) -> Call:
    return {name: widened(x) if isinstance(x, Tensor) else x for name, x in call.items()}


def _directions(call: Call, names: Sequence[str], tensors: Sequence[Any]) -> Call:
    return {
        name: x.to(call[name].dtype)
        for name, x in zip(names, tensors, strict=True)
        if x is not None and call.get(name) is not None and call[name].is_floating_point()
    }


def _linearized(twin: Twin, call: Call, names: Any) -> Any:
    return _vjp(lambda moved: twin(call | moved), {name: call[name] for name in names})


def forward_rule(op: Schema, saved_names: Sequence[str], twin: Twin) -> Callable[..., Any]:
    """A gradient is linear in what comes in, so its gradient there is the forward derivative."""

    def forward(saved: Saved, *tangents: Any) -> Any:
        given = dict(zip(saved_names, saved.tensors, strict=True))
        call = _widened(given) | dict(
            zip([a.name for a in op.attributes], saved.attributes, strict=True)
        )
        along = _directions(call, [x.name for x in op.inputs], tangents)
        result, pull = _linearized(twin, call, along)
        (change,) = _vjp(pull, torch.zeros_like(result))[1]((along,))
        return packed([change.to(_dtype_of(given)), *[None] * (len(op.outputs) - 1)])

    return forward


def _second_order(twin: Twin, call: Call, along: Call, wanted: Sequence[str]) -> Call:
    """The gradients of the backward call's results, weighted by `along`."""

    def gradients(moved: Call) -> Any:
        result, pull = _linearized(twin, call | moved, along)
        return pull((call | moved)["grad"].to(result.dtype))[0]

    found: Call = _vjp(gradients, {name: call[name] for name in wanted})[1](along)[0]
    return found


def backward_rules(op: Schema, twin: Twin) -> Derivatives:
    """For the backward operator `op`."""
    inputs = [x.name for x in op.inputs]
    results = [x.name.removeprefix("grad_") for x in op.outputs]

    def call_of(saved: Saved) -> Call:
        return dict(
            zip(
                inputs + [a.name for a in op.attributes],
                (*saved.tensors, *saved.attributes),
                strict=True,
            )
        )

    def backward(saved: Saved, *grads: Any) -> list[Any]:
        call = _widened(call_of(saved))
        wanted = [name for i, name in enumerate(inputs) if saved.needs(i)]
        found = _second_order(twin, call, _directions(call, results, grads), wanted)
        return [found.get(name) for name in inputs]

    def forward(saved: Saved, of_grad: Any, *tangents: Any) -> Any:
        given = call_of(saved)
        call = _widened(given)
        wanted = [
            name for name in results if call[name] is not None and call.get(f"needs_{name}", True)
        ]
        totals: Call = dict.fromkeys(wanted, 0)
        if of_grad is not None:
            linear = listed(PRIMITIVES[op.name](of_grad, *saved.tensors[1:], *saved.attributes))
            totals = {name: linear[results.index(name)] for name in wanted}
        if along := _directions(call, inputs[1:], tangents):
            # Second derivatives are symmetric, so reverse mode gives these too.
            call |= {name: call[name].to(call_dtype([call["grad"], call[name]])) for name in wanted}
            bends = _second_order(
                twin, call, _directions(call, list(along), list(along.values())), wanted
            )
            totals = {name: totals[name] + bends[name] for name in wanted}
        dtypes = dict.fromkeys(results, _dtype_of(given)) | {"parameters": torch.float64}
        return packed(
            [totals[name].to(dtypes[name]) if name in totals else None for name in results]
        )

    return Derivatives(backward, forward, saves_inputs, transforms=True)
