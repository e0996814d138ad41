"""The sums over pairs on clouds of different sizes, and their argument `method`."""

import numpy as np
import oracle
import pytest
from fused_oracles import expected_softmin, expected_softmin_gradients
from kernel_oracles import expected_kernel_matmul
from support import compute_dtypes, every_dtype, phantom

import lanefold as lf

every_reducer = pytest.mark.parametrize("reduce", ["sum", "min", "max", "logsumexp"])
# The second is too long to unroll.
short_and_long = pytest.mark.parametrize("features", [3, 170])
padded_and_packed = pytest.mark.parametrize("is_packed", [False, True])
SIZES = [(40, 300), (0, 7), (5, 0), (1, 1), (131, 129)]


class Clouds:
    """Arrays for clouds of these sizes. Their padding is NaN."""

    def __init__(self, rng, is_packed, dtype=np.float32, sizes=SIZES):
        self.rng, self.dtype, counts = rng, dtype, np.array(sizes).T
        if is_packed:
            ends = np.pad(counts.cumsum(1), [(0, 0), (1, 0)])
            self.keywords, self.shapes = {"offsets": tuple(ends)}, ends[:, -1:].tolist()
            self.places = [[(slice(*own[b : b + 2]),) for b in range(len(sizes))] for own in ends]
        else:
            self.keywords = {"lengths": tuple(counts)}
            self.shapes = [(len(sizes), own.max() + 2) for own in counts]
            self.places = [[(b, slice(n)) for b, n in enumerate(own)] for own in counts]

    def __iter__(self):
        return zip(*self.places, strict=True)

    def normal(self, side, *features):
        x = np.full((*self.shapes[side], *features), np.nan, self.dtype)
        for place in self.places[side]:
            x[place] = self.rng.standard_normal(x[place].shape)
        return x

    def padding(self, side, x):
        return x[np.isnan(self.normal(side))]


def energy(u, v):
    return 1 / np.sqrt(np.mean((u - v) ** 2, axis=-1) + 1)


@pytest.mark.sampled
@every_reducer
@short_and_long
@padded_and_packed
@compute_dtypes
def test_pair_reduce(rng, reduce, features, is_packed, dtype):
    clouds = Clouds(rng, is_packed, dtype)
    x, y = clouds.normal(0, features), clouds.normal(1, features)
    got = lf.pair_reduce(energy, x, y, reduce, **clouds.keywords)
    got, index = got if reduce in ("min", "max") else (got, None)
    empty = {"sum": 0, "min": np.inf}.get(reduce, -np.inf)
    assert (clouds.padding(0, got) == empty).all()
    assert index is None or (clouds.padding(0, index) == -1).all()
    for rows, columns in clouds:
        terms = energy(x[rows].astype(oracle.WIDE)[:, None], y[columns].astype(oracle.WIDE))
        fold = {"sum": np.add, "min": np.minimum, "max": np.maximum}.get(reduce, np.logaddexp)
        exact = fold.reduce(terms, -1, initial=empty)
        np.testing.assert_allclose(got[rows], exact, oracle.base_bound(dtype))
        if index is not None:
            first = columns[-1].start or 0
            want = getattr(terms, f"arg{reduce}")(-1) + first if terms.shape[1] else -1
            assert (index[rows] == want).all()


@short_and_long
@padded_and_packed
def test_nan_is_a_winner_only_of_its_own_cloud(rng, features, is_packed):
    clouds = Clouds(rng, is_packed, sizes=[(1, 2), (1, 3)])
    x, y = clouds.normal(0, features), clouds.normal(1, features)
    (_, _), (rows, columns) = clouds
    y[columns] = np.nan
    values, index = lf.pair_reduce(energy, x, y, "min", **clouds.keywords)
    assert np.isnan(values[rows]).all()
    assert index[rows] == (2 if is_packed else 0)


