"""Each metric's meaning and bound. An oracle takes rows in long double, which broadcast."""

from collections.abc import Callable
from dataclasses import dataclass

import ml_dtypes
import numpy as np

import lanefold as lf

E = {"float16": 1e-5, "bfloat16": 1e-5, "float32": 1e-5, "float64": 1e-13}
FEATURES = 5
# float16 holds all of these exactly.
WEIGHTS = np.array([0.5, 0, 3, 1, 0.25])
VARIANCES = np.array([0.5, 2, 3, 1, 0.25])
BOX = np.array([0.75, np.inf, 2, 0.5, 1])
_FACTOR = np.array(
    [[2, 1, 0, 0, 1], [0, 1, 1, 0, 0], [0, 0, 3, 1, 0], [1, 0, 0, 1, 1], [0, 0, 0, 0, 2]]
)
VI = (_FACTOR.T @ _FACTOR).astype(float)


def _normal(rng, shape):
    return rng.normal(size=shape)


@dataclass(frozen=True)
class Record:
    exact: Callable
    # From `e`, the exact distances and the rows, to the largest error.
    bound: Callable = lambda e, d, u, v: e * abs(d)
    draw: Callable = _normal
    # For one that takes only rows of this length.
    features: int | None = None
    counts: bool = False
    # For one that has no name.
    made: object = None


def norm(d, p=2, w=1):
    return (w * abs(d) ** p).sum(-1) ** (1 / np.longdouble(p))


def cosine(u, v):
    a, b = (x / norm(x)[..., None] for x in (u, v))
    return ((a - b) ** 2).sum(-1) / 2


def centred(x):
    x = x - x[..., :1]
    return x - x.mean(-1, keepdims=True)


def canberra(u, v):
    return np.where((u == 0) & (v == 0), 0, abs(u - v) / (abs(u) + abs(v))).sum(-1)


def nan_euclidean(u, v):
    shared = ~np.isnan(u) & ~np.isnan(v)
    return norm(np.where(shared, u - v, 0)) / np.sqrt(shared.mean(-1, dtype=np.longdouble))


def jensenshannon(u, v):
    p, q = (x / x.sum(-1, keepdims=True) for x in (u, v))
    t = (p - q) / (p + q)
    # Unlike the definition, this form does not cancel for close rows.
    terms = np.where(
        abs(t) == 1, np.log(np.longdouble(4)), np.log1p(-t * t) + 2 * t * np.arctanh(t)
    )
    return np.sqrt(np.where(p + q == 0, 0, (p + q) * terms).sum(-1) / 4)


def haversine(u, v):
    (a, b), apart = (u[..., 0], v[..., 0]), u[..., 1] - v[..., 1]
    across = (
        np.cos(b) * np.sin(apart),
        np.cos(a) * np.sin(b) - np.sin(a) * np.cos(b) * np.cos(apart),
    )
    along = np.sin(a) * np.sin(b) + np.cos(a) * np.cos(b) * np.cos(apart)
    return np.arctan2(np.hypot(*across), along)


def nearest_image(d, box=BOX):
    side = np.where(np.isinf(box), 1, box)
    return np.where(np.isinf(box), d, d - side * np.rint(d / side))


def _counting(formula):
    """From the numbers of features that are true in both rows, in each alone, and in neither."""

    def exact(u, v):
        a, b = u != 0, v != 0
        return formula(*(np.longdouble(x.sum(-1)) for x in (a & b, a & ~b, ~a & b, ~a & ~b)))

    return Record(exact, lambda e, d, u, v: 0, _sparse, counts=True)


def _sparse(rng, shape):
    return rng.integers(-2, 3, shape) * rng.integers(0, 2, shape)


def _of_angle(e, d, u, v):
    return e * (d + np.sqrt(d)) + e * e


def _in_box(e, d, u, v):
    return e * d + (2**-22 if e > 1e-9 else 2**-51)


def _made(metric, exact, **fields):
    return Record(exact, features=FEATURES, made=metric, **fields)


def _weighted(p, root=True):
    return _made(
        lf.metrics.minkowski(p, WEIGHTS, root),
        lambda u, v: norm(u - v, p, WEIGHTS) ** (1 if root else p),
    )


def _written(formula, exact):
    return Record(exact, lambda e, d, u, v: 10 * e * (1 + abs(d)), features=FEATURES, made=formula)


