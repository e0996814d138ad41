"""Hands each call to the front end of its arrays."""

import sys
from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from math import inf
from typing import Any, TypeVar, cast

from numpy import ndarray

from lanefold._core import each_cloud, host
from lanefold._core.arrays.kinds import has_proxy, is_lazy, is_tensor, needs_xla
from lanefold._core.arrays.library import Library
from lanefold._core.call import Call, FrontEnd
from lanefold._core.progress import reporter
from lanefold._core.schema import NEEDS, SCHEMAS, WITH_METRIC, methods_of
from lanefold._formulas.metric_argument import needs_reading, with_metric

_Function = TypeVar("_Function", bound=Callable[..., Any])
# The public functions by name.
FUNCTIONS: dict[str, Callable[..., Any]] = {}
_ERRORS = ValueError, TypeError, MemoryError
_REAL = (float, int)
# The operators that leave Dask arrays lazy.
_LAZY = ("cdist", "knn", "nearest", "softmin", "kernel_matmul", "pair_reduce")


def add_to_graph(function: Callable[..., Any], *args: Any, **keywords: Any) -> Any:
    """Has `torch.fx` record a call as one node. One of the arguments holds its proxy."""
    fx = sys.modules["torch"].fx
    given: list[Any] = []
    fx.node.map_aggregate((args, keywords), given.append)
    tracer = next(x.tracer for x in given if isinstance(x, fx.Proxy))
    return tracer.create_proxy("call_function", function, args, keywords)


def one_node(function: _Function) -> _Function:
    """For `torch.fx`, a public function that is more than one call of its operator."""

    @wraps(function)
    def recorded(*args: Any, **keywords: Any) -> Any:
        if has_proxy(*args, *keywords.values()):
            return add_to_graph(recorded, *args, **keywords)
        return function(*args, **keywords)

    return cast(_Function, recorded)


class _Fx:
    """The front end for the proxies of `torch.fx`. It records a call of the public function."""

    @staticmethod
    def library(call: Call) -> Library:
        raise TypeError(f"{call.op.name}: torch.fx cannot record a formula or an Index")

    @staticmethod
    def run(call: Call) -> list[Any]:
        op, values = call.op, (*call.inputs, *call.attributes)
        if call.formula is not None or call.index is not None:
            raise TypeError(f"{op.name}: torch.fx cannot record a formula or an Index")
        keywords = {} if call.out is None else {"out": call.out}
        for name, value in zip([x.name for x in op.inputs + op.attributes], values, strict=True):
            if name.startswith((NEEDS, "lengths1", "lengths2", "offsets")):
                group = "needs" if name.startswith(NEEDS) else name[:-1]
                keywords[group] = (*keywords.get(group, ()), value)
            else:
                keywords[name] = methods_of(op.name)[value] if name == "method" else value
        if (radii := keywords.pop("radii", None)) is not None:
            keywords["r"] = radii
        node = add_to_graph(FUNCTIONS[call.caller or op.name], **keywords)
        return [node] if len(op.outputs) == 1 else [node[i] for i in range(len(op.outputs))]


def _torch() -> Any:
    import lanefold._torch as front_end

    return front_end


def _for_torch(torch: Any, call: Call) -> FrontEnd | None:
    # A metric's tensors do not count: beside NumPy's points they are read as plain values.
    values, is_found = (*call.arrays, call.out, *(call.captured if call.formula else ())), False
    for value in values:
        if value is not None and type(value) is not ndarray:
            if isinstance(value, torch.fx.Proxy):
                return _Fx
            is_found = is_found or isinstance(value, torch.Tensor)
    return _torch() if is_found else None


def _for_jax(jax: Any, call: Call) -> FrontEnd | None:
    if call.index or not any(map(needs_xla, (*call.inputs, *call.attributes, *call.captured))):
        return None
    import lanefold._jax as front_end

    return front_end


def _for_dask(dask: Any, call: Call) -> FrontEnd | None:
    is_offered = call.op.name in _LAZY and call.out is None and call.index is None
    if not (is_offered and any(map(is_lazy, call.inputs))):
        return None
    import lanefold._dask as front_end

    return front_end


# Each library, and what finds its front end. It is imported only for a call that needs it.
_FRONT_ENDS = {"torch": _for_torch, "jax": _for_jax, "dask.array": _for_dask}


def front_end_of(call: Call) -> FrontEnd:
    for library, find in _FRONT_ENDS.items():
        module = sys.modules.get(library)
        if module is not None and (found := find(module, call)) is not None:
            return found
    return host


def _run_read(front_end: FrontEnd, call: Call) -> list[Any]:
    if call.progress is None:
        return front_end.run(call)
    with reporter(call.caller or call.op.name, call.progress) as report:
        return front_end.run(replace(call, progress=report))


def run(call: Call) -> list[Any]:
    try:
        front_end = front_end_of(call)
        if needs_reading(call) and front_end is not _Fx:
            call = with_metric(call)
            if front_end is host and call.captured:  # JAX may be tracing one of these arrays.
                front_end = front_end_of(call)
        if each_cloud.applies(call.op.name, call.inputs) and front_end is not _Fx:
            spread = each_cloud.EachCloud(call, front_end.library(call))
            return spread.unpacked(_run_read(front_end, spread.call))
        return _run_read(front_end, call)
    except _ERRORS as error:
        call.name_caller(error)
        raise


def run_operator(
    name: str, inputs: Any, attributes: Any, out: Any, progress: Any = None, caller: Any = None
) -> list[Any]:
    """`run` for a built-in operator. It makes no Call if nothing needs converting, to save time."""
    op, results = SCHEMAS[name], None
    is_norm = name not in WITH_METRIC or (attributes[-1] is None and type(attributes[0]) in _REAL)
    is_plain = is_norm and progress is None and not each_cloud.applies(name, inputs)
    try:
        # Testing the type keeps torch.compile away from C++, which it cannot trace.
        if is_plain and type(inputs[0]) is ndarray:
            if name != "softmin" or not needs_xla(attributes[2]):
                results = host.run_plain(op.native, inputs, attributes, out)
        elif is_plain and out is None and is_tensor(inputs[0]):
            results = _torch().run_plain(op, inputs, attributes)
    except _ERRORS as error:
        Call(op, inputs, attributes, caller=caller).name_caller(error)
        raise
    return results or run(Call(op, inputs, attributes, out, progress, caller))


def plainest(call: Call) -> Call:
    """Without its rarer keywords, `nearest` is the operator `knn`, which DTensor can shard."""
    if call.op.name != "nearest":
        return call
    p, root, k, limit, exclude_self, method, metric = call.attributes
    x1, x2, lengths1, lengths2, offsets1, offsets2 = call.inputs
    has_clouds = not (lengths1 is lengths2 is offsets1 is offsets2 is None)
    if has_clouds or method != 0 or type(limit) is not float or limit != inf:
        return call
    return Call(SCHEMAS["knn"], (x1, x2), (p, root, k, exclude_self, metric), None, call.progress)


def plan(call: Call) -> dict[str, Any]:
    """The fields of an Explanation."""
    try:
        call = plainest(with_metric(call) if needs_reading(call) else call)
        if not each_cloud.applies(call.op.name, call.inputs):
            return host.plan(call)
        spread = each_cloud.EachCloud(call, host.library(call))
        return spread.explained(host.plan(spread.call))
    except _ERRORS as error:
        call.name_caller(error)
        raise
