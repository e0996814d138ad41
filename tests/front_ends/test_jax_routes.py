"""A drawn formula whose arrays JAX traces, the captured ones too, and traced integers."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from drawn_formulas import Drawn, each_formula, routes, run, unless_refused

import lanefold as lf


@pytest.mark.sampled
@each_formula(7)
def test_values_and_both_modes(seed, is_metric):
    drawn = Drawn(seed, is_metric)
    along = drawn.direction()
    with unless_refused(drawn), jax.enable_x64(drawn.dtype == np.float64):
        for route in routes(is_metric)[seed % 2 :: 2]:

            def everything(learned, fixed, route=route):
                def call(moved):
                    return run(lf, np, drawn, route, is_metric, moved | fixed)

                return *jax.jvp(call, (learned,), (along,)), jax.grad(
                    lambda moved: call(moved).sum()
                )(learned)

            got, slope, gradients = jax.jit(everything)(drawn.learned, drawn.fixed)
            assert got.dtype == drawn.dtype
            drawn.check(got, drawn.expected(route), route)
            drawn.check(slope, drawn.slope(route), f"{route} forward", True)
            total = sum((x * along[name]).sum() for name, x in gradients.items())
            drawn.check(total, drawn.slope(route).sum(), f"{route} reverse", True)


@pytest.mark.parametrize(
    "f",
    [
        lambda i, j, x: lf.cdist(i, j),
        lambda i, j, x: lf.cdist(x + 2**24, i),
        lambda i, j, x: lf.knn(i, j, 2),
        lambda i, j, x: lf.cdist_backward(x @ x.T, i, j, needs=(False, True))[1],
        lambda i, j, x: lf.softmin(i, j, temperature=x[0, 0] + 1),
        lambda i, j, x: lf.kernel_matmul(i, j, x),
        lambda i, j, x: lf.cdist(x, x, lambda u, v: np.sum(u * v + i[1] - j[0])),
        lambda i, j, x: lf.pair_reduce(lambda a, b, v: v * (a[0] == b[0]), i, (j, x)),
        lambda i, j, x: lf.elementwise(lambda a, b, y: ((a - b) * y, y * y))(i, j, x),
        lambda i, j, x: lf.reduction(lambda a, b, y: (a - b) * y, "max")(i, j, x, axis=0),
    ],
)
def test_traced_integers_give_what_others_do(f):
    i, j = (jnp.array(x, jnp.int32)[:, None] + 2**24 for x in ([1, 3, 5], [0, 5, 2]))
    x = jnp.array([[2.0], [0], [4]])
    want = jax.tree.leaves(f(i, j, x))
    mapped = jax.vmap(f, (None, 0, None))(i, j[None], x)
    for got in jax.jit(f)(i, j, x), jax.tree.map(lambda batch: batch[0], mapped):
        for a, b in zip(jax.tree.leaves(got), want, strict=True):
            np.testing.assert_allclose(a, b, rtol=1e-6, strict=True)
