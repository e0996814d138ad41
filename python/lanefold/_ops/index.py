"""Points that are prepared once, for many searches."""

# mypy: disable-error-code="overload-overlap, no-any-return"
from collections.abc import Callable
from dataclasses import replace
from math import inf
from typing import TYPE_CHECKING, Any, NoReturn, TypedDict, overload

from numpy import ndarray

from lanefold._core.arrays import tables
from lanefold._core.arrays.convert import convert, library_of
from lanefold._core.arrays.kinds import is_compiling
from lanefold._core.call import Call
from lanefold._core.host import run_plain
from lanefold._core.prepared import PreparedPoints
from lanefold._core.progress import Progress
from lanefold._core.schema import SCHEMAS
from lanefold._formulas.metric_argument import MetricArgument, with_metric
from lanefold._ops import index_format, neighbours
from lanefold._ops.declare import PLANNERS, method_number, outside_graph
from lanefold._ops.neighbours import Method
from lanefold._ops.typing import A, Host, NeighbourRows, Neighbours, Own, Pair

if TYPE_CHECKING:
    from typing_extensions import Unpack

_NEAREST = SCHEMAS["nearest"]
# Making an Index checks the points and the metric as a search would, under its own names.
_MAKING = replace(_NEAREST, name="Index", inputs=[replace(_NEAREST.inputs[0], name="points")])


class _Options(TypedDict, total=False):
    exclude_self: bool
    lengths: Pair
    offsets: Pair
    progress: Progress


class _KnnOptions(_Options, total=False):
    max_distance: float


def _dense_copy(points: Any) -> Any:
    array = library_of("Index", [points]).adopt("points", points)
    if hasattr(array, "detach"):
        return array.new_empty(array.shape).copy_(array.detach())
    return array.astype(array.dtype.newbyteorder("="), order="C")


class Index:
    """A copy of some points, prepared once for any number of searches, from any threads.

    The results are those of the functions with the same names. In PyTorch the queries get
    gradients.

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
        attributes: Any = p, root, 0, inf, False, method_number("Index", method), metric
        copy, self._columns = _dense_copy(points), tables.columns_of(points)
        call = with_metric(Call(_MAKING, (points,), attributes)).frozen()
        attributes = call.attributes
        library, (operand,), _, dtype = convert(_MAKING, (copy,), None)
        if copy.dtype.itemsize <= 2 and dtype == "float64":
            dtype = "float32"  # It holds such integers exactly, and serves queries of both types.
        self._prepared = PreparedPoints(copy, operand, attributes, library.threads(), dtype)
        self._method = attributes[5]
        p, root = _NEAREST.native.read_attributes(attributes[:2])
        # The keywords that every search of the points takes.
        self._options = {"p": p, "root": root, "metric": attributes[-1], "method": method}

    def __repr__(self) -> str:
        return f"<lanefold.Index of {self._prepared.points.dtype} {self.shape}>"

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the points."""
        return tuple(self._prepared.points.shape)

    @property
    def nbytes(self) -> int:
        """The memory of the points and of the structure."""
        return int(self._prepared.points.nbytes) + self._prepared.native.structure_bytes

    def __getstate__(self) -> dict[str, Any]:
        return index_format.state_of(self._prepared.points, self._columns, **self._options)

    def __setstate__(self, state: Any) -> None:
        with index_format.reading(state) as (points, options, columns):
            Index.__init__(self, points, **options)
        self._columns = columns

    def _search(self, function: Callable[..., Any], x1: Any, size: Any, options: Any) -> Any:
        """Calls one of the top-level searches, with the points as `x2`. `size` is `k` or `r`."""
        if self._columns:
            labelled = {"the points": self._columns, "x1": tables.columns_of(x1)}
            tables.refuse_other_order("Index", labelled)
        return outside_graph(function)(x1, self._prepared, size, **options | self._options)

    def _nearest(self, x1: Any, k: Any, max_distance: Any, exclude_self: Any = False) -> Any:
        """The results of `knn` on a plain NumPy array, with no Python on the way, or else None."""
        native = self._prepared.native
        attributes = 2.0, True, k, max_distance, exclude_self, self._method, self._prepared.metric
        return run_plain(_NEAREST.native, (x1, native, None, None, None, None), attributes, None)

    def _plan(self, search: str, x1: Any, size: Any, **options: Any) -> Any:
        """For `explain`."""
        return self._search(PLANNERS[getattr(neighbours, search)], x1, size, options)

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
        if type(x1) is ndarray and lengths is offsets is progress is None and not is_compiling():
            try:
                if found := self._nearest(x1, k, max_distance, exclude_self):
                    return Neighbours(*found)
            except (TypeError, ValueError, MemoryError) as error:
                Call(_NEAREST, (), (), caller="knn").name_caller(error)
                raise
        options = {"exclude_self": exclude_self, "max_distance": max_distance, "progress": progress}
        return self._search(neighbours.knn, x1, k, dict(options, lengths=lengths, offsets=offsets))

    @overload
    def radius(self, x1: NoReturn, r: Any, **keywords: "Unpack[_Options]") -> Any: ...
    @overload
    def radius(self, x1: Own[A], r: Any, **keywords: "Unpack[_Options]") -> "NeighbourRows[A]": ...
    @overload
    def radius(
        self, x1: object, r: Any, **keywords: "Unpack[_Options]"
    ) -> "NeighbourRows[Host]": ...
    def radius(
        self,
        x1: Any,
        r: Any,
        *,
        exclude_self: bool = False,
        lengths: Pair = None,
        offsets: Pair = None,
        progress: Progress = None,
    ) -> NeighbourRows:
        """As `lanefold.radius`, with the points as `x2`."""
        options = {"exclude_self": exclude_self, "lengths": lengths, "offsets": offsets}
        return self._search(neighbours.radius, x1, r, options | {"progress": progress})

    @overload
    def count_within(self, x1: Own[A], r: Any, **keywords: "Unpack[_Options]") -> A: ...
    @overload
    def count_within(self, x1: object, r: Any, **keywords: "Unpack[_Options]") -> Host: ...
    def count_within(
        self,
        x1: Any,
        r: Any,
        *,
        exclude_self: bool = False,
        lengths: Pair = None,
        offsets: Pair = None,
        progress: Progress = None,
    ) -> Any:
        """As `lanefold.count_within`, with the points as `x2`."""
        options = {"exclude_self": exclude_self, "lengths": lengths, "offsets": offsets}
        return self._search(neighbours.count_within, x1, r, options | {"progress": progress})
