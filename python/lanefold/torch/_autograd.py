"""Puts an operator's derivative rules into PyTorch's autograd.

`torch.library.register_autograd` has no forward mode and fails under `torch.func`. So the autograd
kernel is written as PyTorch's own are: it records one level and passes the call on. The same
operator then serves eager mode, the transforms and compiled graphs. That takes private names, and
without them a `torch.autograd.Function` goes around the operator.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch

from lanefold.torch import _compat
from lanefold.torch._signature import Shape

unpack_dual: Callable[..., Any] = torch.autograd.forward_ad.unpack_dual
# From the tensors and the attributes to the results.
Run = Callable[[Sequence[Any], tuple[Any, ...]], Any]


def is_recorded(tensors: Sequence[Any]) -> bool:
    """Whether a derivative may be asked for."""
    if _compat.may_have_tangents():
        return True
    if torch.is_grad_enabled():
        for tensor in tensors:
            if tensor is not None and tensor.requires_grad:
                return True
    return False


@dataclass(slots=True)
class Saved:
    """What a derivative rule knows of the call."""

    node: Any
    tensors: Sequence[Any]
    attributes: tuple[Any, ...]
    first_shape: Shape

    def needs(self, index: int) -> bool:
        needed = self.node.needs_input_grad  # It leaves out absent inputs at the end.
        return index < len(needed) and bool(needed[index])


@dataclass(frozen=True)
class Derivatives:
    """`backward` takes the results' gradients and `forward` the inputs' tangents; None is zero."""

    backward: Callable[..., Sequence[Any]] | None = None
    forward: Callable[..., Any] | None = None
    # Chooses the tensors to save, given the inputs, the attributes and the result.
    saves: Callable[..., Sequence[Any]] = lambda inputs, attributes, result: ()
    # Whether `forward` runs a transform of its own, which it cannot do within the dispatcher.
    transforms: bool = False


# For an operator that gives only integers.
NO_SLOPE = Derivatives(forward=lambda saved, *tangents: None)


def saves_inputs(inputs: Sequence[Any], attributes: Any, result: Any) -> Sequence[Any]:
    return inputs


class Node:
    """The steps of the autograd node of an operator with `count` tensor inputs."""

    def __init__(self, name: str, count: int, rules: Derivatives) -> None:
        self.name, self.count, self._rules = name, count, rules

    def save(self, ctx: Any, tensors: Sequence[Any], attributes: Any, result: Any) -> None:
        saved = self._rules.saves(tensors, attributes, result)
        ctx.save_for_backward(*saved)
        if _compat.may_be_transformed():
            ctx.save_for_forward(*saved)
        ctx.set_materialize_grads(False)
        ctx.call = attributes, tensors[0].shape

    def backward(self, ctx: Any, *grads: Any) -> tuple[Any, ...]:
        """One gradient for each argument of the node. Those after the tensors have none."""
        arguments = len(ctx.needs_input_grad)
        if grads[0] is None and all(grad is None for grad in grads):
            return (None,) * arguments
        if self._rules.backward is None:
            raise NotImplementedError(f"{self.name}: its derivative is not supported")
        found = self._rules.backward(Saved(ctx, ctx.saved_tensors, *ctx.call), *grads)
        return tuple(found) + (None,) * (arguments - self.count)

    def jvp(self, ctx: Any, *tangents: Any) -> Any:
        if self._rules.forward is None:
            raise NotImplementedError(f"{self.name}: its forward-mode derivative is not supported")
        # PyTorch turns forward mode off here, which would make an outer jvp see a constant.
        # Leaving inference mode is the public way to turn it on, and turns gradients on as well.
        with_gradients = torch.is_grad_enabled()
        with torch.inference_mode(False), torch.set_grad_enabled(with_gradients):
            primals = [None if x is None else unpack_dual(x, level=0)[0] for x in ctx.saved_tensors]
            return self._rules.forward(Saved(ctx, primals, *ctx.call), *tangents[: self.count])

    def as_function(self, base: type, **members: Any) -> Any:
        methods = {"backward": staticmethod(self.backward), "jvp": staticmethod(self.jvp)}
        return type("Lanefold" + self.name.title().replace("_", ""), (base,), methods | members)


def single_level(node: Node) -> Callable[..., Any]:
    """A function of the tensors and then `(attributes, run)`, which records `run`'s call."""

    def forward(ctx: Any, *args: Any) -> Any:
        tensors, (attributes, run) = args[:-1], args[-1]
        result = run(tensors, attributes)
        node.save(ctx, tensors, attributes, result)
        return result

    record: Callable[..., Any] = node.as_function(
        _compat.SingleLevelFunction, forward=staticmethod(forward)
    ).apply
    return record


def _below_autograd(op: Any, keyset: Any, tensors: Sequence[Any], attributes: Any) -> Any:
    with _compat.below_autograd():
        return op.redispatch(keyset & _compat.keys_after_autograd, *tensors, *attributes)


def autograd_kernel(
    op: Any, count: int, record: Callable[..., Any], keyset: Any, *args: Any
) -> Any:
    tensors, attributes = args[:count], args[count:]
    below = partial(_below_autograd, op, keyset)
    if not _compat.are_transforms_active():
        if is_recorded(tensors):
            return record(*tensors, (attributes, below))
        return below(tensors, attributes)
    modes = torch.is_grad_enabled(), _compat.is_forward_mode_enabled()

    def outer_levels(*args: Any) -> Any:
        # A Function turns both modes off, and the transforms around this one need them.
        with torch.set_grad_enabled(modes[0]), _compat.set_forward_mode(modes[1]):
            return below(*args)

    with _compat.allow_single_level():
        return record(*tensors, (attributes, outer_levels))


class _Attributes:
    """Hides their lists from the transforms, which would expect a tangent for each item."""

    def __init__(self, values: tuple[Any, ...]) -> None:
        self.values = values


def around_operator(
    op: Any, node: Node, vmap: Callable[..., Any], library: Any
) -> Callable[..., Any]:
    """The operator with its derivatives, from public names alone."""

    def save_operator(ctx: Any, inputs: Sequence[Any], output: Any) -> None:
        node.save(ctx, inputs[: node.count], tuple(inputs[node.count :]), output)

    # For exported programs, which hold the bare operator.
    torch.library.register_autograd(op, node.backward, setup_context=save_operator, lib=library)
    call = as_function(op, node, vmap)
    torch.compiler.allow_in_graph(call)  # type: ignore[no-untyped-call]
    return call


def as_function(op: Any, node: Node, vmap: Callable[..., Any]) -> Callable[..., Any]:
    """The operator within a `torch.autograd.Function`."""
    function = node.as_function(
        torch.autograd.Function,
        forward=staticmethod(lambda *args: op(*args[:-1], *args[-1].values)),
        setup_context=staticmethod(
            lambda ctx, inputs, output: node.save(ctx, inputs[:-1], inputs[-1].values, output)
        ),
        vmap=staticmethod(lambda info, dims, *args: vmap(info, dims, *args[:-1], *args[-1].values)),
    )

    def call(*args: Any) -> Any:
        return function.apply(*args[: node.count], _Attributes(args[node.count :]))

    return call
