"""What holds on tensors for every operator and metric, derived from its entry in `records`."""

import numpy as np
import pytest
from records import METRICS, RECORDS
from torch_support import close, lt, marks, normal, torch, with_gradients

import lanefold as lf

pytestmark = marks


def first_result(function, **keywords):
    def call(*inputs):
        result = function(*inputs, **keywords)
        return result[0] if isinstance(result, tuple) else result

    return call


def check_everywhere(function, inputs):
    """As on NumPy arrays, under vmap, in a graph and on the meta device, with its gradient."""
    result = function(*inputs)
    np.testing.assert_array_equal(result.detach(), function(*(x.detach().numpy() for x in inputs)))
    torch.autograd.gradcheck(function, inputs, fast_mode=True)
    close(torch.vmap(function)(*(torch.stack([x, x]) for x in inputs))[1], result)
    assert function(*(x.to("meta") for x in inputs)).shape == result.shape
    torch.compiler.reset()
    compiled = torch.compile(function, backend="aot_eager", fullgraph=True)
    close(with_gradients(compiled, inputs), with_gradients(function, inputs))


@pytest.mark.parametrize("name", [name for name in RECORDS if not name.endswith("_backward")])
def test_operators(name):
    case = next(case for case in RECORDS[name].cases if all(case.shapes))
    check_everywhere(first_result(getattr(lf, name), **case.keywords), normal(*case.shapes))


@pytest.mark.parametrize("metric", METRICS)
def test_metrics(metric):
    x1, x2 = normal((2, 3, 4), (5, 4))
    check_everywhere(first_result(lf.cdist, metric=metric), (x1, x2))
    torch.autograd.gradcheck(first_result(lt.pdist, metric=metric), (x1,), fast_mode=True)
    for function in (
        first_result(lt.knn, k=2, metric=metric),
        first_result(lt.softmin, metric=metric),
    ):
        torch.autograd.gradcheck(function, (x1, x2), fast_mode=True)


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "cityblock", "minkowski"])
def test_named_norms_have_higher_derivatives(metric):
    function, inputs = first_result(lt.cdist, metric=metric), normal((3, 4), (2, 4))
    torch.autograd.gradcheck(function, inputs, check_forward_ad=True)
    torch.autograd.gradgradcheck(function, inputs, check_fwd_over_rev=True)
