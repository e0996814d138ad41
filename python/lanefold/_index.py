"""Points that are prepared once, for many searches."""

# mypy: disable-error-code="overload-overlap"
from dataclasses import replace
from math import inf
from typing import TYPE_CHECKING, Any, NoReturn, TypedDict, overload

import numpy as np

from lanefold import _calls, _index_format, _native
from lanefold._arrays import tables
from lanefold._arrays.convert import convert, library_of
from lanefold._formulas import metric_argument
from lanefold._formulas.metric_argument import MetricArgument
from lanefold._ops import neighbours
from lanefold._ops.neighbours import Call, Method, Pair
from lanefold._progress import Progress, Report, reporter
from lanefold._schema import SCHEMAS, Schema
from lanefold._typing import A, Host, NeighbourRows, Neighbours, Own

if TYPE_CHECKING:
    from typing_extensions import Unpack

_NEAREST = SCHEMAS["nearest"]


class _Options(TypedDict, total=False):
    exclude_self: bool
    lengths: Pair
    offsets: Pair
    progress: Progress


class _KnnOptions(_Options, total=False):
    max_distance: float


class _Prepared:
    """A native operator that takes the index's metric in place of the call's.

    Its plans hold the structure, so they are kept apart from other calls' and go with the index.
    """

    def __init__(self, op: Schema, metric: _native.Metric) -> None:
        self._op, self._metric = op.native.with_own_plans(), metric
        self._last = len(op.attributes) - 1

    def _own(self, attributes: tuple[Any, ...]) -> tuple[Any, ...]:
        return 2.0, True, *attributes[2 : self._last], self._metric

    def run_plain(self, inputs: Any, attributes: tuple[Any, ...], out: Any) -> Any:
        return self._op.run_plain(inputs, self._own(attributes), out)

    def run(self, inputs: Any, attributes: tuple[Any, ...], *others: Any, **keywords: Any) -> Any:
        return self._op.run(inputs, self._own(attributes), *others, **keywords)

    def explain(self, inputs: Any, attributes: tuple[Any, ...], *others: Any) -> Any:
        return self._op.explain(inputs, self._own(attributes), *others)


def _dense_copy(points: Any) -> Any:
    array = library_of("Index", [points]).adopt("points", points)
    if hasattr(array, "detach"):
        return array.new_empty(array.shape).copy_(array.detach())
    return array.astype(array.dtype.newbyteorder("="), order="C")


