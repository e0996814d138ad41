"""A drawn formula gives the same on every route. PyTorch and JAX have files of their own."""

import numpy as np
import pytest
from drawn_formulas import Drawn, each_formula, routes, run, unless_refused

import lanefold as lf


@pytest.mark.sampled
@each_formula(40)
def test_values(seed, is_metric):
    drawn = Drawn(seed, is_metric)
    with unless_refused(drawn):
        for route in routes(is_metric):
            got = run(lf, np, drawn, route, is_metric, drawn.learned | drawn.fixed)
            drawn.check(got, drawn.expected(route), route)


@pytest.mark.sampled
@pytest.mark.parametrize("seed", range(40))
def test_searches_and_backward_calls(seed):
    drawn = Drawn(seed, True)
    values = drawn.learned | drawn.fixed
    f, x, y, want = drawn.function(np, values), values["x"], values["y"], drawn.expected("cdist")
    with unless_refused(drawn):
        drawn.check(lf.radius(x, y, np.inf, f).distances, np.sort(want).ravel(), "radius")
        own = [f(*np.float64(x[[i, j]])) for i, j in ((0, 1), (0, 2), (1, 2))]
        drawn.check(lf.pdist(x, f), own, "pdist")
        step = 1e-6 * np.float64(drawn.direction()["x"])
        ends = [drawn.expected("cdist", drawn.learned | {"x": x + s}) for s in (step, -step)]
        gradient, _ = lf.cdist_backward(np.ones((3, 3), x.dtype), x, y, f)
        drawn.check(
            (gradient * step).sum(-1) / 1e-6, (ends[0] - ends[1]).sum(-1) / 2e-6, "backward", True
        )


def test_most_drawn_formulas_are_offered():
    assert sum("part = " in Drawn(seed, True).source for seed in range(40)) < 20
