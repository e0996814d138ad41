"""What holds on tensors for every operator and metric, derived from its entry in `records`."""

import numpy as np
import pytest
from metric_records import METRICS, metric_of, points
from records import RECORDS
from torch_support import close, lt, marks, normal, torch, with_gradients

import lanefold as lf

pytestmark = marks


def first_result(function, **keywords):
    def call(*inputs):
        result = function(*inputs, **keywords)
        return result[0] if isinstance(result, tuple) else result

    return call


def check_everywhere(function, inputs, fullgraph=True):
    """As on NumPy arrays, under vmap, in a graph and on the meta device, with its gradient."""
    result = function(*inputs)
    np.testing.assert_array_equal(result.detach(), function(*(x.detach().numpy() for x in inputs)))
    torch.autograd.gradcheck(function, inputs, fast_mode=True)
    close(torch.vmap(function)(*(torch.stack([x, x]) for x in inputs))[1], result)
    assert function(*(x.to("meta") for x in inputs)).shape == result.shape
    torch.compiler.reset()
    compiled = torch.compile(function, backend="aot_eager", fullgraph=fullgraph)
    close(with_gradients(compiled, inputs), with_gradients(function, inputs))


@pytest.mark.parametrize("name", [name for name in RECORDS if not name.endswith("_backward")])
def test_operators(name):
    case = next(case for case in RECORDS[name].cases if all(case.shapes))
    check_everywhere(first_result(getattr(lf, name), **case.keywords), normal(*case.shapes))


def sets_for(name, *shapes):
    rng = np.random.default_rng(0)
    return tuple(torch.from_numpy(points(rng, name, shape)).requires_grad_() for shape in shapes)


CONTINUOUS = [name for name, record in METRICS.items() if not record.counts]


@pytest.mark.sampled
@pytest.mark.parametrize("name", CONTINUOUS)
def test_metrics(name):
    (x1, x2), metric = sets_for(name, (2, 3), (5,)), metric_of(name)
    check_everywhere(first_result(lf.cdist, metric=metric), (x1, x2), name != "formula")
    torch.autograd.gradcheck(first_result(lt.pdist, metric=metric), (x1,), fast_mode=True)
    for function in (
        first_result(lt.knn, k=2, metric=metric),
        first_result(lt.softmin, metric=metric),
    ):
        torch.autograd.gradcheck(function, (x1, x2), fast_mode=True)


@pytest.mark.sampled
@pytest.mark.parametrize("name", CONTINUOUS)
def test_metrics_have_higher_derivatives(name):
    function, inputs = first_result(lt.cdist, metric=metric_of(name)), sets_for(name, (3,), (2,))
    torch.autograd.gradcheck(function, inputs, check_forward_ad=True, fast_mode=True)
    torch.autograd.gradgradcheck(function, inputs, check_fwd_over_rev=True, fast_mode=True)
