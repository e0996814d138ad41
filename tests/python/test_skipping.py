"""Every method of a sum keeps the error bound, and leaves out only what cannot matter."""

import numpy as np
import oracle
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kernel_oracles import KERNELS, expected_kernel_matmul
from records import RECORDS
from skipping_support import SHAPES, VALUES, on_each_thread_count
from support import compute_dtypes, each_target, every_dtype, phantom

import lanefold as lf
from lanefold import _native

pytestmark = pytest.mark.cpu_only
shapes, dtypes = st.sampled_from(list(SHAPES)), st.sampled_from([np.float32, np.float64])


def two_sets(seed, shape, features, dtype, are_same, counts=(150, 1100)):
    rng = np.random.default_rng(seed)
    points = SHAPES[shape](rng, sum(counts), features).astype(dtype)
    x1, x2 = points[: counts[0]], points[counts[0] :]
    return rng, *((x2[:450], x2[:450]) if are_same else (x1, x2))


@settings(max_examples=120)
@given(
    st.integers(0, 999), shapes, st.sampled_from(list(VALUES)), st.integers(1, 3), dtypes,
    st.sampled_from(KERNELS + ["gaussian"] * 6), st.floats(-3, 0.5), st.integers(0, 2),
)  # fmt: skip
def test_kernels_keep_the_bound(seed, shape, kind, features, dtype, kernel, power, sameness):
    rng, x1, x2 = two_sets(seed, shape, features, dtype, sameness > 0)
    values = VALUES[kind](rng, (len(x2), 1 + seed % 2)).astype(dtype)
    scale = dtype(10**power) if seed % 3 else (10**power * (1 + rng.random(features))).astype(dtype)
    options = {"lengthscale": scale, "exclude_self": sameness == 2}
    expected = expected_kernel_matmul(x1, x2, values, kernel, **options)
    fits = kernel == "gaussian" and 10**power > [0, 1e-4, 5e-3, 0.05][features]
    for target in each_target():
        for method in ["tree"] + ["grid"] * fits:
            got = lf.kernel_matmul(x1, x2, values, kernel, method=method, **options)
            expected.check(got, f"{method} on {target}")


FORMULAS = {
    "cutoff": lambda d, s, w: np.where(s < 0.02, w * (s + 1e-3) ** -3, 0),
    "force": lambda d, s, w: np.exp(-300 * s) * w * d[..., 0],
    "wendland": lambda d, s, w: np.maximum(1 - 8 * np.sqrt(s), 0) ** 6 * w,
    "periodic": lambda d, s, w: np.exp(-200 * np.sum((d - 0.75 * np.round(d / 0.75)) ** 2, -1)),
    "ring": lambda d, s, w: np.exp(-500 * (np.sqrt(s) - 0.5) ** 2),
    "grows": lambda d, s, w: s * np.log(s + 1e-9),
    "coulomb": lambda d, s, w: w / np.sqrt(s + 1e-6),
    "waves": lambda d, s, w: np.cos(20 * np.sqrt(s)),
    "cold": lambda d, s, w: w - 2000 * s,
    "steps": lambda d, s, w: np.floor(10 * s) + (w > 0),
}


def computed_terms(f, x1, x2, weights):
    """Each pair is a batch entry of its own, so no sum rounds its term."""
    return lf.pair_reduce(f, x1[:, None, None], (x2[:, None], weights[:, None]))[..., 0]


