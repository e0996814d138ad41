"""Formulas that are drawn at random, and what each operator must give for them.

The oracle is the formula itself, called on real arrays of float64. Its derivatives are central
differences.
"""

import random
from contextlib import contextmanager

import numpy as np
import pytest
from scipy.special import logsumexp

from lanefold._formulas.recorder import Unsupported

LONG = 2**24 + 1
# Each new value is made of earlier ones: A and B are rows, S and T numbers, and K a place.
_ROWS = [
    "A - B", "xp.tanh(A) * B", "abs(A) + S", "A * w", "A * a", "b - A", "xp.where(keep, A, B)",
    "xp.where(A > B + 0.1, A, B * 0.5)", "((A > 0.1) + (B > 0.1)) * A", "A * (flag + flag)",
    "xp.where(0 * A + labels == LONG, A, B)", "A * one", "xp.maximum(A > 0.1, keep) * B",
    "xp.concatenate([A[1:], B[:1]])", "xp.stack([S, A[K], T, B[0]])", "xp.matmul(A, m)",
    "xp.concatenate([one, xp.linalg.cross(xp.tanh(A[:3]), B[1:])])", "xp.logaddexp(A, B)",
    "xp.arcsinh(xp.matmul(m, A))",
]  # fmt: skip
_NUMBERS = [
    "A[K]", "abs(A[K] - B[-1])", "A.sum()", "A.max()", "A @ w", "(A[1:] * B[:-1]).sum()",
    "a * S + b * T", "xp.tanh(S) * T", "((A > 0.1).dot(B > 0.1)) * S", "A[K:][:1] @ one",
    "S * (late - early)", "xp.tanh(A).prod()", "xp.log10(xp.cosh(xp.tanh(S)) + 1) * T",
]  # fmt: skip
_CHANGES = [
    "alias = NEW = A * 1; alias += B",
    "NEW = A * changing; changing *= 0.5; NEW = NEW + B * changing",
    "t = early - late; z = t; z *= A; NEW = z + t",
    "NEW = A * 1; part = NEW[:2]; NEW *= 2; NEW = NEW + part.sum()",
]
_ELEMENTS = [
    "A - B", "xp.tanh(A) * B", "A * a + b", "xp.where(keep, A, B)", "xp.where(i == LONG, A, B)",
    "A * (late - early)", "A * (flag + flag)", "A * ((late > early) + flag)", "abs(A) * (i - LONG)",
    "((A > 0.1) + keep) * B", "A * w", "xp.exp((early - late) / 4) * A",
    "xp.logaddexp(A, xp.sinh(xp.tanh(B)))", "xp.arctanh(xp.tanh(A) / 2) + xp.arccosh(2 + B * B)",
]  # fmt: skip


def _statements(draw, templates, values, count):
    """`values` lists the names of the rows, and of the numbers."""
    for number in range(count):
        kind = draw.randrange(len(templates))
        # The first choice of each kind is among the latest, so that little is left unused.
        words = {
            "A": draw.choice(values[0][-2:]), "B": draw.choice(values[0]),
            "K": str(draw.randrange(4)),
            "S": values[1][-1], "T": draw.choice(values[1]),
        }  # fmt: skip
        text = draw.choice(templates[kind])
        text = text if "NEW" in text else f"NEW = {text}"
        yield "".join(
            words.get(x, x) for x in text.replace("LONG", str(LONG)).replace("NEW", f"n{number}")
        )
        values[templates[kind] is _NUMBERS].append(f"n{number}")


