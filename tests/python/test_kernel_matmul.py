"""kernel_matmul within its bound, at any offset and scale, on short rows and long ones."""

import numpy as np
import oracle
import pytest
import support
from kernel_oracles import KERNELS, expected_kernel_matmul
from support import compute_dtypes, phantom

import lanefold as lf

every_function = pytest.mark.parametrize("kernel", KERNELS)
# The second is too long to unroll.
short_and_long = pytest.mark.parametrize("features", [3, 170])


def normal(rng, *shapes, dtype=np.float32):
    return [rng.standard_normal(shape).astype(dtype) for shape in shapes]


def check(*arrays, **keywords):
    got = lf.kernel_matmul(*arrays, **keywords)
    expected_kernel_matmul(*arrays, **keywords).check(got)
    return got


@every_function
@short_and_long
@compute_dtypes
@pytest.mark.sampled
def test_agrees_with_the_oracle(rng, target, kernel, features, dtype):
    x, values, scales = normal(rng, (139, features), (139, 2), (features,), dtype=dtype)
    x[5] = x[9]
    check(x[:21], x, values, kernel=kernel, lengthscale=0.7 * features**0.5)
    scales = np.exp(scales / 2) * dtype.type(features**0.5)
    check(x, x, values, kernel=kernel, lengthscale=scales, exclude_self=True)


@short_and_long
@pytest.mark.parametrize("scale", [1e-30, 1e-8, 1e8, 1e30])
def test_any_scale(rng, features, scale):
    x1, x2, values = normal(rng, (5, features), (70, features), (70,))
    x1, x2 = x1 * np.float32(scale), x2 * np.float32(scale)
    check(x1, x2, values, kernel="matern32", lengthscale=scale * features**0.5)


@every_function
def test_far_from_the_origin_and_far_apart(rng, kernel):
    x1, x2, values = normal(rng, (5, 3), (70, 3), (70,))
    check(x1 + 1e5, x2 + 1e5, values, kernel=kernel, lengthscale=0.3)
    check(x1, x2 + 3, values, kernel=kernel, lengthscale=0.07)
    x2[0], x2[1] = np.inf, 3e38
    np.testing.assert_array_equal(lf.kernel_matmul(x1, x2[:2], values[:2], kernel), 0)


def test_timestamps():
    got = lf.kernel_matmul([[1.7e9]], [[1.7e9 + 1]], [1.0])
    assert got.tolist() == pytest.approx([np.exp(-0.5)], rel=1e-14)


@short_and_long
def test_a_value_of_zero_hides_its_point(rng, target, features):
    x1, x2, values = normal(rng, (5, features), (300, features), (300,))
    values[[7, 299]] = 0
    want = check(x1, x2, values, lengthscale=features)
    x2[7], x2[299] = np.nan, np.inf
    oracle.assert_same_bits(lf.kernel_matmul(x1, x2, values, lengthscale=features), want)
    values[7] = 1
    assert np.isnan(lf.kernel_matmul(x1, x2, values, lengthscale=features)).all()


@compute_dtypes
@pytest.mark.parametrize("count", [1, 300])
def test_nothing_overflows_on_the_way(target, dtype, count):
    huge = dtype.type(2.0 ** (np.finfo(dtype).maxexp - 1))
    values = np.repeat(np.array([huge, -huge], dtype), [count + 1, count])
    points = np.zeros((len(values), 3), dtype)
    assert lf.kernel_matmul(points[:1], points, values).tolist() == [huge]
    assert lf.kernel_matmul(points[:1], points, np.abs(values)).tolist() == [np.inf]


@pytest.mark.large
@compute_dtypes
@pytest.mark.parametrize("rows", [1, 5000])
def test_a_long_sum_keeps_its_digits(dtype, rows):
    count = 30_000_001 if rows == 1 else 100_001
    values = np.broadcast_to(dtype.type(0.1), (count,))
    got = lf.kernel_matmul(phantom((rows, 1), dtype), phantom((count, 1), dtype), values)
    np.testing.assert_allclose(got, float(values[0]) * count, rtol=oracle.base_bound(dtype) / 4)


def test_columns_that_are_split(rng):
    x1, x2, values = normal(rng, (3, 3), (9001, 3), (9001,))
    assert lf.explain(lf.kernel_matmul, x1, x2, values).tiles["splits"] > 1
    check(x1, x2, values)


def test_lengthscales_as_people_give_them(rng):
    x1, x2, values = normal(rng, (5, 3), (7, 3), (7,))
    want = check(x1, x2, values, lengthscale=2.0)
    for same in 2, np.float64(2), np.float32(2), np.array(2.0), np.full(1, 2, np.float32):
        oracle.assert_same_bits(lf.kernel_matmul(x1, x2, values, lengthscale=same), want)
    for same in [2, 2, 2], np.full(3, 2, np.uint8):
        np.testing.assert_allclose(
            lf.kernel_matmul(x1, x2, values, lengthscale=same), want, atol=1e-5
        )


@pytest.mark.parametrize(
    ("keywords", "error", "message"),
    [
        *(
            ({"lengthscale": x}, ValueError, "lengthscale must be finite and above 0")
            for x in (0, -1, np.inf, np.nan, np.array([1, 0, 1], "f"), [1, 1, np.nan])
        ),
        ({"lengthscale": 1e-60}, ValueError, "lengthscale must be a normal number of float32"),
        ({"lengthscale": [1, 2]}, ValueError, r"lengthscale .* 3 features, got shape \(2,\)"),
        ({"lengthscale": None}, TypeError, "lengthscale"),
        ({"lengthscale": "wide"}, TypeError, "lengthscale"),
        ({"lengthscale": np.ones(3, complex)}, TypeError, "lengthscale"),
        ({"kernel": "rbf"}, ValueError, "kernel must be one of gaussian, exponential, .* 'rbf'"),
        ({"values": np.ones(4)}, ValueError, "values must have a row for each of the 5 rows of x2"),
        ({"exclude_self": True}, ValueError, "exclude_self needs as many rows"),
    ],
)
def test_bad_arguments(keywords, error, message):
    with pytest.raises(error, match=f"^kernel_matmul: {message}"):
        lf.kernel_matmul(phantom((4, 3)), phantom((5, 3)), **{"values": phantom(5)} | keywords)


@pytest.mark.parametrize("features", [3, 64, 3000])
def test_scratch_does_not_grow_with_the_pairs(features):
    lf.set_num_threads(16)
    x = phantom((200_000, features))
    plan = lf.explain(lf.kernel_matmul, x, x, phantom((200_000, 4)))
    assert plan.workspace_bytes < (100e6 if features < 100 or support.backend == "cpu" else 256e6)


@pytest.mark.parametrize("convert", [np.asarray, np.ndarray.tolist])
def test_a_lengthscale_adds_no_axis(rng, convert):
    x, values, scales = rng.normal(size=(6, 3)), rng.normal(size=6), np.array([1.0, 2, 3])
    want = lf.kernel_matmul(x, x, values, lengthscale=scales)
    for shape in (1, 3), (1, 1, 3):
        got = lf.kernel_matmul(x, x, values, lengthscale=convert(scales.reshape(shape)))
        np.testing.assert_array_equal(got, want, strict=True)
    with pytest.raises(ValueError, match=r"^kernel_matmul: .*\(6, 1\) would add an axis"):
        lf.kernel_matmul(x, x, values, lengthscale=convert(np.ones((6, 1))))
