"""neg, abs and hypot over the whole range of each dtype."""

import bridge
import ml_dtypes
import numpy as np
import pytest
from operator_oracles import expected_abs, expected_hypot, expected_neg, sign_bit
from oracle import assert_same_bits
from support import each_target
from values import (
    COMPLEXES,
    FLOATS,
    INTEGERS,
    PART_OF,
    assert_same_values,
    bits_of,
    every_pattern,
    from_parts,
    parts,
    random_bits,
    random_values,
    special_values,
)

import lanefold as lf

every_float = pytest.mark.parametrize("dtype", FLOATS)
every_complex = pytest.mark.parametrize("dtype", COMPLEXES)
FLT_MAX = np.finfo(np.float32).max


def patterns(rng, dtype):
    """All bit patterns of a 16-bit type, and a sample of a wider one's."""
    if np.dtype(dtype).itemsize == 2:
        return every_pattern(dtype)
    return np.concatenate([special_values(dtype), random_bits(rng, (20000,), dtype)])


@every_float
@pytest.mark.parametrize("step", [1, -1], ids=["dense", "strided"])
def test_neg_and_abs_touch_only_the_sign_bit(rng, target, dtype, step):
    x = patterns(rng, dtype)[::step]
    np.testing.assert_array_equal(bits_of(lf.neg(x)), bits_of(x) ^ sign_bit(x))
    np.testing.assert_array_equal(bits_of(lf.abs(x)), bits_of(x) & ~sign_bit(x))


