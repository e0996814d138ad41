"""Data frames are matched by place, so labels that say otherwise are refused."""

import pickle

import numpy as np
import pytest

import lanefold as lf
import lanefold.scipy

pd = pytest.importorskip("pandas")
pytestmark = pytest.mark.cpu_only

AB, BA = pd.DataFrame({"a": [0.0], "b": [10.0]}), pd.DataFrame({"b": [10.0], "a": [0.0]})
WEIGHTS = pd.Series({"b": 1.0, "a": 2.0})


@pytest.mark.parametrize(
    "call",
    [
        lambda: lf.cdist(AB, BA),
        lambda: lf.cdist(AB, BA, lambda u, v: u @ v),
        lambda: lf.knn(AB, BA, 1),
        lambda: lf.radius(AB, BA, 1),
        lambda: lf.softmin(AB, BA),
        lambda: lf.hypot(AB, BA),
        lambda: lf.elementwise(np.add)(AB, BA),
        lambda: lf.pair_reduce(np.dot, AB, BA),
        lambda: lf.kernel_matmul(AB, BA, [1]),
        lambda: lf.kernel_matmul(AB, AB, [1], lengthscale=WEIGHTS),
        lambda: lf.cdist(AB, AB, lf.metrics.seuclidean(WEIGHTS)),
        lambda: lf.Index(AB, lf.metrics.minkowski(w=WEIGHTS)),
        lambda: lf.Index(AB).knn(BA, 1),
        lambda: pickle.loads(pickle.dumps(lf.Index(AB))).radius(BA, 1),
        lambda: lanefold.scipy.cdist(AB, BA),
        lambda: lanefold.scipy.pdist(AB, w=WEIGHTS),
    ],
)
def test_the_same_labels_in_another_order(call):
    with pytest.raises(ValueError, match=r"another order, \('a', 'b'\) and \('b', 'a'\)"):
        call()


def test_other_labels_and_none_are_matched_by_place():
    for other in AB, AB.rename(columns={"a": "c"}), AB.to_numpy():
        assert lf.cdist(AB, other) == lf.Index(AB).knn(other, 1).distances == 0


def test_objects_that_are_numbers():
    frame = pd.DataFrame({"set": [True, False], "size": [0.5, 1.5]})
    objects, want = frame.to_numpy(), [2**0.5]
    assert objects.dtype == object
    for given in objects, frame.astype(object):
        assert lf.pdist(given) == lanefold.scipy.pdist(given) == want
    assert lf.Index(objects).knn(objects[:1], 2).distances[0, 1] == want[0]
    assert lf.cdist([[0, 0]], [[1, 1]], lambda u, v: objects[0] @ v) == 1.5
    assert lf.cdist(np.array([[2**60]], object), [[2**60 + 1]]) == 1