class Drawn:
    """`function(xp, values)` gives the formula, with the functions and arrays of one library."""

    def __init__(self, seed, is_metric):
        draw, rng = random.Random(seed), np.random.default_rng(seed)
        self.dtype = draw.choice([np.float32, np.float64])
        normal = lambda *shape: rng.normal(size=shape).astype(self.dtype)  # noqa: E731
        labels = LONG + rng.integers(-1, 2, 4).astype(np.int32)
        y = draw.choice([normal(3, 4), rng.integers(-2, 3, (3, 4), np.int32), normal(3, 4) > 0])
        # Those that have a gradient, and the others.
        self.learned = {
            "x": normal(3, 4),
            "a": normal(),
            "b": normal(),
            "w": normal(4),
            "one": normal(1),
        }
        self.learned["temperature"] = np.asarray(1.5, self.dtype)
        self.learned["m"] = normal(4, 4) / 2
        self.fixed = {"y": y, "keep": np.array([True, False, False, True]), "labels": labels}
        self.numbers = (1700000002, 1700000000.0, True)
        if is_metric:
            values = [["u", "v1"], ["u[1]", "v1[2]"]]
            lines = [
                "v1 = v * 1.0",
                *_statements(draw, [_ROWS, _NUMBERS, _NUMBERS, _CHANGES], values, 7),
            ]
            header, result = "u, v", f"{values[0][-1]}.sum() + {' + '.join(values[1][-3:])}"
        else:
            values = [["x", "y1"], ["x"]]
            lines = [
                "y1 = y * 1.0",
                *_statements(draw, [_ELEMENTS, _ELEMENTS, _CHANGES[:3]], values, 6),
            ]
            header, result = "x, y, i, late, early, flag", " + ".join(values[0][-3:])
        self.source = "\n        ".join([
            "def make(xp, a, b, w, m, one, keep, labels, late, early, flag):\n"
            f"    def f({header}):",
            "changing = w * 1", *lines, f"return {result}\n    return f",
        ])  # fmt: skip
        names = {"__name__": __name__}
        exec(compile(self.source, f"<drawn {seed}>", "exec"), names)
        self._make, self._is_metric = names["make"], is_metric

    def function(self, xp, values):
        return self._make(
            xp, *[values[x] for x in ("a", "b", "w", "m", "one", "keep", "labels")], *self.numbers
        )

    def arguments(self, values):
        """Of an elementwise formula."""
        return values["x"], values["y"], values["labels"], *self.numbers

    def _terms(self, values):
        f = self.function(np, values)
        if not self._is_metric:
            return f(*self.arguments(values))
        return np.array([[f(u, v) for v in values["y"]] for u in values["x"]], np.float64)

    def expected(self, route, learned=None):
        values = {name: np.float64(x) for name, x in (learned or self.learned).items()} | self.fixed
        if values["y"].dtype.kind == "f":
            values["y"] = np.float64(values["y"])
        return REDUCED[route](self._terms(values), values["temperature"])

    def direction(self):
        rng = np.random.default_rng(1)
        return {
            name: np.asarray(rng.normal(size=x.shape), x.dtype) for name, x in self.learned.items()
        }

    def slope(self, route):
        """Along `direction`."""
        ends = (
            self.expected(
                route,
                {
                    name: np.float64(x) + step * np.float64(self.direction()[name])
                    for name, x in self.learned.items()
                },
            )
            for step in (1e-6, -1e-6)
        )
        return (next(ends) - next(ends)) / 2e-6

    def check(self, got, want, label, is_slope=False):
        share = 2e-4 if self.dtype == np.float32 else 1e-6 if is_slope else 1e-11
        scale = max(np.abs(self.expected("cdist")).max(), np.abs(want).max(), 1)
        np.testing.assert_allclose(
            np.asarray(got), want, 0, share * scale, err_msg=f"{label}\n{self.source}"
        )


# From the formula's terms and the temperature.
REDUCED = {
    "cdist": lambda d, t: d,
    "knn": lambda d, t: np.sort(d)[:, :2],
    "softmin": lambda d, t: -2 * logsumexp(-d / 2, -1),
    "learned softmin": lambda d, t: -t * logsumexp(-d / t, -1),
    "elementwise": lambda d, t: d,
    "sum": lambda d, t: d.sum(-1),
    "min": lambda d, t: d.min(-1),
    "logsumexp": lambda d, t: logsumexp(d, -1),
}
_REDUCERS = ["sum", "min", "logsumexp"]


def routes(is_metric):
    return (
        ["cdist", "knn", "softmin", "learned softmin", *_REDUCERS]
        if is_metric
        else ["elementwise", *_REDUCERS]
    )


def prepared(lf, route, f, is_metric):
    """The route as a function of the arguments of `f`, or of the two sets and the temperature."""
    if not is_metric:
        op = lf.elementwise(f) if route == "elementwise" else lf.reduction(f, route)
        return op if route == "elementwise" else lambda *args: op(*args, axis=-1)
    return {
        "cdist": lambda x, y, t: lf.cdist(x, y, f),
        "knn": lambda x, y, t: lf.knn(x, y, 2, f)[0],
        "softmin": lambda x, y, t: lf.softmin(x, y, f, temperature=2.0),
        "learned softmin": lambda x, y, t: lf.softmin(x, y, f, temperature=t),
        "min": lambda x, y, t: lf.pair_reduce(f, x, y, "min")[0],
    }.get(route, lambda x, y, t: lf.pair_reduce(f, x, y, route))


def run(lf, xp, drawn, route, is_metric, values, wrap=lambda function: function):
    function = wrap(prepared(lf, route, drawn.function(xp, values), is_metric))
    return function(
        *(
            (values["x"], values["y"], values["temperature"])
            if is_metric
            else drawn.arguments(values)
        )
    )


@contextmanager
def unless_refused(drawn):
    """The one thing that is drawn and not offered is a change to a row that has slices."""
    try:
        yield
    except Unsupported as error:
        if "has slices" not in str(error) or "part = " not in drawn.source:
            raise


def each_formula(count):
    cases = [(seed, is_metric) for seed in range(count) for is_metric in (True, False)]
    return pytest.mark.parametrize(("seed", "is_metric"), cases)
