"""An operator as PyTorch sees it: `torch.ops.lanefold.<name>`, and a shorter way to its kernel.

`torch.library.register_autograd` has no forward mode and fails under `torch.func`. So the autograd
kernel here is written as PyTorch's own are: it records one level and passes the call on. The same
operator then serves eager mode, the transforms and compiled graphs.
"""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from operator import or_
from typing import Any

import torch
from torch import Tensor
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import forward_ad
from torch.compiler import is_dynamo_compiling

from lanefold import _native
from lanefold.torch._kernel import launch
from lanefold.torch._signature import Shape, Signature

_C: Any = torch._C
_LIBRARY = torch.library.Library("lanefold", "DEF")  # type: ignore[no-untyped-call]
_PLAIN_KEYS = (
    "CPU CUDA AutogradCPU AutogradCUDA AutocastCPU AutocastCUDA ADInplaceOrView BackendSelect"
)
_OTHER_KEYS = ~reduce(
    or_, (_C.DispatchKeySet(getattr(_C.DispatchKey, k)).raw_repr() for k in _PLAIN_KEYS.split())
)

# From the tensors and the attributes to the results.
Run = Callable[[Sequence[Any], tuple[Any, ...]], Any]

PRIMITIVES: dict[str, "Primitive"] = {}
_unsharded: list["Primitive"] = []


def is_plain(tensors: Sequence[Any]) -> bool:
    """Whether the dispatcher would add only autograd: no view flag, wrapper, mode or tracer."""
    if is_dynamo_compiling() or _C._has_torch_function(tensors):
        return False
    keys = _C._dispatch_tls_local_include_set().raw_repr()
    for tensor in tensors:
        if tensor is not None:
            keys |= _C._dispatch_keys(tensor).raw_repr()
    return not keys & _OTHER_KEYS


def is_recorded(tensors: Sequence[Any]) -> bool:
    """Whether a derivative may be asked for."""
    if forward_ad._current_level >= 0:
        return True
    if torch.is_grad_enabled():
        for tensor in tensors:
            if tensor is not None and tensor.requires_grad:
                return True
    return False


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


@dataclass
class Saved:
    """What a derivative rule knows of the call."""

    node: Any
    tensors: Sequence[Any]
    attributes: tuple[Any, ...]
    first_shape: Shape

    def needs(self, index: int) -> bool:
        return bool(self.node.needs_input_grad[index])


@dataclass(frozen=True)
class Derivatives:
    """`backward` takes the results' gradients and `forward` the inputs' tangents; None is zero."""

    backward: Callable[..., Sequence[Any]] | None = None
    forward: Callable[..., Any] | None = None
    # Chooses the tensors to save, given the inputs, the attributes and the result.
    saves: Callable[..., Sequence[Any]] = lambda inputs, attributes, result: ()


def saves_inputs(inputs: Sequence[Any], attributes: Any, result: Any) -> Sequence[Any]:
    return inputs


def _function(name: str, count: int, rules: Derivatives) -> Any:
    """The autograd node of an operator with `count` tensor inputs."""

    def forward(ctx: Any, *args: Any) -> Any:
        inputs, (attributes, run) = args[:count], args[count]
        result = run(inputs, attributes)
        saved = rules.saves(inputs, attributes, result)
        ctx.save_for_backward(*saved)
        if forward_ad._current_level >= 0 or _C._are_functorch_transforms_active():
            ctx.save_for_forward(*saved)
        ctx.set_materialize_grads(False)
        ctx.call = attributes, inputs[0].shape
        return result

    def backward(ctx: Any, *grads: Any) -> tuple[Any, ...]:
        if grads[0] is None and all(grad is None for grad in grads):
            return (None,) * (count + 1)
        if rules.backward is None:
            raise NotImplementedError(f"{name}: its derivative is not supported")
        return (*rules.backward(Saved(ctx, ctx.saved_tensors, *ctx.call), *grads), None)

    def jvp(ctx: Any, *tangents: Any) -> Any:
        if rules.forward is None:
            raise NotImplementedError(f"{name}: its forward-mode derivative is not supported")
        # PyTorch turns forward mode off here, which would make an outer jvp see a constant.
        with forward_ad._set_fwd_grad_enabled(True):
            primals = [
                None if x is None else torch._unpack_dual(x, 0)[0] for x in ctx.saved_tensors
            ]
            return rules.forward(Saved(ctx, primals, *ctx.call), *tangents[:count])

    methods = {method.__name__: staticmethod(method) for method in (forward, backward, jvp)}
    title = "Lanefold" + name.title().replace("_", "")
    return type(title, (torch.autograd.Function,), methods)