@short_and_long
@padded_and_packed
@every_dtype
def test_kernel_matmul(rng, features, is_packed, dtype):
    clouds, scale = Clouds(rng, is_packed, dtype), np.sqrt(features)
    x, y, values = clouds.normal(0, features), clouds.normal(1, features), clouds.normal(1, 2)
    got = lf.kernel_matmul(x, y, values, "matern32", lengthscale=scale, **clouds.keywords)
    assert (clouds.padding(0, got) == 0).all()
    for rows, columns in clouds:
        own = x[rows], y[columns], values[columns]
        expected_kernel_matmul(*own, "matern32", scale).check(got[rows], "a cloud")


@pytest.mark.sampled
@pytest.mark.parametrize("p", [1, 2, 3])
@pytest.mark.parametrize("has_bias", [False, True])
@padded_and_packed
@compute_dtypes
def test_softmin_and_its_gradients(rng, p, has_bias, is_packed, dtype):
    clouds = Clouds(rng, is_packed, dtype)
    x, y, grad = clouds.normal(0, 3), clouds.normal(1, 3), clouds.normal(0)
    bias = clouds.normal(1) if has_bias else None
    got = lf.softmin(x, y, p, bias=bias, **clouds.keywords)
    grads = lf.softmin_backward(grad, x, y, p, bias=bias, **clouds.keywords)
    assert (clouds.padding(0, got) == np.inf).all()
    for side, found in zip((0, 1, 1), grads, strict=True):
        assert found is None or (clouds.padding(side, found) == 0).all()
    for rows, columns in clouds:
        own = None if bias is None else bias[columns]
        distances = oracle.distances(x[rows], y[columns], p)
        expected_softmin(distances, dtype, 1.0, own).check(got[rows], "a cloud")
        wanted = expected_softmin_gradients(
            distances, grad[rows], x[rows], y[columns], p, True, 1.0, own
        )
        for want, found, place in zip(wanted, grads, (rows, columns, columns), strict=False):
            if found is not None:
                want.check(found[place], "a cloud")


@short_and_long
def test_a_row_skips_its_own_column_among_packed_clouds(features):
    x, ends = np.zeros((6, features)), [0, 1, 4, 6]
    keywords = {"offsets": (ends, ends), "exclude_self": True}
    assert lf.kernel_matmul(x, x, np.ones(6), **keywords).tolist() == [0, 2, 2, 2, 1, 1]
    assert lf.pair_reduce(energy, x, x, "max", **keywords)[1].tolist() == [-1, 2, 1, 1, 5, 4]


def test_a_row_skips_its_own_bias():
    x = np.array([[0.0], [2]])
    assert lf.softmin(x, x, bias=[np.nan, 0], exclude_self=True)[0] == 2


@pytest.mark.cpu_only
@pytest.mark.parametrize("reduce", ["sum", "min", "logsumexp"])
def test_slabs_that_no_cloud_meets_are_left_out(rng, reduce):
    x, ends = rng.standard_normal((4000, 170), np.float32), np.arange(0, 4001, 4)
    got = lf.pair_reduce(energy, x, x, reduce, offsets=(ends, ends))
    apart = lf.pair_reduce(energy, x.reshape(-1, 4, 170), x.reshape(-1, 4, 170), reduce)
    if reduce == "min":
        assert (got[1] == (apart[1] + ends[:-1, None]).ravel()).all()
        got, apart = got[0], apart[0]
    np.testing.assert_allclose(got, apart.ravel(), 1e-5)


def test_ten_arrays_leave_room_for_clouds():
    rows, columns = (np.ones((2, 1)),) * 5, (np.arange(3.0)[:, None],) * 5
    got = lf.pair_reduce(lambda *a: sum(a), rows, columns, "max", offsets=([0, 1, 2], [0, 1, 3]))
    assert [x.tolist() for x in got] == [[5, 15], [0, 2]]


