"""One record for each operator. `test_generic` derives its tests from this and the schema."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import operator_oracles
import oracle

import lanefold as lf


class Case:
    """The shapes of the inputs, in the schema's order, and the other arguments by name."""

    def __init__(self, *shapes, **keywords):
        self.shapes, self.keywords = shapes, keywords

    def __repr__(self):
        return f"{self.shapes} {self.keywords}"


@dataclass(frozen=True)
class Record:
    # Takes the call's arguments by name. Returns an object with `check(result, label)`, or for
    # several outputs a sequence of them, with None for one that is left out.
    expect: Callable
    cases: list[Case]
    empty: list[Case]
    refused: list[Case]  # With a ValueError.
    parallel: list[Case]  # Large enough to wake threads.
    # Replaces those random inputs that have to fit the others, such as indices or earlier results.
    fit_inputs: Callable = lambda **arguments: {}
    same_bits_in_any_layout: bool = True


def _expected_gradients(grad, x1, x2, p=2.0, dist=None, root=True, needs=(True, True)):
    both = oracle.expected_gradients(grad, x1, x2, p, root)
    return [want if needed else None for want, needed in zip(both, needs, strict=True)]


def _forward_distances(x1, x2, p=2.0, root=True, **others):
    return {"dist": lf.cdist(x1, x2, p, root=root)} if "dist" in others else {}


def _unary(expect):
    return Record(
        expect,
        cases=[Case(shape) for shape in [(), (1,), (301,), (17, 17), (3, 5, 67), (40, 1, 2)]],
        empty=[Case((0,)), Case((3, 0, 5))],
        refused=[Case((1,) * 17)],
        parallel=[Case((1031, 1021))],
    )


def _reduction(expect, *variants):
    """Cycle through the variants of the operator's own keywords."""

    def cases(*plain):
        chosen = (variants[i % len(variants)] for i in range(len(plain)))
        return [Case(*c.shapes, **c.keywords, **v) for c, v in zip(plain, chosen, strict=True)]

    return Record(
        expect,
        cases=cases(
            Case(()),
            Case((301,)),
            Case((5, 67)),
            Case((5, 67), axis=-1),
            Case((5, 67), axis=0, keepdims=True),
            Case((5, 7), axis=()),
            Case((3, 9, 19), axis=1),
            Case((3, 9, 19), axis=(2, 0), keepdims=True),
        ),
        empty=cases(
            Case((0,)), Case((5, 0), axis=1), Case((5, 0), axis=0), Case((0, 3, 0), axis=(0, 2))
        ),
        refused=[Case((4, 3), axis=axis) for axis in (2, -3, 64, (0, 0), (1, -1), (0, 2))]
        + [Case((1,) * 17)],
        parallel=cases(Case((2**20 + 5,)), Case((1031, 1021), axis=1), Case((350003, 3), axis=0)),
        same_bits_in_any_layout=False,
    )


RECORDS = {
    "cdist": Record(
        oracle.expected_distances,
        cases=[
            Case((9, 9), (9, 9), p=2),
            Case((2, 1, 5, 3), (3, 19, 3), p=1),
            Case((3, 37), (4, 37), p=1.5, root=False),
        ],
        empty=[Case((3, 4), (0, 4), p=2), Case((5, 0), (2, 0), p=2), Case((0, 3, 4), (5, 4), p=2)],
        refused=[Case((4, 3), (5, 2)), Case((3,), (5, 3)), Case((4, 3), (5, 3), p=-2)],
        parallel=[Case((261, 33), (259, 33))],
    ),
    "cdist_backward": Record(
        _expected_gradients,
        cases=[
            Case((9, 7), (9, 5), (7, 5)),
            Case((9, 7), (9, 5), (7, 5), (9, 7), p=3),
            Case((2, 3, 5, 4), (2, 1, 5, 3), (3, 4, 3), p=np.inf, needs=(False, True)),
        ],
        empty=[Case((3, 0), (3, 4), (0, 4)), Case((5, 2), (5, 0), (2, 0))],
        refused=[Case((5, 4), (4, 3), (5, 3)), Case((4, 5), (4, 3), (5, 3), (4, 6))],
        parallel=[Case((261, 259), (261, 33), (259, 33))],
        fit_inputs=_forward_distances,
    ),
    "hypot": Record(
        operator_oracles.expected_hypot,
        cases=[
            Case((), ()),
            Case((301,), (301,)),
            Case((17, 17), (17, 17)),
            Case((3, 5, 67), ()),
            Case((67,), (5, 67)),
            Case((3, 1, 19), (5, 1)),
        ],
        empty=[Case((0,), (0,)), Case((3, 0, 1), (5,)), Case((), (0, 2))],
        refused=[Case((4,), (5,)), Case((2, 3), (3, 3)), Case((0,), (2,)), Case((1,) * 17, ())],
        parallel=[Case((521, 1021), (521, 1021)), Case((521, 1), (1021,))],
    ),
    "abs": _unary(operator_oracles.expected_abs),
    "neg": _unary(operator_oracles.expected_neg),
    "cross": Record(
        operator_oracles.expected_cross,
        cases=[
            Case((3,), (3,)),
            Case((101, 3), (101, 3)),
            Case((3, 67), (3, 67), axis=0),
            Case((2, 3, 19), (3, 1), axis=1),
            Case((5, 1, 3), (7, 3), axis=None),
        ],
        empty=[Case((0, 3), (3,)), Case((3, 0), (3, 1), axis=0)],
        refused=[
            Case((), ()),
            Case((5, 2), (5, 2)),
            Case((5, 3), (5, 1)),
            Case((4, 3), (5, 3)),
            Case((3, 3), (3,), axis=0),
            Case((5, 3), (5, 3), axis=2),
            Case((3, 3), (3, 3), axis=-3),
            Case((3, 1), (1, 3), axis=None),
        ],
        parallel=[Case((200003, 3), (200003, 3)), Case((3, 200003), (3, 1), axis=0)],
    ),
    "sum": _reduction(operator_oracles.expected_sum, {}),
    "vector_norm": _reduction(
        operator_oracles.expected_vector_norm, {}, {"p": 1}, {"p": 1.5}, {"p": np.inf}, {"p": 3}
    ),
}
