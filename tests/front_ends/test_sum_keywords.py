"""The keywords of the sums over pairs under JAX's transformations, and on Dask's chunks."""

from functools import partial

import numpy as np
import pytest

import lanefold as lf

jax = pytest.importorskip("jax")
da = pytest.importorskip("dask.array")
jnp = jax.numpy
close = partial(np.testing.assert_allclose, rtol=2e-4, atol=2e-5)


def energy(u, v, weight):
    return weight[0] * np.exp(-np.sum((u - v) ** 2))


def reduced(reduce, x, y, weights, **keywords):
    found = lf.pair_reduce(energy, x, (y, weights), reduce, **keywords)
    return found[0] if reduce in ("min", "max") else found


def soft(x, y, weights, **keywords):
    return lf.softmin(x, y, bias=weights[..., 0], **keywords)


SUMS = {
    **{name: partial(reduced, name) for name in ("sum", "max", "logsumexp")},
    "kernel_matmul": lambda *arrays, **keywords: lf.kernel_matmul(*arrays, **keywords)[..., 0],
    "softmin": soft,
    "softmin_on_slabs": partial(soft, metric=lf.metrics.seuclidean([1.0, 2.0])),
}
every_sum = pytest.mark.parametrize("name", SUMS)


@pytest.fixture
def arrays(rng):
    return [rng.standard_normal(shape, np.float32) for shape in ((5, 2), (7, 2), (7, 1))]


def with_slopes(function, x):
    """The values, their gradient, and its derivative along `x`."""
    return function(x), *jax.jvp(jax.grad(lambda x: function(x).sum()), (x,), (x,))


@pytest.mark.sampled
@every_sum
def test_traced_offsets(arrays, name):
    x, y, weights = arrays

    def apart(x):
        parts = (x[:2], y[:4], weights[:4]), (x[2:], y[4:], weights[4:])
        return jnp.concatenate([SUMS[name](*own) for own in parts])

    @jax.jit
    def together(x, *offsets):
        return with_slopes(lambda x: SUMS[name](x, y, weights, offsets=offsets, method="brute"), x)

    got = together(x, jnp.array([0, 2, 5]), jnp.array([0, 4, 7]))
    for found, want in zip(got, jax.jit(partial(with_slopes, apart))(x), strict=True):
        close(found, want)


@pytest.mark.sampled
@every_sum
def test_vmap_over_lengths(arrays, name):
    x, y, weights = arrays

    def slope(count, **keywords):
        return jax.grad(lambda y: SUMS[name](x, y[:count], weights[:count], **keywords).sum())(y)

    got = jax.vmap(lambda n: slope(7, lengths=(None, n)))(jnp.array([2, 6]))
    close(got, [slope(2), slope(6)])


@every_sum
@pytest.mark.parametrize(
    "keywords", [{"lengths": (4, 3)}, {"offsets": ([0, 3, 3, 5], [0, 4, 5, 7]), "method": "brute"}]
)
def test_chunks_cut_through_clouds(arrays, name, keywords):
    got = SUMS[name](*[da.from_array(x, (2, -1)) for x in arrays], **keywords)
    assert isinstance(got, da.Array)
    close(got.compute(), SUMS[name](*arrays, **keywords))


@every_sum
def test_dask_refuses_bad_offsets_at_the_call(arrays, name):
    with pytest.raises(ValueError, match="offsets2 must rise from 0 to 7, got 8"):
        SUMS[name](*map(da.from_array, arrays), offsets=([0, 5], [0, 8]))


CELL = np.float32([[2.1, 0.3], [0.4, 2.9]])


def in_cell(x, cell, r):
    def pair(u, v):
        return np.exp(-np.sum((u - v) ** 2)), v - u

    return lf.pair_reduce(pair, x, x, max_distance=r, cell=cell, exclude_self=True)[0]


def dense_images(x, cell, r):
    shifts = np.mgrid[-4:5, -4:5].reshape(2, -1).T.astype(np.float32)
    squares = ((x[:, None, None] - (x[:, None] + shifts @ cell)) ** 2).sum(-1)
    return jnp.where((squares <= r * r) & (squares > 1e-9), jnp.exp(-squares), 0).sum((1, 2))


@pytest.mark.parametrize("r", [0.9, 2.5])
@pytest.mark.slow
def test_a_cell_under_jax(arrays, r):
    x = jnp.asarray(arrays[0])
    slopes = [jax.grad(lambda *a, f=f: f(*a, r).sum(), (0, 1)) for f in (in_cell, dense_images)]
    for found, want in zip(*[slope(x, CELL) for slope in slopes], strict=True):
        close(found, want)
    want = dense_images(x, CELL, r)
    assert isinstance(in_cell(x, jnp.asarray(CELL), r), jax.Array)
    close(jax.jit(lambda x: in_cell(x, CELL, r))(x), want)
    # A traced cell serves only the nearest image.
    close(jax.jit(partial(in_cell, r=r))(x, CELL), want if r < 1 else np.full(5, np.nan))


@pytest.mark.parametrize("r", [0.9, 2.5])
def test_a_cell_under_dask(arrays, r):
    got = in_cell(da.from_array(arrays[0], (2, -1)), CELL, r)
    assert isinstance(got, da.Array)
    close(got.compute(), dense_images(arrays[0], CELL, r))


def test_16_bits_keep_what_radius_keeps():
    x, y = np.float16([[0, 0]]), np.float16([[1, 0.02]])
    count = partial(lf.pair_reduce, lambda u, v: 1, max_distance=1)
    assert jax.jit(count)(x, y) == 1
    assert count(da.from_array(x), y).compute() == 1


@every_sum
def test_every_row_against_each_cloud(arrays, name):
    x, y, weights = arrays
    want = [SUMS[name](x, y[own], weights[own]) for own in (slice(4), slice(4, 7))]

    def function(x, ends):
        return SUMS[name](x, y, weights, offsets=(None, ends))

    ends = np.array([0, 4, 7])
    close(jax.jit(function)(x, ends), want)
    close(function(da.from_array(x, (2, -1)), ends).compute(), want)
    assert isinstance(function(jnp.asarray(x), ends), jax.Array)