class Index:
    """A copy of some points, prepared once for any number of searches, from any threads.

    The results are those of `knn` and `radius`. In PyTorch the queries get gradients.

    Args:
        points: Shape `[..., R, M]`.
        p, root, metric, method: As in `knn`. A metric's values are read now.
    """

    __module__ = "lanefold"

    def __init__(
        self,
        points: Any,
        p: float | MetricArgument = 2.0,
        *,
        root: bool = True,
        metric: MetricArgument = None,
        method: Method = "auto",
    ) -> None:
        op = replace(
            _NEAREST,
            name="Index",
            inputs=[replace(_NEAREST.inputs[0], name="points"), *_NEAREST.inputs[1:]],
        )
        number = neighbours.method_number("Index", method)
        self._points = _dense_copy(points)
        inputs = self._points, self._points, *[None] * 4
        (p, root, *_, name), other = metric_argument.chosen(op, (p, root, metric))
        self._columns = tables.columns_of(points)
        if other is not None:
            metric_argument.check_labels("Index", other, [points])
            other = metric_argument.copied(metric_argument.described(op, other, inputs))
        library, operands, _, dtype = convert(op, inputs, None)
        if self._points.dtype.itemsize <= 2 and dtype == "float64":
            dtype = "float32"  # It holds such integers exactly, and serves queries of both types.
        attributes = (
            p,
            root,
            0,
            inf,
            False,
            number,
            metric_argument.native(other) if other else name,
        )
        indexed = neighbours.speaking_as(
            "Index", "nearest", op.native.index, operands, attributes, library.threads(), dtype
        )
        p, root = op.native.read_attributes(attributes[:2])
        self._metric: dict[str, Any] = {"p": p, "root": root, "metric": other or name}
        self._method = method
        self._structure_bytes = _native.prepared_bytes(indexed)
        self._schemas = {
            name: replace(SCHEMAS[name], native=_Prepared(SCHEMAS[name], indexed))  # type: ignore[arg-type]
            for name in ("nearest", "radius_starts", "radius")
        }

    def __repr__(self) -> str:
        return f"<lanefold.Index of {self._points.dtype} {self.shape}>"

    @property
    def shape(self) -> tuple[int, ...]:
        """Of the points."""
        return tuple(self._points.shape)

    @property
    def nbytes(self) -> int:
        """The memory of the points and of the structure."""
        return int(self._points.nbytes) + self._structure_bytes

    def __getstate__(self) -> dict[str, Any]:
        return _index_format.state_of(
            self._points, **self._metric, method=self._method, columns=self._columns
        )

    def __setstate__(self, state: Any) -> None:
        with _index_format.reading(state) as (points, options, columns):
            Index.__init__(self, points, **options)
        self._columns = columns

    def _run(
        self, name: str, inputs: tuple[Any, ...], attributes: Any, out: None, report: Report | None
    ) -> list[Any]:
        if not _calls.has_tensor(inputs):
            return _calls.run_schema(self._schemas[name], inputs, attributes, out, report)
        import torch

        from lanefold.torch._kernel import stand_ins

        if isinstance(inputs[1], np.ndarray) and inputs[1].dtype.kind in "fiub":
            inputs = inputs[0], torch.from_numpy(inputs[1]), *inputs[2:]
        token = stand_ins.set(self._schemas)
        try:
            return _calls.run(name, inputs, attributes, out, report)
        finally:
            stand_ins.reset(token)

    def _knn_call(
        self, x1: Any, k: int, exclude_self: bool, max_distance: float, lengths: Pair, offsets: Pair
    ) -> Call:
        if self._columns:
            tables.refuse_other_order(
                "Index", {"the points": self._columns, "x1": tables.columns_of(x1)}
            )
        p, root, metric = self._metric.values()
        method = neighbours.METHODS.index(self._method)
        inputs = neighbours.inputs_of("knn", x1, self._points, lengths, offsets)
        return "nearest", inputs, (p, root, k, max_distance, exclude_self, method, metric)

    def _counting_call(
        self, x1: Any, r: float, exclude_self: bool, lengths: Pair, offsets: Pair
    ) -> Call:
        _, inputs, (p, root, _, *others) = self._knn_call(x1, 0, exclude_self, r, lengths, offsets)
        return "radius_starts", inputs, (p, root, *others)

    def _plan(self, method: str, arguments: dict[str, Any]) -> dict[str, Any]:
        """For `explain`."""
        name, inputs, attributes = (self._knn_call if method == "knn" else self._counting_call)(
            **arguments
        )
        plan: dict[str, Any] = neighbours.speaking_as(
            method, name, _calls.explain, self._schemas[name], inputs, attributes, None
        )
        return plan

    @overload
    def knn(self, x1: NoReturn, k: int, **keywords: "Unpack[_KnnOptions]") -> Any: ...
    @overload
    def knn(self, x1: Own[A], k: int, **keywords: "Unpack[_KnnOptions]") -> "Neighbours[A]": ...
    @overload
    def knn(self, x1: object, k: int, **keywords: "Unpack[_KnnOptions]") -> "Neighbours[Host]": ...
    def knn(
        self,
        x1: Any,
        k: int,
        *,
        exclude_self: bool = False,
        max_distance: float = inf,
        lengths: Pair = None,
        offsets: Pair = None,
        progress: Progress = None,
    ) -> Neighbours:
        """As `lanefold.knn`, with the points as `x2`."""
        call = self._knn_call(x1, k, exclude_self, max_distance, lengths, offsets)
        with reporter("knn", progress) as report:
            run_as = neighbours.outside_graph(neighbours.run_as)
            return Neighbours(*run_as("knn", self._run, call, report))

    @overload
    def radius(self, x1: NoReturn, r: float, **keywords: "Unpack[_Options]") -> Any: ...
    @overload
    def radius(
        self, x1: Own[A], r: float, **keywords: "Unpack[_Options]"
    ) -> "NeighbourRows[A]": ...
    @overload
    def radius(
        self, x1: object, r: float, **keywords: "Unpack[_Options]"
    ) -> "NeighbourRows[Host]": ...
    def radius(
        self,
        x1: Any,
        r: float,
        *,
        exclude_self: bool = False,
        lengths: Pair = None,
        offsets: Pair = None,
        progress: Progress = None,
    ) -> NeighbourRows:
        """As `lanefold.radius`, with the points as `x2`."""
        call = self._counting_call(x1, r, exclude_self, lengths, offsets)
        found: NeighbourRows = neighbours.outside_graph(neighbours.count_and_fill)(
            self._run, call, progress
        )
        return found
