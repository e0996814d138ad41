"""The elementwise operators, cross and the reductions on seeded random shapes, strides and axes."""

import numpy as np
import operator_oracles
from hypothesis import given
from hypothesis import strategies as st
from support import ALL_PS, each_target
from values import FLOATS, INTEGERS, assert_same_values, random_values

import lanefold as lf

NUMBERS = [*FLOATS, "complex64", "complex128", *INTEGERS]


@st.composite
def shapes(draw):
    """Short axes, of which one may be long enough to fill vectors."""
    shape = draw(st.lists(st.sampled_from([2, 3, 1, 4, 5, 2, 3, 1, 0]), max_size=4))
    if draw(st.booleans()):
        shape.insert(draw(st.integers(0, len(shape))), draw(st.integers(6, 70)))
    return tuple(shape)


@st.composite
def views(draw, shape, dtype, writable=False):
    """Random values whose axes are stored in any order, with gaps, backwards or repeated."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    choices = [1, 1, 1, -1, 2, -2] + ([] if writable else [0])
    steps = [draw(st.sampled_from(choices)) for _ in shape]
    stored = [n * abs(step) if step else 1 for n, step in zip(shape, steps, strict=True)]
    order = draw(st.permutations(range(len(shape))))
    memory = random_values(rng, tuple(stored[a] for a in order), dtype)
    view = memory.transpose(np.argsort(order))[(*(np.s_[:: step or 1] for step in steps), ...)]
    return view if writable else np.broadcast_to(view, shape)


@st.composite
def broadcasting_to(draw, shape, keep=None):
    """A shape with some axes cut to 1 and some leading ones dropped, but never the axis `keep`."""
    cut = [n if a == keep or draw(st.integers(0, 2)) < 2 else 1 for a, n in enumerate(shape)]
    return tuple(cut[draw(st.integers(0, len(shape) if keep is None else keep)) :])


def check_map(data, function, expect, inputs, **keywords):
    want = expect(*inputs, **keywords)
    model = function(*inputs, **keywords)
    out = data.draw(views(model.shape, model.dtype.name, writable=True))
    for name in each_target():
        dense = np.asarray(function(*(x.copy() for x in inputs), **keywords))
        want.check(dense, name)
        assert_same_values(np.asarray(function(*inputs, **keywords)), dense, name)
        out[...] = 77
        assert_same_values(function(*inputs, **keywords, out=out), dense, f"out on {name}")


@given(st.data(), shapes(), st.sampled_from(NUMBERS))
def test_neg_and_abs(data, shape, dtype):
    x = data.draw(views(shape, dtype))
    check_map(data, lf.neg, operator_oracles.expected_neg, [x])
    check_map(data, lf.abs, operator_oracles.expected_abs, [x])


@given(st.data(), shapes(), st.sampled_from(FLOATS))
def test_hypot(data, shape, dtype):
    inputs = [data.draw(views(data.draw(broadcasting_to(shape)), dtype)) for _ in range(2)]
    check_map(data, lf.hypot, operator_oracles.expected_hypot, inputs)


@given(st.data(), shapes(), st.sampled_from(NUMBERS))
def test_cross(data, batch, dtype):
    place = data.draw(st.integers(0, len(batch)))
    shape = (*batch[:place], 3, *batch[place:])
    inputs = [data.draw(views(data.draw(broadcasting_to(shape, place)), dtype)) for _ in range(2)]
    from_end = place - len(shape)
    axis = data.draw(st.sampled_from([from_end, from_end + max(x.ndim for x in inputs), None]))
    check_map(data, lf.cross, operator_oracles.expected_cross, inputs, axis=axis)


@st.composite
def reductions(draw, dtypes):
    shape = draw(shapes())
    chosen = [a for a in draw(st.permutations(range(len(shape)))) if draw(st.booleans())]
    axes = tuple(a - len(shape) * draw(st.booleans()) for a in chosen)
    return {
        "x": draw(views(shape, draw(st.sampled_from(dtypes)))),
        "axis": draw(st.sampled_from([axes, axes, axes, None])),
        "keepdims": draw(st.booleans()),
    }


@given(reductions(FLOATS + INTEGERS))
def test_sum(arguments):
    want = operator_oracles.expected_sum(**arguments)
    for name in each_target():
        want.check(lf.sum(**arguments), name)


@given(reductions(FLOATS), st.sampled_from(ALL_PS))
def test_vector_norm(arguments, p):
    want = operator_oracles.expected_vector_norm(p=p, **arguments)
    for name in each_target():
        want.check(lf.vector_norm(p=p, **arguments), name)