NORMS = {
    **dict.fromkeys(["euclidean", "l2", "minkowski"], Record(lambda u, v: norm(u - v))),
    **dict.fromkeys(["cityblock", "l1", "manhattan"], Record(lambda u, v: norm(u - v, 1))),
    "chebyshev": Record(lambda u, v: abs(u - v).max(-1)),
    "sqeuclidean": Record(lambda u, v: ((u - v) ** 2).sum(-1)),
}
NAMED = {
    "cosine": Record(cosine, _of_angle),
    "correlation": Record(lambda u, v: cosine(centred(u), centred(v)), _of_angle),
    "inner": Record(lambda u, v: -(u * v).sum(-1), lambda e, d, u, v: e * abs(u * v).sum(-1)),
    "canberra": Record(canberra),
    "braycurtis": Record(lambda u, v: norm(u - v, 1) / norm(u + v, 1)),
    "nan_euclidean": Record(
        nan_euclidean,
        draw=lambda rng, shape: np.where(rng.random(shape) < 0.05, np.nan, _normal(rng, shape)),
    ),
    "jensenshannon": Record(
        jensenshannon, lambda e, d, u, v: e, lambda rng, shape: rng.random(shape) + 0.01
    ),
    "haversine": Record(haversine, lambda e, d, u, v: e * d + 1e-15, features=2),
    "hamming": Record(
        lambda u, v: (u != v).mean(-1, dtype=np.longdouble),
        lambda e, d, u, v: 0,
        _sparse,
        counts=True,
    ),
    "jaccard": _counting(
        lambda tt, tf, ft, ff: np.where(tf + ft == 0, 0, (tf + ft) / (tt + tf + ft))
    ),
    "dice": _counting(lambda tt, tf, ft, ff: (tf + ft) / (2 * tt + tf + ft)),
    "rogerstanimoto": _counting(lambda tt, tf, ft, ff: 2 * (tf + ft) / (tt + ff + 2 * (tf + ft))),
    "russellrao": _counting(lambda tt, tf, ft, ff: (tf + ft + ff) / (tt + tf + ft + ff)),
    "sokalsneath": _counting(lambda tt, tf, ft, ff: 2 * (tf + ft) / (tt + 2 * (tf + ft))),
    "yule": _counting(
        lambda tt, tf, ft, ff: np.where(tf * ft == 0, 0, 2 * tf * ft / (tt * ff + tf * ft))
    ),
}
PACKED = ["packed_hamming", "packed_jaccard"]
MADE = {
    **{f"weighted {p}": _weighted(p) for p in (2, 1, 3, 0.1, 1.7, 50)},
    "weighted squares": _weighted(2, root=False),
    "weighted inf": _made(
        lf.metrics.minkowski(np.inf, WEIGHTS), lambda u, v: abs(u - v)[..., WEIGHTS > 0].max(-1)
    ),
    "seuclidean": _made(
        lf.metrics.seuclidean(VARIANCES), lambda u, v: norm(u - v, 2, 1 / np.longdouble(VARIANCES))
    ),
    "mahalanobis": _made(lf.metrics.mahalanobis(VI), lambda u, v: norm((u - v) @ _FACTOR.T)),
    "periodic": _made(
        lf.metrics.periodic(BOX), lambda u, v: norm(nearest_image(u - v)), bound=_in_box
    ),
    "periodic 1": _made(
        lf.metrics.periodic(2, 1), lambda u, v: norm(nearest_image(u - v, 2), 1), bound=_in_box
    ),
    "formula": _written(
        lambda u, v: (
            np.log1p(WEIGHTS @ (u - v) ** 2) - np.max(u[1:] * v[:-1]) + np.tanh(u[0] * v.mean())
        ),
        lambda u, v: (
            np.log1p((u - v) ** 2 @ WEIGHTS)
            - (u[..., 1:] * v[..., :-1]).max(-1)
            + np.tanh(u[..., 0] * v.mean(-1))
        ),
    ),
}
METRICS = NORMS | NAMED | MADE


def metric_of(name):
    return METRICS[name].made or name


def points(rng, name, shape, features=FEATURES, dtype=np.float64):
    record = METRICS[name]
    return record.draw(rng, (*shape, record.features or features)).astype(dtype)


def _pairs(x1, x2):
    wide = (
        x if x.dtype == np.longdouble else x.astype(np.float64).astype(np.longdouble)
        for x in (x1, x2)
    )
    return next(wide)[..., None, :], next(wide)[..., None, :, :]


def exact(name, x1, x2):
    with np.errstate(all="ignore"):
        return METRICS[name].exact(*_pairs(x1, x2))


def check(name, got, x1, x2):
    """Within the metric's bound, plus the rounding of the result."""
    want, info = exact(name, x1, x2), ml_dtypes.finfo(got.dtype)
    assert got.shape == want.shape
    with np.errstate(all="ignore"):
        bound = METRICS[name].bound(E[got.dtype.name], want, *_pairs(x1, x2))
        bound = bound + abs(want) * (0.5001 * float(info.eps)) + float(info.smallest_subnormal)
        wide = got.astype(np.float64)
        overflows = (abs(want) + bound > float(info.max)) & (wide == np.sign(want) * np.inf)
        right = (abs(wide - want) <= bound) | overflows | (np.isnan(want) & np.isnan(wide))
    assert right.all(), f"{name}: {wide[~right][:3]} should be {want[~right][:3]}"
