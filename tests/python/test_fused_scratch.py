"""The fused calls never need memory in proportion to the matrix."""

import math

import numpy as np
import oracle
import pytest
import support
from support import phantom

import lanefold as lf

MEBIBYTE = 2**20
OPERATORS = ["knn", "knn_backward", "softmin", "softmin_backward", "pdist", "pdist_backward"]
SHAPES = [
    ((1, 1), (1, 1)),
    ((200000, 3), (200000, 3)),
    ((1, 768), (100000, 768)),
    ((1000000, 128), (4096, 128)),
    ((2, 3), (100000000, 3)),
    ((100000000, 3), (2, 3)),
    ((300, 8000), (300, 8000)),
    ((40, 2**20), (30, 2**20)),
    ((2, 2**20), (3, 2**20)),
    ((32, 1024, 128), (32, 1024, 128)),
    ((48, 16384, 3), (48, 16384, 3)),
    ((70000, 5, 3), (70000, 7, 3)),
    ((1000, 1, 300, 16), (1000, 300, 16)),
    ((5000, 64), (500, 5000, 64)),
]


def calls(name, shape1, shape2, dtype):
    """Yield the arguments by name."""
    x1, x2 = phantom(shape1, dtype), phantom(shape2, dtype)
    *rows, points = support.result_shape(shape1, shape2)
    if name.startswith("knn"):
        for k in {1, min(points, 20), min(points, 5000)}:
            chosen = {"grad": phantom((*rows, k), dtype), "index": phantom((*rows, k), np.int64)}
            yield {"x1": x1, "x2": x2} | ({"k": k} if name == "knn" else chosen)
    elif name.startswith("softmin"):
        grad = {} if name == "softmin" else {"grad": phantom(rows, dtype)}
        yield {"x1": x1, "x2": x2, "bias": phantom((points,), dtype)} | grad
    elif shape1[-2] <= 10**6:
        pairs = (*shape1[:-2], math.comb(shape1[-2], 2))
        yield {"x": x1} | ({} if name == "pdist" else {"grad": phantom(pairs, dtype)})


def counted_bytes(tensor):
    return math.prod(tensor.shape) * oracle.compute_type(tensor.dtype).itemsize


@pytest.fixture(autouse=True, params=[40, 60] if support.backend == "emulator" else [None])
def cache_of_a_real_card(request, controls):
    """Slabs follow it. An A100 has 40 MiB, and an H200 up to 60."""
    if controls is not None:
        controls.l2_bytes, controls.multiprocessors = request.param * MEBIBYTE, 132


@pytest.mark.parametrize("name", OPERATORS)
@pytest.mark.parametrize("shapes", SHAPES, ids=str)
def test_scratch_is_bounded_by_inputs_and_outputs(name, shapes):
    for dtype, threads in [(np.float16, 1), (np.float32, 1), (np.float64, 1), (np.float32, 16)]:
        lf.set_num_threads(threads)
        allowance = (16 * threads if support.backend == "cpu" else 256) * MEBIBYTE
        for arguments in calls(name, *shapes, dtype):
            plan = lf.explain(getattr(lf, name), **arguments)
            tensors = [t for t in [*arguments.values(), *plan.outputs] if hasattr(t, "shape")]
            bound = sum(map(counted_bytes, tensors)) + allowance
            if name.startswith("softmin") and plan.method != "brute":  # The tree of one cloud.
                bound += 3 * (counted_bytes(arguments["x1"]) + counted_bytes(arguments["x2"]))
            assert plan.workspace_bytes <= bound, str(plan)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "inner", "canberra"])
@pytest.mark.parametrize("shape", [(4096, 64), (1024, 768), (4096, 512), (2896, 1024)], ids=str)
def test_slabs_that_grow_with_the_rows_keep_the_bound(metric, shape):
    lf.set_num_threads(1)
    allowance = (16 if support.backend == "cpu" else 256) * MEBIBYTE
    for dtype in np.float16, np.float32, np.float64:
        x, grad = phantom(shape, dtype), phantom((shape[0],) * 2, dtype)
        for call, operands, keywords, copies in [
            (lf.knn, (x, x, 1), {}, 2),
            (lf.softmin_backward, (grad[0], x, x), {"bias": grad[0]}, 4),
            (lf.cdist_backward, (grad, x, x), {}, 4),
            (lf.cdist_backward, (grad, x, x), {"needs": (True, False)}, 3),
        ]:
            plan = lf.explain(call, *operands, metric=metric, **keywords)
            assert plan.workspace_bytes <= copies * counted_bytes(x) + allowance, str(plan)


@pytest.mark.parametrize("name", OPERATORS[:4])
@pytest.mark.parametrize("threads", [1, 16])
def test_200000_points_against_as_many_take_under_100_mb(name, threads):
    lf.set_num_threads(threads)
    for arguments in calls(name, (200000, 3), (200000, 3), np.float32):
        assert lf.explain(getattr(lf, name), **arguments).workspace_bytes < 100e6
