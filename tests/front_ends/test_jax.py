"""Calls that JAX traces, against dense references in float64. They run on JAX's default device."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy.special import logsumexp
from metric_records import METRICS, metric_of, points
from records import RECORDS
from support import run_python
from values import assert_same_values, random_values

import lanefold as lf
from lanefold._core.schema import SCHEMAS

X1, X2, SQUARE = (2, 4, 3), (5, 3), (4, 3)


@pytest.fixture(autouse=True)
def whole_products():
    """On a card the references' matrix products would otherwise keep only ten bits."""
    with jax.default_matmul_precision("highest"):
        yield


@pytest.fixture
def x64():
    with jax.enable_x64(True):
        yield


def differences(a, b):
    return a[..., :, None, :] - b[..., None, :, :]


def norms(a, b, p=2):
    return (abs(differences(a, b)) ** p).sum(-1) ** (1 / p)


def cosines(a, b):
    a, b = (x / jnp.linalg.norm(x, axis=-1, keepdims=True) for x in (a, b))
    return 1 - a @ b.mT


def weighted(a, b, w):
    return jnp.sqrt((w**2 * differences(a, b) ** 2).sum(-1))


def soft(costs, t=1.0):
    return -t * logsumexp(-costs / t, -1)


def matern(a, b, values, scales):
    r = 5**0.5 * norms(a / scales, b / scales)
    return ((1 + r + r**2 / 3) * jnp.exp(-r)) @ values


def over_pairs(reduce):
    def ours(a, b, q, c):
        found = lf.pair_reduce(lambda u, v, own: np.sin(u @ v) * own[0] * c, a, (b, q), reduce)
        return found[0] if isinstance(found, tuple) else found

    dense = logsumexp if reduce == "logsumexp" else getattr(jnp, reduce)
    return (
        ours,
        lambda a, b, q, c: dense(jnp.sin(a @ b.T) * q[:, 0] * c, axis=-1),
        X1,
        X2,
        (5, 1),
        (),
    )


def reduced(reduce):
    dense = logsumexp if reduce == "logsumexp" else getattr(jnp, reduce)
    ours = partial(lf.reduction(lambda a, b: np.sin(a * b), reduce), axis=(0, 2))
    return ours, lambda a, b: dense(jnp.sin(a * b), axis=(0, 2)), X1, (3,)


