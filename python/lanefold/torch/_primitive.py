"""An operator as PyTorch sees it: `torch.ops.lanefold.<name>`, and a shorter way to its kernel."""

import sys
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from lanefold._schema import Schema
from lanefold.torch import _autograd, _compat
from lanefold.torch._autograd import Derivatives, Run, is_recorded
from lanefold.torch._compat import is_plain
from lanefold.torch._kernel import launch
from lanefold.torch._library import call_dtype, dtype_name
from lanefold.torch._signature import Shape, Signature

_LIBRARY = torch.library.Library("lanefold", "DEF")  # type: ignore[no-untyped-call]

_known_name = cache(dtype_name)

PRIMITIVES: dict[str, "Primitive"] = {}
_unsharded: list["Primitive"] = []


class Primitive:
    """Called with its tensors, of one dtype unless it converts them, and then its attributes.

    `kernel`, if given, computes it in place of the schema's native operator.
    """

    def __init__(
        self, schema: Schema, derivatives: Derivatives, kernel: Callable[..., Any] | None = None
    ) -> None:
        self.schema, self.name, self.signature = schema, schema.name, Signature(schema)
        # The dtypes that need no conversion if all inputs have them.
        shared = not any(x.dtype for x in schema.inputs)
        self.ready = frozenset(getattr(torch, dtype) for dtype in schema.dtypes if shared)
        self.converts = any(x.converts for x in schema.inputs)
        self._is_native = kernel is None
        self._run: Run = (lambda x, a: kernel(*x, *a)) if kernel else self.launch
        self._count = len(schema.inputs)

        name = schema.name
        library: Any = _LIBRARY
        library.define(name + self.signature.schema, tags=[torch.Tag.pt2_compliant_tag])
        self.op = getattr(torch.ops.lanefold, name).default
        library.impl(name, self._kernel, "CPU")
        library.impl(name, self._kernel, "CUDA")
        node = _autograd.Node(name, self._count, derivatives)
        self._in_forward_mode = None
        if _compat.RECORDS_SINGLE_LEVELS:
            if derivatives.transforms:
                self._in_forward_mode = _autograd.as_function(self.op, node, self._vmap)
            self._dispatch, self._record = self.op, _autograd.single_level(node)
            library.impl(name, self._autograd, "Autograd", with_keyset=True)
        else:
            self._dispatch = _autograd.around_operator(self.op, node, self._vmap, library)
        torch.library.register_fake(self.op, self._fake, lib=library)
        torch.library.register_vmap(self.op, self._vmap, lib=library)
        PRIMITIVES[name] = self
        _unsharded.append(self)
        _register_sharding()

    def __call__(self, *args: Any) -> Any:
        tensors = args[: self._count]
        if is_plain(tensors):
            return self.on_plain(tensors, args[self._count :], self._run)
        if not is_dynamo_compiling():
            _register_sharding()
        return self._dispatched(*args)

    def _dispatched(self, *args: Any) -> Any:
        if self._in_forward_mode and not is_dynamo_compiling() and _compat.may_have_tangents():
            return self._in_forward_mode(*args)
        return self._dispatch(*args)

    def on_plain(self, tensors: Sequence[Any], attributes: tuple[Any, ...], run: Run) -> Any:
        """Skips the dispatcher, whose trips through Python cost more than a small kernel."""
        if is_recorded(tensors):
            return self._record(*tensors, (attributes, run))
        return run(tensors, attributes)

    def _kernel(self, *args: Any) -> Any:
        return self._run(args[: self._count], args[self._count :])

    def launch(self, tensors: Sequence[Any], attributes: tuple[Any, ...], out: Any = None) -> Any:
        dtype = _known_name(call_dtype(tensors)) if self.converts else None
        return packed(launch(self.schema, tensors, attributes, out, dtype))

    def launch_ready(self, tensors: Sequence[Any], attributes: tuple[Any, ...]) -> Any:
        """For tensors that are known to have the call's dtype."""
        return packed(launch(self.schema, tensors, attributes))

    def _autograd(self, keyset: Any, *args: Any) -> Any:
        _register_sharding()
        return _autograd.autograd_kernel(
            self.op, self._count, self._record, keyset, *self.signature.complete(args)
        )

    def _dtype(self, args: Sequence[Any]) -> Any:
        shared = [
            x for operand, x in zip(self.schema.inputs, args, strict=False) if not operand.dtype
        ]
        return call_dtype(shared) if self.converts else args[0].dtype

    def _check(self, args: Sequence[Any], shapes: dict[str, Shape]) -> None:
        """Raises what the kernel would for inputs of these shapes, unless one is symbolic."""
        if self._is_native and all(isinstance(n, int) for shape in shapes.values() for n in shape):
            dtype = self._dtype(args)
            specs = tuple(
                None
                if x is None
                else (
                    tuple(shapes[operand.name]),
                    dtype_name(dtype if operand.converts else x.dtype),
                )
                for operand, x in zip(self.schema.inputs, args, strict=False)
            )
            self.schema.native.infer(specs, tuple(args[self._count :]))

    def check(self, *args: Any) -> None:
        """Raises what the call would."""
        given = zip(self.signature.names, args, strict=False)
        self._check(args, {name: x.shape for name, x in given if x is not None})

    def _fake(self, *args: Any) -> Any:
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

    def _vmap(self, info: Any, in_dims: Sequence[int | None], *args: Any) -> tuple[Any, Any]:
        if self.signature.is_compressed:
            raise NotImplementedError(
                "radius: vmap needs results of one shape; give it the batch as leading axes"
            )
        bound, shapes = self.signature.batched(info.batch_size, in_dims, args)
        self._check(args, shapes)  # Or vmap's axis could pass for one that a sample lacks.
        results = [
            x.reshape(info.batch_size, *shapes[name]) if x is not None and name in shapes else x
            for name, x in zip(
                self.signature.results, listed(self._dispatched(*bound.values())), strict=True
            )
        ]
        return packed(results), packed([None if x is None else 0 for x in results])


def packed(results: Sequence[Any]) -> Any:
    return results[0] if len(results) == 1 else tuple(results)


def listed(result: Tensor | Sequence[Any]) -> list[Any]:
    return [result] if isinstance(result, Tensor) else list(result)


def _register_sharding() -> None:
    """DTensor takes a second to import, so its rules wait until someone else has done that."""
    if _unsharded and "torch.distributed.tensor" in sys.modules:
        from lanefold.torch._sharding import on_whole_tensors, register

        while _unsharded:
            primitive = _unsharded.pop()
            if not register(primitive.op, primitive.signature, primitive.schema.shards):
                primitive._dispatch = on_whole_tensors(primitive._dispatch)