@settings(max_examples=100)
@given(
    st.integers(0, 999), shapes, st.sampled_from(list(FORMULAS)), st.integers(1, 4), dtypes,
    st.integers(0, 2), st.sampled_from([None, None, np.nan, np.inf]),
)  # fmt: skip
def test_formulas_keep_the_bound(seed, shape, name, features, dtype, sameness, stray):
    rng, x1, x2 = two_sets(seed, shape, features, dtype, sameness > 0, (70, 1100))
    weights = rng.standard_normal((len(x2), 1)).astype(dtype)
    if stray is not None:
        (x1, x2, weights)[seed % 3][5 :: 50 + seed, 0] = stray

    def f(u, v, w):
        return FORMULAS[name](u - v, np.sum((u - v) ** 2), w[0])

    def run(reduce, method):
        return lf.pair_reduce(
            f, x1, (x2, weights), reduce, exclude_self=sameness == 2, method=method
        )

    terms = computed_terms(f, x1, x2, weights).astype(oracle.WIDE)
    is_self, bound = np.eye(*terms.shape, dtype=bool) & (sameness == 2), oracle.base_bound(dtype)
    with np.errstate(all="ignore"):
        kept = np.where(is_self, 0, terms)
        total = oracle.Expected(np.dtype(dtype), kept.sum(-1), bound * abs(kept).sum(-1))
        soft = np.logaddexp.reduce(np.where(is_self, -np.inf, terms), -1)
    total.check(run("sum", "tree"), "sum")
    oracle.Expected(np.dtype(dtype), soft, bound * (1 + abs(soft))).check(run("logsumexp", "tree"))
    for reduce in "min", "max":
        (values, index), (same_values, same_index) = run(reduce, "tree"), run(reduce, "brute")
        np.testing.assert_array_equal(index, same_index)
        oracle.assert_same_bits(values, same_values, reduce)


@settings(max_examples=40)
@given(
    st.integers(0, 999), shapes, dtypes, st.sampled_from([(1, True), (2, True), (2, False)]),
    st.floats(-6, 0), st.integers(0, 1), st.sampled_from([None, 0.01, 1.0]),
)  # fmt: skip
@pytest.mark.slow
def test_softmin_keeps_the_bound(seed, shape, dtype, norm, power, sameness, spread):
    rng, x1, x2 = two_sets(seed, shape, 3, dtype, sameness > 0, (70, 700))
    bias = None if spread is None else (spread * rng.standard_normal(len(x2))).astype(dtype)
    if bias is not None:
        bias[::7] = -np.inf
    options = {"root": norm[1], "temperature": 10**power, "bias": bias}
    options |= {"p": norm[0]}
    grad = rng.standard_normal(len(x1)).astype(dtype)
    RECORDS["softmin"].expect(x1, x2, **options).check(lf.softmin(x1, x2, method="tree", **options))
    found = lf.softmin_backward(grad, x1, x2, method="tree", **options)
    wanted = RECORDS["softmin_backward"].expect(grad, x1, x2, **options)
    for want, got in zip(wanted[: 2 + (bias is not None)], found, strict=False):
        want.check(got)


@every_dtype
@pytest.mark.parametrize("method", ["tree", "grid"])
def test_any_dtype_layout_and_batch(rng, dtype, method):
    x1 = rng.random((2, 1, 3, 200)).astype(dtype).swapaxes(-1, -2)
    x2 = rng.random((1400, 6)).astype(dtype)[::-2, ::2]
    values = rng.standard_normal((2, 700, 2)).astype(dtype)
    got = lf.kernel_matmul(x1, x2, values, lengthscale=0.125, method=method)
    expected_kernel_matmul(x1, x2, values, lengthscale=0.125).check(got)


@pytest.mark.parametrize("method", ["tree", "grid"])
def test_the_interpreter_skips_too(rng, method):
    _native.set_generates_code(False)
    x, values = rng.random((600, 2), np.float32), rng.standard_normal((600, 1), np.float32)
    got = lf.kernel_matmul(x, x, values, lengthscale=0.03125, exclude_self=True, method=method)
    expected_kernel_matmul(x, x, values, lengthscale=0.03125, exclude_self=True).check(got)


@pytest.mark.parametrize("method", ["tree", "grid"])
@pytest.mark.parametrize(
    ("rows", "columns"), [(1, 1), (1, 33), (33, 1), (32, 1025), (0, 5), (5, 0)]
)
def test_few_points(rng, method, rows, columns):
    x1, x2, values = rng.random((rows, 3)), rng.random((columns, 3)), rng.random((columns, 1))
    got = lf.kernel_matmul(x1, x2, values, lengthscale=0.25, method=method)
    expected_kernel_matmul(x1, x2, values, lengthscale=0.25).check(got)


