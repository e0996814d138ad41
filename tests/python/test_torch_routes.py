"""A drawn formula on tensors: values, both modes of derivative, and compiled."""

import pytest
from drawn_formulas import Drawn, each_formula, routes, run, unless_refused
from torch_support import marks, torch

import lanefold as lf

pytestmark = marks


def tensors(arrays):
    return {name: torch.tensor(x) for name, x in arrays.items()}


@pytest.mark.sampled
@each_formula(25)
def test_values_and_both_modes(seed, is_metric):
    drawn = Drawn(seed, is_metric)
    along = tensors(drawn.direction())
    with unless_refused(drawn):
        for route in routes(is_metric):

            def call(learned, route=route):
                return run(lf, torch, drawn, route, is_metric, learned | tensors(drawn.fixed))

            got, slope = torch.func.jvp(call, (tensors(drawn.learned),), (along,))
            assert got.dtype == along["x"].dtype
            drawn.check(got, drawn.expected(route), route)
            drawn.check(slope, drawn.slope(route), f"{route} forward", True)
            learned = {name: x.requires_grad_() for name, x in tensors(drawn.learned).items()}
            call(learned).sum().backward()
            total = sum(
                (x.grad * along[name]).sum() for name, x in learned.items() if x.grad is not None
            )
            drawn.check(total, drawn.slope(route).sum(), f"{route} reverse", True)


@pytest.mark.sampled
@each_formula(7)
def test_compiled(seed, is_metric):
    drawn = Drawn(seed, is_metric)
    route = routes(is_metric)[seed % len(routes(is_metric))]
    untraced = ["part = "] + ([] if is_metric else ["changing *="])
    if torch.__version__ < "2.13":
        untraced.append("z *=")  # Dynamo 2.11 cannot trace a float's `*=` with any other object.
    while any(text in drawn.source for text in untraced):
        drawn = Drawn(seed := seed + 100, is_metric)
    torch.compiler.reset()
    learned = {name: x.requires_grad_() for name, x in tensors(drawn.learned).items()}
    got = run(
        lf, torch, drawn, route, is_metric, learned | tensors(drawn.fixed),
        lambda function: torch.compile(function, backend="aot_eager", fullgraph=True),
    )  # fmt: skip
    drawn.check(got.detach(), drawn.expected(route), route)
    got.sum().backward()
    along = tensors(drawn.direction())
    total = sum((x.grad * along[name]).sum() for name, x in learned.items() if x.grad is not None)
    drawn.check(total, drawn.slope(route).sum(), f"{route} reverse", True)


def test_a_compiled_elementwise_formula_follows_or_refuses_a_tensor_that_changes(pytestconfig):
    def f(x):
        w = torch.ones(1)
        first = x * w
        w *= 0.5
        return first + x * w

    op = lf.elementwise(f)
    assert op(torch.ones(1)) == 1.5
    compiled = torch.compile(lambda x: op(x), backend="aot_eager", fullgraph=True)
    if pytestconfig.getoption("public_torch"):  # Without a count of changes, each use is copied.
        assert compiled(torch.ones(1)) == 1.5
    else:
        with pytest.raises(RuntimeError, match="assertion failed"):
            compiled(torch.ones(1))
