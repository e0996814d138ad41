"""Every norm, dtype and CPU target against the oracle, on data of ordinary size."""

import numpy as np
import oracle
import pytest
from support import (
    KERNEL_PS,
    both_roots,
    check_against_oracle,
    compute_dtypes,
    each_target,
    every_dtype,
    every_kernel,
    every_p,
    problem,
)

import lanefold as lf

EDGES = [n + step for n in (4, 8, 16, 32, 128, 256, 1024) for step in (-1, 0, 1)]


@every_p
@every_dtype
@both_roots
def test_every_norm(rng, p, dtype, root):
    for rows1, rows2, m in [(9, 19, 21), (19, 35, 3), (3, 2, 150)]:
        g, x1, x2 = problem(rng, (rows1, m), (rows2, m), dtype)
        x2[0] = x1[0]
        x2[1, ::2] = x1[1, ::2]
        check_against_oracle(g, x1, x2, p, root)


@pytest.mark.parametrize("p", [0.999, 1.001, 1.999, 2.001, 2.999, 6.5])
@compute_dtypes
@both_roots
def test_p_near_a_special_value(rng, p, dtype, root):
    check_against_oracle(*problem(rng, (5, 11), (9, 11), dtype), p, root)


@pytest.mark.parametrize("p", [50, 333.3, 1000])
@every_dtype
@both_roots
def test_large_p_with_every_coordinate_counting(rng, p, dtype, root):
    # Differences near 1 are the only ones whose high powers are all in range.
    g, x1, x2 = problem(rng, (5, 19), (9, 19), np.float64)
    x1, x2 = 1 + x1 / p, x2 / p
    check_against_oracle(g.astype(dtype), x1.astype(dtype), x2.astype(dtype), p, root)


@pytest.mark.parametrize(
    ("dtype", "p", "differing", "scale"),
    [
        (np.float16, 0.001, 1, 1),
        (np.float32, 0.001, 1, 1),
        (np.float32, 0.005, 2, 1e-30),
        (np.float32, 0.01, 3, 1e-25),
        (np.float64, 0.001, 2, 1e-10),
        (np.float64, 0.001, 3, 1e-250),
    ],
)
def test_tiny_p_with_results_in_range(rng, dtype, p, differing, scale):
    # The distance grows as differing^(1/p), so all but a few coordinates must be equal.
    g, x1, x2 = (a * scale for a in problem(rng, (5, 7), (9, 7), dtype))
    x1[:, differing:] = x2[:, differing:] = 1
    assert np.isfinite(lf.cdist(x1, x2, p)).all()
    check_against_oracle(g, x1, x2, p)


@every_kernel
@compute_dtypes
@pytest.mark.parametrize("axis", ["P", "R", "M"])
@pytest.mark.sampled
def test_block_edges(rng, p, dtype, axis):
    for n in [1, 2, *EDGES]:
        rows1, rows2, m = {"P": (n, 2, 3), "R": (2, n, 3), "M": (2, 3, n)}[axis]
        check_against_oracle(*problem(rng, (rows1, m), (rows2, m), dtype), p)


@pytest.mark.parametrize(
    ("shape1", "shape2", "p"),
    [
        ((259, 3), (261, 3), 2),
        ((37, 261), (35, 261), 3),
        ((1030, 2), (131, 2), 1),
        ((131, 17), (133, 17), np.inf),
        ((17, 1030), (9, 1030), 1.5),
    ],
)
def test_several_blocks_along_several_axes(rng, shape1, shape2, p):
    check_against_oracle(*problem(rng, shape1, shape2), p)


@pytest.mark.parametrize(
    ("shape1", "shape2"),
    [
        ((2, 4, 9, 3), (7, 3)),
        ((7, 3), (2, 4, 9, 3)),
        ((3, 1, 5, 4), (1, 2, 6, 4)),
        ((3, 1, 5, 4), (2, 6, 4)),
        ((2, 1, 3, 1, 2, 5), (3, 1, 2, 3, 5)),
        ((1, 1, 5, 4), (6, 4)),
        ((3, 5, 33), (3, 6, 33)),
        ((301, 1, 5), (301, 1, 5)),
        ((301, 1, 5), (1, 5)),
        ((1, 1, 130), (19, 1, 130)),
        ((17, 1, 1, 3), (19, 1, 3)),
        ((131, 2, 3), (131, 3, 3)),
        ((1,) * 13 + (2, 3, 2), (2,) + (1,) * 13 + (4, 2)),
    ],
    ids=str,
)
@every_dtype
@pytest.mark.sampled
def test_batches_broadcast(rng, shape1, shape2, dtype):
    for p in KERNEL_PS:
        check_against_oracle(*problem(rng, shape1, shape2, dtype), p)


@every_kernel
@every_dtype
@pytest.mark.parametrize("side", [0, 1])
@pytest.mark.sampled
def test_one_gradient_alone(rng, p, dtype, side):
    for shapes in [((2, 1, 9, 3), (3, 19, 3)), ((5, 37), (6, 37)), ((40, 1, 4), (40, 1, 4))]:
        g, x1, x2 = problem(rng, *shapes, dtype)
        want = oracle.expected_gradients(g, x1, x2, p)[side]
        for name in each_target():
            got = lf.cdist_backward(g, x1, x2, p, needs=(side == 0, side == 1))
            assert got[1 - side] is None
            want.check(got[side], f"{name} {shapes}")


def test_no_gradient_needed(rng):
    assert lf.cdist_backward(*problem(rng, (3, 2), (4, 2)), needs=(False, False)) == (None, None)


@every_p
@both_roots
def test_gradients_match_finite_differences(rng, target, p, root):
    m = 2 if p < 0.1 else 3  # A third coordinate would overflow the distance.
    g = rng.standard_normal((2, 2, 3))
    # Coordinates from a shuffled grid keep every difference away from the kink at zero.
    grid = np.stack([rng.permutation(7) for _ in range(m)], axis=-1)
    points = (grid + rng.uniform(0, 0.5, grid.shape)) / 7
    x1, x2 = points[:4].reshape(2, 2, m), points[4:]
    step = 1e-6
    for x, got in zip((x1, x2), lf.cdist_backward(g, x1, x2, p, root=root), strict=True):
        want = np.empty_like(x)
        for at in np.ndindex(x.shape):
            centre = x[at]
            x[at] = centre + step
            above = lf.cdist(x1, x2, p, root=root)
            x[at] = centre - step
            want[at] = (g * (above - lf.cdist(x1, x2, p, root=root))).sum() / (2 * step)
            x[at] = centre
        np.testing.assert_allclose(got, want, rtol=0, atol=1e-5 * np.abs(want).max())


@pytest.mark.parametrize("p", [1.0001, 1.3, 1.7, 2.5, 3.5, 4.5, 5.5, 5.9999])
def test_fractional_powers_of_float32_are_good_to_a_few_last_places(target, rng, p):
    exponents = rng.uniform(-75 / p, 126 / p, (4000, 1))
    x = np.exp2(exponents).astype(np.float32)
    got = lf.cdist(x, np.zeros((1, 1), np.float32), p, root=False)
    np.testing.assert_allclose(got, x.astype(np.float64) ** p, rtol=8e-7)