CALLS = {
    "kernel_matmul": lambda x, **keywords: lf.kernel_matmul(x, x, x, **keywords),
    "pair_reduce": lambda x, **keywords: lf.pair_reduce(energy, x, x, **keywords),
    "softmin": lambda x, **keywords: lf.softmin(x, x, **keywords),
    "softmin_backward": lambda x, **keywords: lf.softmin_backward(x[..., 0], x, x, **keywords)[0],
}
every_call = pytest.mark.parametrize("name", CALLS)


AGAINST_EACH = {
    "kernel_matmul": lambda x, y, **keywords: [lf.kernel_matmul(x, y, y, **keywords)],
    "pair_reduce": lambda x, y, **keywords: lf.pair_reduce(energy, x, y, "max", **keywords),
    "softmin": lambda x, y, **keywords: [lf.softmin(x, y, **keywords)],
    "knn": lambda x, y, **keywords: lf.knn(x, y, 2, **keywords),
}


@pytest.mark.parametrize("name", AGAINST_EACH)
@pytest.mark.parametrize("exclude_self", [False, True])
@pytest.mark.parametrize(
    "shapes", [((7, 2), (7, 2)), ((7, 2), (3, 7, 2)), ((2, 1, 7, 2), (3, 7, 2))]
)
def test_every_row_against_each_cloud(rng, name, exclude_self, shapes):
    (x, y), ends = (rng.standard_normal(shape) for shape in shapes), [0, 3, 3, 4, 7]
    got = AGAINST_EACH[name](x, y, offsets=(None, ends), exclude_self=exclude_self)
    for b in range(4):
        alone = [0, 0, 7, 7], [0, *ends[b : b + 2], 7]
        want = AGAINST_EACH[name](x, y, offsets=alone, exclude_self=exclude_self)
        for found, own in zip(got, want, strict=True):
            np.testing.assert_allclose(found[b], own, 1e-12, strict=True)


@pytest.mark.parametrize("exclude_self", [False, True])
def test_gradients_against_each_cloud(rng, exclude_self):
    x, y, grad = (rng.standard_normal(shape) for shape in ((5, 2), (3, 5, 2), (2, 3, 5)))
    call = grad, x, y
    keywords = {"offsets": (None, [0, 2, 5]), "exclude_self": exclude_self}
    got = lf.softmin_backward(*call, **keywords)
    parts = [
        lf.softmin_backward(g, x, y, bias=np.where(is_own, 0, -np.inf), exclude_self=exclude_self)
        for g, is_own in zip(grad, (np.arange(5) < 2, np.arange(5) >= 2), strict=True)
    ]
    for i in 0, 1:
        np.testing.assert_allclose(got[i], parts[0][i] + parts[1][i], 1e-12, strict=True)
    assert lf.explain(lf.softmin_backward, *call, **keywords).outputs[0].shape == (5, 2)
    assert lf.explain(lf.softmin, x, y, **keywords).outputs[0].shape == grad.shape


def test_an_index_against_each_cloud():
    index = lf.Index(np.arange(5.0)[:, None])
    assert index.knn([[1.2]], 1, offsets=(None, [0, 3, 5])).indices.tolist() == [[[1]], [[3]]]


@every_call
@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"lengths": (5, None)}, "lengths1 must be from 0 to the 4 rows of"),
        ({"lengths": (None, [1, 2])}, "lengths2 must have the batch's shape"),
        ({"offsets": ([0, 3, 2, 4], [0, 1, 2, 4])}, r"offsets1\[2\] must be from the entry before"),
        ({"offsets": ([0, 4], [0, 3])}, r"offsets2\[1\] must be the 4 rows of"),
        ({"offsets": (None, 4)}, "offsets2 needs one row number more than there are clouds"),
        ({"offsets": ([0, 4], None)}, "offsets are needed for both"),
        ({"offsets": ([0, 4], [0, 4]), "lengths": (1, 1)}, "clouds come either padded"),
        ({"method": "screen"}, "method must be auto, brute, tree or grid, got 'screen'"),
    ],
)
def test_bad_keywords_are_named(name, keywords, message):
    with pytest.raises(ValueError, match=f"^{name}: {message}"):
        CALLS[name](np.ones((4, 2)), **keywords)


