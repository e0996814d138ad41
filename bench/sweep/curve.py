"""The sizes, calls and dtypes that are swept, and the points measured along each curve."""

from dataclasses import dataclass
from itertools import product
from math import inf

from ..cases.cdist import Cdist
from .calls import CALLS, OF_ONE_SET

LARGEST = 4096
# Tiles and vectors end at powers of two, so each is flanked by its odd neighbours.
_FLANKED = (2**power + step for power in range(1, 13) for step in (-1, 0, 1))
_BETWEEN = (6, 12, 24, 48, 96, 200, 384, 750, 1500, 3000)
SIZES = sorted(size for size in {*_FLANKED, *_BETWEEN} if size <= LARGEST)
# One for each kind of kernel.
NORMS = (0, 1, 2, 3, 1.7, 3.5, inf)
DTYPE_NAMES = ("float16", "bfloat16", "float32", "float64")


@dataclass(frozen=True)
class Axis:
    """P, R and M, with None for the one that is swept."""

    shape: tuple[int | None, int | None, int | None]

    @property
    def swept(self) -> str:
        return "PRM"[self.shape.index(None)]

    @property
    def name(self) -> str:
        sizes = dict(zip("PRM", self.shape, strict=True))
        held = [f"{letter}={size}" for letter, size in sizes.items() if size]
        return f"over {self.swept}, {' '.join(held)}"


AXES = (
    Axis((None, 1024, 3)),
    Axis((None, 256, 64)),
    Axis((1024, None, 3)),
    Axis((256, None, 64)),
    Axis((128, 128, None)),
)


@dataclass(frozen=True)
class Curve:
    p: float
    backward: bool  # cdist_backward alone, so that the forward call cannot hide its cliffs
    dtype: str
    axis: Axis
    call: str = ""  # one of CALLS, in place of cdist at p

    @property
    def subject(self) -> str:
        return self.call or f"p={self.p:g}"

    @property
    def direction(self) -> str:
        return "backward" if self.backward else "forward"

    @property
    def name(self) -> str:
        return f"{self.subject}, {self.direction}, {self.dtype}, {self.axis.name}"

    def case(self, size: int) -> Cdist:
        rows1, rows2, features = (held or size for held in self.axis.shape)
        return Cdist(rows1, rows2, features, self.p, self.backward, dtype=self.dtype, use=self.call)


CURVES = [Curve(*choice) for choice in product(NORMS, (False, True), DTYPE_NAMES, AXES)]
CURVES += [
    Curve(2, False, "float32", axis, call)
    for call in CALLS
    for axis in AXES
    if axis.swept != "P" or call not in OF_ONE_SET
]


@dataclass
class Point:
    curve: Curve
    size: int
    seconds: float
    floor_seconds: float

    @property
    def case(self) -> Cdist:
        return self.curve.case(self.size)

    @property
    def share(self) -> float:
        return self.floor_seconds / self.seconds
