"""sum and vector_norm: patterns of kept (A) and reduced (R) axes, lengths, accuracy and range."""

import itertools
import math

import ml_dtypes
import numpy as np
import oracle
import pytest
from operator_oracles import expected_sum, expected_vector_norm, ulp
from oracle import WIDE, Expected, assert_same_bits
from support import ALL_PS, KERNEL_PS, each_target, every_kernel, phantom
from values import FLOATS, INTEGERS, every_pattern, random_values

import lanefold as lf

every_float = pytest.mark.parametrize("dtype", FLOATS)
compute_floats = pytest.mark.parametrize("dtype", FLOATS[2:])
both_directions = pytest.mark.parametrize("axis", [0, 1], ids=["RA", "AR"])


def check_sum(x, axis=None, keepdims=False):
    want = expected_sum(x, axis, keepdims)
    for name in each_target():
        want.check(lf.sum(x, axis, keepdims=keepdims), f"sum {name} {x.shape} axis={axis}")


def check_norm(x, p, axis=None, keepdims=False):
    want = expected_vector_norm(x, p, axis, keepdims)
    for name in each_target():
        got = lf.vector_norm(x, p, axis, keepdims=keepdims)
        want.check(got, f"vector_norm {name} {x.shape} p={p} axis={axis}")


def along(axis, rows):
    """Store rows so that `axis` runs along each."""
    return rows if axis == 1 else rows.T.copy()


def sizable(rng, shape, dtype):
    """Terms of one sign and size, since a lost term that is small would hide in the bound."""
    if dtype in INTEGERS:
        return random_values(rng, shape, dtype)
    return rng.uniform(1, 2, shape).astype(dtype)


PATTERNS = ["", "A", "R", "AR", "RA", "AA", "RR", "ARA", "RAR", "ARRA", "ARAR", "RARA", "ARARA"]
PATTERNS += ["RARAR", "ARARAR"]


@pytest.mark.parametrize("pattern", PATTERNS, ids=lambda pattern: pattern or "empty")
@pytest.mark.parametrize("dtype", [*FLOATS, "int8", "uint32"])
def test_patterns(rng, pattern, dtype):
    axes = tuple(i for i, kind in enumerate(pattern) if kind == "R")
    for sizes, keepdims in [((2, 3, 2, 3, 4, 19), False), ((2, 2, 3, 17, 1, 2), True)]:
        x = sizable(rng, sizes[6 - len(pattern) :], dtype)
        check_sum(x, axes, keepdims)
        if dtype in FLOATS:
            check_norm(x, 2, axes, keepdims)


def test_sixteen_axes_that_cannot_merge(rng):
    x = sizable(rng, (2,) * 16, "float32")
    check_sum(x, tuple(range(0, 16, 2)))
    check_norm(x, 2, tuple(range(1, 16, 2)))


RAGGED = [1, 2, 3, 4, 5, *(n + d for n in (8, 16, 32, 64, 128, 2048, 4096) for d in (-1, 0, 1))]


@pytest.mark.parametrize("dtype", [*FLOATS, "int8", "uint16", "int64"])
@both_directions
def test_ragged_lengths(rng, dtype, axis):
    for n in RAGGED:
        for shape in [(3, n), (n, 3)]:
            x = along(axis, sizable(rng, shape, dtype))
            check_sum(x, axis)
            if dtype in FLOATS[2:]:
                check_norm(x, 2, axis)


@every_kernel
@both_directions
def test_ragged_lengths_in_every_norm(rng, p, axis):
    for n in RAGGED:
        rows = -sizable(rng, (2, n), "float32")
        rows[0, 0] = rows[1, -1] = 3  # The maximum is in the first lane, then in the last.
        check_norm(along(axis, rows), p, axis)


@pytest.mark.large
@pytest.mark.parametrize("dtype", ["bfloat16", "float32", "float64", "int16"])
@pytest.mark.parametrize(
    ("shape", "axis"),
    [
        ((300007,), 0),
        ((3, 100003), 1),
        ((100003, 3), 0),
        ((2, 50021, 3), 1),
        ((301, 2, 499), (0, 2)),
    ],
    ids=str,
)
def test_few_outputs_with_long_axes(rng, dtype, shape, axis):
    lf.set_num_threads(5)
    x = sizable(rng, shape, dtype)
    check_sum(x, axis)
    if dtype in FLOATS:
        x.flat[-2] = 3
        for p in (2, np.inf):
            check_norm(x, p, axis)


