"""One record for each operator. `test_generic` derives its tests from this and the schema."""

from collections.abc import Callable
from dataclasses import dataclass

import fused_oracles
import kernel_oracles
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


def _needed(wanted, needs):
    return [want if needed else None for want, needed in zip(wanted, needs, strict=True)]


def _expected_gradients(grad, x1, x2, p=2.0, dist=None, root=True, needs=(True, True)):
    return _needed(oracle.expected_gradients(grad, x1, x2, p, root), needs)


def _unrounded_distances(x1, x2, p, root):
    """knn and softmin are defined by the distances in the compute type."""
    compute = oracle.compute_type(x1.dtype)
    return lf.cdist(x1.astype(compute), x2.astype(compute), p, root=root)


def _expected_knn(x1, x2, k, p=2.0, root=True, exclude_self=False):
    index = fused_oracles.nearest(_unrounded_distances(x1, x2, p, root), k, exclude_self)
    dist = np.take_along_axis(lf.cdist(x1, x2, p, root=root), index, axis=-1)
    return operator_oracles.Exactly(dist), operator_oracles.Exactly(index)


def _expected_knn_gradients(grad, x1, x2, index, p=2.0, root=True, needs=(True, True)):
    return _needed(fused_oracles.expected_knn_gradients(grad, x1, x2, index, p, root), needs)


def _indices_within(x2, index, **others):
    return {"index": np.random.default_rng(0).integers(max(x2.shape[-2], 1), size=index.shape)}


def _expected_softmin(x1, x2, p=2.0, root=True, temperature=1.0, bias=None):
    distances = _unrounded_distances(x1, x2, p, root)
    return fused_oracles.expected_softmin(distances, x1.dtype, temperature, bias)