class Primitive:
    """Called with its tensors, all of one dtype, and then its attributes.

    `kernel` stands in where there is no native operator of that name. `dtypes` gives the results'
    from the first input's. `shards` names the core axes that may be split over devices.
    """

    def __init__(
        self,
        name: str,
        signature: Signature,
        derivatives: Derivatives,
        *,
        kernel: Callable[..., Any] | None = None,
        dtypes: Callable[[torch.dtype], Sequence[torch.dtype]] | None = None,
        shards: str = "",
    ) -> None:
        self.name, self.signature, self.shards = name, signature, shards
        self.native = None if kernel else _native.find_operator(name)
        self._run: Run = (lambda x, a: kernel(*x, *a)) if kernel else self._launch
        self._count = len(signature.inputs)
        self._dtypes = dtypes or (lambda dtype: [dtype] * len(signature.results))
        # Function.apply would only bind arguments and detour through torch.func.
        self._record = super(  # type: ignore[misc]
            torch.autograd.Function, _function(name, self._count, derivatives)
        ).apply

        library: Any = _LIBRARY
        library.define(name + signature.schema, tags=[torch.Tag.pt2_compliant_tag])
        self.op = getattr(torch.ops.lanefold, name).default
        library.impl(name, self._kernel, "CPU")
        library.impl(name, self._kernel, "CUDA")
        library.impl(name, self._autograd, "Autograd", with_keyset=True)
        torch.library.register_fake(self.op, self._fake, lib=library)
        torch.library.register_vmap(self.op, self._vmap, lib=library)
        PRIMITIVES[name] = self
        _unsharded.append(self)
        _register_sharding()

    def __call__(self, *args: Any) -> Any:
        tensors = args[: self._count]
        if is_plain(tensors):
            return self.on_plain(tensors, args[self._count :])
        if not is_dynamo_compiling():
            _register_sharding()
        return self.op(*args)

    def on_plain(self, tensors: Sequence[Any], attributes: tuple[Any, ...]) -> Any:
        """Skips the dispatcher, whose trips through Python cost more than a small kernel."""
        if is_recorded(tensors):
            return self._record(*tensors, (attributes, self._run))
        return self._run(tensors, attributes)

    def _kernel(self, *args: Any) -> Any:
        return self._run(args[: self._count], args[self._count :])

    def _launch(self, tensors: Sequence[Any], attributes: tuple[Any, ...]) -> Any:
        assert self.native is not None
        return _packed(launch(self.native, tensors, attributes))

    def _autograd(self, keyset: Any, *args: Any) -> Any:
        _register_sharding()
        tensors, attributes = args[: self._count], args[self._count :]
        below = partial(self._below_autograd, keyset)
        if not _C._are_functorch_transforms_active():
            if is_recorded(tensors):
                return self._record(*tensors, (attributes, below))
            return below(tensors, attributes)
        modes = torch.is_grad_enabled(), _C._is_fwd_grad_enabled()

        def outer_levels(*args: Any) -> Any:
            # A Function turns both modes off, and the transforms around this one need them.
            with torch.set_grad_enabled(modes[0]), forward_ad._set_fwd_grad_enabled(modes[1]):
                return below(*args)

        with enable_single_level_autograd_function():
            return self._record(*tensors, (attributes, outer_levels))

    def _below_autograd(self, keyset: Any, tensors: Sequence[Any], attributes: Any) -> Any:
        with _C._AutoDispatchBelowAutograd():
            return self.op.redispatch(keyset & _C._after_autograd_keyset, *tensors, *attributes)

    def _check(self, args: Sequence[Any], shapes: dict[str, Shape]) -> None:
        """Raises what the kernel would for inputs of these shapes, unless one is symbolic."""
        if self.native and all(isinstance(n, int) for shape in shapes.values() for n in shape):
            specs = tuple(
                None if x is None else (tuple(shapes[name]), dtype_name(x.dtype))
                for name, x in zip(self.signature.names, args, strict=False)
            )
            self.native.infer(specs, tuple(args[self._count :]))

    def _fake(self, *args: Any) -> Any:
        bound, first = self.signature.bind(args), args[0]
        given = {name: bound[name] for name in self.signature.names if bound[name] is not None}
        for name, x in given.items():
            if x.device != first.device:
                raise TypeError(f"{self.name}: {name} must be on {first.device}, got {x.device}")
        self._check(args, {name: x.shape for name, x in given.items()})
        specs = zip(self.signature.shapes(bound), self._dtypes(first.dtype), strict=True)
        return _packed([None if s is None else first.new_empty(s, dtype=t) for s, t in specs])

    def _vmap(self, info: Any, in_dims: Sequence[int | None], *args: Any) -> tuple[Any, Any]:
        bound, shapes = self.signature.batched(info.batch_size, in_dims, args)
        self._check(args, shapes)  # Or vmap's axis could pass for one that a sample lacks.
        results = [
            x.reshape(info.batch_size, *shapes[name]) if x is not None and name in shapes else x
            for name, x in zip(
                self.signature.results, listed(self.op(*bound.values())), strict=True
            )
        ]
        return _packed(results), _packed([None if x is None else 0 for x in results])


def _packed(results: Sequence[Any]) -> Any:
    return results[0] if len(results) == 1 else tuple(results)


def listed(result: Tensor | Sequence[Any]) -> list[Any]:
    return [result] if isinstance(result, Tensor) else list(result)


def _register_sharding() -> None:
    """DTensor takes a second to import, so its rules wait until someone else has done that."""
    if _unsharded and "torch.distributed.tensor" in sys.modules:
        from lanefold.torch._sharding import register

        while _unsharded:
            primitive = _unsharded.pop()
            register(primitive.op, primitive.signature, primitive.shards)
