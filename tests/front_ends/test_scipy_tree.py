"""lanefold.scipy's trees against SciPy's."""

import copy
import inspect
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, spatial

from lanefold import scipy as ours
from lanefold.scipy import _tree

METHODS = [
    *("query", "query_ball_point", "query_ball_tree", "query_pairs", "count_neighbors"),
    "sparse_distance_matrix",
]
LINE = np.array([[0.0, 0], [1, 0], [0.5, 2], [3, 4]])


def assert_alike(got, want):
    assert type(got) is type(want)
    if sparse.issparse(want):
        assert (got.nnz, got.dtype) == (want.nnz, want.dtype)
        assert_alike(got.toarray(), want.toarray())
    elif isinstance(want, dict):
        assert got == pytest.approx(want, rel=1e-13)
    elif isinstance(want, tuple):
        for parts in zip(got, want, strict=True):
            assert_alike(*parts)
    elif isinstance(want, (np.ndarray, np.generic)):
        assert (got.shape, got.dtype) == (want.shape, want.dtype)
        if want.dtype.kind == "f":
            np.testing.assert_allclose(got, want, rtol=1e-12)
        else:
            assert got.tolist() == want.tolist()
    else:
        assert got == (pytest.approx(want, rel=1e-13) if isinstance(want, float) else want)


def compare(call, *sets, kind="cKDTree", **options):
    assert_alike(*(call(*(getattr(m, kind)(x, **options) for x in sets)) for m in (ours, spatial)))


def test_signatures():
    def parameters(function):
        return [(p.name, p.default) for p in inspect.signature(function).parameters.values()]

    for name in ("__init__", *METHODS):
        assert parameters(getattr(ours.KDTree, name)) == parameters(getattr(spatial.KDTree, name))


@pytest.mark.parametrize("boxsize", [None, 1, [1, 0, 2]], ids=str)
@pytest.mark.parametrize("p", [2, 1, 3.5, np.inf])
def test_every_search(rng, p, boxsize):
    a, b, x = rng.random((300, 3)), rng.random((200, 3)), rng.random((4, 5, 3)) * 3 - 1
    wa, wb, radii = rng.random(300), rng.random(200), [0, 0.05, 0.2, 0.2, 0.6]
    calls = [
        lambda s, t: s.query(x, 3, p=p),
        lambda s, t: s.query(x, [4, 1], p=p, distance_upper_bound=0.3),
        lambda s, t: s.query_ball_point(x, 0.4, p),
        lambda s, t: s.query_ball_point(x, radii, p, return_length=True),
        lambda s, t: s.query_ball_point(a[0], 0.15, p, return_sorted=True),
        lambda s, t: s.query_ball_point(a[0], 0.7, p, return_sorted=True),
        lambda s, t: s.query_ball_tree(t, 0.1, p),
        lambda s, t: s.query_pairs(0.1, p),
        lambda s, t: np.unique(s.query_pairs(0.1, p, output_type="ndarray"), axis=0),
        lambda s, t: s.count_neighbors(t, radii[::-1], p),
        lambda s, t: s.count_neighbors(s, radii, p, cumulative=False),
        lambda s, t: s.count_neighbors(t, radii, p, (wa, wb), False),
        lambda s, t: s.count_neighbors(t, radii, p, (wa, None)),
        lambda s, t: s.count_neighbors(t, radii, p, (None, wb)),
        lambda s, t: s.count_neighbors(s, 0.3, p, wa),
        lambda s, t: s.count_neighbors(s, np.linspace(0, 0.9, 35), p, wa, False),
        lambda s, t: s.sparse_distance_matrix(t, 0.1, p),
    ]
    for call in calls:
        compare(call, a, b, boxsize=boxsize)


@pytest.mark.parametrize("kind", ["KDTree", "cKDTree"])
@pytest.mark.parametrize(
    "call",
    [
        lambda t: t.query([0, 1]),
        lambda t: t.query(np.array([0, 1], np.float32), [1]),
        lambda t: t.query([0, 0], 6),
        lambda t: t.query([0, 0], [9, 2]),
        lambda t: t.query([0, 0], 2.0),
        lambda t: t.query(LINE[::-1, ::-1], np.int64(1), workers=-1),
        lambda t: t.query([0, 0], 3, distance_upper_bound=1),
        lambda t: t.query([0, 0], distance_upper_bound=0),
        lambda t: t.query(np.zeros((0, 2))),
        lambda t: t.query_ball_point([0, 0], 1),
        lambda t: t.query_ball_point([0, 0], np.inf),
        lambda t: t.query_ball_point([0, 0], 1, return_length=True),
        lambda t: t.query_ball_point(LINE[:2], [0, 1]),
        lambda t: t.query_pairs(0, output_type="ndarray"),
        lambda t: t.count_neighbors(t, 1),
        lambda t: t.sparse_distance_matrix(t, 1, output_type="coo_matrix"),
        lambda t: t.sparse_distance_matrix(t, 1, output_type="dict"),
        lambda t: np.sort(t.sparse_distance_matrix(t, 1, output_type="ndarray")),
        lambda t: (t.n, t.m, t.leafsize, t.boxsize, t.data, t.mins, t.maxes),
    ],
)
def test_shapes_types_and_markers(kind, call):
    compare(call, LINE, kind=kind)


