"""For type checkers: a call gives back the kind of array that came in.

Each decorator leaves its function as it is. No array library has to be installed.
"""

# mypy: disable-error-code="overload-overlap"
from collections import namedtuple
from collections.abc import Callable
from typing import (
    TYPE_CHECKING,
    Any,
    Concatenate,
    Literal,
    NamedTuple,
    NoReturn,
    ParamSpec,
    Protocol,
    TypeAlias,
    TypeVar,
    overload,
)

import numpy as np
from numpy.typing import NDArray

from lanefold._core.arrays.library import host_array

_A_co = TypeVar("_A_co", covariant=True)
_P = ParamSpec("_P")
Pair = tuple[Any, Any] | None
SumMethod = Literal["auto", "brute", "tree", "grid"]

if TYPE_CHECKING:
    from typing import Generic

    import typing_extensions

    A = typing_extensions.TypeVar("A", default=Any)

    class Neighbours(NamedTuple, Generic[A]):
        distances: A
        indices: A

    class NeighbourRows(NamedTuple, Generic[A]):
        distances: A
        indices: A
        starts: A

        def tocsr(self) -> Any: ...
        def _among(self, columns: int) -> "NeighbourRows[A]": ...

else:  # Python 3.10 has no generic named tuples.
    A = TypeVar("A")

    class Neighbours(NamedTuple):
        """Both are `[..., P, k]`, nearest first."""

        distances: Any
        indices: Any

    class NeighbourRows(namedtuple("NeighbourRows", ["distances", "indices", "starts"])):
        """Row `i` of `x1`, counted in C order, has the entries `starts[i]:starts[i + 1]`."""

        distances: Any
        indices: Any
        starts: Any
        _columns = None

        def _among(self, columns: int) -> "NeighbourRows":
            self._columns = columns
            return self

        def tocsr(self) -> Any:
            """A copy as SciPy's `csr_array`, with a column for each row of `x2`.

            A distance of 0 is a stored entry. The 16-bit types become float32.
            """
            from scipy.sparse import csr_array

            if self._columns is None:
                raise ValueError("tocsr: only the very result of radius knows the rows of x2")
            distances, indices, starts = map(host_array, self)
            dtype = np.float64 if distances.itemsize == 8 else np.float32
            shape = len(starts) - 1, self._columns
            return csr_array((distances, indices, starts), shape, dtype, copy=True)


Neighbours.__module__ = NeighbourRows.__module__ = "lanefold"


class _Tensor(Protocol[_A_co]):
    def detach(self) -> _A_co: ...


class _JaxArray(Protocol[_A_co]):
    @property
    def at(self) -> Any: ...
    def copy(self) -> _A_co: ...


class _CuPyArray(Protocol[_A_co]):
    @property
    def __cuda_array_interface__(self) -> Any: ...
    def copy(self) -> _A_co: ...


class _DaskArray(Protocol):
    def __dask_graph__(self) -> Any: ...
    def rechunk(self, *args: Any, **keywords: Any) -> Any: ...


# Arrays whose results are no NumPy arrays.
Own = _Tensor[A] | _JaxArray[A] | _CuPyArray[A]
Lazy = TypeVar("Lazy", bound=_DaskArray)
Host = NDArray[Any]


class OfOne(Protocol[_P]):
    @overload
    def __call__(self, x: Own[A], *args: _P.args, **keywords: _P.kwargs) -> A: ...
    @overload
    def __call__(self, x: object, *args: _P.args, **keywords: _P.kwargs) -> Host: ...


class OfTwo(Protocol[_P]):
    @overload
    def __call__(self, x1: Own[A], x2: object, *args: _P.args, **keywords: _P.kwargs) -> A: ...
    @overload
    def __call__(self, x1: object, x2: Own[A], *args: _P.args, **keywords: _P.kwargs) -> A: ...
    @overload
    def __call__(self, x1: object, x2: object, *args: _P.args, **keywords: _P.kwargs) -> Host: ...


class OfPairs(Protocol[_P]):
    @overload
    def __call__(self, x1: Own[A], x2: object, *args: _P.args, **keywords: _P.kwargs) -> A: ...
    @overload
    def __call__(self, x1: object, x2: Own[A], *args: _P.args, **keywords: _P.kwargs) -> A: ...
    @overload
    def __call__(self, x1: Lazy, x2: object, *args: _P.args, **keywords: _P.kwargs) -> Lazy: ...
    @overload
    def __call__(self, x1: object, x2: Lazy, *args: _P.args, **keywords: _P.kwargs) -> Lazy: ...
    @overload
    def __call__(self, x1: object, x2: object, *args: _P.args, **keywords: _P.kwargs) -> Host: ...


