"""Three primitives that serve every family: its call, its `push` and its `pull`.

They are each other's derivatives, to any order.
"""

from collections.abc import Callable, Collection, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from lanefold._derivatives.arrays import Parts, summed
from lanefold._derivatives.family import Family, Point
from lanefold._jax.ffi import varying_alike

# The keys of a primitive's flat list of arrays: the inputs, results, gradients and each direction.
Layout = tuple[tuple[Any, ...], ...]


@dataclass(frozen=True, eq=False)
class Function:
    """A family whose inputs have equally many batch axes, but for `parameters`, which has none."""

    family: Family
    # For vmap: the inputs that must have every batch axis, and whether the family takes one more.
    whole: Collection[Any] = ()
    takes_batches: bool = True
    # Whether its code has 64-bit types even where JAX's are off.
    needs_64_bits: bool = False

    def __repr__(self) -> str:
        return str(getattr(self.family, "name", type(self.family).__name__))

    def __call__(self, inputs: Parts) -> list[Any]:
        alike = dict(zip(inputs, varying_alike(list(inputs.values())), strict=True))
        return _bind(_CALL, self, Point(alike, {}), {}, ())


def _bind(
    primitive: Primitive, function: Function, at: Point, grads: Parts, needs: Any
) -> list[Any]:
    parts = at.inputs, at.results, grads, *at.directions
    arrays, layout = [x for part in parts for x in part.values()], tuple(map(tuple, parts))
    return list(primitive.bind(*arrays, function=function, layout=layout, needs=tuple(needs)))


def _unpacked(layout: Layout, arrays: Sequence[Any]) -> tuple[Point, Parts]:
    rest = iter(arrays)
    inputs, results, grads, *directions = [{key: next(rest) for key in keys} for keys in layout]
    return Point(inputs, results, tuple(directions)), grads


def _floats(results: Parts) -> Parts:
    return {i: x for i, x in results.items() if jnp.issubdtype(x.dtype, jnp.inexact)}


def _push(function: Function, at: Point) -> Parts:
    return dict(zip(_floats(at.results), _bind(_PUSH, function, at, {}, ()), strict=True))


def _pull(function: Function, at: Point, grads: Parts, needs: Collection[Any]) -> Parts:
    return dict(zip(needs, _bind(_PULL, function, at, grads, needs), strict=True))


def _fitted(family: Family, found: Parts, models: Parts) -> list[Any]:
    """Each with the shape and dtype of its model, and zeros for one that is missing."""
    return [
        family.xp.sum_to(found[key], x.shape).astype(x.dtype) if key in found else jnp.zeros_like(x)
        for key, x in models.items()
    ]


def _compute_push(family: Family, at: Point, grads: Parts, needs: Any) -> list[Any]:
    return _fitted(family, family.push(at), _floats(at.results))


def _compute_pull(family: Family, at: Point, grads: Parts, needs: Any) -> list[Any]:
    """JAX's complex gradients are the conjugates of those that the rules give."""
    found = family.pull(at, {i: x.conj() for i, x in grads.items()}, needs)
    return [x.conj() for x in _fitted(family, found, {key: at.inputs[key] for key in needs})]


def _nonzero(tangents: Parts) -> Parts:
    return {key: x for key, x in tangents.items() if not isinstance(x, ad.Zero)}


def _variations(at: Point, tangents: Point) -> list[Point]:
    """The product rule: the inputs' tangents add a direction, and a direction's replace it."""
    changes = [(None, tangents.inputs), *enumerate(tangents.directions)]
    return [at.along(_nonzero(u), without=i) for i, u in changes if _nonzero(u)]