@compute_dtypes
@pytest.mark.parametrize("features", [1, 2, 3])
def test_the_grid_is_right_for_a_single_column_at_any_distance(rng, dtype, features):
    directions = rng.standard_normal((4000, features))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    x1 = (directions * rng.uniform(0, 11, (4000, 1))).astype(dtype)
    for x2 in rng.uniform(-0.2, 0.2, (4, 1, features)).astype(dtype):
        got = lf.kernel_matmul(x1, x2, np.ones((1, 1), dtype), method="grid")
        expected_kernel_matmul(x1, x2, np.ones((1, 1))).check(got)
        # The tree has the bits of brute force here, so these rows came from the grid.
        assert (
            got != lf.kernel_matmul(x1, x2, np.ones((1, 1), dtype), method="brute")
        ).mean() > 0.1


@compute_dtypes
@pytest.mark.large
def test_a_million_equal_columns_lose_no_digits_on_the_grid(dtype):
    x1, x2 = np.array([[0.1, 0.2], [0.7, 0.3]], dtype), np.array([[0.3, 0.1]], dtype)
    values = np.full((1, 1), 0.1, dtype)
    got = lf.kernel_matmul(x1, x2.repeat(2**20, 0), values.repeat(2**20, 0), method="grid")
    expected_kernel_matmul(x1, x2, values * 2**20).check(got)


@pytest.mark.parametrize("method", ["auto", "tree", "grid"])
class TestTraps:
    def test_a_row_far_from_everything(self, method):
        if method != "grid":
            got = lf.pair_reduce(
                lambda u, v: -((u[0] - v[0]) ** 2) / 2, [[50.0]], [[0.0], [1]], "logsumexp",
                method=method,
            )  # fmt: skip
            assert got - np.log(2 * np.sqrt(2 * np.pi)) == pytest.approx(-1202.1120857, abs=1e-7)
        got = lf.kernel_matmul([[0.0], [30]], [[0.0], [1]], [1, 1], method=method)
        np.testing.assert_allclose(got[1], np.exp(-450) + np.exp(-420.5), 1e-10)

    def test_a_far_column_that_weighs_much(self, rng, method):
        x2 = rng.random((5000, 2), np.float32)
        x2[77], values = [11, 0.5], np.ones((5000, 1), np.float32)
        values[77] = 1e30
        got = lf.kernel_matmul(x2[:70], x2, values, method=method)
        expected_kernel_matmul(x2[:70], x2, values).check(got)
        assert got.max() > 1e6

    @pytest.mark.parametrize("stray", [np.nan, np.inf])
    def test_what_is_not_finite_shows_however_far_unless_masked(self, rng, method, stray):
        x, values = rng.random((4000, 2), np.float32), np.ones(4000, np.float32)
        far, spoilt, masked = x.copy(), values.copy(), values.copy()
        far[9], spoilt[9], masked[9] = 1e3, stray, 0

        def run(x2, weights):
            return lf.kernel_matmul(x, x2, weights, lengthscale=0.01, method=method)

        assert np.isnan(run(far, spoilt)).all()
        far[9] = np.nan
        assert np.isnan(run(far, values)).all()
        far[9] = stray
        np.testing.assert_allclose(run(far, masked), run(x, masked), 2e-5)

    def test_rows_that_are_nan_spoil_only_themselves(self, rng, method):
        x2, values = rng.random((4000, 3), np.float32), rng.random((4000, 1), np.float32)
        x1 = x2.copy()
        x1[::10, 1] = np.nan
        got = lf.kernel_matmul(x1, x2, values, lengthscale=0.0625, method=method)
        expected_kernel_matmul(x1[:100], x2, values, lengthscale=0.0625).check(got[:100])
        np.testing.assert_array_equal(np.isnan(got[:, 0]), np.isnan(x1[:, 1]))