@pytest.mark.large
@compute_floats
@pytest.mark.parametrize(
    ("shape", "axis"),
    [
        ((2**20,), (0,)),
        ((2**20, 2), (0,)),
        ((2**15, 67), (0,)),
        ((2**19, 2, 2), (0, 2)),
        ((2**10, 2, 2**10), (0, 2)),
    ],
    ids=str,
)
def test_long_runs_of_equal_terms(target, dtype, shape, axis):
    """Here rounding errors pile up instead of cancelling."""
    x = np.full(shape, 0.7, dtype)
    term, count = WIDE(x.flat[0]), WIDE(math.prod(shape[a] for a in axis))

    def check(got, exact, bound, label):
        Expected(x.dtype, np.full(got.shape, exact), exact * bound).check(got, label)

    check(lf.sum(x, axis), term * count, oracle.base_bound(dtype), "sum")
    check(lf.sum(phantom(shape, dtype), axis), count, 0, "sum with zero strides")
    for p in (1, 2, 1.5, 3):
        bound = oracle.distance_bound(dtype, p, root=True)
        check(lf.vector_norm(x, p, axis), term * count ** (1 / WIDE(p)), bound, f"p={p}")


@pytest.mark.large
@compute_floats
def test_small_terms_after_a_large_one_are_not_lost(dtype):
    x = np.full(2**20, np.finfo(dtype).eps / 4, dtype)
    x[0] = 1
    check_sum(x)
    check_norm(np.sqrt(x), 2)


@pytest.mark.large
def test_float32_counts_beyond_its_digits(target):
    ones = phantom((2**25,))
    assert lf.sum(ones) == lf.vector_norm(ones, 0) == 2**25


@pytest.mark.parametrize("dtype", FLOATS[:2])
@both_directions
def test_16_bit_sums_do_not_stall(target, dtype, axis):
    ones = along(axis, np.ones((2, 2**14), dtype))
    assert lf.sum(ones, axis).tolist() == [2**14] * 2
    assert lf.vector_norm(ones, 2, axis).tolist() == [2**7] * 2


def test_float16_sums_overflow_only_at_the_end(target):
    assert lf.sum(np.float16([60000, 60000, -60000])) == 60000
    assert lf.sum(np.float16([60000, 60000])) == np.inf


@pytest.mark.parametrize("dtype", FLOATS[:2])
@np.errstate(all="ignore")
def test_every_16_bit_tie_rounds_to_even(dtype):
    x = every_pattern(dtype)
    half_step = (ulp(x.astype(WIDE), dtype) / 2).astype(np.float64).astype(dtype)
    want = oracle.round_to(x.astype(WIDE) + half_step.astype(WIDE), dtype).astype(np.float64)
    for name in each_target():
        got = lf.sum(np.stack([x, half_step]), 0)
        np.testing.assert_array_equal(got.astype(np.float64), want, name)


@pytest.mark.parametrize("dtype", INTEGERS)
@both_directions
def test_integers_accumulate_in_64_bits(target, dtype, axis):
    info = np.iinfo(dtype)
    wide = np.iinfo(np.int64 if info.min else np.uint64)
    count = 70001  # Overflows 32-bit partial sums of 16-bit terms.
    x = along(axis, np.repeat(np.array([[info.min], [info.max]], dtype), count, axis=1))
    want = [(n * count - wide.min) % 2**64 + wide.min for n in (info.min, info.max)]
    assert_same_bits(lf.sum(x, axis), np.array(want, wide.dtype))


@every_float
@both_directions
def test_special_values_stay_in_their_own_output(rng, dtype, axis):
    specials = [np.nan, np.inf, -np.inf, 0, 1]
    pairs = list(itertools.product(specials, repeat=2))
    rows = random_values(rng, (len(pairs) + 1, 37), dtype)
    rows[:-1, [2, -1]] = pairs
    rows[-1] = -0.0
    check_sum(along(axis, rows), axis)
    for p in KERNEL_PS:
        check_norm(along(axis, rows), p, axis)