@pytest.mark.cpu_only
@every_call
@pytest.mark.parametrize("method", ["brute", "tree"])
def test_a_method_keeps_the_result(rng, name, method):
    x = rng.standard_normal((5, 2))
    np.testing.assert_allclose(CALLS[name](x, method=method), CALLS[name](x), 1e-12, 1e-14)


@pytest.mark.cpu_only
@pytest.mark.parametrize(
    ("name", "features", "keywords", "reason"),
    [
        ("kernel_matmul", 4, {"method": "grid"}, "1 to 3 features, got 4"),
        ("kernel_matmul", 2, {"method": "grid", "kernel": "matern32"}, "gaussian kernel"),
        ("kernel_matmul", 170, {"method": "tree"}, "128 features"),
        ("pair_reduce", 2, {"method": "grid"}, "Gaussian"),
        ("pair_reduce", 170, {"method": "tree"}, "128 features"),
        ("softmin", 2, {"method": "grid"}, "Gaussian"),
        ("softmin", 2, {"method": "tree", "p": 3}, "p of 1 or 2"),
        ("softmin", 2, {"method": "tree", "metric": "cosine"}, "p of 1 or 2"),
        ("softmin", 2, {"method": "tree", "temperature": 1e-30}, "temperature"),
        ("softmin_backward", 97, {"method": "tree"}, "96 features, got 97"),
    ],
)
def test_a_method_that_cannot_serve_is_refused(name, features, keywords, reason):
    message = f"^{name}: the method {keywords['method']} cannot serve this call: .*{reason}"
    with pytest.raises(ValueError, match=message):
        CALLS[name](np.ones((4, features)), **keywords)


@pytest.mark.emulator_only
@every_call
def test_only_the_cpu_has_a_tree(name):
    with pytest.raises(ValueError, match="the method tree cannot serve a CUDA device"):
        CALLS[name](np.ones((4, 2)), method="tree")


def test_a_staged_plan_is_brute_force():
    x = phantom((100, 170))
    assert lf.explain(lf.kernel_matmul, x, x, x).method == "brute"
    assert lf.explain(lf.pair_reduce, energy, x, x).method == "brute"
    assert lf.explain(lf.softmin, x, x).method == "brute"


@pytest.mark.cpu_only
@pytest.mark.parametrize(
    ("shape1", "shape2", "method"),
    [
        ((2**20, 3), (2**20, 3), "auto"),
        ((4, 10**5, 3), (10**5, 3), "auto"),
        ((2, 3, 60), (1, 60), "tree"),
    ],
)
def test_softmin_reaches_the_unrolled_fold(shape1, shape2, method):
    x1, x2 = phantom(shape1), phantom(shape2)
    for call in (lf.softmin, x1, x2), (lf.softmin_backward, x1[..., 0], x1, x2):
        assert "slab_rows" not in lf.explain(*call, bias=x2[:, 0], method=method).tiles


@pytest.mark.cpu_only
@every_dtype
def test_unrolled_gradients_are_summed_over_the_batch(rng, dtype):
    shapes = (3, 1, 20, 2), (2, 30, 2), (30,), (3, 2, 20)
    x1, x2, bias, grad = (rng.standard_normal(shape).astype(dtype) for shape in shapes)
    got = lf.softmin_backward(grad, x1, x2, bias=bias, method="tree")
    wanted = expected_softmin_gradients(oracle.distances(x1, x2, 2), grad, x1, x2, 2, True, 1, bias)
    for want, found in zip(wanted, got, strict=True):
        want.check(found, "a broadcast input")
