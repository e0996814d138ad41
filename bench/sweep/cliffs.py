"""Finding the points of a curve that are far below their neighbours."""

from collections.abc import Sequence
from dataclasses import dataclass

from .curve import Point

# Sizes within this factor are neighbours.
REACH = 1.5
# Under 1 / REACH, so that a time which merely stays flat as the size grows is no cliff.
DEPTH = 0.6


@dataclass(frozen=True)
class Cliff:
    point: Point
    neighbour: Point

    @property
    def depth(self) -> float:
        # A share over 1 comes from data that fit in cache, and outgrowing it is no fault.
        return self.point.share / min(1, self.neighbour.share)


def find_cliffs(points: Sequence[Point]) -> list[Cliff]:
    """The points are those of one curve, by size. The one before is always a neighbour."""
    found = []
    for point, before in zip(points, [points[0], *points], strict=False):
        near = [other for other in points if 1 / REACH <= other.size / point.size <= REACH]
        cliff = Cliff(point, max(before, *near, key=lambda other: other.share))
        if cliff.depth < DEPTH:
            found.append(cliff)
    return found
