"""Inputs that are not arrays of the call's dtype."""

import tracemalloc
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
import support
from oracle import assert_same_bits
from support import assert_same_outputs, phantom, run_python

import lanefold as lf

INTEGERS = ["bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
MIXTURES = [
    *((name, name, "float64") for name in INTEGERS),
    ("float64", "float32", "float64"),
    ("float16", "float64", "float64"),
    (ml_dtypes.bfloat16, "float64", "float64"),
    ("float16", "float32", "float32"),
    ("float32", "int16", "float32"),
    ("int8", "float16", "float16"),
    ("float16", "bool", "float16"),
]


def every_pairwise_result(g, x1, x2, bias, p):
    dist, index = lf.knn(x1, x2, 2, p)
    pairs = g.reshape(-1)[: x2.shape[0] * (x2.shape[0] - 1) // 2]
    return [
        *(lf.cdist(x1, x2, p), *lf.cdist_backward(g, x1, x2, p)),
        *(dist, index, *lf.knn_backward(g[:, :2], x1, x2, index, p)),
        *(lf.softmin(x1, x2, p, bias=bias), *lf.softmin_backward(g[:, 0], x1, x2, p, bias=bias)),
        lf.pdist_backward(pairs, x2, p),
    ]


@pytest.mark.sampled
@pytest.mark.parametrize(("first", "second", "common"), MIXTURES, ids=str)
@pytest.mark.parametrize("features", [3, 140])
def test_pairwise_calls_give_the_bits_of_converted_inputs(
    rng, target, first, second, common, features
):
    def draw(dtype, *shape):
        return np.maximum(rng.standard_normal(shape) * 9, 0).astype(dtype)

    g, x1, x2 = (
        draw(first, 37, 21),
        draw(first, 37, features),
        draw(second, 21, 2 * features)[:, ::2],
    )
    bias = draw("uint8", 21)
    given = g, x1, x2, bias
    for p in (2, 1):
        want = every_pairwise_result(*(x.astype(common) for x in given), p)
        assert_same_outputs(every_pairwise_result(*given, p), want)
    if first == second:
        assert_same_bits(lf.pdist(x2), lf.pdist(x2.astype(common)))


def test_any_byte_but_zero_is_true():
    x = np.uint8([[255, 0, 2]]).view(bool)
    assert lf.cdist(x, [[0, 0, 0]], 1) == 2
    assert lf.knn_backward([[1]], [[0, 0, 0]], x, [[0]], root=False)[1].tolist() == [[2, 0, 2]]


def test_an_index_outside_integer_points():
    x = np.uint8([[255, 255], [1, 2]])
    first, second = lf.knn_backward(np.ones((2, 1)), x, x, [[2], [1]], 1)
    assert np.isnan(first[0]).all() and not first[1].any() and not second.any()


@pytest.mark.parametrize("name", ["cdist", "knn", "softmin", "cdist_backward", "softmin_backward"])
def test_scratch_holds_no_converted_input(name):
    rows = 2**23
    query, points = np.ones((1, 128)), phantom((rows, 128), np.uint8)
    arguments = {
        "knn": ((query, points, 5), {}),
        "cdist_backward": ((np.ones((1, rows)), query, points), {"needs": (True, False)}),
        "softmin_backward": (([1], query, points), {"needs": (True, False, False)}),
    }.get(name, ((query, points), {}))
    plan = lf.explain(getattr(lf, name), *arguments[0], **arguments[1])
    assert plan.workspace_bytes < (32 if support.backend == "cpu" else 256) * 2**20


@pytest.mark.cpu_only
def test_a_memory_map_is_not_copied(tmp_path):
    points = np.memmap(tmp_path / "points", np.uint8, "w+", shape=(2**18, 128))
    points[77] = 2
    tracemalloc.start()
    try:
        dist, index = lf.knn(np.full((1, 128), 2.0), points, 1)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (dist, index) == (0, 77) and peak < points.nbytes // 8


def test_data_frames():
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame(
        {
            "real": pandas.array([0.5, None, 2], "Float64"),
            "whole": pandas.array([1, 2, 3], "Int64"),
            "flag": pandas.array([True, False, None], "boolean"),
            "kind": ["a", "b", "a"],
        }
    )
    numbers = np.array([[0.5, 1, 1, 1, 0], [np.nan, 2, 0, 0, 1], [2, 3, np.nan, 1, 0]])
    for sparse in (False, True):
        table = pandas.get_dummies(frame, sparse=sparse)
        assert_same_bits(lf.cdist(table, table.iloc[:1]), lf.cdist(numbers, numbers[:1]))
    assert_same_bits(lf.abs(frame[["whole"]]), np.int64([[1], [2], [3]]))
    for column in (frame["real"], frame["real"].array, frame["real"].astype("category")):
        assert_same_bits(lf.neg(column), -numbers[:, 0])
    for values in ([1, 2, 3], [1, None, 3]):
        coded = frame[["whole"]].assign(code=pandas.Categorical(values))
        assert_same_bits(lf.hypot(coded, 0)[:, 1], np.array(values, float))
    for text in (frame, frame.assign(kind=["1", "2", "3"]), frame.astype({"kind": "category"})):
        with pytest.raises(TypeError, match=r"^cdist: column 'kind' of x2 must hold numbers"):
            lf.cdist(numbers[:, :4], text)


@pytest.mark.parametrize(
    ("value", "words"),
    [
        (None, "got None; pass an array"),
        ({1: 2}, "got a dict; pass an array"),
        ([[1, None]], "holds None; write a missing value as NaN"),
        (np.array([[Fraction(1, 2), 1]]), r"convert it with np.asarray\(x2, float\)"),
    ],
)
def test_what_is_no_array_is_named(value, words):
    with pytest.raises(TypeError, match=f"^cdist: x2 must be an array of numbers, .*{words}"):
        lf.cdist([[1, 2]], value)


def test_a_sparse_matrix_is_named():
    sparse = pytest.importorskip("scipy.sparse")
    with pytest.raises(TypeError, match=r"^pdist: x must be dense, .* csr_matrix; pass x.toarray"):
        lf.pdist(sparse.csr_matrix(np.eye(2)))


def test_one_dimension_is_refused_with_advice():
    with pytest.raises(ValueError, match=r"x2.reshape\(1, -1\) .* row, .*\(-1, 1\) .* column"):
        lf.cdist([[1]], [1])
    with pytest.raises(ValueError, match=r"^pdist: .*x.reshape\(1, -1\)"):
        lf.pdist([1, 2])


@pytest.mark.parametrize("mask", [np.array([True, False]), [True, False]], ids=type)
def test_a_mask_is_no_bias(mask):
    with pytest.raises(TypeError, match=r"^softmin: bias .* bool.* -inf"):
        lf.softmin(np.ones((1, 2)), np.ones((2, 2)), bias=mask)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: lf.cdist(x, x, root="no"), "root must be true or false, got 'no'"),
        (lambda x: lf.vector_norm(x, np.str_("3")), "p must be a real number, got .*'3'"),
        (lambda x: lf.cdist(x, x, np.array("3")), "p must be a real number, got .*'3'"),
        (lambda x: lf.knn(x, x, "1"), "k must be an integer, got '1'"),
        (lambda x: lf.sum(x, "all"), "axis must be an integer, a list .* got 'all'"),
        (lambda x: lf.sum(x, [True]), "axis cannot hold True"),
        (lambda x: lf.cdist_backward(x, x, x, needs="no"), "needs must be two flags, got 'no'"),
        (lambda x: lf.cdist_backward(x, x, x, needs=x), "needs must be two flags"),
    ],
)
def test_no_argument_is_coerced(call, message):
    with pytest.raises(TypeError, match=message):
        call(np.ones((2, 2)))


@pytest.mark.cpu_only
def test_jax_results_keep_their_device_and_their_value():
    pytest.importorskip("jax")
    run_python(
        """
        import jax, jax.numpy as jnp, pytest
        import lanefold as lf

        for device in jax.devices():
            x = jax.device_put(jnp.float32([[0, 0], [3, 4]]), device)
            dist, index = lf.knn(x, x, 2)
            assert dist.device == index.device == lf.sum(x).device == device
            assert (dist.tolist(), index.tolist()) == ([[0, 5], [0, 5]], [[0, 1], [1, 0]])
        assert len(jax.devices()) == 2
        everywhere = jax.NamedSharding(jax.make_mesh((2,), ("axis",)), jax.P())
        with pytest.raises(TypeError, match="^sum: x must be on one device"):
            lf.sum(jax.device_put(x, everywhere))

        large = jnp.int32([2**31 - 1, 1])
        assert lf.sum(large[1:]) == 1
        with pytest.raises(ValueError, match="^sum: the result needs int64"):
            lf.sum(large)
        jax.config.update("jax_enable_x64", True)
        assert lf.sum(large) == 2**31
        """,
        JAX_PLATFORMS="cpu",
        JAX_NUM_CPU_DEVICES="2",
    )