def _jvp(
    primitive: Primitive, arrays: Any, tangents: Any, function: Function, layout: Layout, needs: Any
) -> Any:
    (at, grads), (moved, moved_grads) = _unpacked(layout, arrays), _unpacked(layout, tangents)
    results = _bind(primitive, function, at, grads, needs)
    keys = needs if primitive is _PULL else _floats(at.results)
    if primitive is _CALL:
        at, keys = Point(at.inputs, dict(enumerate(results))), range(len(results))
    if primitive is _PULL:
        terms = [_pull(function, x, grads, needs) for x in _variations(at, moved)]
        if moved_grads := _nonzero(moved_grads):
            terms.append(_pull(function, at, moved_grads, needs))
    else:
        terms = [_push(function, x) for x in _variations(at, moved) if _floats(at.results)]
    total, zeros = summed(terms), [ad.Zero(jax.typeof(x).to_tangent_aval()) for x in results]
    return results, [total.get(key, zero) for key, zero in zip(keys, zeros, strict=True)]


def _transpose(incoming: Any, *arrays: Any, function: Function, layout: Layout, needs: Any) -> Any:
    """`push` and `pull` are transposed in one of their directions, and `pull` also in `grads`."""
    at, grads = _unpacked(layout, arrays)
    given = _nonzero(dict(zip(needs or _floats(at.results), incoming, strict=True)))
    added, weights = ([given], grads) if needs else ([], given)
    found: list[Any] = [None] * (len(at.inputs) + len(at.results))
    for place, part in enumerate((grads, *at.directions), -1):
        unknown = [key for key, x in part.items() if ad.is_undefined_primal(x)]
        own: Parts = {}
        if given and unknown and part is grads:
            own = _push(function, at.along(given))
        elif given and unknown:
            own = _pull(function, at.along(*added, without=place), weights, unknown)
        found += [own.get(key) if key in unknown else None for key in part]
    return found


def _batched(
    primitive: Primitive, arrays: Sequence[Any], dims: Sequence[Any], **params: Any
) -> Any:
    """The operators broadcast, so an input that all samples share is not repeated."""
    function, layout = params["function"], params["layout"]
    # The input whose shape each array has. Results and incoming gradients have none.
    owners = [None if part in (1, 2) else key for part, keys in enumerate(layout) for key in keys]
    mapped = {i: jnp.moveaxis(arrays[i], dim, 0) for i, dim in enumerate(dims) if dim is not None}
    size = len(next(iter(mapped.values())))
    varying = {None, *params["needs"], *(owners[i] for i in mapped)}

    def with_samples(samples: Parts, others: Sequence[Any] = arrays) -> Any:
        return primitive.bind(*[samples.get(i, x) for i, x in enumerate(others)], **params)

    def spread(x: Any, owner: Any) -> Any:
        length = size if owner in varying or owner in function.whole else 1
        return x if owner == "parameters" else jnp.broadcast_to(x, (length, *x.shape))

    if function.takes_batches and "parameters" not in varying:
        others = [None if i in mapped else spread(x, owners[i]) for i, x in enumerate(arrays)]
        results = with_samples(mapped, others)
    else:
        results = jax.lax.map(with_samples, mapped)
    return results, [0] * len(results)


def _lowered(rule: Callable[..., Any], *args: Any, **params: Any) -> Any:
    with jax.enable_x64() if params["function"].needs_64_bits else nullcontext():
        return rule(*args, **params)


def _primitive(name: str, rule: Callable[[Family, Point, Parts, Any], list[Any]]) -> Primitive:
    def compute(*arrays: Any, function: Function, layout: Layout, needs: Any) -> list[Any]:
        return rule(function.family, *_unpacked(layout, arrays), needs)

    primitive = Primitive(f"lanefold_{name}")
    primitive.multiple_results = True
    primitive.def_impl(compute)
    primitive.def_abstract_eval(
        lambda *types, **params: jax.make_jaxpr(partial(compute, **params))(*types).out_avals
    )
    mlir.register_lowering(
        primitive, partial(_lowered, mlir.lower_fun(compute, multiple_results=True))
    )
    batching.primitive_batchers[primitive] = partial(_batched, primitive)
    ad.primitive_jvps[primitive] = partial(_jvp, primitive)
    return primitive


_CALL = _primitive("call", lambda family, at, *_: family.results(at.inputs))
_PUSH, _PULL = _primitive("push", _compute_push), _primitive("pull", _compute_pull)
ad.primitive_transposes[_PUSH] = ad.primitive_transposes[_PULL] = _transpose