@pytest.mark.parametrize("scale", [1e-30, 1e21, 1e23])
def test_a_lengthscale_for_each_feature_at_any_scale(rng, scale):
    x, values = (rng.random((4000, 2)) * scale).astype("f"), rng.random((4000, 1), np.float32)
    scales = np.float32([0.2 * scale, 0.3 * scale])
    got = lf.kernel_matmul(x, x, values, lengthscale=scales, method="grid")
    expected_kernel_matmul(x[:50], x, values, lengthscale=scales).check(got[:50])


@compute_dtypes
@pytest.mark.parametrize("exclude_self", [False, True])
def test_far_clusters_get_a_grid_each(rng, dtype, exclude_self):
    x = (rng.random((9000, 2)) + 1000 * rng.integers(3, size=(9000, 1))).astype(dtype)
    x[::500] = np.nan
    values = np.where(np.isnan(x[:, :1]), 0, rng.standard_normal((9000, 1))).astype(dtype)
    options = {"lengthscale": 0.25, "exclude_self": exclude_self}
    got, same = (lf.kernel_matmul(x, x, values, method=m, **options) for m in ("grid", "tree"))
    for row in range(1, 9000, 450):
        others = ~np.isnan(x[:, 0]) & ((np.arange(9000) != row) | (not exclude_self))
        expected_kernel_matmul(x[[row]], x[others], values[others], lengthscale=0.25).check(
            got[[row]]
        )
    assert (got != same).mean() > 0.6
    np.testing.assert_array_equal(np.isnan(got[:, 0]), np.isnan(x[:, 0]))


@pytest.mark.parametrize("cell", [[7.0, 3], [[7.0, 0], [2, 3]]])
def test_a_cell_keeps_the_pairs_of_brute_force_however_far_the_points(rng, cell):
    x = rng.uniform(-7e3, 7e3, (4000, 2)).astype(np.float32)

    def run(f, reduce, method):
        return lf.pair_reduce(f, x, x, reduce, max_distance=0.1, cell=cell, method=method)

    for f, reduce in (lambda u, v: 1, "sum"), (lambda u, v: (u - v).sum(), "max"):
        np.testing.assert_array_equal(run(f, reduce, "tree"), run(f, reduce, "brute"))


def test_a_grid_that_cannot_fit_is_refused_or_not_chosen(rng):
    x, values = rng.random((5000, 3), np.float32), np.ones((5000, 1), np.float32)
    with pytest.raises(ValueError, match=r"kernel_matmul: method 'grid' .* nodes"):
        lf.kernel_matmul(x, x, values, lengthscale=2**-10, method="grid")
    got = lf.kernel_matmul(x, x, values, lengthscale=2**-10)
    expected_kernel_matmul(x[:50], x, values, lengthscale=2**-10).check(got[:50])


@pytest.mark.parametrize("lengthscale", [0.004, 0.1])
@pytest.mark.parametrize("shape", ["outliers", "blobs"])
def test_same_bits_on_any_thread_count(rng, shape, lengthscale):
    x = SHAPES[shape](rng, 30_000, 3).astype(np.float32)
    values = rng.standard_normal((len(x), 1), np.float32)
    first, *others = on_each_thread_count(
        lambda: lf.kernel_matmul(x, x, values, lengthscale=lengthscale)
    )
    for other in others:
        oracle.assert_same_bits(other, first)
    rows = slice(0, None, 1499)
    expected_kernel_matmul(x[rows], x, values, lengthscale=np.float32(lengthscale)).check(
        first[rows]
    )


def nearness(u, v):
    return np.exp(-1e7 * np.sum((u - v) ** 2))


def spoilt(x, shift):
    return np.where(np.arange(len(x))[:, None] % 5 == 0, x + x.dtype.type(shift), x)


