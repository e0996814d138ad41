"""The sums that leave pairs out, each with its target."""

from collections.abc import Iterable
from dataclasses import replace

from .cases.clouds import Shape
from .cases.pair_formulas import Epanechnikov, Gravity, LennardJones
from .cases.skipping import KernelProduct, PairSum, Softmin
from .peers.registry import FINUFFT, SKLEARN, VESIN
from .peers.skipping import METHODS
from .runner import Row, target_scale

BRUTE, NO_GRID = ("brute",), ("brute", "tree")
NARROW, WIDE = KernelProduct(0.01), KernelProduct(0.1, peer_error=2e-5)
COLD, MATERN = Softmin(1e-4), KernelProduct(0.005, "matern52")
ATOMS, DENSITY = LennardJones("max_distance", is_periodic=True), Epanechnikov(0.02, features=2)


def _backward(case: KernelProduct) -> KernelProduct:
    return replace(case, through="autograd", backward=True)


def peer_rows() -> Iterable[Row]:
    scale = target_scale()
    yield Row(NARROW, 12 * scale, (FINUFFT,))
    yield Row(WIDE, 2 * scale, (FINUFFT,))
    for is_periodic in False, True:
        yield Row(LennardJones("where", is_periodic), 3 * scale, (VESIN,))
        yield Row(LennardJones("max_distance", is_periodic), 3 * scale, (VESIN,))
    yield Row(DENSITY, 15 * scale, (SKLEARN,))


def brute_rows() -> Iterable[Row]:
    ladder = [KernelProduct(x) for x in (0.001, 0.003, 0.01, 0.02, 0.03, 0.1, 0.3, 1)]
    yield from (Row(case, 20, BRUTE) for case in ladder)
    yield from (Row(_backward(case), 15, BRUTE) for case in ladder)
    yield Row(KernelProduct(0.005, points=10**6), 200, BRUTE)
    yield Row(MATERN, 8, BRUTE)
    yield Row(COLD, 15, BRUTE)
    yield Row(replace(COLD, data="sphere", towards="torus"), 3, BRUTE)
    for case in (
        Gravity(points=30_000),
        KernelProduct(1, "matern52", points=30_000),
        KernelProduct(1, points=20_000, features=8),
        Softmin(1, points=30_000),
    ):
        yield Row(case, 0.9, BRUTE, prefix="Nothing to skip: ")


def twin_rows() -> Iterable[Row]:
    shapes: list[Shape] = ["blobs", "sphere", "far outliers"]
    for twin in NARROW, WIDE, COLD:
        yield from (Row(replace(twin, data=data), twin=twin, most=3) for data in shapes)
    for twin in NARROW, WIDE:
        yield Row(replace(twin, is_signed=True), twin=twin, most=3)
        yield Row(replace(twin, vectors=16), twin=twin)
        yield Row(replace(twin, through="autograd"), twin=twin, most=1.3)
        yield Row(replace(twin, through="jax.jit"), twin=twin, most=1.3)
        both = _backward(twin)
        yield Row(replace(both, through="jax.jit"), twin=both, most=1.3)
    yield from (Row(replace(x, dtype="float64"), twin=x) for x in (NARROW, WIDE, COLD, ATOMS))


def density_rows() -> Iterable[Row]:
    closer = 10 ** (-1 / 3)
    for case, twin in (
        (replace(NARROW, lengthscale=NARROW.lengthscale * closer), NARROW),
        (replace(COLD, temperature=COLD.temperature * closer**2), COLD),
        (ATOMS, ATOMS),
    ):
        yield Row(replace(case, points=10 * twin.points), twin=twin, most=14)


def method_rows() -> Iterable[Row]:
    """Mostly near the sizes at which the quickest method changes."""
    with_grid = [
        *(KernelProduct(x) for x in (0.025, 0.04)),
        *(KernelProduct(0.1, points=n) for n in (1000, 10_000)),
        KernelProduct(0.003, features=2),
        KernelProduct(0.02, data="blobs"),
        KernelProduct(0.02, data="sphere"),
    ]
    others: list[PairSum] = [
        KernelProduct(0.01, points=1000),
        KernelProduct(0.05, points=20_000, features=6),
        KernelProduct(0.03, "matern52", points=20_000),
        Softmin(0.01, points=20_000),
        LennardJones("where", points=2000),
    ]
    yield from (Row(case, 0.8, METHODS, prefix="auto: ") for case in with_grid)
    yield from (Row(case, 0.8, NO_GRID, prefix="auto: ") for case in others)
