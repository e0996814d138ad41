"""The cross product: accuracy under cancellation, axes, broadcasting and integers."""

import ml_dtypes
import numpy as np
import pytest
from operator_oracles import expected_cross
from oracle import assert_same_bits
from values import FLOATS, INTEGERS, assert_same_values, bits_of, random_values

import lanefold as lf

pytestmark = pytest.mark.usefixtures("target")

every_float = pytest.mark.parametrize("dtype", FLOATS)
every_kind = pytest.mark.parametrize("dtype", [*FLOATS, "complex64", "complex128", *INTEGERS])
both_storages = pytest.mark.parametrize("axis", [0, 1], ids=["planar", "interleaved"])


def vectors(rng, dtype, axis, exponent=0):
    """Components whose sizes lie between 2^exponent and twice that."""
    shape = (3, 1500) if axis == 0 else (1500, 3)
    return (rng.uniform(1, 2, shape) * rng.choice([-1, 1], shape) * 2.0**exponent).astype(dtype)


def exponents(dtype):
    """Scales whose products are normal, up to both ends of the range."""
    info = ml_dtypes.finfo(dtype)
    return [0, info.maxexp // 2 - 2, info.minexp // 2 + info.nmant // 2, info.minexp // 2 + 1]


@every_float
@both_storages
def test_two_ulp_for_nearly_parallel_vectors(rng, dtype, axis):
    for exponent in exponents(dtype):
        x1 = vectors(rng, dtype, axis, exponent)
        nudged = (bits_of(x1) + rng.integers(4, size=x1.shape, dtype=np.uint8)).view(dtype)
        scaled = (x1.astype(np.float64) * 0.7).astype(dtype)
        for x2 in (nudged, scaled, vectors(rng, dtype, axis, exponent)):
            expected_cross(x1, x2, axis).check(lf.cross(x1, x2, axis), f"scale 2^{exponent}")


@every_float
@both_storages
def test_a_vector_with_itself_is_exactly_zero(rng, dtype, axis):
    for exponent in exponents(dtype):
        x = vectors(rng, dtype, axis, exponent)
        assert not lf.cross(x, x, axis).astype(np.float64).any(), f"scale 2^{exponent}"


def test_float16_products_may_exceed_its_range():
    got = lf.cross(np.float16([1000, 1001, 0]), np.float16([1001, 1002, 0]))
    assert got.tolist() == [0, 0, -1]


@every_float
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_special_value_reaches_only_the_components_that_use_it(rng, dtype, value):
    x1, x2 = random_values(rng, (2, 67, 3), dtype)
    want = lf.cross(x1, x2)
    x1[20, 0] = value
    got = lf.cross(x1, x2)
    assert not np.isfinite(got[20, 1:]).any()
    got[20, 1:] = want[20, 1:]
    assert_same_bits(got, want)


@every_kind
def test_position_and_storage_change_no_bit(rng, dtype):
    x1, x2 = random_values(rng, (2, 140, 3), dtype)
    want = lf.cross(x1, x2)
    expected_cross(x1, x2).check(want)
    for n in [*range(1, 10), 15, 16, 17, 31, 32, 33, 63, 64, 65, 129]:
        a, b = x1[-n:], x2[-n:]
        assert_same_values(lf.cross(a, b), want[-n:], f"{n} interleaved")
        assert_same_values(lf.cross(a.T.copy(), b.T.copy(), 0).T, want[-n:], f"{n} planar")


@pytest.mark.parametrize("dtype", ["float16", "float32", "complex128", "int16"])
@pytest.mark.parametrize("axis", range(-4, 4))
def test_any_axis(rng, dtype, axis):
    x1, x2 = random_values(rng, (2, 2, 5, 19, 3), dtype)
    moved = (np.moveaxis(x, -1, axis).copy() for x in (x1, x2))
    assert_same_values(lf.cross(*moved, axis), np.moveaxis(lf.cross(x1, x2), -1, axis))


@pytest.mark.parametrize(
    ("shape1", "shape2", "axis"),
    [
        ((3,), (3,), 0),
        ((3, 3), (3, 3), 0),
        ((2, 3, 3), (2, 3, 3), 1),
        ((3, 3), (3,), 1),
        ((1, 3), (3, 3), 1),
        ((3, 4), (3, 3, 4), 1),
        ((3, 1, 3), (1, 3, 3), 2),
    ],
    ids=str,
)
def test_no_axis_means_the_first_where_both_have_three(rng, shape1, shape2, axis):
    x1, x2 = (random_values(rng, shape, "float32") for shape in (shape1, shape2))
    expected_cross(x1, x2, axis).check(lf.cross(x1, x2, None))


@pytest.mark.parametrize("dtype", ["bfloat16", "float32", "complex64", "uint8"])
@pytest.mark.parametrize(
    ("shape1", "shape2", "axis"),
    [
        ((67, 3), (3,), -1),
        ((3,), (67, 3), 1),
        ((5, 1, 3), (1, 19, 3), 2),
        ((3, 19), (4, 3, 1), 1),
        ((3, 1, 19), (3, 5, 1), 0),
        ((1,) * 14 + (2, 3), (3,), 15),
    ],
    ids=str,
)
def test_broadcasting_gives_the_bits_of_expanded_inputs(rng, dtype, shape1, shape2, axis):
    x1, x2 = (random_values(rng, shape, dtype) for shape in (shape1, shape2))
    got = lf.cross(x1, x2, axis)
    expected_cross(x1, x2, axis).check(got)
    assert_same_values(got, lf.cross(*(x.copy() for x in np.broadcast_arrays(x1, x2)), axis))


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_wrap(dtype):
    info = np.iinfo(dtype)
    a, b = [info.max, info.min, info.max - 2], [info.max // 3, info.max, 7]
    exact = [a[i - 2] * b[i - 1] - a[i - 1] * b[i - 2] for i in range(3)]
    want = [(n - info.min) % 2**info.bits + info.min for n in exact]
    x1, x2, want = (np.array([row] * 67, dtype) for row in (a, b, want))
    assert_same_bits(lf.cross(x1, x2), want)


def test_complex_inputs_are_not_conjugated():
    assert lf.cross([1j, 0, 0], [0, 2 + 1j, 0]).tolist() == [0, 0, -1 + 2j]


def test_batch_of_three():
    got = lf.cross(np.eye(3, dtype=np.float32), np.float32([0, 0, 1]))
    assert got.tolist() == [[0, -1, 0], [1, 0, 0], [0, 0, 0]]


@pytest.mark.parametrize("lead", [(), (301,)], ids=["alone", "301 copies"])
class TestKnownTraps:
    def test_cancellation(self, lead):
        x1, x2 = (np.full((*lead, 3), v, np.float32) for v in [(8193, 8192, 0), (8194, 8193, 0)])
        assert (lf.cross(x1, x2) == [0, 0, 1]).all()

    @pytest.mark.parametrize("which", [0, 1])
    def test_out_is_an_input(self, lead, which):
        inputs = [np.full((*lead, 3), v, np.float32) for v in [(1, 2, 3), (4, 5, 6)]]
        lf.cross(*inputs, out=inputs[which])
        assert (inputs[which] == [-3, 6, -3]).all()

    def test_mixed_integers(self, lead):
        x1, x2 = np.full((*lead, 3), (300, 2, 1), np.int32), np.uint8([200, 7, 9])
        assert_same_bits(lf.cross(x1, x2), np.full((*lead, 3), (11, -2500, 1700), np.int32))
