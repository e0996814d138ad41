"""Random formulas and their derivatives, on every evaluator and against long double duals."""

import numpy as np
import pytest
import support
from oracle import assert_same_bits

import lanefold as lf
from lanefold import _native
from lanefold._core import host
from lanefold._core.call import Call
from lanefold._core.schema import formula_schema
from lanefold._formulas import trace

# Each is bounded, with a bounded slope, so that any chain of them keeps its digits. With each come
# its derivatives in a and b.
STEPS = [
    (lambda a, b: (a + b) / 2, lambda a, b: (0.5, 0.5)),
    (lambda a, b: 0.3 * a - 0.6 * b, lambda a, b: (0.3, -0.6)),
    (lambda a, b: a * b / 4, lambda a, b: (b / 4, a / 4)),
    (lambda a, b: a / (1 + b**2), lambda a, b: (1 / (1 + b * b), -2 * a * b / (1 + b * b) ** 2)),
    (
        lambda a, b: np.sin(a) * np.cos(b),
        lambda a, b: (np.cos(a) * np.cos(b), -np.sin(a) * np.sin(b)),
    ),
    (lambda a, b: np.tanh(a - 0.25), lambda a, b: (np.cosh(a - 0.25) ** -2, 0)),
    (lambda a, b: np.exp(-a * a), lambda a, b: (-2 * a * np.exp(-a * a), 0)),
    (
        lambda a, b: np.log1p(b * b) - np.expm1(a / 4),
        lambda a, b: (-np.exp(a / 4) / 4, 2 * b / (1 + b * b)),
    ),
    (
        lambda a, b: np.log(4 + a) - np.sqrt(4 + b),
        lambda a, b: (1 / (4 + a), -0.5 / np.sqrt(4 + b)),
    ),
    (
        lambda a, b: np.hypot(a, b + 5) - 5,
        lambda a, b: (a / np.hypot(a, b + 5), (b + 5) / np.hypot(a, b + 5)),
    ),
    (
        lambda a, b: np.arctan2(a, b + 5),
        lambda a, b: ((b + 5) / (a * a + (b + 5) ** 2), -a / (a * a + (b + 5) ** 2)),
    ),
    (
        lambda a, b: np.arcsin(a / 8) + np.tan(b / 4),
        lambda a, b: ((64 - a * a) ** -0.5, np.cos(b / 4) ** -2 / 4),
    ),
    (
        lambda a, b: (4 + a) ** (b / 8),
        lambda a, b: (b / 8 * (4 + a) ** (b / 8 - 1), np.log(4 + a) / 8 * (4 + a) ** (b / 8)),
    ),
    (
        lambda a, b: np.where(a > 0, a**3 / 8, 0),
        lambda a, b: (np.where(a > 0, 3 * a * a / 8, 0), 0),
    ),
    (
        lambda a, b: np.maximum(b, 0) ** 2 / 4 - abs(a) * a / 4,
        lambda a, b: (-abs(a) / 2, np.maximum(b, 0) / 2),
    ),
]


class RandomFormula:
    """A chain of steps, each on two earlier values. All add to the result, so many stay alive."""

    def __init__(self, rng, length):
        self.steps = [
            (STEPS[rng.integers(len(STEPS))], *rng.integers(n + 2, size=2)) for n in range(length)
        ]

    def __call__(self, x, y):
        values = [x, y]
        for (step, _), a, b in self.steps:
            values.append(step(values[a], values[b]))
        return sum(reversed(values)) / len(values)

    def slopes(self, x, y):
        x, y = np.broadcast_arrays(np.longdouble(x), np.longdouble(y))
        values, zero = [x, y], np.zeros_like(x)
        tangents = [np.stack([zero + 1, zero]), np.stack([zero, zero + 1])]
        for (step, slopes), a, b in self.steps:
            in_a, in_b = slopes(values[a], values[b])
            values.append(step(values[a], values[b]))
            tangents.append(in_a * tangents[a] + in_b * tangents[b])
        return sum(tangents) / len(tangents)


def on_each_evaluator(compute):
    """The results of each target, whose generated code must have its interpreter's bits."""
    for target in support.each_target():
        _native.set_generates_code(True)
        results = compute()
        if target not in ("cuda", "baseline"):
            _native.set_generates_code(False)
            for got, want in zip(results, compute(), strict=True):
                assert_same_bits(got, want)
        yield results


def draw(seed):
    rng = np.random.default_rng(seed)
    dtype, tolerance = [(np.float32, 2e-5), (np.float64, 1e-13)][seed % 2]
    formula = RandomFormula(rng, [1, 3, 8, 40][seed // 2 % 4])
    return formula, lambda *shape: rng.uniform(-2, 2, shape).astype(dtype), tolerance


@pytest.mark.sampled
@pytest.mark.parametrize("seed", range(40))
def test_elementwise(seed):
    formula, numbers, tolerance = draw(seed)
    x, y, g = numbers(3, 1 + 7 * seed)
    traced = trace.elementwise(formula, (x, y), {})

    def derived(words, *more):
        op = formula_schema("elementwise", f"{traced.text} {words}", "")
        return host.run(Call(op, (x, y, *more), tuple(traced.numbers)))

    slopes = formula.slopes(x, y)
    wanted = (
        formula(np.longdouble(x), np.longdouble(y)),
        *(slopes * g),
        slopes[0] * g + slopes[1] * x,
    )
    for results in on_each_evaluator(
        lambda: [lf.elementwise(formula)(x, y), *derived("pull 1 3", g), *derived("push 3", g, x)]
    ):
        for got, want in zip(results, wanted, strict=True):
            np.testing.assert_allclose(got, want, tolerance, tolerance)


@pytest.mark.sampled
@pytest.mark.parametrize("seed", range(40, 64))
def test_metrics(seed):
    formula, numbers, tolerance = draw(seed)
    features = [1, 7, 131][seed % 3]
    x1, x2, g = (
        numbers(seed - 39, features),
        numbers(70 - seed, features),
        numbers(seed - 39, 70 - seed),
    )

    def metric(u, v):
        return np.mean(formula(u, v))

    slopes = formula.slopes(x1[:, None], x2) * g[..., None] / features
    wanted = (
        formula(np.longdouble(x1)[:, None], np.longdouble(x2)).mean(-1),
        slopes[0].sum(1),
        slopes[1].sum(0),
    )
    for results in on_each_evaluator(
        lambda: [lf.cdist(x1, x2, metric), *lf.cdist_backward(g, x1, x2, metric)]
    ):
        for got, want in zip(results, wanted, strict=True):
            np.testing.assert_allclose(got, want, tolerance, 4 * tolerance)


@pytest.mark.cpu_only
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rare_branches_have_the_same_bits(rng, dtype):
    x = (rng.normal(size=3000) * 10.0 ** rng.choice([0, 0, 0, -42, 9, 37], 3000)).astype(dtype)
    op = lf.elementwise(
        lambda a, b: (np.sin(a) + np.log(b), a % b, np.hypot(a, b), abs(a) ** b * np.exp(b))
    )
    for results in on_each_evaluator(lambda: op(x, x[::-1])):
        assert_same_bits(results[1], x % x[::-1])
        assert_same_bits(results[2], lf.hypot(x, x[::-1]))


@pytest.mark.cpu_only
def test_the_largest_formula(rng):
    def formula(x):
        values = [x]
        for _ in range(3000):
            values.append(values[-1] * 0.999)
        return sum(reversed(values))

    x = rng.normal(size=100)
    for results in on_each_evaluator(lambda: [lf.elementwise(formula)(x)]):
        assert_same_bits(results[0], formula(x))
