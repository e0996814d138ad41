"""An operator as PyTorch sees it: `torch.ops.lanefold.<name>`, and a shorter way to its kernel."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.compiler import is_dynamo_compiling

from lanefold._core import torch_compat
from lanefold._core.arrays.torch import dtype_name
from lanefold._core.prepared import PreparedPoints, require_plain
from lanefold._core.torch_compat import is_memory, is_plain
from lanefold._torch import autograd
from lanefold._torch.arguments import call_dtype
from lanefold._torch.autograd import Run, is_recorded
from lanefold._torch.kernel import launch
from lanefold._torch.rules import CallRule, packed
from lanefold._torch.signature import Shape, Signature

_LIBRARY: Any = torch.library.Library("lanefold", "DEF")  # type: ignore[no-untyped-call]
# The schema of each operator, as PyTorch writes it.
DEFINED: dict[str, str] = {}
PRIMITIVES: dict[str, "Primitive"] = {}
_unsharded: list["Primitive"] = []


def define(name: str, schema: str, kernels: dict[str, Any]) -> Any:
    """Makes `torch.ops.lanefold.<name>`, with a kernel for each of these dispatch keys."""
    DEFINED[name] = schema
    _LIBRARY.define(name + schema, tags=[torch.Tag.pt2_compliant_tag])
    for key, kernel in kernels.items():
        _LIBRARY.impl(name, kernel, key)
    return getattr(torch.ops.lanefold, name).default


class Primitive:
    """Called with its tensors, of one dtype unless it converts them, and then its attributes.

    `kernel`, if given, computes it in place of the schema's native operator.
    """

    def __init__(self, rule: CallRule, kernel: Callable[..., Any] | None = None) -> None:
        schema = self.schema = rule.op
        self.name, self.signature, self._count = schema.name, Signature(schema), rule.count
        # The dtypes that need no conversion if all inputs have them.
        shared = not any(x.dtype for x in schema.inputs if not x.optional)
        self.ready = frozenset(getattr(torch, dtype) for dtype in schema.dtypes if shared)
        self._converts = any(x.converts for x in schema.inputs)
        self._is_native = kernel is None
        self._run: Callable[..., Any] = kernel or self.launch

        kernels = dict.fromkeys(("CPU", "CUDA"), self._kernel)
        self.op = define(self.name, self.signature.schema, kernels)
        self._every_level = autograd.every_level(rule, self._vmap)
        if torch_compat.RECORDS_SINGLE_LEVELS:
            self._dispatch, self._record = self._call_op, autograd.single_level(rule)
            _LIBRARY.impl(self.name, self._autograd, "Autograd", with_keyset=True)
        else:
            self._dispatch = autograd.around_operator(
                self.op, self.signature, rule, self._every_level, _LIBRARY
            )
        torch.library.register_fake(self.op, self._fake, lib=_LIBRARY)
        torch.library.register_vmap(self.op, self._vmap_op, lib=_LIBRARY)
        PRIMITIVES[self.name] = self
        _unsharded.append(self)
        _register_sharding()

    def __call__(self, *args: Any) -> Any:
        tensors = args[: self._count]
        if is_plain(tensors):
            return self.on_plain(tensors, args[self._count :], self._run)
        if not is_dynamo_compiling():
            _register_sharding()
        return self._dispatch(*args)

    def search(self, index: PreparedPoints, tensors: Sequence[Any], attributes: Any) -> Any:
        """With an Index as `x2`. The dispatcher cannot carry one, and gets only its points."""

        def run(tensors: Sequence[Any], attributes: tuple[Any, ...]) -> Any:
            if is_memory(tensors):
                return self._run(tensors, attributes, index)
            require_plain(index, "tensors with values")
            return self._call_op(*tensors, *attributes)

        if torch_compat.may_be_transformed():
            return self._every_level(run, *tensors, *attributes)
        if is_memory(tensors):
            return self.on_plain(tensors, attributes, run)
        require_plain(index, "tensors with values")
        return self(*tensors, *attributes)

    def on_plain(self, tensors: Sequence[Any], attributes: tuple[Any, ...], run: Run) -> Any:
        """Skips the dispatcher, whose trips through Python cost more than a small kernel."""
        if is_recorded(tensors):
            return self._record(*tensors, (attributes, run))
        return run(tensors, attributes)

    def _call_op(self, *args: Any) -> Any:
        return self.op(*self.signature.outward(args))

    def _kernel(self, *args: Any) -> Any:
        args = self.signature.complete(args)
        return self._run(args[: self._count], args[self._count :])

    def launch(self, tensors: Any, attributes: Any, index: Any = None, out: Any = None) -> Any:
        dtype = call_dtype(tensors) if self._converts else None
        return packed(launch(self.schema, tensors, attributes, dtype, index, out))

    def launch_ready(self, tensors: Sequence[Any], attributes: tuple[Any, ...]) -> Any:
        """For tensors that are known to have the call's dtype."""
        return packed(launch(self.schema, tensors, attributes))

    def _autograd(self, keyset: Any, *args: Any) -> Any:
        _register_sharding()
        return autograd.autograd_kernel(self.op, self.signature, self._record, keyset, *args)

    def _dtype(self, args: Sequence[Any]) -> Any:
        given = zip(self.schema.inputs, args, strict=False)
        return call_dtype([x for o, x in given if not o.dtype]) if self._converts else args[0].dtype

    def _check(self, args: Sequence[Any], shapes: dict[str, Shape]) -> None:
        """Raises what the kernel would for inputs of these shapes, unless one is symbolic."""
        if self._is_native and all(isinstance(n, int) for shape in shapes.values() for n in shape):
            specs: list[Any] = [None] * self._count
            for i, operand in enumerate(self.schema.inputs):
                if args[i] is not None:
                    dtype = self._dtype(args) if operand.converts else args[i].dtype
                    specs[i] = tuple(shapes[operand.name]), dtype_name(dtype)
            self.schema.native.infer(tuple(specs), tuple(args[self._count :]))

    def check(self, *args: Any) -> None:
        """Raises what the call would."""
        given = zip(self.signature.names, args, strict=False)
        self._check(args, {name: x.shape for name, x in given if x is not None})

    def _fake(self, *args: Any) -> Any:
        args = self.signature.complete(args)
        bound, first = self.signature.bind(args), args[0]
        given = {name: bound[name] for name in self.signature.names if bound[name] is not None}
        for operand in self.schema.inputs:
            if (x := given.get(operand.name, first)).device != first.device and not operand.on_host:
                raise TypeError(
                    f"{self.name}: {operand.name} must be on {first.device}, got {x.device}"
                )
        self._check(args, {name: x.shape for name, x in given.items()})
        dtype = dtype_name(self._dtype(args))
        dtypes = self.schema.dtypes.get(dtype, [dtype] * len(self.schema.outputs))
        likes = [given.get(name, first) for name in self.signature.results]
        specs = zip(likes, self.signature.shapes(bound), dtypes, strict=True)
        return packed(
            [None if s is None else x.new_empty(s, dtype=getattr(torch, t)) for x, s, t in specs]
        )

    def _vmap_op(self, info: Any, in_dims: Any, *args: Any) -> Any:
        signature = self.signature
        return self._vmap(self._call_op, info, signature.inward(in_dims), *signature.complete(args))

    def _vmap(self, call: Callable[..., Any], info: Any, in_dims: Any, *args: Any) -> Any:
        if self.signature.is_compressed:
            raise NotImplementedError(
                f"{self.name}: vmap needs results of one shape; give it the batch as leading axes"
            )
        bound, shapes = self.signature.batched(info.batch_size, in_dims, args)
        self._check(args, shapes)  # Unchecked, vmap's axis could fill in for a missing one.
        return self.signature.unbatched(info.batch_size, shapes, call(*bound.values()))


def _register_sharding() -> None:
    """DTensor takes a second to import, so its rules wait until the user has imported it."""
    if _unsharded and "torch.distributed.tensor" in sys.modules:
        from lanefold._torch.sharding import on_whole_tensors, register

        while _unsharded:
            primitive = _unsharded.pop()
            if not register(primitive.op, primitive.signature, primitive.schema.shards):
                primitive._dispatch = on_whole_tensors(primitive._dispatch)
