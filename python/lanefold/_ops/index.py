"""Points that are prepared for many searches, and that can change and be saved."""

# mypy: disable-error-code="overload-overlap, no-any-return"
import os
import threading
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from math import inf
from typing import TYPE_CHECKING, Any, NoReturn, TypedDict, overload

import numpy as np
from numpy import ndarray
from numpy.typing import NDArray

from lanefold import _native
from lanefold._core.arrays import tables
from lanefold._core.arrays.convert import convert, library_of
from lanefold._core.arrays.kinds import is_compiling, is_sparse, is_tensor
from lanefold._core.arrays.library import Library, host_array
from lanefold._core.arrays.sparse import SparseRows, checked_csr, compressed
from lanefold._core.call import Call
from lanefold._core.host import run_plain
from lanefold._core.metric import with_native_metric
from lanefold._core.prepared import PreparedPoints, ids_of
from lanefold._core.progress import Progress
from lanefold._core.schema import SCHEMAS
from lanefold._formulas.metric_argument import MetricArgument, with_metric
from lanefold._ops import index_format, neighbours
from lanefold._ops.declare import PLANNERS, method_number, outside_graph
from lanefold._ops.distances import cdist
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
    allowed: Any
    progress: Progress


class _KnnOptions(_Options, total=False):
    max_distance: float


def _copy_of(points: Any) -> Any:
    array = library_of("Index", [points]).adopt("points", points)
    if isinstance(array, SparseRows):
        return array
    if hasattr(array, "detach"):
        return array.new_empty(array.shape).copy_(array.detach())
    return array.astype(array.dtype.newbyteorder("="), order="C")


def _new_rows(points: Any, model: Any) -> Any:
    """As C++ takes them, in the dtype of `model`. Floats may be rounded, and nothing else."""
    if isinstance(model, SparseRows):
        rows = library_of("Index", [model]).adopt("points", points)
        if rows.dtype != model.dtype:
            values, columns, starts = rows.native.compressed_rows()
            rows = compressed(values.astype(model.dtype), columns, starts, rows.shape[1])
        return rows.native
    library = library_of("Index", [model])
    points = checked_csr("Index", "points", points).toarray() if is_sparse(points) else points
    array = Library("Index").adopt("points", host_array(points) if is_tensor(points) else points)
    dtype = library.dtype_name(model)
    if "float" not in dtype:
        with np.errstate(invalid="ignore"):
            if array.dtype.kind not in "fiub" or (array.astype(dtype) != array).any():
                raise ValueError(f"Index: its points are {dtype}, which cannot hold the new ones")
    elif array.dtype.kind not in "fiubV":
        raise TypeError(f"Index: new points must be real numbers, got {array.dtype}")
    return library.export(library.cast("points", library.adopt("points", array), dtype))