# Each has lanefold's call, its reference, and the shapes of their arguments.
CASES = {
    "cdist": (lf.cdist, norms, X1, X2),
    "cdist 3": (partial(lf.cdist, p=3), partial(norms, p=3), X2, X1),
    "cityblock": (partial(lf.cdist, metric="cityblock"), partial(norms, p=1), X1, X2),
    "cosine": (partial(lf.cdist, metric="cosine"), cosines, X1, X2),
    "fixed weights": (
        partial(lf.cdist, metric=lf.metrics.minkowski(2, [1, 4, 9])),
        partial(weighted, w=np.array([1, 2, 3])),
        X1,
        X2,
    ),
    "traced weights": (
        lambda a, b, w: lf.cdist(a, b, lf.metrics.minkowski(2, w**2)),
        weighted,
        X1,
        X2,
        (3,),
    ),
    "captured alone": (
        lambda w: lf.cdist(np.eye(3), [[1, 2, 3.0]], lambda u, v: np.linalg.norm(w * (u - v))),
        partial(weighted, np.eye(3), np.array([[1, 2, 3.0]])),
        (3,),
    ),
    "mahalanobis": (
        lambda a, b, f: lf.cdist(a, b, lf.metrics.mahalanobis(f @ f.T)),
        lambda a, b, f: norms(a @ f, b @ f),
        X1,
        X2,
        (3, 3),
    ),
    "pdist": (
        lf.pdist,
        lambda a: jnp.linalg.norm(differences(a, a)[:, *np.triu_indices(4, 1)], axis=-1),
        X1,
    ),
    "knn": (lambda a, b: lf.knn(a, b, 2)[0], lambda a, b: jnp.sort(norms(a, b))[..., :2], X1, X2),
    "knn of clouds": (
        lambda a, b: jnp.nan_to_num(lf.knn(a, b, 4, "cosine", lengths=(None, [3, 3]))[0], posinf=0),
        lambda a, b: jnp.pad(jnp.sort(cosines(a, b[:3])), ((0, 0), (0, 0), (0, 1))),
        X1,
        X2,
    ),
    "softmin": (
        lambda a, b, bias: lf.softmin(a, b, temperature=0.7, bias=bias),
        lambda a, b, bias: soft(norms(a, b) - bias, 0.7),
        X1,
        X2,
        (5,),
    ),
    "traced temperature": (
        lambda a, b, t: lf.softmin(a, b, temperature=jnp.exp(t), exclude_self=True),
        lambda a, b, t: soft(norms(a, b) + 1e3 * np.eye(4), jnp.exp(t)),
        X1,
        SQUARE,
        (),
    ),
    "softmin with weights": (
        lambda a, b, w: lf.softmin(a, b, lf.metrics.minkowski(2, w**2)),
        lambda a, b, w: soft(weighted(a, b, w)),
        SQUARE,
        X2,
        (3,),
    ),
    "kernel_matmul": (
        lambda a, b, v, s: lf.kernel_matmul(a, b, v, "matern52", lengthscale=jnp.exp(s)),
        lambda a, b, v, s: matern(a, b, v, jnp.exp(s)),
        X1,
        X2,
        (5,),
        (3,),
    ),
    **{f"pair_reduce {reduce}": over_pairs(reduce) for reduce in ("sum", "max", "logsumexp")},
    **{f"reduction {reduce}": reduced(reduce) for reduce in ("sum", "min", "logsumexp")},
    "elementwise": (
        lambda a, b, c: sum(lf.elementwise(lambda x, y: (np.tanh(c * x) * y, x > y, x / y))(a, b)),
        lambda a, b, c: jnp.tanh(c * a) * b + (a > b) + a / b,
        X1,
        (4, 1),
        (),
    ),
    "many inputs": (
        lf.elementwise(lambda *x: np.sin(sum(x[1:]) * x[0])),
        lambda *x: jnp.sin(sum(x[1:]) * x[0]),
        *[(2,)] * 7,
    ),
    "hypot": (lf.hypot, jnp.hypot, X1, (3,)),
    "abs": (
        lambda a, b: lf.abs(a + 1j * b) + lf.abs(a),
        lambda a, b: jnp.hypot(a, b) + abs(a),
        X2,
        X2,
    ),
    "cross": (lambda a, b: lf.cross(lf.neg(a), b, None), lambda a, b: jnp.cross(-a, b), X1, (3,)),
    "sum": (lambda a: lf.sum(a * a, 1), lambda a: jnp.sum(a * a, 1), X1),
    **{
        f"vector_norm {p}": (
            partial(lf.vector_norm, p=p, axis=(0, 2)),
            partial(jnp.linalg.vector_norm, ord=p, axis=(0, 2)),
            X1,
        )
        for p in (3, np.inf)
    },
}
each_case = pytest.mark.parametrize("name", CASES)


def case(rng, name, *leading):
    ours, dense, *shapes = CASES[name]
    return ours, dense, tuple(jnp.asarray(rng.normal(size=leading + shape)) for shape in shapes)


def close(got, want, tolerance=1e-9):
    assert jax.tree.structure(got) == jax.tree.structure(want)
    for first, second in zip(jax.tree.leaves(got), jax.tree.leaves(want), strict=True):
        np.testing.assert_allclose(first, second, rtol=tolerance, atol=tolerance, strict=True)


def gradient(function):
    return jax.grad(lambda inputs: jnp.sin(function(*inputs)).sum())


def quickly(function, *inputs):
    """XLA's optimiser would take most of the tests' time."""
    return jax.jit(function, compiler_options={"xla_backend_optimization_level": 0})(*inputs)


@pytest.mark.sampled
@each_case
@pytest.mark.usefixtures("x64")
def test_derivatives_of_two_orders_in_both_modes(rng, name):
    ours, dense, inputs = case(rng, name)
    tangents = case(rng, name)[2]

    def derivatives(f, x):
        def forward(*x):
            return jax.jvp(f, x, tangents)[1]

        backward = gradient(f)
        twice = gradient(lambda *x: sum(g.sum() for g in backward(x)))
        return (
            f(*x),
            forward(*x),
            jax.jvp(backward, (x,), (tangents,)),
            twice(x),
            gradient(forward)(x),
        )

    close(*(quickly(partial(derivatives, f), inputs) for f in (ours, dense)))


