"""The registered operators: opcheck, meta tensors, torch.compile and torch.export."""

from functools import partial

import numpy as np
import pytest
from torch_support import (
    CASES,
    ONE_EACH,
    close,
    every_device,
    lt,
    marks,
    needs_private_names,
    normal,
    over,
    plain_cdist,
    torch,
    with_gradients,
)

import lanefold as lf
from lanefold._core import torch_compat

pytestmark = marks

X1, X2, PAIRS = (2, 3, 4), (5, 4), (2, 3, 5)
# For each operator, its inputs' shapes and its attributes.
SAMPLES = {
    "cdist": ([X1, X2], 3.0, True),
    "cdist_backward": ([PAIRS, X1, X2, None], 3.0, True, False, True),
    "cdist_tangent": ([X1, X2] * 2, 3.0, True),
    "cdist_second_tangent": ([X1, X2] * 3, 3.0, True),
    "cdist_hessian_product": ([PAIRS, *[X1, X2] * 2], 3.0, True, True, False),
    "hypot": ([X1, (4,)],),
    "hypot_share": ([X1, X1, (4,)],),
    "abs": ([X1],),
    "neg": ([X1],),
    "cross": ([X1, (3, 1)], 1),
    "sum": ([X1], [0, -1], False),
    "vector_norm": ([X1], [1], True, 3.0),
    "pdist": ([X1], 3.0, True),
    "pdist_backward": ([(2, 3), X1], 3.0, True),
    "knn": ([X1, X2], 3.0, True, 2, False),
    "knn_backward": ([(2, 3, 2), X1, X2, (2, 3, 2)], 3.0, True, True, True),
    "softmin": ([X1, X2, (5,)], 3.0, True, 0.5),
    "softmin_backward": ([(2, 3), X1, X2, None], 3.0, True, 0.5, True, True, False),
    "metric_cdist": ([X1, X2, (4,)], "periodic", [2.0, 1.0], 0),
    "metric_cdist_backward": ([PAIRS, X1, X2, None], True, False, False, "cosine", [], 0),
    "metric_pdist": ([X1, None], "canberra", [], 1),
    "metric_knn": ([X1, X2, (4,)], 2, False, "periodic", [2.0, 1.0], 0),
    "metric_softmin": ([X1, X2, (5,), None], 0.5, False, "inner", [], 0),
    "metric_softmin_slabs": (
        [(3, 2), (5, 2), (5, 1), (1, 1), (3, 1), None],
        *("logsumexp", 1, False, "haversine", [], 0),
    ),
    "kernel_matmul": ([X1, X2, (5, 2), None], 3, 2.0, False),
    "pair_reduce": (
        [X1, *[None] * 4, X2, *[None] * 4],
        "1 0 0 0 row 0 4 column 0 4 dot 0 1 = 1 2",
        [],
        "logsumexp",
        1,
        1,
        False,
    ),
    "elementwise": (
        [X1, (4,), *[None] * 9],
        "1 2 0 1 x 0 x 1 number 0 * 0 1 + 3 2 = 2 4 3",
        [0.5],
        2,
    ),
    "reduction": ([X1, *[None] * 10], [1], False, "1 1 0 0 x 0 sin 0 = 1 1", [], "logsumexp"),
}


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()


@every_device
@pytest.mark.parametrize("name", SAMPLES)
def test_opcheck(name, device):
    shapes, *attributes = SAMPLES[name]
    drawn = iter(normal(*filter(None, shapes), device=device))
    tensors = [shape and next(drawn) for shape in shapes]
    if name == "knn_backward":
        tensors[-1] = (tensors[-1] > 0).long()
    if name == "metric_softmin_slabs":
        tensors[4] = tensors[4].detach()
    if "periodic" in attributes:
        tensors[-1] = tensors[-1].detach().cpu().exp().requires_grad_()
    torch.library.opcheck(getattr(torch.ops.lanefold, name).default, (*tensors, *attributes))


@over(CASES)
def test_meta_tensors(case):
    got, want = (with_gradients(case.ours, case.inputs(device)) for device in ("meta", "cpu"))
    assert [(x.shape, x.dtype) for x in got] == [(x.shape, x.dtype) for x in want]
    assert all(x.is_meta for x in got)


def test_meta_tensors_get_the_usual_errors():
    x1, x2 = normal((4, 3), (5, 2), device="meta")
    with pytest.raises(ValueError, match=r"^cdist: x1 and x2 need the same last dimension"):
        lt.cdist(x1, x2)
    with pytest.raises(TypeError, match=r"^cdist: x2 must be on meta, got cpu"):
        lt.cdist(x1, torch.ones(5, 3))