def test_no_points():
    compare(lambda t: (t.query([0, 0]), t.query_ball_point([0, 0], 1), t.mins), np.zeros((0, 2)))


@pytest.mark.parametrize(
    "call",
    [
        lambda tree: tree([1, 2]),
        lambda tree: tree([[np.nan]]),
        lambda tree: tree([[1j]]),
        lambda tree: tree([[1]], 0),
        lambda tree: tree([[1]], boxsize=1),
        lambda tree: tree([[-1]], boxsize=1),
        lambda tree: tree(LINE).query([0, 0], 0),
        lambda tree: tree(LINE).query([0, 0], None),
        lambda tree: tree(LINE).query([0, 0], p=0.5),
        lambda tree: tree(LINE).query([0, np.inf]),
        lambda tree: tree(LINE).query([[0, np.nan]]),
        lambda tree: tree(LINE).query([0, 0, 0]),
        lambda tree: tree(LINE).query([0, 0], workers=0),
        lambda tree: tree(LINE).query_ball_point([0, 0], [1, 2]),
        lambda tree: tree(LINE).query_ball_tree(tree([[1]]), 1),
        lambda tree: tree(LINE).query_ball_tree(LINE, 1),
        lambda tree: tree(LINE).query_pairs(1, output_type="list"),
        lambda tree: tree(LINE).count_neighbors(tree(LINE), [2, 1], cumulative=False),
        lambda tree: tree(LINE).count_neighbors(tree(LINE), [[1]]),
        lambda tree: tree(LINE).count_neighbors(tree(LINE), 1, weights=np.ones(4)),
        lambda tree: tree(LINE).count_neighbors(tree(LINE), 1, weights=([1], None)),
        lambda tree: tree(LINE).sparse_distance_matrix(tree(LINE), 1, output_type="list"),
    ],
)
def test_kinds_of_error(call):
    with pytest.raises((TypeError, ValueError)) as theirs:
        call(spatial.KDTree)
    with pytest.raises(theirs.type):
        call(ours.KDTree)


def test_what_scipy_takes_and_gets_wrong():
    tree = ours.KDTree(pd.DataFrame(LINE, columns=["a", "b"]))
    with pytest.raises(ValueError, match="query_pairs: r must be 0 or more"):
        tree.query_pairs(-1)
    with pytest.raises(ValueError, match="query: k must be 1 or more"):
        tree.query([0, 0], [0])
    with pytest.raises(ValueError, match="order"):
        tree.query(pd.DataFrame(LINE, columns=["b", "a"]))


def test_a_tree_owns_its_points_and_pickles():
    points = LINE.copy()
    tree = ours.KDTree(points, 5, boxsize=5)
    tree.label = "kept"
    points[:] = 0
    tree.query([0, 0], p=1)
    for other in (tree, pickle.loads(pickle.dumps(tree)), copy.deepcopy(tree)):
        assert type(other) is ours.KDTree and (other.leafsize, other.label) == (5, "kept")
        assert other.query([3, 0]) == (1, 3) and not other.data.flags.writeable


@pytest.mark.parametrize("cumulative", [True, False])
@pytest.mark.parametrize("bins", [20, 100])
def test_many_radii_with_ties(rng, monkeypatch, bins, cumulative):
    monkeypatch.setattr(_tree, "_MOST_LISTED", 1000)
    a, b = rng.integers(40, size=(300, 2)), rng.integers(40, size=(200, 2))
    wa, wb, radii = rng.random(300), rng.random(200), np.arange(bins) // 2 / 2
    radii = rng.permutation(radii) if cumulative else radii
    for weights in (None, (wa, wb), (wa, None), (None, wb)):
        got, want = (
            x.KDTree(a).count_neighbors(x.KDTree(b), radii, 2, weights, cumulative)
            for x in (ours, spatial)
        )
        np.testing.assert_allclose(got, want, 1e-12, strict=True)