def _expected_softmin_gradients(
    grad, x1, x2, p=2.0, root=True, temperature=1.0, bias=None, needs=(True, True, True)
):
    distances = _unrounded_distances(x1, x2, p, root)
    arguments = grad, x1, x2, p, root, temperature, bias
    return _needed(fused_oracles.expected_softmin_gradients(distances, *arguments), needs)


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
    "pdist": Record(
        fused_oracles.expected_pdist,
        cases=[Case((9, 4)), Case((2, 3, 19, 3), p=1), Case((5, 37), p=1.5, root=False)],
        empty=[Case((0, 4)), Case((3, 1, 4)), Case((5, 0)), Case((0, 3, 4))],
        refused=[Case((3,)), Case((4, 3), p=-2), Case((4, 3), p=np.nan)],
        parallel=[Case((401, 33))],
    ),
    "pdist_backward": Record(
        fused_oracles.expected_pdist_gradient,
        cases=[Case((36,), (9, 5)), Case((2, 3, 10), (2, 3, 5, 3), p=3, root=False)],
        empty=[Case((0,), (0, 4)), Case((3, 0), (3, 1, 4)), Case((10,), (5, 0))],
        refused=[Case((5,), (4, 3)), Case((4, 4), (4, 3)), Case((6,), (2, 4, 3)), Case((3,), (3,))],
        parallel=[Case((80200,), (401, 33))],
    ),
    "knn": Record(
        _expected_knn,
        cases=[
            Case((9, 9), (9, 9), k=3, exclude_self=True),
            Case((2, 1, 5, 3), (3, 19, 3), k=1, p=1),
            Case((3, 37), (4, 37), k=4, p=1.5, root=False),
        ],
        empty=[
            Case((3, 4), (5, 4), k=0),
            Case((3, 4), (0, 4), k=0),
            Case((0, 4), (5, 4), k=2),
            Case((5, 0), (3, 0), k=2),
            Case((0, 3, 4), (5, 4), k=2),
        ],
        refused=[
            Case((4, 3), (5, 2), k=1),
            Case((4, 3), (5, 3), k=1, p=-2),
            Case((4, 3), (5, 3), k=-1),
            Case((4, 3), (5, 3), k=6),
            Case((4, 3), (5, 3), k=1, exclude_self=True),
            Case((5, 3), (5, 3), k=5, exclude_self=True),
        ],
        parallel=[Case((261, 33), (259, 33), k=5), Case((2, 33), (30011, 33), k=7)],
    ),
    "knn_backward": Record(
        _expected_knn_gradients,
        cases=[
            Case((9, 3), (9, 5), (7, 5), (9, 3)),
            Case((2, 3, 5, 2), (2, 1, 5, 3), (3, 4, 3), (2, 3, 5, 2), p=3, root=False),
            Case((4, 1), (4, 3), (6, 3), (4, 1), p=np.inf, needs=(False, True)),
        ],
        empty=[
            Case((3, 0), (3, 4), (5, 4), (3, 0)),
            Case((0, 2), (0, 4), (5, 4), (0, 2)),
            Case((5, 2), (5, 0), (3, 0), (5, 2)),
        ],
        refused=[
            Case((4, 2), (4, 3), (5, 3), (4, 1)),
            Case((5, 2), (4, 3), (5, 3), (5, 2)),
            Case((4,), (4, 3), (5, 3), (4,)),
        ],
        parallel=[Case((2003, 7), (2003, 33), (259, 33), (2003, 7))],
        fit_inputs=_indices_within,
    ),
    "softmin": Record(
        _expected_softmin,
        cases=[
            Case((9, 5), (7, 5)),
            Case((2, 1, 5, 3), (3, 19, 3), (3, 19), p=1, temperature=0.3),
            Case((3, 37), (4, 37), (4,), p=1.5, root=False, temperature=7),
        ],
        empty=[Case((3, 4), (0, 4), (0,)), Case((0, 4), (3, 4)), Case((5, 0), (2, 0), (2,))],
        refused=[
            Case((4, 3), (5, 2)),
            *(Case((4, 3), (5, 3), bias) for bias in [(), (1,), (4,), (4, 5)]),
            *(Case((4, 3), (5, 3), temperature=t) for t in (0, -1, np.inf, np.nan)),
        ],
        parallel=[Case((261, 33), (259, 33), (259,))],
    ),
    "softmin_backward": Record(
        _expected_softmin_gradients,
        cases=[
            Case((9,), (9, 5), (7, 5)),
            Case((2, 3, 5), (2, 1, 5, 3), (3, 4, 3), (2, 1, 4), p=3, temperature=0.3),
            Case((3,), (3, 4), (19, 4), (19,), root=False, needs=(False, False, True)),
        ],
        empty=[
            Case((3,), (3, 4), (0, 4), (0,)),
            Case((0,), (0, 4), (3, 4), (3,)),
            Case((5,), (5, 0), (2, 0), (2,)),
        ],
        refused=[
            Case((5,), (4, 3), (5, 3)),
            Case((4,), (4, 3), (5, 3), (4,)),
            Case((4,), (4, 3), (5, 3), temperature=0),
        ],
        parallel=[Case((261,), (261, 33), (259, 33), (259,))],
    ),
    "kernel_matmul": Record(
        kernel_oracles.expected_kernel_matmul,
        cases=[
            Case((9, 3), (7, 3), (7,)),
            Case(
                (2, 1, 5, 3), (3, 5, 3), (5, 2), kernel="matern52", lengthscale=2, exclude_self=True
            ),
        ],
        empty=[
            Case((3, 3), (0, 3), (0,)),
            Case((0, 3), (4, 3), (4,)),
            Case((2, 3), (4, 3), (4, 0)),
            Case((5, 0), (2, 0), (2,)),
        ],
        refused=[
            Case((4, 3), (5, 2), (5,)),
            Case((4, 3), (5, 3), ()),
            Case((4, 3), (5, 3), (4, 5)),
            Case((2, 4, 3), (5, 3), (3, 5, 1)),
        ],
        parallel=[Case((261, 3), (2590, 3), (2590,))],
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