@pytest.mark.large
@pytest.mark.parametrize(
    "call",
    [
        lambda x, **given: lf.kernel_matmul(x, x, x[:, 0], lengthscale=0.1, **given),
        lambda x, **given: lf.kernel_matmul(x, x, x[:, 0], "matern32", lengthscale=1e-4, **given),
        lambda x, **given: lf.softmin(x, x[::-1], temperature=1e-5, **given),
        lambda x, **given: lf.pair_reduce(lambda u, v: abs(u - v).sum(), x, x, "min", **given),
        lambda x, **given: lf.pair_reduce(lambda u, v: abs(u - v).max() < 1e-3, x, x, **given),
        lambda x, **given: lf.pair_reduce(nearness, x, x[::-1] + 1e-4, "max", **given),
        lambda x, **given: lf.pair_reduce(nearness, spoilt(x, np.nan), x, "min", **given),
        lambda x, **given: lf.softmin(spoilt(x, np.inf), x, temperature=1e-5, **given),
        lambda x, **given: lf.kernel_matmul(*[spoilt(x, 100)] * 3, lengthscale=0.1, **given),
    ],
    ids=["grid", "tree", "softmin", "min", "cutoff", "ties", "nan", "inf", "clusters"],
)
def test_auto_ends_where_brute_force_would_take_minutes(rng, call):
    """It counts reports of progress, which come ten times a second, and not the time itself."""
    x, reports = rng.random((1_500_000, 2), np.float32), []

    def report(done, total):
        reports.append((done, total))
        assert len(reports) < 200

    call(x, progress=report)
    assert reports == sorted(reports)
    assert reports[-1] == (len(x) ** 2,) * 2


@pytest.mark.large
@pytest.mark.parametrize("mask", [-np.inf, -1e9])
def test_a_scattered_mask_does_not_stop_softmin_s_gradients_from_skipping(rng, mask):
    x, reports = rng.random((600_000, 2), np.float32), []
    bias = np.where(rng.random(len(x)) < 0.1, mask, 0).astype(np.float32)

    def report(done, total):
        reports.append(done)
        assert len(reports) < 200

    options = {"root": False, "temperature": 1e-6, "bias": bias, "progress": report}
    *_, of_bias = lf.softmin_backward(np.ones(len(x), np.float32), x[::-1], x, **options)
    assert of_bias.sum(dtype=float) == pytest.approx(-len(x), rel=1e-5)


@pytest.mark.parametrize(("shape", "method"), [("cube", "brute"), ("blobs", "tree")])
def test_on_many_features_a_trial_of_the_tree_decides(rng, shape, method):
    x, values = SHAPES[shape](rng, 20_000, 16).astype(np.float32), np.ones((20_000, 1), np.float32)
    assert lf.explain(lf.kernel_matmul, x, x, values, lengthscale=0.125).method == method
    got = lf.kernel_matmul(x, x, values, lengthscale=0.125)
    expected_kernel_matmul(x[::997], x, values, lengthscale=0.125).check(got[::997])


def test_explain_names_the_choice_of_each_cloud(rng):
    x, ends = rng.random((30_010, 2), np.float32), [0, 10, 30_010]

    def chosen(*kernel, **keywords):
        return lf.explain(lf.kernel_matmul, x, x, x, *kernel, **keywords).method

    assert chosen(lengthscale=0.1) == "grid"
    assert chosen(lengthscale=1e-5) == "tree"
    assert chosen("matern32") == "brute"
    assert chosen(lengthscale=0.1, offsets=(ends, ends)) == "grid and brute"
    assert lf.explain(lf.softmin, x, x, temperature=1e-4).method == "tree"
    assert lf.explain(lf.softmin_backward, x[:, 0], x, x).method == "brute"
    assert lf.explain(lf.pair_reduce, lambda u, v: 1, x, x, max_distance=0.01).method == "tree"
    expected_kernel_matmul(x[:9], x, x).check(lf.kernel_matmul(x, x, x)[:9])


def test_explain_names_the_methods_and_memory_is_linear():
    def plan(count, kernel="gaussian", **keywords):
        x = phantom((count, 3))
        return lf.explain(lf.kernel_matmul, x, x, phantom((count,)), kernel, **keywords)

    assert plan(100).method == "brute"
    assert plan(10**5).method == "grid, tree or brute"
    assert plan(10**5, "matern32").method == "tree or brute"
    for method in "brute", "tree", "grid":
        assert plan(100, method=method).method == method
    assert plan(10**7).workspace_bytes < 500 * 10**7
    assert plan(10**7, method="tree").workspace_bytes < 100 * 10**7
