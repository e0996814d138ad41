"""Three primitives that serve every operator, and are each other's derivatives to any order.

A direction holds tangents of some inputs. `push` is a result's derivative along its directions,
and `pull` is the gradient of that. Both are linear in each direction, and `pull` in its `grad`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from lanefold._jax.ffi import varying_alike

Direction = dict[int, Any]


@dataclass(frozen=True)
class Point:
    """Where a derivative is taken. The results are constants, which only spare work."""

    results: Sequence[Any]
    inputs: Sequence[Any]
    directions: Sequence[Direction]
    # The result that is differentiated.
    which: int

    def along(self, *added: Direction, without: int | None = None) -> "Point":
        kept = [u for i, u in enumerate(self.directions) if i != without]
        return replace(self, directions=[*kept, *added])


def _moved(function: Callable[..., Any], inputs: Sequence[Any], moved: Direction) -> Any:
    return function([moved.get(i, x) for i, x in enumerate(inputs)])


def _slope(function: Callable[..., Any], direction: Direction, inputs: Sequence[Any]) -> Any:
    start = {i: inputs[i] for i in direction}
    return jax.jvp(partial(_moved, function, inputs), (start,), (direction,))[1]


class Family(ABC):
    """A function of arrays with equally many batch axes, and its derivatives.

    By default those are the derivatives of its twin, which is made of other families.
    """

    # For vmap: the inputs that have no batch axes, and those that must have all of them.
    unbatched: Collection[int] = ()
    whole: Collection[int] = ()
    takes_batches = True
    # Whether its code has 64-bit types even where JAX's are off.
    needs_64_bits = False

    def __call__(self, *inputs: Any) -> list[Any]:
        return list(_CALL.bind(*varying_alike(inputs), family=self))

    @abstractmethod
    def results(self, inputs: Sequence[Any]) -> list[Any]: ...

    @abstractmethod
    def twin(self, results: Sequence[Any], inputs: Sequence[Any]) -> Any: ...

    def _derived(self, at: Point) -> Callable[..., Any]:
        def value(inputs: Sequence[Any]) -> Any:
            return self.twin(at.results, inputs).astype(at.results[0].dtype)

        return reduce(partial(partial, _slope), at.directions, value)

    def push(self, at: Point) -> Any:
        return self._derived(at)(at.inputs)

    def pull(self, at: Point, grad: Any, needs: Sequence[int]) -> list[Any]:
        function = partial(_moved, self._derived(at), at.inputs)
        (found,) = jax.vjp(function, {i: at.inputs[i] for i in needs})[1](grad)
        return [found[i] for i in needs]


@dataclass(frozen=True)
class _Layout:
    """How a point lies in a primitive's flat list of arrays. That of `pull` ends with `grad`."""

    results: int
    inputs: int
    places: tuple[tuple[int, ...], ...]
    which: int

    def point(self, arrays: Sequence[Any]) -> Point:
        rest = iter(arrays)
        results, inputs = ([next(rest) for _ in range(n)] for n in (self.results, self.inputs))
        return Point(results, inputs, [{i: next(rest) for i in u} for u in self.places], self.which)


def _flat(at: Point) -> list[Any]:
    return [*at.results, *at.inputs, *(x for u in at.directions for x in u.values())]


def _layout(at: Point) -> _Layout:
    return _Layout(len(at.results), len(at.inputs), tuple(map(tuple, at.directions)), at.which)


def _push(family: Family, at: Point) -> list[Any]:
    return list(_PUSH.bind(*_flat(at), family=family, layout=_layout(at)))


def _pull(family: Family, at: Point, grad: Any, needs: Collection[int]) -> list[Any]:
    found = _PULL.bind(*_flat(at), grad, family=family, layout=_layout(at), needs=tuple(needs))
    return list(found)


def _nonzero(tangents: Direction) -> Direction:
    return {i: x for i, x in tangents.items() if not isinstance(x, ad.Zero)}


def _totals(terms: Sequence[Sequence[Any]], results: Sequence[Any]) -> list[Any]:
    if not terms:
        return [ad.Zero(jax.typeof(x).to_tangent_aval()) for x in results]
    return [reduce(jnp.add, parts) for parts in zip(*terms, strict=True)]


def _variations(at: Point, tangents: Point) -> list[Point]:
    """The product rule: the inputs' tangents add a direction, and a direction's replace it."""
    changes = [(None, dict(enumerate(tangents.inputs))), *enumerate(tangents.directions)]
    return [at.along(_nonzero(u), without=i) for i, u in changes if _nonzero(u)]


