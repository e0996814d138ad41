"""Plans: what they show, and that they use every thread and little memory."""

import dataclasses
import math

import numpy as np
import oracle
import pytest
from support import KERNEL_PS, every_dtype, phantom, result_shape

import lanefold as lf

NORMS = [
    (0, "l0"),
    (1, "l1"),
    (2, "l2"),
    (np.inf, "linf"),
    (0.5, "below2"),
    (1.5, "below2"),
    (2.5, "above2"),
    (7, "above2"),
    *((p, f"whole{p}") for p in range(3, 7)),
]

LARGE_SHAPES = {
    "square": ((2048, 128), (2048, 128)),
    "one query": ((1, 768), (10**6, 768)),
    "one key": ((10**6, 768), (1, 768)),
    "tiny batches": ((10**6, 3, 4), (10**6, 2, 4)),
    "paired": ((10**6, 1, 16), (10**6, 1, 16)),
    "one long row": ((1, 2**24), (1, 2**24)),
    "few long rows": ((8, 2**20), (8, 2**20)),
    "few against many": ((100, 8), (10**6, 8)),
    "adder network": ((16, 144), (262144, 144)),
    "proteins": ((16, 4608, 3), (16, 4608, 3)),
    "Gaussian process": ((1600, 30, 1000), (1600, 5, 1000)),
    "shared x2": ((10**4, 2, 256), (64, 256)),
    "both broadcast": ((300, 1, 4, 512), (300, 4, 512)),
}


def plans(shape1, shape2, dtype=np.float32, **keywords):
    g, x1, x2 = (phantom(s, dtype) for s in (result_shape(shape1, shape2), shape1, shape2))
    return (
        lf.explain(lf.cdist, x1, x2, **keywords),
        lf.explain(lf.cdist_backward, g, x1, x2, **keywords),
    )


def described(plan):
    return [o and (o.shape, o.dtype) for o in plan.outputs]


@every_dtype
def test_outputs(dtype):
    forward, backward = plans((2, 1, 9, 3), (4, 7, 3), dtype)
    assert described(forward) == [((2, 4, 9, 7), dtype.name)]
    assert described(backward) == [((2, 1, 9, 3), dtype.name), ((4, 7, 3), dtype.name)]


def test_outputs_that_are_not_needed():
    inputs = phantom((4, 5)), phantom((4, 3)), phantom((5, 3))
    plan = lf.explain(lf.cdist_backward, *inputs, needs=(False, True))
    assert described(plan) == [None, ((5, 3), "float32")]


def test_arguments_are_converted_as_in_the_call():
    plan = lf.explain(lf.cdist, [[1, 2]], [[3, 4], [5, 6]], 1)
    assert described(plan) == [((1, 2), "float64")]
    assert plan.kernel.split("/")[1] == "l1"


@pytest.mark.parametrize(("p", "norm"), NORMS)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_kernel_key(target, p, norm, dtype):
    forward, backward = plans((40, 8), (50, 8), dtype, p=p)
    norm = "series" if p in (1.5, 2.5) else norm
    assert forward.kernel == f"cdist/{norm}/{dtype}/{target}"
    assert backward.kernel == f"cdist_backward/{norm if p else 'zeros'}/{dtype}/{target}"


def test_text_shows_every_field():
    lf.set_num_threads(13)
    for plan in plans((2001, 64), (3001, 64)):
        assert plan.tiles
        words = [plan.kernel, plan.threads, "workspace", *plan.tiles, *plan.tiles.values()]
        for word in [*words, *(o.shape for o in plan.outputs), "float32"]:
            assert str(word) in str(plan)


def test_plan_is_frozen():
    with pytest.raises(dataclasses.FrozenInstanceError):
        plans((4, 3), (5, 3))[0].threads = 1


def test_allocates_no_output():
    forward, _ = plans((2**24, 2), (2**24, 2))
    assert described(forward) == [((2**24, 2**24), "float32")]


def test_writes_nothing():
    out = np.full((4, 5), -1, np.float32)
    lf.explain(lf.cdist, phantom((4, 3)), phantom((5, 3)), out=out)
    assert (out == -1).all()


def test_raises_what_the_call_would():
    with pytest.raises(ValueError, match=r"^cdist: x1 and x2 need the same last dimension"):
        lf.explain(lf.cdist, phantom((4, 3)), phantom((5, 2)))


def test_refuses_other_functions():
    with pytest.raises((TypeError, ValueError), match=r"^explain: .*\bop\b"):
        lf.explain(np.add, 1, 2)


@pytest.mark.parametrize("name", LARGE_SHAPES)
@pytest.mark.parametrize("threads", [1, 2, 7, 16])
@pytest.mark.cpu_only
def test_every_shape_uses_all_threads(name, threads):
    lf.set_num_threads(threads)
    for p in (1, 2, 1.5):
        assert [plan.threads for plan in plans(*LARGE_SHAPES[name], p=p)] == [threads] * 2


@pytest.mark.cpu_only
def test_a_tiny_call_wakes_no_thread():
    lf.set_num_threads(16)
    assert [plan.threads for plan in plans((2, 3), (2, 3))] == [1, 1]


def grown(shape1, shape2):
    """Yield the shapes as they are, then with ten times the rows, features and batches."""
    yield shape1, shape2
    yield [(*s[:-2], 10 * s[-2], s[-1]) for s in (shape1, shape2)]
    yield [(*s[:-1], 10 * s[-1]) for s in (shape1, shape2)]
    yield (10, *(1,) * (len(shape2) - len(shape1)), *shape1), shape2


@pytest.mark.parametrize("name", LARGE_SHAPES)
@every_dtype
@pytest.mark.parametrize("threads", [1, 16])
@pytest.mark.cpu_only
def test_workspace_is_bounded(name, dtype, threads):
    lf.set_num_threads(threads)
    item = oracle.compute_type(dtype).itemsize
    for shape1, shape2 in grown(*LARGE_SHAPES[name]):
        points, pairs = (
            math.prod(shape1) + math.prod(shape2),
            math.prod(result_shape(shape1, shape2)),
        )
        for p in KERNEL_PS:
            forward, backward = plans(shape1, shape2, dtype, p=p)
            for plan, elements in [(forward, points + pairs), (backward, 2 * points + pairs)]:
                bound = elements * item + plan.threads * 16 * 2**20
                assert plan.workspace_bytes <= bound, (plan.kernel, shape1, shape2)


def test_a_change_to_an_index_has_no_plan():
    with pytest.raises(TypeError, match="op must be one of lanefold's operators"):
        lf.explain(lf.Index([[0.0]]).add, [[1.0]])
