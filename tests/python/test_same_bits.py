"""Results do not depend on the thread count, nor a distance on anything but its two rows."""

import numpy as np
import pytest
from oracle import assert_same_bits
from support import (
    DTYPES,
    all_outputs,
    assert_same_outputs,
    both_roots,
    compute_dtypes,
    every_dtype,
    every_kernel,
    every_p,
    problem,
)

import lanefold as lf

pytestmark = pytest.mark.usefixtures("target")

PARALLEL_SHAPES = {
    "square": ((261, 33), (259, 33)),
    "few features": ((1030, 3), (520, 3)),
    "one query": ((1, 20), (40001, 20)),
    "one key": ((40001, 20), (1, 20)),
    "one long row": ((1, 600001), (1, 600001)),
    "few long rows": ((3, 70001), (5, 70001)),
    "tiny batches": ((10001, 3, 5), (10001, 4, 5)),
    "paired": ((50001, 1, 9), (50001, 1, 9)),
    "broadcast": ((9, 1, 33, 17), (7, 35, 17)),
}


@pytest.mark.parametrize("name", PARALLEL_SHAPES)
@pytest.mark.parametrize(
    ("p", "dtype"), [(2, DTYPES[2]), (1, DTYPES[3]), (1.5, DTYPES[2]), (3, DTYPES[1])], ids=str
)
@pytest.mark.large
def test_any_thread_count(rng, name, p, dtype):
    inputs = problem(rng, *PARALLEL_SHAPES[name], dtype)
    lf.set_num_threads(1)
    want = all_outputs(*inputs, p)
    for threads in (2, 3, 7, 16):
        lf.set_num_threads(threads)
        assert_same_outputs(all_outputs(*inputs, p), want, f"{threads} threads")


def awkward_rows(rng, rows, m, dtype):
    """Ordinary rows among ones that need rescaling, which must not disturb their neighbours."""
    x = rng.standard_normal((rows, m))
    if dtype.name != "float16":
        scale = 1e200 if dtype.itemsize == 8 else 1e25
        x[3::11] *= scale
        x[5::11] /= scale
    x[7::17, -1] = np.nan
    return x.astype(dtype)


@every_kernel
@every_dtype
@pytest.mark.parametrize("m", [1, 3, 17, 128, 129, 1025])
@pytest.mark.sampled
def test_a_distance_depends_on_its_two_rows_alone(rng, p, dtype, m):
    x1, x2 = awkward_rows(rng, 18, m, dtype), awkward_rows(rng, 35, m, dtype)
    full = lf.cdist(x1, x2, p)
    assert_same_bits(lf.cdist(x2, x1, p).T, full, "swapped")
    for rows, columns in [
        np.s_[:1, :1],
        np.s_[5:6, 5:6],
        np.s_[3:4, :],
        np.s_[:, 4:5],
        np.s_[1:3, 2:],
        np.s_[1:, 30:33],
        np.s_[2:7, 1:10],
        np.s_[::-1, ::-1],
    ]:
        got = lf.cdist(x1[rows].copy(), x2[columns].copy(), p)
        assert_same_bits(got, full[rows, columns], f"{rows}, {columns}")
    paired = lf.cdist(x1[:, None], x2[:18, None], p)
    assert_same_bits(paired[:, 0, 0], full.diagonal(), "paired")
    batched = lf.cdist(x1.reshape(6, 1, 3, m), x2.reshape(7, 5, m), p)
    assert_same_bits(batched.transpose(0, 2, 1, 3).reshape(18, 35), full, "tiny batches")


@every_kernel
@compute_dtypes
@pytest.mark.sampled
def test_position_in_a_large_matrix(rng, p, dtype):
    x1, x2 = awkward_rows(rng, 13, 5, dtype), awkward_rows(rng, 19, 5, dtype)
    small = lf.cdist(x1, x2, p)
    for rows1, rows2 in [(1025, 33), (33, 1025), (257, 257), (1, 4099), (4099, 1)]:
        i, j = np.arange(rows1) % 13, np.arange(rows2) % 19
        assert_same_bits(lf.cdist(x1[i], x2[j], p), small[np.ix_(i, j)], f"{rows1} x {rows2}")


@pytest.mark.parametrize(
    ("p", "root"), [(1, True), (2, True), (2, False), (3, True), (np.inf, True)]
)
@every_dtype
@pytest.mark.parametrize("m", [2, 3, 6, 37])
@pytest.mark.cpu_only
def test_every_edge_of_a_tile(rng, p, root, dtype, m):
    """Tiles write their own results, so each ragged shape must stop at the end of its rows."""
    x1, x2 = awkward_rows(rng, 19, m, dtype), awkward_rows(rng, 131, m, dtype)
    x2[:19:2] = x1[::2]
    one_by_one = np.broadcast_arrays(x1[:, None, None], x2[:, None])
    want = lf.cdist(*map(np.ascontiguousarray, one_by_one), p, root=root)[..., 0, 0]
    for rows in (1, 2, 3, 4, 7, 9, 19):
        for columns in (7, 8, 15, 16, 17, 32, 33, 48, 63, 65, 131):
            frame = np.full((rows + 1, columns + 3), 7, dtype)
            expected = frame.copy()
            expected[:-1, 1:-2] = want[:rows, :columns]
            lf.cdist(x1[:rows], x2[:columns], p, root=root, out=frame[:-1, 1:-2])
            assert_same_bits(frame, expected, f"{rows} x {columns}")


@every_kernel
@compute_dtypes
@pytest.mark.sampled
def test_a_long_row_split_among_threads(rng, p, dtype):
    _, x1, x2 = problem(rng, (5, 70001), (9, 70001), dtype)
    lf.set_num_threads(1)
    want = lf.cdist(x1, x2, p)
    lf.set_num_threads(7)
    assert_same_bits(lf.cdist(x1[2:3], x2[8:], p), want[2:3, 8:])


@every_p
@both_roots
def test_symmetric_with_a_zero_diagonal(rng, p, root):
    x = rng.standard_normal((37, 131)).astype(np.float32)
    dist = lf.cdist(x, x, p, root=root)
    assert_same_bits(dist, dist.T)
    assert_same_bits(dist.diagonal(), np.zeros(37, np.float32))


@pytest.mark.parametrize("p", [0, 1, np.inf])
def test_root_changes_nothing_where_there_is_none(rng, p):
    inputs = problem(rng, (9, 21), (19, 21))
    assert_same_outputs(all_outputs(*inputs, p, root=False), all_outputs(*inputs, p))


@pytest.mark.large
@every_dtype
@pytest.mark.parametrize("p", [1, 2, 1.5])
@pytest.mark.parametrize("shape", [(261, 40), (2, 130, 150), (129, 1100)], ids=str)
def test_a_set_against_itself_has_the_bits_of_a_copy(rng, shape, p, dtype):
    x = awkward_rows(rng, np.prod(shape[:-1]), shape[-1], dtype).reshape(shape)
    want = lf.cdist(x, x.copy(), p)
    for threads, order in (1, "C"), (3, "F"):
        lf.set_num_threads(threads)
        out = np.full(want.shape, 7, dtype, order)
        assert_same_bits(lf.cdist(x, x, p, out=out), want)


def test_views_that_only_start_alike_are_not_taken_for_one_set(rng):
    x = rng.standard_normal((2, 260, 260)).astype(np.float32)
    first = x[:, :130, :40]
    for other in x[:, ::2, :40], x[:, :130, :80:2], x.mT[:, :130, :40], x[:1, :130, :40]:
        assert_same_bits(lf.cdist(first, other), lf.cdist(first, other.copy()))