def rows_of_every_scale(rng, dtype, length):
    """Rows from the subnormals to the largest numbers, side by side, and rows that mix the two."""
    info = ml_dtypes.finfo(dtype)
    low, high = info.minexp - info.nmant, info.maxexp - 1
    exponents = [low + 3, info.minexp, info.minexp // 2, low // 2, -3, 0, high // 3, high // 2]
    exponents = np.array([*exponents, high - 8, high])[:, None] + np.zeros(length, int)
    mixed = rng.integers(low, high - 8, (2, length))
    exponents = np.concatenate([exponents, mixed])
    return np.ldexp(rng.uniform(-1, 1, exponents.shape), exponents).astype(dtype)


@pytest.mark.parametrize("p", ALL_PS)
@every_float
def test_norms_at_every_scale(rng, p, dtype):
    for length, axis in itertools.product([1, 2, 35], [0, 1]):
        check_norm(along(axis, rows_of_every_scale(rng, dtype, length)), p, axis)
    x = rows_of_every_scale(rng, dtype, 30).reshape(3, 4, 5, 6)
    check_norm(x.transpose(2, 0, 3, 1).copy(), p, (0, 2))
    check_norm(x.transpose(0, 2, 1, 3).copy(), p, (1, 3))


@pytest.mark.large
@compute_floats
@pytest.mark.parametrize("p", [2, 3, 1.5])
def test_long_norms_out_of_the_range_of_their_powers(rng, dtype, p):
    lf.set_num_threads(5)
    info = np.finfo(dtype)
    x = sizable(rng, (3, 40009), dtype)
    x[0] *= info.smallest_normal
    x[1, -1] = info.max / 2
    want = expected_vector_norm(x, p, 1)
    for name in each_target():
        for axis in (0, 1):
            want.check(lf.vector_norm(along(axis, x), p, axis), f"{name} axis={axis}")


TRAPS = {
    "early overflow": ("float32", [3e20, 4e20], 2, 5e20),
    "early underflow": ("float32", [3e-25, 4e-25], 2, 5e-25),
    "large p": ("float32", [10, 20], 50, 20),
    "16-bit accumulation": ("float16", [600, 800], 2, 1000),
    "zero coordinate": ("float32", [0, 4], 0.5, 4),
    "dropped NaN": ("float32", [np.nan, 1], np.inf, np.nan),
}


@pytest.mark.parametrize("name", TRAPS)
@both_directions
def test_known_traps_alone_and_in_301_copies(target, name, axis):
    dtype, row, p, want = TRAPS[name]
    copies = lf.vector_norm(along(axis, np.full((301, 2), row, dtype)), p, axis)
    for got in (lf.vector_norm(np.array(row, dtype), p), copies):
        np.testing.assert_allclose(got, want, rtol=oracle.distance_bound(dtype, p, root=True))
    assert_same_bits(copies, np.full_like(copies, copies[0]))


@every_kernel
def test_the_norm_of_nothing_is_zero(target, p):
    assert_same_bits(lf.vector_norm(np.empty((5, 0, 2)), p, 1), np.zeros((5, 2)))


@pytest.mark.parametrize("function", [lf.sum, lf.vector_norm])
class TestArguments:
    def test_one_number_is_a_numpy_scalar(self, function):
        assert type(function(np.ones((2, 3), np.float32))) is np.float32
        assert function(np.ones((2, 3)), keepdims=True).shape == (1, 1)

    @pytest.mark.parametrize("axis", [-2, np.int64(1), (1,), (np.int8(-2),)], ids=repr)
    def test_spellings_of_an_axis(self, rng, function, axis):
        x = rng.standard_normal((2, 3, 4))
        assert_same_bits(function(x, axis=axis), function(x, axis=1))

    @pytest.mark.parametrize("axis", [1.0, "0", (0, None)], ids=repr)
    def test_axis_is_no_integer(self, function, axis):
        with pytest.raises(TypeError, match=rf"^{function.__name__}: .*\baxis\b"):
            function(np.ones((2, 3)), axis=axis)


@pytest.mark.parametrize("p", [-1, -0.5, -np.inf, np.nan])
def test_bad_p(p):
    with pytest.raises(ValueError, match=r"^vector_norm: .*\bp\b"):
        lf.vector_norm(np.ones(3), p)


@compute_floats
@both_directions
def test_a_length_does_not_depend_on_the_range_of_the_others(target, rng, dtype, axis):
    info = np.finfo(dtype)
    exponents = np.linspace(info.minexp - info.nmant + 3, info.maxexp - 5, 301).astype(int)
    x = np.ldexp(rng.integers(1, 4, (301, 70)).astype(dtype), exponents[:, None])
    got = lf.vector_norm(along(axis, x), 2, axis)
    expected_vector_norm(x, 2, 1).check(got, "every scale")
    for row in range(0, 301, 4):
        alike = np.repeat(x[row : row + 1], 301, 0)
        assert lf.vector_norm(along(axis, alike), 2, axis)[row] == got[row]


@compute_floats
@both_directions
@pytest.mark.parametrize("function", [lf.sum, lf.vector_norm])
def test_an_overflow_elsewhere_changes_no_rounding(target, rng, function, dtype, axis):
    x = rng.normal(size=(70, 5000)).astype(dtype)
    want = function(along(axis, x), axis=axis)
    x[0] = np.finfo(dtype).max
    assert_same_bits(function(along(axis, x), axis=axis)[1:], want[1:])