class Index:
    """A copy of some points, prepared for any number of searches and changes, from any threads.

    Searches give ids, which count the rows in order of arrival. Their results are those of the
    functions with the same names, on the rows that are left. In PyTorch the queries get gradients.

    Args:
        points: Shape `[..., R, M]`, or one of SciPy's sparse arrays.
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
        self._prepare(_copy_of(points), points, p, root, metric, method)

    def _prepare(self, own: Any, given: Any, p: Any, root: bool, metric: Any, method: Any) -> None:
        attributes: Any = p, root, 0, inf, False, method_number("Index", method), metric
        self._columns, self._changing = tables.columns_of(given), threading.Lock()
        attributes = with_metric(Call(_MAKING, (given,), attributes)).frozen().attributes
        library, (operand,), _, dtype = convert(_MAKING, (own,), None)
        if own.dtype.itemsize <= 2 and dtype == "float64":
            dtype = "float32"  # It holds such integers exactly, and serves queries of both types.
        native = _native.indexed(operand, with_native_metric(attributes), library.threads(), dtype)
        # A change replaces it, so whatever reads it once sees all of that change or none.
        self._prepared = PreparedPoints(own, native, native.metric)
        self._method = attributes[5]
        p, root = _NEAREST.native.read_attributes(attributes[:2])
        # The keywords that every search of the points takes.
        self._options = {"p": p, "root": root, "metric": attributes[-1], "method": method}

    def __repr__(self) -> str:
        return f"<lanefold.Index of {self._prepared.points.dtype} {self.shape}>"

    def __len__(self) -> int:
        return self._prepared.native.rows

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the points that are left."""
        return self._prepared.shape

    @property
    def nbytes(self) -> int:
        """The memory of the points and of the structure."""
        return self._prepared.native.nbytes

    def _threads(self) -> int:
        return library_of("Index", [self._prepared.points]).threads()

    def _require_order(self, name: str, points: Any) -> None:
        if self._columns:
            labelled = {"the points": self._columns, name: tables.columns_of(points)}
            tables.refuse_other_order("Index", labelled)

    def add(self, points: Any) -> NDArray[np.int64]:
        """Adds a copy of some rows, in the index's dtype, and gives their ids."""
        self._require_order("the new ones", points)
        rows = _new_rows(self._as_rows(points)[0], self._prepared.points)
        with self._changing:
            before = self._prepared.native
            after = before.with_points(rows, self._threads())
            self._prepared = self._prepared.changed_to(after)
        return np.arange(before.next_id, after.next_id, dtype=np.int64)

    def remove(self, ids: Any) -> None:
        """Removes some points. If an id is not there it raises KeyError, and removes none."""
        values = ids_of("Index", "ids", ids).reshape(-1)
        with self._changing:
            try:
                after = self._prepared.native.without_ids(values, self._threads())
            except ValueError as error:
                raise KeyError(*error.args) if len(self.shape) == 2 else error from None
            self._prepared = self._prepared.changed_to(after)

    def _restore(self, stored: index_format.Stored, is_mapped: bool) -> None:
        self._prepare(stored.points, stored.points, **stored.options)
        self._columns, prepared = stored.columns, self._prepared
        is_mapped = is_mapped and not isinstance(stored.points, SparseRows)
        if stored.ids is not None:
            self._prepared = prepared.changed_to(
                prepared.native.renumbered(stored.ids, stored.next_id, is_mapped)
            )
        elif is_mapped and not hasattr(stored.points, "__cuda_array_interface__"):
            self._prepared = replace(
                prepared, native=prepared.native.renumbered(np.arange(len(self)), len(self), True)
            )

    def __getstate__(self) -> dict[str, Any]:
        return index_format.state_of(
            *index_format.contents_of(self._prepared, self._columns, self._options)
        )

    def __setstate__(self, state: Any) -> None:
        with index_format.reading(state) as stored:
            self._restore(stored, False)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes one safetensors file. If that fails, a file that was there stays whole."""
        from lanefold._ops import index_file

        prepared = self._prepared
        contents = partial(index_format.contents_of, prepared, self._columns, self._options)
        index_file.save(path, prepared.native.is_mapped, contents)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Index":
        """Maps the points of a saved index. A damaged or newer file raises ValueError."""
        from lanefold._ops import index_file

        index = cls.__new__(cls)
        with index_file.reading(path) as stored:
            index._restore(stored, True)
        return index

    def _as_rows(self, x: Any) -> tuple[Any, bool]:
        """The points, and whether they were one point with no axis of rows."""
        is_list = isinstance(x, list | tuple)
        is_one = (len(x) > 0 and np.ndim(x[0]) == 0) if is_list else getattr(x, "ndim", 2) == 1
        if not is_one or self.shape[-1] <= 1:
            return x, False
        if tables.is_frame(x):
            return x.to_frame().T, True
        return [x] if is_list else x.reshape((1, -1)), True

    def _search(self, function: Callable[..., Any], x1: Any, size: Any, options: Any) -> Any:
        """Calls one of the top-level searches, with the points as `x2`. `size` is `k` or `r`."""
        (x1, is_one), prepared = self._as_rows(x1), self._prepared
        self._require_order("x1", x1)
        if is_sparse(x1) and not isinstance(prepared.points, SparseRows):
            x1 = checked_csr("Index", "x1", x1).toarray()
        is_detached = prepared.has_changed and is_tensor(x1)
        found = function(
            x1.detach() if is_detached else x1, prepared, size, **options | self._options
        )
        if is_detached and isinstance(found, tuple):
            from lanefold._torch.changed_index import measured_again

            metric = {name: self._options[name] for name in ("p", "root", "metric")}
            distances = measured_again(x1, found, prepared, partial(cdist, **metric))
            found = found._replace(distances=distances)  # type: ignore[attr-defined]
            if function is neighbours.radius:
                found = found._among(prepared.native.next_id)
        if is_one and function is neighbours.knn:
            return Neighbours(found[0][..., 0, :], found[1][..., 0, :])
        return found[..., 0] if is_one and function is neighbours.count_within else found

    def _nearest(
        self, x1: Any, k: Any, max_distance: Any, exclude_self: Any = False, allowed: Any = None
    ) -> Any:
        """The results of `knn` on a plain NumPy array, with no Python on the way, or else None."""
        prepared = self._prepared
        native = prepared.native if allowed is None else prepared.among("knn", allowed).native
        attributes = 2.0, True, k, max_distance, exclude_self, self._method, prepared.metric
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
        allowed: Any = None,
        progress: Progress = None,
    ) -> Neighbours:
        """As `lanefold.knn`, with the points as `x2`."""
        if (
            type(x1) is ndarray
            and x1.ndim > 1
            and lengths is offsets is None
            and progress is None
            and not is_compiling()
        ):
            try:
                if found := self._nearest(x1, k, max_distance, exclude_self, allowed):
                    return Neighbours(*found)
            except (TypeError, ValueError, MemoryError) as error:
                Call(_NEAREST, (), (), caller="knn").name_caller(error)
                raise
        options = {"exclude_self": exclude_self, "max_distance": max_distance, "progress": progress}
        return outside_graph(self._search)(
            neighbours.knn, x1, k, dict(options, lengths=lengths, offsets=offsets, allowed=allowed)
        )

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
        allowed: Any = None,
        progress: Progress = None,
    ) -> NeighbourRows:
        """As `lanefold.radius`, with the points as `x2`."""
        options = {"exclude_self": exclude_self, "lengths": lengths, "offsets": offsets}
        return outside_graph(self._search)(
            neighbours.radius, x1, r, dict(options, allowed=allowed, progress=progress)
        )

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
        allowed: Any = None,
        progress: Progress = None,
    ) -> Any:
        """As `lanefold.count_within`, with the points as `x2`."""
        options = {"exclude_self": exclude_self, "lengths": lengths, "offsets": offsets}
        return outside_graph(self._search)(
            neighbours.count_within, x1, r, dict(options, allowed=allowed, progress=progress)
        )