def compiled(function, backend="aot_eager"):
    return torch.compile(function, fullgraph=True, dynamic=True, backend=backend)


@pytest.mark.sampled
@every_device
@over(ONE_EACH)
def test_compiled_with_gradients(case, device):
    inputs = case.inputs(device)
    function = compiled(lambda *inputs: case.ours(*inputs))
    close(with_gradients(function, inputs), with_gradients(case.ours, inputs), rtol=0, atol=0)


def loss(x1, x2):
    near = lf.knn(x1, x2, 2)[0].sum() + lf.softmin(x1, x2, temperature=0.5).sum()
    spread = lf.pdist(x1).sum() + lf.sum(lf.vector_norm(x2, 3, -1))
    return lt.cdist(x1.sin(), x2.detach(), 1).amin(-1) + lf.cdist(x1, x2).sum(-1) + near + spread


@every_device
@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_one_graph_serves_every_size(backend, device):
    function = compiled(loss, backend)
    for number, shapes in enumerate([((5, 3), (7, 3)), ((9, 6), (4, 6))]):
        inputs = normal(*shapes, device=device)
        with (
            torch.compiler.set_stance("fail_on_recompile" if number else "default"),
            torch._inductor.config.patch(compile_threads=1),
        ):
            close(with_gradients(function, inputs), with_gradients(loss, inputs))


def test_compiled_promotion_out_and_autocast():
    def function(x1, x2, out):
        with torch.autocast("cpu"):
            low = lt.cdist(x2.bfloat16(), x2.bfloat16())
        return lt.cdist(x1, x2), lf.hypot(x2, 2.0), lt.neg(x2, out=out), lt.sum(x2 > 0, 0), low

    inputs = torch.arange(6).view(2, 3), *normal((4, 3), (4, 3), dtype=torch.float32, grad=False)
    got = compiled(function)(*inputs)
    close(inputs[2], -inputs[1])
    close(got, function(*inputs))


@pytest.mark.parametrize("progress", [True, pytest.fail], ids=["bar", "callable"])
def test_a_compiled_call_reports_no_progress(progress):
    (x,) = normal((4, 3))
    close(compiled(lambda x: lt.softmin(x, x, progress=progress))(x), lt.softmin(x, x))


def test_compiled_transforms():
    def function(x1, x2):
        gradient = torch.func.grad(lambda x: lt.cdist(x, x2, 3).sum())
        return torch.func.vmap(gradient)(x1), torch.func.jvp(gradient, (x1[0],), (x1[1],))

    inputs = normal((2, 3, 4), (5, 4), grad=False)
    close(torch.compile(function, fullgraph=True, backend="aot_eager")(*inputs), function(*inputs))


@needs_private_names
@over(["pdist", "knn", "softmin-bias"])
def test_compiled_forward_mode(case):
    def slope(*inputs):
        return torch.func.jvp(case.ours, inputs, inputs)

    inputs = case.inputs(grad=False)
    close(torch.compile(slope, fullgraph=True, backend="aot_eager")(*inputs), slope(*inputs))


def test_the_tangent_operators_of_exported_programs():
    def along(function, u):
        return lambda *x: torch.func.jvp(function, x, u)[1]

    ops, cdist = torch.ops.lanefold, partial(plain_cdist, p=3)
    x, u, v, (grad,) = (normal(*s, seed=i) for i, s in enumerate([(X1, X2)] * 3 + [[PAIRS]]))
    tangent = along(cdist, u)
    for ours, theirs in [
        (lambda *x: ops.cdist_tangent(*x, *u, 3.0, True), tangent),
        (lambda *x: ops.cdist_second_tangent(*x, *u, *v, 3.0, True), along(tangent, v)),
        (
            lambda *x: ops.cdist_hessian_product(grad, *x, *u, 3.0, True, False, True)[1],
            torch.func.grad(lambda *x: (grad * tangent(*x)).sum(), 1),
        ),
    ]:
        close(with_gradients(ours, x), with_gradients(theirs, x))
        if torch_compat.RECORDS_SINGLE_LEVELS:  # Otherwise no transform follows a bare operator.
            close(torch.vmap(ours, (0, None))(x[0][None], x[1])[0], theirs(*x))


