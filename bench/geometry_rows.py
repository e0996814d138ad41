"""Point clouds and atoms, each with its target."""

from collections.abc import Iterable

from .cases.geometry import BoxRadius, Farthest, PairList, TreeCall
from .peers.registry import QUICKFPS, SCIPY, VESIN
from .runner import Row, target_scale


def geometry_rows() -> Iterable[Row]:
    scale = target_scale()
    for cells, is_skewed in (16, False), (16, True), (4, False), (None, False):
        yield Row(PairList("ijd", cells, is_skewed), 2 * scale, (VESIN,))
        yield Row(PairList("ijS", cells, is_skewed), 2 * scale, (VESIN,))
    yield Row(TreeCall("count_within"), 8 * scale, (SCIPY,))
    yield Row(TreeCall("build and query"), 5 * scale, (SCIPY,))
    yield Row(TreeCall("query_pairs"), 3 * scale, (SCIPY,))
    yield Row(TreeCall("one query"), 3 * scale, (SCIPY,))
    yield Row(Farthest(1024, 4096), 4 * scale, (QUICKFPS,))
    yield Row(Farthest(1024, 4096, 32), 4 * scale, (QUICKFPS,))
    yield Row(Farthest(4096, 50_000), 3 * scale, (QUICKFPS,))
    yield Row(Farthest(10_000, 1_000_000), 2.5 * scale, (QUICKFPS,))


def periodic_rows() -> Iterable[Row]:
    for backward in False, True:
        yield Row(BoxRadius(True, backward), twin=BoxRadius(False, backward), most=1.4)
