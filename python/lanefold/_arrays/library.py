"""What lanefold needs from each array library."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

Allocator = Callable[[str, tuple[int, ...], str], tuple[Any, Any]]


class Library(ABC):
    """One call's view of an array library. Errors speak in the name of the operator `op`."""

    def __init__(self, op: str) -> None:
        self.op = op

    @abstractmethod
    def adopt(self, name: str, value: Any) -> Any:
        """`value` as one of this library's arrays, with no copy where possible."""

    @abstractmethod
    def dtype_name(self, array: Any) -> str: ...

    @abstractmethod
    def promote(self, values: dict[str, Any]) -> str:
        """The dtype that the library's own rule gives these arrays and Python numbers."""

    @abstractmethod
    def cast(self, name: str, array: Any, dtype: str) -> Any: ...

    def cast_list(self, name: str, value: Any, adopted: Any, dtype: str) -> Any:
        """For a library that may have rounded the list's numbers as it adopted them."""
        return self.cast(name, adopted, dtype)

    @abstractmethod
    def repeated(self, row: Any, count: int) -> Any:
        """A view with `count` rows that are all this one."""

    @abstractmethod
    def export(self, array: Any) -> Any:
        """A NumPy array or a DLPack capsule over the same memory."""

    @abstractmethod
    def export_output(self, out: Any) -> Any: ...

    def allocator(self) -> Allocator | None:
        """Makes the results; without one they are NumPy arrays."""
        return None

    def stream(self) -> int:
        """The library's current CUDA stream on the arrays' device, on which the work is queued."""
        return 0

    def threads(self) -> int:
        """The threads of the library's own pool, or 0 for lanefold's setting and pool."""
        return 0

    def wrap(self, result: Any) -> Any:
        return result

    def mark_written(self, out: Any) -> None:  # noqa: B027 (most libraries need nothing)
        """Called after `out` has been filled."""


def without_repeats(array: Any, strides: tuple[int, ...]) -> Any:
    """One element along each broadcast axis, so that converting does not expand it."""
    return array[(*(slice(0, 1) if stride == 0 else slice(None) for stride in strides), ...)]
