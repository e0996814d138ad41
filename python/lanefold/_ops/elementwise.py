"""Operators that work element by element, or vector by vector."""

from typing import Any

from lanefold._ops.declare import declared
from lanefold._ops.typing import of_one, of_two


@of_two
@declared
def hypot(x1: Any, x2: Any, *, out: Any = None) -> Any:
    """`sqrt(x1**2 + x2**2)`, within 1 ULP and with no overflow or underflow on the way.

    Args:
        x1: Floats; integers become float64.
        x2: Broadcasts with `x1`. An infinity in either wins over a NaN in the other.
        out: Where to write the result. It may overlap the inputs.
    """


@of_one
@declared
def abs(x: Any, *, out: Any = None) -> Any:
    """The magnitude of each element.

    Args:
        x: Floats, integers or complex numbers, which give `hypot(x.real, x.imag)`. The smallest
            signed integer maps to itself.
        out: Where to write the result. It may overlap `x`.
    """


@of_one
@declared
def neg(x: Any, *, out: Any = None) -> Any:
    """Each element with the other sign, so `0.0` gives `-0.0`.

    Args:
        x: Floats, complex numbers or integers, which wrap.
        out: Where to write the result. It may overlap `x`.
    """


@of_two
@declared
def cross(x1: Any, x2: Any, axis: int | None = -1, *, out: Any = None) -> Any:
    """The cross products of 3-vectors. Real floats keep their digits under cancellation.

    Args:
        x1: Floats, complex numbers or integers, which wrap.
        x2: Broadcasts with `x1`.
        axis: The axis of the broadcast shape along which both have length 3. None takes the first.
        out: Where to write the result. It may overlap the inputs.
    """