def _call_jvp(inputs: Sequence[Any], tangents: Sequence[Any], family: Family) -> Any:
    results, direction = family(*inputs), _nonzero(dict(enumerate(tangents)))
    changes = []
    for which, result in enumerate(results):
        at = Point(results, inputs, [direction], which)
        changes += _totals(
            [_push(family, at)] if direction and jnp.issubdtype(result.dtype, jnp.inexact) else [],
            [result],
        )
    return results, changes


def _push_jvp(arrays: Sequence[Any], tangents: Any, family: Family, layout: _Layout) -> Any:
    at = layout.point(arrays)
    results = _push(family, at)
    terms = [_push(family, varied) for varied in _variations(at, layout.point(tangents))]
    return results, _totals(terms, results)


def _pull_jvp(
    arrays: Sequence[Any], tangents: Any, family: Family, layout: _Layout, needs: Sequence[int]
) -> Any:
    at, grad = layout.point(arrays), arrays[-1]
    results = _pull(family, at, grad, needs)
    terms = [_pull(family, x, grad, needs) for x in _variations(at, layout.point(tangents))]
    if not isinstance(tangents[-1], ad.Zero):
        terms.append(_pull(family, at, tangents[-1], needs))
    return results, _totals(terms, results)


def _of_unknown_direction(family: Family, at: Point, grad: Any, *added: Direction) -> list[Any]:
    """The gradients of the direction in which a call is transposed, in the flat list's order."""
    found: list[Any] = [None] * (len(at.results) + len(at.inputs))
    for place, direction in enumerate(at.directions):
        needs = [i for i, u in direction.items() if ad.is_undefined_primal(u)]
        grads = _pull(family, at.along(*added, without=place), grad, needs) if needs else []
        found += map(dict(zip(needs, grads, strict=True)).get, direction)
    return found


def _push_transpose(grads: Sequence[Any], *arrays: Any, family: Family, layout: _Layout) -> Any:
    if isinstance(grads[0], ad.Zero):
        return [None] * len(arrays)
    return _of_unknown_direction(family, layout.point(arrays), grads[0])


def _pull_transpose(
    grads: Sequence[Any], *arrays: Any, family: Family, layout: _Layout, needs: Sequence[int]
) -> Any:
    at, added = layout.point(arrays), _nonzero(dict(zip(needs, grads, strict=True)))
    if not added:
        return [None] * len(arrays)
    if ad.is_undefined_primal(arrays[-1]):
        return [None] * (len(arrays) - 1) + _push(family, at.along(added))
    return [*_of_unknown_direction(family, at, arrays[-1], added), None]


def _batched(
    primitive: Primitive, arrays: Sequence[Any], dims: Sequence[Any], **params: Any
) -> Any:
    """The operators broadcast, so an input that all samples share is not repeated."""
    family, layout, needs = params["family"], params.get("layout"), params.get("needs", ())
    # The input whose shape each array has. Results and `grad` have none.
    owners: list[int | None] = list(range(len(arrays)))
    if layout is not None:
        owners = [None] * layout.results + list(range(layout.inputs))
        owners += [i for u in layout.places for i in u] + [None] * bool(needs)
    mapped = {i: jnp.moveaxis(arrays[i], dim, 0) for i, dim in enumerate(dims) if dim is not None}
    size = len(next(iter(mapped.values())))
    varying = {None, *needs, *(owners[i] for i in mapped)}
    if not family.takes_batches or varying & set(family.unbatched):
        bind = partial(_moved, lambda sample: primitive.bind(*sample, **params), arrays)
        results = jax.lax.map(bind, mapped)
        return results, [0] * len(results)

    def spread(x: Any, owner: int | None) -> Any:
        if owner in family.unbatched:
            return x
        return jnp.broadcast_to(
            x, (size if owner in varying or owner in family.whole else 1, *x.shape)
        )

    given = [mapped[i] if i in mapped else spread(x, owners[i]) for i, x in enumerate(arrays)]
    results = primitive.bind(*given, **params)
    return results, [0] * len(results)


def _lowered(rule: Callable[..., Any], *args: Any, family: Family, **params: Any) -> Any:
    with jax.enable_x64() if family.needs_64_bits else nullcontext():
        return rule(*args, family=family, **params)


def _primitive(
    name: str, compute: Callable[..., Any], jvp: Any, transpose: Any = None
) -> Primitive:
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
    ad.primitive_jvps[primitive] = jvp
    if transpose is not None:
        ad.primitive_transposes[primitive] = transpose
    return primitive


_CALL = _primitive("call", lambda *inputs, family: family.results(inputs), _call_jvp)
_PUSH = _primitive(
    "push",
    lambda *arrays, family, layout: [family.push(layout.point(arrays))],
    _push_jvp,
    _push_transpose,
)
_PULL = _primitive(
    "pull",
    lambda *arrays, family, layout, needs: family.pull(layout.point(arrays), arrays[-1], needs),
    _pull_jvp,
    _pull_transpose,
)