@pytest.mark.sampled
@each_case
@pytest.mark.usefixtures("x64")
def test_vmap_of_all_inputs_or_the_last(rng, name):
    ours, dense, inputs = case(rng, name, 3)

    def mapped(f, x):
        def last(y):
            return f(*(z[0] for z in x[:-1]), y)

        inside = jax.vmap(lambda y: gradient(last)((y,)))(x[-1])
        return (
            jax.vmap(f)(*x),
            inside,
            gradient(jax.vmap(f, [0] + [None] * (len(x) - 1)))((x[0], *(z[0] for z in x[1:]))),
        )

    close(*(quickly(partial(mapped, f), inputs) for f in (ours, dense)))


@pytest.mark.parametrize("name", ["cdist", "traced weights", "kernel_matmul"])
@pytest.mark.usefixtures("x64")
def test_jacobians_and_the_third_order(rng, name):
    ours, dense, inputs = case(rng, name)

    def third(f, x):
        return jax.jacrev(jax.hessian(lambda y: f(*x[:-1], y).sum()))(x[-1])

    close(*(quickly(partial(third, f), inputs) for f in (ours, dense)))


@pytest.mark.parametrize("name", ["cosine", "knn", "softmin with weights", "pair_reduce max"])
def test_32_bits_without_jit(rng, name):
    ours, dense, inputs = case(rng, name)
    close(gradient(ours)(inputs), quickly(gradient(dense), inputs), 1e-4)


def test_a_factor_of_0_wins_in_the_gradient_of_abs():
    assert jax.grad(lambda x: lf.abs(x)[0])(jnp.array([-1.0, np.nan])).tolist() == [-1, 0]
    assert jax.grad(lambda x: jnp.sqrt(lf.abs(x)))(0.0) == 0


def test_count_within_is_traced_mapped_and_has_no_derivative(rng):
    x = rng.normal(size=(2, 30, 3)).astype(np.float32)
    want = (lf.cdist(x, x) <= 1.25).sum(-1)
    counts = partial(lf.count_within, r=1.25)
    for function in jax.jit(counts), jax.vmap(counts):
        np.testing.assert_array_equal(function(jnp.asarray(x), jnp.asarray(x)), want)
    weighted = jax.grad(lambda a: (counts(a, a) * a[..., 0]).sum())(x)
    np.testing.assert_array_equal(weighted, want[..., None] * [1, 0, 0])


@pytest.mark.parametrize("wide", [False, True])
@pytest.mark.parametrize("name", [name for name in RECORDS if not name.startswith("radius")])
def test_every_operator_has_the_results_of_the_numpy_call(rng, name, wide):
    function, record = getattr(lf, name), RECORDS[name]
    for given in record.cases[:3] + record.empty[:2]:
        operands = zip(SCHEMAS[name].inputs, given.shapes, strict=False)
        dtype = "float64" if wide else "bfloat16"
        inputs = {x.name: random_values(rng, shape, x.dtype or dtype) for x, shape in operands}
        inputs |= record.fit_inputs(**inputs, **given.keywords)
        want = function(**inputs, **given.keywords)
        with jax.enable_x64(wide):
            got = jax.jit(partial(function, **given.keywords))(**inputs)
        assert jax.tree.structure(got) == jax.tree.structure(want)
        for first, second in zip(jax.tree.leaves(got), jax.tree.leaves(want), strict=True):
            held = np.asarray(second, np.int32 if second.dtype == np.int64 and not wide else None)
            if jax.default_backend() == "cpu":
                assert_same_values(np.asarray(first), held, f"{given}")
            else:
                np.testing.assert_allclose(
                    np.float64(first), np.float64(held), 1e-9 if wide else 0.02
                )


@pytest.mark.parametrize("name", METRICS)
def test_every_metric(rng, name):
    a, b = (points(rng, name, (n,), dtype=np.float32) for n in (4, 5))
    call = partial(lf.cdist, metric=metric_of(name))
    np.testing.assert_array_equal(jax.jit(call)(a, b), call(a, b), strict=True)


