"""The part of a formula over pairs that says which pairs count, and finds the images in a cell."""

from functools import reduce
from typing import Any, NamedTuple

from lanefold._formulas.recorder import Node, Recorder


class Images(NamedTuple):
    """The layout of the two arrays that a cell adds to a call, each the last of its side.

    A row's holds the lattice vectors, their duals, and how far along each vector a pair may reach.
    A column's holds the duals, and its shift along each vector. Both end with the point's number.
    """

    features: int
    # The periodic vectors. 0 is for a box, whose sides stand in one vector.
    vectors: int
    has_shifts: bool
    # The values that hold a point's number, by which a row knows its own column.
    digits: int

    @property
    def axes(self) -> int:
        return self.vectors or self.features

    @property
    def widths(self) -> tuple[int, int]:
        duals = max(self.vectors, 1) * self.features
        return (
            2 * duals + self.axes + self.digits,
            duals + self.axes * self.has_shifts + self.digits,
        )


# The 16-bit dtype to which distances are rounded, or "any" for the operator's own, and then the
# fields of any Images. `torch.compile` takes only a plain tuple as a constant.
Reach = tuple[Any, ...]


def images_of(reach: Reach | None) -> Images | None:
    return Images(*reach[1:]) if reach is not None and len(reach) > 1 else None


def _all(recorder: Recorder, conditions: list[Any]) -> Node:
    single: list[Node] = [x for own in conditions for x in ([own] if own.length is None else own)]
    return reduce(lambda a, b: recorder.apply("&", [a, b], True), single)


def _image(
    recorder: Recorder, images: Images, x: Any, y: Any, of_row: Any, of_column: Any
) -> tuple[Node, list[Any], list[Any]]:
    """The image of `y`, whether it is near along each vector, and whether each shift is 0."""
    m, count, apply = images.features, max(images.vectors, 1), recorder.apply
    limits, shifts = of_row[2 * count * m :], of_column[count * m :]
    image, are_near, are_unshifted = y, [], []

    def project(point: Any, duals: Any) -> Any:
        if not images.vectors:
            return point * duals
        return recorder.line(f"dot {point.index} {duals.index}")

    def rounding(point: Any, duals: Any) -> Any:
        """What the point's coordinate along a vector, and its image's, may be off by."""
        size = abs(point).sum() * abs(duals).sum() if images.vectors else abs(point * duals)
        return size * recorder.constant(2.0**-20)

    for k in range(count):
        own, along = slice(k * m, (k + 1) * m), k if images.vectors else slice(m)
        dual = of_row[count * m :][own]
        u, v = project(x, dual), project(y, of_column[own])
        u_whole, v_whole = apply("floor", [u]), apply("floor", [v])
        v_part, back = v - v_whole, apply("negative", [v_whole])
        if images.has_shifts:  # An even number of them are halves, which lie evenly around 0.
            further: Any = apply("negative", [apply("floor", [-shifts[along]])])
            v_part, back = v_part + (further - shifts[along]), further + back
        t = v_part - (u - u_whole)
        nearest = apply("rint", [t])
        apart = t - nearest + shifts[along] if images.has_shifts else t - nearest
        shift = apply("-", [apply("+", [u_whole, back]), nearest])
        image = apply("fma", [shift, of_row[own], image])
        are_near.append(
            abs(apart) <= (limits[along] + rounding(x, dual)) + rounding(y, of_column[own])
        )
        are_unshifted.append(apply("==", [shift, recorder.constant(0)], True))
    return image, are_near, are_unshifted


def applied(recorder: Recorder, reach: Reach, rows: list[Any], columns: list[Any]) -> str:
    """Gives the words that follow the results. The limit is the formula's first number.

    With a cell, it takes that cell's arrays off both lists, and puts the image first in `columns`.
    """
    are_near: list[Any] = []
    images, others = images_of(reach), []
    if images is not None:
        of_row, of_column = rows.pop(), columns.pop()
        columns[0], are_near, are_unshifted = _image(
            recorder, images, rows[0], columns[0], of_row, of_column
        )
        if images.digits:
            is_own = of_row[-images.digits :] == of_column[-images.digits :]
            others = [recorder.apply("not", [_all(recorder, [is_own, *are_unshifted])], True)]
    recorder.numbers.append(0.0)
    difference = recorder.apply("-", [rows[0], columns[0]])
    is_within = recorder.line(f"within {difference.index} 0 {reach[0]}", None, True)
    words = f" only {_all(recorder, [is_within, *others]).index}"
    return f"{words} implied {_all(recorder, are_near).index}" if are_near else words
