"""Writing into a given array."""

import numpy as np
import pytest
from layouts import LAYOUTS
from numpy.lib.stride_tricks import as_strided
from oracle import assert_same_bits
from support import every_dtype, problem

import lanefold as lf


@pytest.mark.parametrize("layout", LAYOUTS)
@every_dtype
def test_any_layout(rng, target, layout, dtype):
    for shapes in [((2, 9, 5), (37, 5)), ((33, 5), (1, 5)), ((40, 1, 3), (40, 1, 3))]:
        g, x1, x2 = problem(rng, *shapes, dtype)
        out = layout(np.full_like(g, np.nan))
        assert lf.cdist(x1, x2, out=out) is out
        assert_same_bits(out, lf.cdist(x1, x2))


@every_dtype
@pytest.mark.parametrize("step", [1, 2])
def test_nothing_is_written_outside(rng, target, dtype, step):
    _, x1, x2 = problem(rng, (9, 5), (19, 5), dtype)
    frame = np.full((20, 80), -1, dtype)
    inside = np.s_[2:11, 3 : 3 + 19 * step : step]
    want = frame.copy()
    want[inside] = lf.cdist(x1, x2)
    lf.cdist(x1, x2, out=frame[inside])
    assert_same_bits(frame, want)


OVERLAPS = {
    "x1": lambda a, n: (a[:n], a[n:], a[:n]),
    "x2": lambda a, n: (a[:n], a[n:], a[n:]),
    "both": lambda a, n: (a[:n], a[:n], a[:n]),
    "straddling": lambda a, n: (a[:n], a[n:], a[n // 2 : n // 2 + n]),
    "transposed": lambda a, n: (a[:n], a[n:], a[:n].T),
    "reversed": lambda a, n: (a[:n], a[n:], a[n : 2 * n][::-1, ::-1]),
    "one row": lambda a, n: (a[:n], a[:n], a[n - 1 : -1]),
}


@pytest.mark.parametrize("name", OVERLAPS)
@pytest.mark.parametrize("n", [5, 261])
@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_overlap_acts_as_if_the_inputs_were_copied(rng, name, n, dtype):
    x1, x2, out = OVERLAPS[name](rng.standard_normal((2 * n, n)).astype(dtype), n)
    want = lf.cdist(x1.copy(), x2.copy())
    assert lf.cdist(x1, x2, out=out) is out
    assert_same_bits(out, want)


def read_only(a):
    a.flags.writeable = False
    return a


REFUSED = {
    "transposed shape": (ValueError, lambda a: a.reshape(5, 4)),
    "flat": (ValueError, lambda a: a.ravel()),
    "extra axis": (ValueError, lambda a: a[None]),
    "wider dtype": (TypeError, lambda a: a.astype(np.float64)),
    "narrower dtype": (TypeError, lambda a: a.astype(np.float16)),
    "integer": (TypeError, lambda a: a.astype(np.int32)),
    "read-only": (ValueError, read_only),
    "zero stride": (ValueError, lambda a: as_strided(a, strides=(0, 4))),
    "overlapping rows": (ValueError, lambda a: as_strided(a, strides=(8, 4))),
    "overlapping items": (ValueError, lambda a: as_strided(a, strides=(20, 2))),
    "list": (TypeError, lambda a: a.tolist()),
    "masked": ((TypeError, ValueError), np.ma.masked_array),
}


@pytest.mark.parametrize("name", REFUSED)
def test_refused_and_untouched(rng, name):
    error, make = REFUSED[name]
    _, x1, x2 = problem(rng, (4, 3), (5, 3))
    out = make(np.full((4, 5), -1, np.float32))
    before = np.array(out)
    with pytest.raises(error, match=r"^cdist: .*\bout\b"):
        lf.cdist(x1, x2, out=out)
    assert_same_bits(np.array(out), before)


@pytest.mark.parametrize(("m", "p"), [(2, 2), (3, -2), (3, np.nan)])
def test_untouched_when_another_argument_is_bad(m, p):
    out = np.full((4, 5), -1.0)
    with pytest.raises(ValueError, match=r"^cdist: "):
        lf.cdist(np.ones((4, 3)), np.ones((5, m)), p, out=out)
    assert (out == -1).all()
