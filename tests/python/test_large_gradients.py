"""cdist_backward where the pairs far outnumber the points."""

import numpy as np
import oracle
import pytest
import support
from support import assert_same_outputs, phantom, problem

import lanefold as lf


def plan_of(rows, columns, features, dtype=np.float32, **more):
    shapes = (rows, columns), (rows, features), (columns, features)
    return lf.explain(lf.cdist_backward, *(phantom(shape, dtype) for shape in shapes), **more)


@pytest.mark.cpu_only
@pytest.mark.parametrize("features", [3, 16, 64, 128, 768])
@pytest.mark.parametrize("shape", [(60000, 60000), (60000, 5000), (5000, 10**6), (10**6, 10**6)])
def test_every_thread_is_used(target, shape, features):
    lf.set_num_threads(64)
    assert plan_of(*shape, features, dist=phantom(shape)).threads == 64
    assert plan_of(*shape, features).threads == 64


@pytest.mark.parametrize("threads", [1, 2, 64])
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("features", [3, 128, 1000])
@pytest.mark.parametrize("shape", [(10**5, 10**5), (4000, 10**6), (20000, 9000)])
def test_a_broadcast_gradient_counts_at_its_real_size(shape, features, dtype, threads):
    lf.set_num_threads(threads)
    points = sum(shape) * features * oracle.compute_type(dtype).itemsize
    allowance = (16 * threads if support.backend == "cpu" else 256) * 2**20
    assert plan_of(*shape, features, dtype).workspace_bytes <= 2 * points + allowance


def check_some_rows(got, g, x1, x2, p):
    for side, (weights, a, b) in enumerate([(g, x1, x2), (g.T, x2, x1)]):
        rows = [0, len(a) // 3, len(a) - 1]
        oracle.expected_gradients(weights[rows], a[rows], b, p)[0].check(got[side][rows])


@pytest.mark.cpu_only
@pytest.mark.parametrize("shapes", [((5200, 200), (5000, 200)), ((9000, 48), (14000, 48))], ids=str)
def test_rounds(rng, shapes):
    x1, x2 = (rng.standard_normal(shape, np.float32) for shape in shapes)
    windows = rng.standard_normal(len(x1) + len(x2) - 1, np.float32)
    g = np.lib.stride_tricks.sliding_window_view(windows, len(x2))
    assert lf.explain(lf.cdist_backward, g, x1, x2, 1).tiles["rounds"] > 8
    lf.set_num_threads(2)
    got = lf.cdist_backward(g, x1, x2, 1)
    check_some_rows(got, g, x1, x2, 1)
    lf.set_num_threads(7)
    oracle.assert_same_bits(lf.cdist_backward(g, x1, x2, 1, needs=(False, True))[1], got[1])


@pytest.mark.large
def test_a_broadcast_gradient_gives_the_result_of_a_dense_one(rng):
    lf.set_num_threads(1)
    _, x1, x2 = problem(rng, (1500, 300), (1600, 300))
    g = np.broadcast_to(rng.standard_normal(1600, np.float32), (1500, 1600))
    got = lf.cdist_backward(g, x1, x2)
    check_some_rows(got, g, x1, x2, 2)
    assert_same_outputs(got, lf.cdist_backward(g.copy(), x1, x2))


@pytest.mark.cpu_only
@pytest.mark.parametrize("p", support.KERNEL_PS)
@support.every_dtype
@pytest.mark.parametrize("entry", [(1, 1, 3), (1, 1, 70), (3, 2, 1), (1, 9, 4), (4, 4, 8)], ids=str)
def test_tiny_batch_entries(rng, entry, dtype, p):
    rows, columns, features = entry
    g, x1, x2 = problem(rng, (3, 137, rows, features), (3, 137, columns, features), dtype)
    x2[0, 5, 0] = x1[0, 5, 0]
    if p != 0:
        assert lf.explain(lf.cdist_backward, g, x1, x2, p).tiles["batch_entries"] > 1
    support.check_against_oracle(g[:, ::-1], x1, np.asfortranarray(x2), p)


@pytest.mark.cpu_only
def test_tasks_that_keep_their_distances_may_share_the_features(rng):
    _, x1, x2 = problem(rng, (17000, 520), (520, 520))
    g = np.broadcast_to(rng.standard_normal(520, np.float32), (17000, 520))
    lf.set_num_threads(4)
    assert lf.explain(lf.cdist_backward, g, x1, x2).threads == 4
    assert_same_outputs(lf.cdist_backward(g, x1, x2), lf.cdist_backward(g.copy(), x1, x2))
