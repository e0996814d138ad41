"""What the derivative rules need from PyTorch or JAX."""

from collections.abc import Callable, Collection, Sequence
from typing import Any, Protocol

# Arrays by the name or place of an input or a result. One that is missing is zero, or not given.
Parts = dict[Any, Any]
Shape = Sequence[int]
# Takes a function that cuts a block of rows from an array. Gives results for those rows, and sums.
Step = Callable[[Callable[[Any], Any]], tuple[Parts, Parts]]


class Arrays(Protocol):
    """The rules call it `xp`. Under PyTorch all that it does is differentiable in turn."""

    # `torch` or `jax.numpy`, for the functions that both have with the same positional arguments.
    np: Any

    # float64, unless JAX's 64-bit types are off.
    @property
    def widest(self) -> Any: ...

    def apply(self, family: Any, inputs: Parts) -> list[Any]:
        """The family's results, in a way that the library itself can differentiate."""

    def sealed(self, slabs: Any) -> Any:
        """The family, such that the library's autodiff stores nothing from inside it."""

    def operator(self, name: str, arguments: Parts, needs: Collection[str] = ()) -> Parts:
        """Runs a built-in operator on arguments by name. Gradients go by their inputs' names."""

    def terms(self, family: Any, inputs: Sequence[Any]) -> list[Any]:
        """Runs an elementwise formula, or a reduction that keeps its axes."""

    def pairs(
        self, family: Any, rows: Sequence[Any], columns: Sequence[Any], tables: Parts
    ) -> list[Any]:
        """Runs a formula over pairs. Each result is `[..., P, width]`."""

    def over_blocks(self, step: Step, rows: int, height: int) -> tuple[Parts, Parts]:
        """Runs `step` on each block of rows. It joins the first results, and adds up the second."""

    def is_float(self, x: Any) -> bool: ...
    def is_complex(self, x: Any) -> bool: ...
    def complex(self, real: Any, imaginary: Any) -> Any: ...
    def stop_gradient(self, x: Any) -> Any: ...
    def broadcast_to(self, x: Any, shape: Shape) -> Any: ...
    def moveaxis(self, x: Any, source: Sequence[int], destination: Sequence[int]) -> Any: ...
    def concatenate(self, arrays: Sequence[Any], axis: int) -> Any: ...
    def sum_to(self, x: Any, shape: Shape) -> Any: ...

    def times_sign(self, factor: Any, x: Any) -> Any:
        """In JAX a factor of 0 wins. PyTorch has the special values of `torch.abs`'s gradient."""

    def cast(self, x: Any, model: Any) -> Any:
        """`x` in the dtype of `model`, and on its device."""

    def full(self, model: Any, shape: Shape, value: float, dtype: Any = None) -> Any: ...
    def arange(self, model: Any, count: int) -> Any: ...

    def add_rows(self, total: Any, places: Any, rows: Any) -> Any:
        """`total` with each of `rows` added to the row at its place."""

    def unsharded(self, x: Any, axes: Sequence[int]) -> Any:
        """`x`, such that these axes can be flattened into one."""


def summed(terms: Sequence[Parts]) -> Parts:
    total: Parts = {}
    for term in terms:
        for key, x in term.items():
            total[key] = total[key] + x if key in total else x
    return total


def kahan_step(xp: Arrays, totals: Parts, lost: Parts, terms: Parts) -> tuple[Parts, Parts]:
    """Adds to long sums. `lost` is what rounding has taken from each total so far."""
    terms = summed([lost, terms])
    after = summed([totals, terms])
    lost = {key: terms[key] - (after[key] - total) for key, total in totals.items()}
    return after, {key: xp.np.nan_to_num(x, nan=0, posinf=0, neginf=0) for key, x in lost.items()}


def working_dtype(xp: Arrays, arrays: Collection[Any]) -> Any:
    """float32, or float64 where that is the call's dtype or is needed to hold long integers."""
    are_floats = [xp.is_float(x) for x in arrays]
    are_long = [x.dtype.itemsize > (4 if xp.is_float(x) else 2) for x in arrays]
    return xp.widest if any(are_long) or not any(are_floats) else xp.np.float32


def spread_axes(shape: Shape, whole: Shape) -> tuple[int, ...]:
    """The axes, counted from the end, along which `shape` is broadcast to `whole`."""
    own = [1] * (len(whole) - len(shape)) + list(shape)
    return tuple([i - len(whole) for i, n in enumerate(whole) if n != own[i]])


def from_the_end(axis: int | Sequence[int] | None, rank: int) -> tuple[int, ...]:
    """A reduction's axes, in the form that stays right when vmap adds an axis in front."""
    axes = range(rank) if axis is None else [axis] if isinstance(axis, int) else axis
    return tuple(sorted([a % rank - rank for a in axes]))