class Knn(Protocol[_P]):
    # Only an argument of the type Any matches these two overloads. Without them mypy would infer
    # a named tuple for it, and then fail to unpack that.
    @overload
    def __call__(self, x1: NoReturn, x2: object, *args: _P.args, **keywords: _P.kwargs) -> Any: ...
    @overload
    def __call__(self, x1: object, x2: NoReturn, *args: _P.args, **keywords: _P.kwargs) -> Any: ...
    @overload
    def __call__(
        self, x1: Own[A], x2: object, *args: _P.args, **keywords: _P.kwargs
    ) -> "Neighbours[A]": ...
    @overload
    def __call__(
        self, x1: object, x2: Own[A], *args: _P.args, **keywords: _P.kwargs
    ) -> "Neighbours[A]": ...
    @overload
    def __call__(
        self, x1: Lazy, x2: object, *args: _P.args, **keywords: _P.kwargs
    ) -> "Neighbours[Lazy]": ...
    @overload
    def __call__(
        self, x1: object, x2: Lazy, *args: _P.args, **keywords: _P.kwargs
    ) -> "Neighbours[Lazy]": ...
    @overload
    def __call__(
        self, x1: object, x2: object, *args: _P.args, **keywords: _P.kwargs
    ) -> "Neighbours[Host]": ...


class Radius(Protocol[_P]):
    @overload
    def __call__(self, x1: NoReturn, x2: object, *args: _P.args, **keywords: _P.kwargs) -> Any: ...
    @overload
    def __call__(self, x1: object, x2: NoReturn, *args: _P.args, **keywords: _P.kwargs) -> Any: ...
    @overload
    def __call__(
        self, x1: Own[A], x2: object, *args: _P.args, **keywords: _P.kwargs
    ) -> "NeighbourRows[A]": ...
    @overload
    def __call__(
        self, x1: object, x2: Own[A], *args: _P.args, **keywords: _P.kwargs
    ) -> "NeighbourRows[A]": ...
    @overload
    def __call__(
        self, x1: object, x2: object, *args: _P.args, **keywords: _P.kwargs
    ) -> "NeighbourRows[Host]": ...


class OfGradient(Protocol[_P]):
    @overload
    def __call__(self, grad: Own[A], *args: _P.args, **keywords: _P.kwargs) -> A: ...
    @overload
    def __call__(self, grad: object, *args: _P.args, **keywords: _P.kwargs) -> Host: ...


class OfGradients(Protocol[_P]):
    """One that is not needed is None."""

    @overload
    def __call__(self, grad: Own[A], *args: _P.args, **keywords: _P.kwargs) -> tuple[A, ...]: ...
    @overload
    def __call__(self, grad: object, *args: _P.args, **keywords: _P.kwargs) -> tuple[Host, ...]: ...


class FormulaFunction(Protocol):
    """For a formula of one result. Its first array decides."""

    @overload
    def __call__(self, x: Own[A], /, *args: Any, **keywords: Any) -> A: ...
    @overload
    def __call__(self, x: Host, /, *args: Any, **keywords: Any) -> Host: ...
    @overload
    def __call__(self, /, *args: Any, **keywords: Any) -> Any: ...


def _unchanged(function: Any) -> Any:
    return function


_OnOne: TypeAlias = Callable[Concatenate[Any, _P], Any]
_OnTwo: TypeAlias = Callable[Concatenate[Any, Any, _P], Any]
of_gradient: "Callable[[_OnOne[_P]], OfGradient[_P]]" = _unchanged
of_gradients: "Callable[[_OnOne[_P]], OfGradients[_P]]" = _unchanged
of_one: "Callable[[_OnOne[_P]], OfOne[_P]]" = _unchanged
of_two: "Callable[[_OnTwo[_P]], OfTwo[_P]]" = _unchanged
of_pairs: "Callable[[_OnTwo[_P]], OfPairs[_P]]" = _unchanged
as_knn: "Callable[[_OnTwo[_P]], Knn[_P]]" = _unchanged
as_radius: "Callable[[_OnTwo[_P]], Radius[_P]]" = _unchanged
