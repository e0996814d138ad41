"""Seeded random shapes, strides, scales and special values."""

import ml_dtypes
import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes
from layouts import LAYOUTS
from oracle import assert_same_bits
from support import (
    ALL_PS,
    DTYPES,
    all_outputs,
    assert_same_outputs,
    check_against_oracle,
    each_target,
    problem,
)

import lanefold as lf

ps = st.sampled_from(ALL_PS) | st.floats(-3, 3).map(lambda exponent: 10**exponent)
sizes = st.sampled_from([1, 2, 3, 4, 5, 7, 8, 9, 16, 17, 33, 0])
layouts = st.sampled_from(LAYOUTS)


@st.composite
def problems(draw, special=False):
    dtype = draw(st.sampled_from(DTYPES))
    batches = draw(mutually_broadcastable_shapes(num_shapes=2, max_dims=2, max_side=3))
    rows1, rows2 = draw(sizes), draw(sizes)
    m = draw(sizes | st.integers(127, 131) if rows1 * rows2 < 50 else sizes)
    batch1, batch2 = batches.input_shapes
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    g, x1, x2 = problem(rng, (*batch1, rows1, m), (*batch2, rows2, m), np.float64)
    if draw(st.booleans()):
        x1, x2 = np.rint(x1), np.rint(x2)  # Gives ties and zero differences.
    info = ml_dtypes.finfo(dtype)
    scale = 2.0 ** draw(st.just(0) | st.integers(info.minexp - info.nmant, info.maxexp - 4))
    arrays = [a.astype(dtype) for a in (g, x1 * scale, x2 * scale)]
    if special:
        values = [0.0, -0.0, np.nan, np.inf, -np.inf, info.smallest_subnormal, info.max, -info.max]
        for a in arrays:
            for value in draw(st.lists(st.sampled_from(values), max_size=min(2, a.size))):
                a.flat[rng.integers(a.size)] = value
    return arrays


@given(problems(), ps, st.booleans())
def test_finite_inputs_meet_the_bounds(inputs, p, root):
    check_against_oracle(*inputs, p, root)


@given(problems(special=True), ps, st.booleans())
def test_special_values_follow_the_rules(inputs, p, root):
    check_against_oracle(*inputs, p, root)


@given(problems(special=True), ps, st.tuples(layouts, layouts, layouts), st.integers(1, 7))
def test_layout_and_threads_change_no_bit(inputs, p, chosen, threads):
    moved = [layout(a) for layout, a in zip(chosen, inputs, strict=True)]
    for name in each_target():
        lf.set_num_threads(1)
        want = all_outputs(*inputs, p)
        lf.set_num_threads(threads)
        assert_same_outputs(all_outputs(*moved, p), want, name)


@given(problems(special=True), ps, st.booleans(), st.integers(0, 2**32))
def test_picking_rows_picks_distances(inputs, p, root, seed):
    _, x1, x2 = inputs
    rng = np.random.default_rng(seed)
    i, j = (rng.permutation(n)[: rng.integers(n + 1) + 1] for n in (x1.shape[-2], x2.shape[-2]))
    for name in each_target():
        want = lf.cdist(x1, x2, p, root=root)[..., i, :][..., j]
        got = lf.cdist(x2[..., j, :], x1[..., i, :], p, root=root)
        assert_same_bits(got.swapaxes(-1, -2), want, name)