@every_complex
def test_complex_neg_flips_both_sign_bits(rng, target, dtype):
    x = patterns(rng, PART_OF[dtype])
    z = from_parts(x, rng.permutation(x), dtype)
    for got, part in zip(parts(bridge.call(lf.neg, z)), parts(z), strict=True):
        np.testing.assert_array_equal(bits_of(got), bits_of(part) ^ sign_bit(part))


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_wrap(target, dtype):
    info = np.iinfo(dtype)
    numbers = [info.min, info.min + 1, info.max // 2, info.max // 2 + 1, info.max, 0, 1, 9] * 19

    def wrapped(value):
        return (value - info.min) % 2**info.bits + info.min

    x = np.array(numbers, dtype)
    assert_same_bits(lf.neg(x), np.array([wrapped(-n) for n in numbers], dtype))
    assert_same_bits(lf.abs(x), np.array([wrapped(abs(n)) for n in numbers], dtype))


def independent_bits(rng, dtype):
    x = patterns(rng, dtype)
    return x, rng.permutation(x)


def close_exponents(rng, dtype):
    """Of two independent patterns, one is nearly always too small to matter."""
    x = patterns(rng, dtype)
    low_bits = (1 << (ml_dtypes.finfo(dtype).nmant + 2)) - 1
    return x, (bits_of(x) ^ (bits_of(random_bits(rng, x.shape, dtype)) & low_bits)).view(dtype)


def near_the_ends(rng, dtype):
    """Pairs around the smallest normal number, and pairs that may just overflow."""
    info = ml_dtypes.finfo(dtype)
    small = 2.0 ** rng.uniform(info.minexp - info.nmant, info.minexp + 2, (2, 3000))
    large = float(info.max) * rng.uniform(0.4, 1, (2, 3000))
    return np.concatenate([small, large], axis=1).astype(dtype)


def special_grid(rng, dtype):
    x = special_values(dtype)
    return np.repeat(x, x.size), np.tile(x, x.size)


every_sample = pytest.mark.parametrize(
    "sample", [independent_bits, close_exponents, near_the_ends, special_grid]
)


@every_float
@every_sample
def test_hypot_is_within_one_ulp(rng, dtype, sample):
    x1, x2 = sample(rng, dtype)
    want = expected_hypot(x1, x2)
    for name in each_target():
        got = lf.hypot(x1, x2)
        want.check(got, name)
        assert not (bits_of(got) == sign_bit(got)).any(), f"negative zero on {name}"


@every_complex
@every_sample
def test_complex_abs_has_the_bits_of_hypot(rng, target, dtype, sample):
    real, imag = sample(rng, PART_OF[dtype])
    assert_same_bits(bridge.call(lf.abs, from_parts(real, imag, dtype)), lf.hypot(real, imag))


@every_float
def test_hypot_with_zero_is_abs(rng, target, dtype):
    x = patterns(rng, dtype)
    want = expected_abs(x)
    want.check(lf.hypot(x, np.zeros_like(x)))
    want.check(lf.hypot(np.array(-0.0, dtype), x))


@every_float
def test_hypot_does_not_depend_on_the_neighbours(rng, target, dtype):
    """A special value may send its whole vector down a slower path, which must round alike."""
    x1, x2 = random_values(rng, (2, 4000), dtype)
    want = lf.hypot(x1, x2)
    places = np.arange(0, 4000, 7)
    x1[places] = np.resize(special_values(dtype), places.size)
    assert_same_bits(np.delete(lf.hypot(x1, x2), places), np.delete(want, places))


@pytest.mark.parametrize("dtype", ["int8", "float16", "float32", "float64", "complex64"])
def test_every_length_and_offset(rng, target, dtype):
    x = random_values(rng, (200,), dtype)
    calls = [lf.neg, lf.abs, *([lambda a: lf.hypot(a, a)] if dtype in FLOATS else [])]
    for function in calls:
        want = function(x)
        for length in range(1, 132):
            piece = np.s_[length % 67 : length % 67 + length]
            assert_same_values(function(x[piece]), want[piece], f"length {length}")


TRAPS = {
    "infinity wins over NaN": (lf.hypot, "float32", [np.inf, np.nan], np.inf),
    "infinity wins from the right": (lf.hypot, "float32", [np.nan, -np.inf], np.inf),
    "largest float": (lf.hypot, "float32", [FLT_MAX, 1], FLT_MAX),
    "no saturation": (lf.hypot, "float16", [60000, 60000], np.inf),
    "distant exponents": (lf.abs, "complex64", [1e20 + 1e-20j], 1e20),
    "infinite part": (lf.abs, "complex64", [complex(np.inf, 1.5)], np.inf),
    "NaN part": (lf.abs, "complex64", [complex(np.nan, 3)], np.nan),
    "subnormal part": (lf.abs, "complex64", [1e-40 + 0j], 1e-40),
    "tiny part": (lf.abs, "complex64", [-1e-23 + 0j], 1e-23),
    "signed zero": (lf.neg, "float32", [0.0], -0.0),
    "unsigned wrap": (lf.neg, "uint8", [9], 247),
}


@pytest.mark.parametrize("name", TRAPS)
@pytest.mark.parametrize("copies", [1, 301])
def test_known_traps(target, name, copies):
    function, dtype, inputs, want = TRAPS[name]
    got = function(*(np.full(copies, value, dtype) for value in inputs))
    assert_same_bits(got, np.full(copies, want, PART_OF.get(dtype, dtype)))


def test_subnormal_hypot(target):
    x1, x2 = np.full(301, 3e-40, np.float32), np.full(301, 4e-40, np.float32)
    got = lf.hypot(x1, x2)
    np.testing.assert_allclose(got, 5e-40, rtol=1e-5)
    assert_same_bits(got, np.full_like(got, lf.hypot(x1[0], x2[0])))


@pytest.mark.parametrize(
    ("function", "inputs", "want"),
    [
        (lf.hypot, (3, 4), np.float64(5)),
        (lf.hypot, (np.float32(3), 4.0), np.float32(5)),
        (lf.hypot, (np.array(3, np.float16), np.array(4, np.float32)), np.float32(5)),
        (lf.abs, (3 - 4j,), np.float64(5)),
        (lf.abs, (np.array(-3, np.int8),), np.int8(3)),
        (lf.neg, (np.array(3, np.float32),), np.float32(-3)),
        (lf.neg, (3,), np.int64(-3)),
    ],
)
def test_scalars_give_a_numpy_scalar(function, inputs, want):
    got = function(*inputs)
    assert (type(got), got) == (type(want), want)


@pytest.mark.parametrize("dtype", ["int16", "float64", "complex64"])
def test_byte_swapped_input(rng, dtype):
    x = random_values(rng, (37,), dtype)
    expected_neg(x).check(lf.neg(x.astype(x.dtype.newbyteorder())))


def test_sixteen_axes_that_cannot_merge(rng, target):
    x1, x2 = (random_values(rng, shape * 8, "float32") for shape in [(2, 1), (1, 2)])
    expected_hypot(x1, x2).check(lf.hypot(x1, x2))


@pytest.mark.large
def test_arrays_larger_than_the_caches(rng, target):
    x1, x2 = random_values(rng, (2, 1021), "float32")
    long1, long2 = np.tile(x1, 8200), np.tile(x2, 8200)
    # The odd offset leaves the output unaligned, which streaming stores cannot take.
    out = np.empty(long1.size + 1, np.float32)[1:]
    assert (lf.hypot(long1, long2, out=out).reshape(-1, 1021) == lf.hypot(x1, x2)).all()
    assert (lf.neg(long1, out=long1).reshape(-1, 1021) == -x1).all()


@pytest.mark.parametrize("size", [2, 4, 8])
def test_only_the_sign_of_a_nan_changes(target, size):
    sign, real = 1 << (8 * size - 1), f"f{size}"
    infinity = int(np.array(np.inf, real).view(f"u{size}"))
    bits = np.array([infinity + 1, sign + infinity + 5, sign - 1, 2 * sign - 1] * 9, f"u{size}")
    assert np.array_equal(lf.neg(bits.view(real)).view(bits.dtype), bits ^ sign)
    assert np.array_equal(lf.abs(bits.view(real)).view(bits.dtype), bits & (sign - 1))
    if size > 2:
        assert np.array_equal(lf.neg(bits.view(f"c{2 * size}")).view(bits.dtype), bits ^ sign)