def test_dtypes_follow_jax():
    ints, halves = jnp.int32([[0, 0], [3, 4]]), jnp.float16([[0, 0]])
    assert jax.jit(lf.cdist)(ints, ints).dtype == jnp.float32
    assert jax.jit(lambda x: lf.cdist(x, [[3.0, 4]]))(ints).tolist() == [[5], [0]]
    assert jax.jit(lf.cdist)(20_000 * ints, halves).tolist() == [[0], [100_000]]
    assert jax.jit(lambda x: lf.hypot(x, 2.0))(halves).dtype == jnp.float16
    assert jax.grad(lambda x: lf.cdist(x, 1.0 * ints).sum())(halves).dtype == jnp.float16
    assert jax.grad(lambda x: lf.softmin(x, ints)[0])(halves).dtype == jnp.float16
    assert jax.jit(partial(lf.knn, k=1))(ints, ints).indices.dtype == jnp.int32
    packed = jax.jit(partial(lf.cdist, metric="packed_hamming"))(
        jnp.uint8([[255]]), jnp.uint8([[3]])
    )
    assert packed == 0.75
    with pytest.raises(ValueError, match="the result needs int64"):
        jax.jit(lf.sum)(ints)
    with jax.enable_x64(True):
        assert jax.jit(lf.cdist)(ints, ints).dtype == jnp.float64
        assert jax.jit(lf.sum)(jnp.int32([2**31 - 1, 1])) == 2**31


def test_coincident_and_masked_points():
    x = jnp.float32([[0, 0], [3, 4]])
    assert (
        jax.grad(lambda x: lf.cdist(x, x).sum())(x).tolist()
        == jnp.float32([[-1.2, -1.6], [1.2, 1.6]]).tolist()
    )
    points, bias = jnp.float32([[3, 4], [np.nan, np.inf]]), jnp.float32([0, -np.inf])
    _, slope = jax.jvp(lambda x: lf.softmin(x, points, bias=bias), (x[:1],), (jnp.ones((1, 2)),))
    np.testing.assert_allclose(slope, [-1.4], 1e-6)


def test_the_call_is_native_and_a_shared_input_is_not_repeated():
    search = jax.jit(jax.vmap(lambda q, x: lf.knn(q[None], x, 1)[1], (0, None)))
    program = search.lower(jnp.ones((50, 3)), jnp.ones((70, 3))).as_text()
    assert program.count("custom_call @lanefold") == 1
    assert "callback" not in program
    assert "50x70x3" not in program


def test_a_gradient_does_not_store_the_pairs():
    x = jax.ShapeDtypeStruct((200_000, 3), jnp.float32)
    for call in lf.softmin, lambda a, b: lf.kernel_matmul(a, b, b):
        compiled = jax.jit(gradient(call)).lower((x, x)).compile()
        assert compiled.memory_analysis().temp_size_in_bytes < 50e6


@pytest.mark.parametrize("metric", ["haversine", "jaccard", lf.metrics.seuclidean([1, 2])])
def test_no_derivative_of_softmin_stores_the_pairs(metric):
    backward = gradient(lambda a, b, t: lf.softmin(a, b, metric, temperature=t))
    x, t = (jax.ShapeDtypeStruct(shape, jnp.float32) for shape in ((20_000, 2), ()))
    compiled = jax.jit(lambda x: jax.jvp(backward, (x,), (x,))).lower((x, x, t)).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 50e6


@pytest.mark.usefixtures("x64")
def test_softmin_on_several_slabs(rng, monkeypatch):
    def ours(a, b, w, t):
        metric = lf.metrics.minkowski(2, w**2)
        return lf.softmin(a, b, metric, temperature=jnp.exp(t), exclude_self=True)

    def dense(a, b, w, t):
        return soft(weighted(a, b, w) + 1e3 * np.eye(5), jnp.exp(t))

    def second(f, x):
        return jax.jvp(gradient(f), (x,), (x,))

    monkeypatch.setattr("lanefold._derivatives.softmin._SLAB", 20)
    inputs = tuple(jnp.asarray(rng.normal(size=shape)) for shape in ((2, *X2), X2, (3,), ()))
    close(*(quickly(partial(second, f), inputs) for f in (ours, dense)))


def test_loops_checkpoints_and_values_that_are_closed_over():
    x = jnp.float32([[0, 0], [3, 4]])

    def step(total, scale):
        return total + jax.checkpoint(lambda s: lf.cdist(s * x, x[:1]).sum())(scale), None

    assert jax.grad(lambda s: jax.lax.scan(step, 0.0, s)[0])(jnp.ones(2)).tolist() == [5, 5]
    assert jax.jit(lambda s: s * lf.knn(x, x, 2)[0])(2.0).tolist() == [[0, 10], [0, 10]]


