"""A CUDA call that cannot be served says what is missing."""

import devices
import numpy as np
import pytest
from dlpack import Tensor
from records import RECORDS

import lanefold as lf
from lanefold._core.schema import SCHEMAS

pytestmark = pytest.mark.unmoved


@pytest.mark.parametrize("name", RECORDS)
def test_without_a_card(monkeypatch, name):
    cuda = lf.info()["cuda"]
    if cuda["devices"]:
        pytest.skip("there is a card")
    assert cuda["problem"]
    assert cuda["built"] == ("built without CUDA" not in cuda["problem"])

    class Nowhere:
        def __init__(self, *unused):
            self.address = 4096

    devices.Device(Nowhere).take_over(monkeypatch)
    case, function = RECORDS[name].cases[0], getattr(lf, name)
    given = zip(case.shapes, SCHEMAS[name].inputs, strict=False)
    inputs = [np.ones(shape, x.dtype or np.float32) for shape, x in given]
    for attempt in (function, lambda *args, **keywords: lf.explain(function, *args, **keywords)):
        with pytest.raises(TypeError) as caught:
            attempt(*inputs, **case.keywords)
        assert str(caught.value) == f"{name}: cannot use cuda:0: {cuda['problem']}"


def test_a_device_that_does_not_exist():
    tensor = Tensor.of(np.ones(3))
    with pytest.raises(TypeError, match=r"^neg: cannot use cuda:99: \w"):
        SCHEMAS["neg"].native.run((tensor.on_cuda(4096, device=99),), (), None, None, 0)


def test_the_cpu_is_served_afterwards():
    test_a_device_that_does_not_exist()
    assert lf.neg(np.ones(3)).tolist() == [-1] * 3