@pytest.mark.parametrize("strict", [False, True])
def test_export(strict, tmp_path):
    class Model(torch.nn.Module):
        def forward(self, x1, x2):
            return loss(x1, x2)

    rows, features = torch.export.Dim("rows", min=3), torch.export.Dim("features")
    dynamic = {0: rows, 1: features}, {1: features}
    example = normal((5, 3), (7, 3), grad=False)
    program = torch.export.export(Model(), example, dynamic_shapes=dynamic, strict=strict)
    assert torch.ops.lanefold.cdist.default in [node.target for node in program.graph.nodes]
    torch.export.save(program, tmp_path / "model.pt2")
    inputs = normal((9, 4), (7, 4))
    loaded = torch.export.load(tmp_path / "model.pt2").module()
    close(with_gradients(loaded, inputs), with_gradients(loss, inputs))


@pytest.mark.sampled
@pytest.mark.parametrize("fullgraph", [False, pytest.param(True, marks=needs_private_names)])
@pytest.mark.parametrize(
    ("function", "values"),
    [
        (
            lambda x, p: lt.cdist(x, x, p),
            [np.float64(1), np.float64(3), np.int64(2), np.float32(1)],
        ),
        (lambda x, k: lt.knn(x, x, k)[0], [np.int64(2), np.int64(3), np.int32(1)]),
        (lambda x, t: lt.softmin(x, x, temperature=t), [np.float64(2), np.float32(3)]),
        (lambda x, root: lt.pdist(x, root=root), [np.False_]),
    ],
    ids=["p", "k", "temperature", "root"],
)
def test_numpy_scalars_as_attributes(function, values, fullgraph):
    (x,) = normal((4, 3))
    traced = torch.compile(function, fullgraph=fullgraph, backend="aot_eager")
    for value in values:
        close(traced(x, value), function(x, value.item()))


@needs_private_names
def test_a_constant_of_the_graph_is_never_stale():
    (x,) = normal((4, 3))
    traced = torch.compile(lambda p: lt.cdist(x, x, p), fullgraph=True, backend="aot_eager")
    traced(np.float32(1))
    with pytest.raises(RuntimeError, match="assertion failed"):
        traced(np.float32(3))


@over(CASES)
def test_fx_and_torchscript_traces(case):
    inputs = case.inputs()
    signatures = [
        lambda a: case.ours(a),
        lambda a, b: case.ours(a, b),
        lambda a, b, c: case.ours(a, b, c),
    ]
    function = signatures[len(inputs) - 1]
    want = with_gradients(function, inputs)
    close(with_gradients(torch.fx.symbolic_trace(function), inputs), want)
    if torch_compat.RECORDS_SINGLE_LEVELS:
        traced = torch.jit.trace(function, case.inputs(seed=1))
        close(with_gradients(traced, inputs), want)


def test_fx_traces_the_top_level_functions():
    def function(x1, x2):
        return loss(x1, x2), lf.cdist_backward(lf.cdist(x1, x2), x1, x2, needs=(False, True))

    inputs = normal((5, 3), (7, 3))
    close(torch.fx.symbolic_trace(function)(*inputs), function(*inputs))


def test_fx_records_one_node_with_the_public_function():
    nodes = torch.fx.symbolic_trace(lambda a, b: lt.cdist(a, b)).graph.nodes
    assert [x.target for x in nodes if x.op == "call_function"] == [lf.cdist]

    def search(x, n):
        return lt.knn(x, x, 2, lengths=(None, n), method="tree").indices

    (x,), n, traced = normal((2, 5, 3)), torch.tensor([5, 1]), torch.fx.symbolic_trace(search)
    assert lf.knn in [x.target for x in traced.graph.nodes]
    assert traced(x, n).equal(search(x, n))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: lf.farthest_points(x, 3),
        lambda x: lf.pairs(x, 1.5),
        lambda x: lf.radius(x, x, 1.5),
        lambda x: lf.knn(x, x, 2, allowed=[1, 2, 3]),
        lambda x: lf.spanning_tree(x),
        lambda x: lf.dbscan(x, 1.5, 2),
        lambda x: lf.kmeans(x, x[:2]),
    ],
)
def test_fx_records_functions_that_read_values(function):
    (x,) = normal((9, 3), grad=False)
    torch.testing.assert_close(list(torch.fx.symbolic_trace(function)(x)), list(function(x)))


def test_fx_with_a_constant_first_input():
    constant, x = normal((5, 3), (7, 3), grad=False)
    traced = torch.fx.symbolic_trace(lambda x: lt.knn(constant, x, 1))
    close(traced(x), lt.knn(constant, x, 1))


@pytest.mark.parametrize("call", [lambda x: lt.knn(x, x, True), lambda x: lt.cdist(x, x, root=2)])
def test_the_compiler_coerces_no_argument(call):
    with pytest.raises(TypeError, match=r"^(knn: k|cdist: root) must be"):
        torch.compile(call, backend="eager")(torch.ones(3, 3))
