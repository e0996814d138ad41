"""Puts an operator's derivative rules into PyTorch's autograd.

`torch.library.register_autograd` has no forward mode and fails under `torch.func`. So the autograd
kernel is written as PyTorch's own are: it records one level and passes the call on. The same
operator then serves eager mode, the transforms and compiled graphs. That takes private names, and
without them a `torch.autograd.Function` goes around the operator.
"""

from collections.abc import Callable, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any

import torch

from lanefold._core import torch_compat
from lanefold._torch.rules import CallRule
from lanefold._torch.signature import Signature

# From the tensors and the attributes to the results.
Run = Callable[[Sequence[Any], tuple[Any, ...]], Any]


def is_recorded(tensors: Sequence[Any]) -> bool:
    """Whether a derivative may be asked for."""
    if torch_compat.may_have_tangents():
        return True
    if torch.is_grad_enabled():
        for tensor in tensors:
            if tensor is not None and tensor.requires_grad:
                return True
    return False


def _function(rule: CallRule, base: type, **steps: Callable[..., Any]) -> Any:
    steps |= {"backward": rule.backward, "jvp": rule.jvp}
    name = "Lanefold" + rule.op.name.title().replace("_", "")
    return type(name, (base,), {key: staticmethod(step) for key, step in steps.items()})


def single_level(rule: CallRule) -> Any:
    """A function of the tensors and then `(attributes, run)`, which records `run`'s call."""

    def forward(ctx: Any, *args: Any) -> Any:
        tensors, (attributes, run) = args[:-1], args[-1]
        result = run(tensors, attributes)
        rule.save(ctx, tensors, attributes, result)
        return result

    return _function(rule, torch_compat.SingleLevelFunction, forward=forward).apply


def autograd_kernel(
    op: Any, signature: Signature, record: Callable[..., Any], keyset: Any, *args: Any
) -> Any:
    def below(tensors: Sequence[Any], attributes: Any) -> Any:
        keys = keyset & torch_compat.keys_after_autograd
        with torch_compat.below_autograd():
            return op.redispatch(keys, *signature.outward([*tensors, *attributes]))

    args, count = signature.complete(args), len(signature.inputs)
    tensors, attributes = args[:count], args[count:]
    if not torch_compat.are_transforms_active():
        if is_recorded(tensors):
            return record(*tensors, (attributes, below))
        return below(tensors, attributes)
    modes = torch.is_grad_enabled(), torch_compat.is_forward_mode_enabled()

    def outer_levels(*args: Any) -> Any:
        # A Function turns both modes off, and the transforms around this one need them.
        with torch.set_grad_enabled(modes[0]), torch_compat.set_forward_mode(modes[1]):
            return below(*args)

    with torch_compat.allow_single_level():
        return record(*tensors, (attributes, outer_levels))


def every_level(rule: CallRule, vmap: Callable[..., Any]) -> Callable[..., Any]:
    """A function of `run` and the arguments, which records `run`'s call under every transform.

    It is a `torch.autograd.Function`, so `run` may hold what no operator can take as an argument.
    """

    def save(ctx: Any, inputs: Sequence[Any], output: Any) -> None:
        rule.save(ctx, inputs[:-1], inputs[-1].attributes, output)

    def batched(info: Any, dims: Any, *args: Any) -> Any:
        return vmap(partial(call, args[-1].run), info, dims, *args[:-1], *args[-1].attributes)

    def forward(*args: Any) -> Any:
        return args[-1].run(args[:-1], args[-1].attributes)

    def call(run: Run, *args: Any) -> Any:
        # It hides the attributes, since the transforms would expect a tangent for each list item.
        others = SimpleNamespace(attributes=args[rule.count :], run=run)
        return function.apply(*args[: rule.count], others)

    base = torch.autograd.Function
    function = _function(rule, base, forward=forward, setup_context=save, vmap=batched)
    return call


def around_operator(
    op: Any, signature: Signature, rule: CallRule, record: Callable[..., Any], library: Any
) -> Any:
    """The operator with its derivatives, from public names alone. `every_level` made `record`."""

    def save(ctx: Any, inputs: Sequence[Any], output: Any) -> None:
        args = signature.complete(inputs)
        rule.save(ctx, args[: rule.count], args[rule.count :], output)

    def backward(ctx: Any, *incoming: Any) -> tuple[Any, ...]:
        needed = ctx.needs_input_grad
        node = SimpleNamespace(
            needs_input_grad=tuple(map(bool, signature.inward(needed))),
            saved_tensors=ctx.saved_tensors,
            call=ctx.call,
        )
        return tuple(signature.outward(rule.backward(node, *incoming))[: len(needed)])

    def run(tensors: Sequence[Any], attributes: Any) -> Any:
        return op(*signature.outward([*tensors, *attributes]))

    def call(*args: Any) -> Any:
        return record(run, *args)

    # For exported programs, which hold the bare operator.
    torch.library.register_autograd(op, backward, setup_context=save, lib=library)
    return torch.compiler.allow_in_graph(call)  # type: ignore[no-untyped-call]