def test_several_devices():
    code = """
        import jax, numpy as np, lanefold as lf

        x = np.random.default_rng(0).normal(size=(6, 3)).astype("f")
        second = jax.devices()[1]
        assert jax.jit(lf.cdist)(jax.device_put(x, second), x).device == second

        mesh = jax.make_mesh((2,), ("rows",), axis_types=(jax.sharding.AxisType.Auto,))
        specs = {"in_specs": (jax.P("rows"), jax.P()), "out_specs": jax.P("rows")}
        split = jax.shard_map(lf.softmin, mesh=mesh, **specs)
        got = jax.jit(jax.grad(lambda a, b: split(a, b).sum(), (0, 1)))(x, x + 1)
        np.testing.assert_allclose(got, lf.softmin_backward(np.ones(6), x, x + 1)[:2], 1e-5, 1e-6)

        def loss(a):
            return lf.knn(a, a + 1, 2)[0].sum() + lf.hypot(a, 1).sum()

        def derivatives(a):
            return jax.jvp(jax.grad(loss), (a,), (a,))

        want = jax.jit(derivatives)(x)
        with jax.set_mesh(jax.make_mesh((2,), ("rows",))):
            got = jax.jit(derivatives)(jax.device_put(x, jax.P("rows")))
        np.testing.assert_allclose(got, want, 1e-5, 1e-6)
    """
    run_python(code, JAX_PLATFORMS="cpu", JAX_NUM_CPU_DEVICES="2")


def test_packed_clouds_under_vmap():
    line, offsets = jnp.float32([[0], [1], [3], [0], [9]]), [0, 3, 5]
    search = partial(lf.knn, k=1, offsets=(offsets, offsets), exclude_self=True)
    found = jax.vmap(lambda x: search(x, x).indices[:, 0])(jnp.stack([line, -line]))
    assert found.tolist() == [[1, 0, 1, 4, 3]] * 2


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: lf.cdist(x, x[:, :1]), ValueError, r"^cdist: .*\(3, 2\) and \(3, 1\)"),
        (lambda x: lf.cdist(x, x, x[0, 0]), TypeError, "^cdist: p must be"),
        (lambda x: lf.cdist(x, x, out=np.empty((3, 3))), TypeError, "out must be None"),
        (lambda x: lf.knn(x, x, 4), ValueError, "^knn: k must be"),
        (lambda x: lf.radius(x, x, 1), TypeError, "^radius: its shape depends on the data"),
        (lambda x: lf.Index(x), TypeError, "work only outside"),
        (lambda x: lf.softmin(x, x, temperature=x), ValueError, "temperature must be one number"),
        (lambda x: lf.elementwise(lambda y: jnp.exp(y))(x), TypeError, "JAX's functions.*np.exp"),
        (lambda x: lf.kernel_matmul(x, x, x, lengthscale=-x[0]), RuntimeError, "lengthscale"),
        (lambda x: lf.cdist(x, x, lf.metrics.minkowski(2, -x[0])), RuntimeError, "minkowski"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        jax.block_until_ready(jax.jit(call)(jnp.ones((3, 2))))


@pytest.mark.parametrize("bad", [-1.0, np.nan])
def test_a_bad_value_that_is_not_refused_gives_nan(bad):
    x = jnp.eye(3)
    found = jax.jit(jax.value_and_grad(lambda t: lf.softmin(x, x, temperature=t).sum()))(bad)
    assert np.isnan(found).all()
    assert np.isnan(
        jax.jit(jax.grad(lambda s: lf.kernel_matmul(x, x, x, lengthscale=s).sum()))(bad)
    )


def test_samples_and_radii_are_traced(rng):
    x, offsets = rng.random((2, 40, 3), np.float32), np.array([0, 15, 40])
    radii = rng.random(40)

    def found(x, radii, offsets, start):
        return (
            *lf.farthest_points(x, 5, start=start),
            *lf.farthest_points(x[0], [2, 4], offsets=offsets),
            lf.count_within(x, x, radii),
        )

    arguments = x, radii, offsets, np.array([3, 7])
    for got, want in zip(jax.jit(found)(*arguments), found(*arguments), strict=True):
        np.testing.assert_array_equal(got, want)
    mapped = jax.vmap(lambda x: lf.farthest_points(x, 3, offsets=offsets).indices)(x)
    np.testing.assert_array_equal(mapped[1], lf.farthest_points(x[1], 3, offsets=offsets).indices)
    gradient = jax.grad(lambda x: x[lf.farthest_points(x, 5).indices].sum())(jnp.asarray(x[0]))
    assert gradient.sum() == 15
