"""What holds for every operator, derived from its schema and its entry in `records`."""

import inspect

import bridge
import numpy as np
import pytest
from layouts import LAYOUTS, channel_first
from numpy.lib.stride_tricks import as_strided
from records import RECORDS
from support import each_target
from values import ALL_DTYPES, INTEGERS, assert_same_values, name_of, random_bits, random_values

import lanefold as lf
from lanefold._core.schema import SCHEMAS, TABLES

NAMES = [name for name in SCHEMAS if name in RECORDS]
WITH_OUT = [name for name in NAMES if "out" in inspect.signature(getattr(lf, name)).parameters]


def each_dtype_of(names):
    return pytest.mark.parametrize(
        ("name", "dtype"), [(name, dtype) for name in names for dtype in SCHEMAS[name].dtypes]
    )


def random_inputs(rng, name, dtype, case):
    given = zip(SCHEMAS[name].inputs, case.shapes, strict=False)
    return {x.name: random_values(rng, shape, x.dtype or dtype) for x, shape in given}


def make_inputs(rng, name, dtype, case):
    inputs = random_inputs(rng, name, dtype, case)
    return inputs | RECORDS[name].fit_inputs(**inputs, **case.keywords)


def call(name, inputs, case, **more):
    return bridge.call(getattr(lf, name), **inputs, **case.keywords, **more)


def explain(name, inputs, case, **more):
    return bridge.call(lf.explain, getattr(lf, name), **inputs, **case.keywords, **more)


def per_output(name, value):
    return [value] if len(SCHEMAS[name].outputs) == 1 else list(value)


def run(name, inputs, case):
    return [r if r is None else np.asarray(r) for r in per_output(name, call(name, inputs, case))]


def check_against_oracle(name, results, inputs, case, note=""):
    expected = per_output(name, RECORDS[name].expect(**inputs, **case.keywords))
    for output, want, got in zip(SCHEMAS[name].outputs, expected, results, strict=True):
        assert (got is None) == (want is None), output
        if want is not None:
            want.check(got, f"{output.name} of {case} {note}")


def assert_same_results(results, wanted, label):
    for got, want in zip(results, wanted, strict=True):
        assert (got is None) == (want is None), label
        if want is not None:
            assert_same_values(got, want, label)


def laid_out(layout, x):
    if x.ndim < (2 if layout is channel_first else 1):
        return x.copy()
    with np.errstate(invalid="ignore"):  # The gaps are filled with NaN, which integers lack.
        return layout(x)


def reachable(arrays):
    return not bridge.needs_torch(arrays) or all(map(bridge.torch_can_view, arrays))


def test_every_operator_has_a_record():
    # Their tables must agree with their points, so they have test_search_*.py instead.
    searches = ["count_within", "nearest", "radius", "radius_backward", "radius_starts"]
    geometry = ["farthest_points", "farthest_points_packed", "pairs"]
    clusters = ["dbscan", "kmeans", "spanning_tree"]
    assert sorted(SCHEMAS) == sorted([*RECORDS, *searches, *geometry, *clusters])


@pytest.mark.parametrize("name", NAMES)
def test_function_follows_the_schema(name):
    assert name in lf.__all__
    parameters = inspect.signature(getattr(lf, name)).parameters
    for x in SCHEMAS[name].inputs:
        if x.name != "lengthscales":  # Python takes them in the place of the attribute.
            keyword = x.name[:-1] if x.name in TABLES else x.name  # It takes a pair.
            assert (parameters[keyword].default is None) == x.optional, x
    for attribute in SCHEMAS[name].attributes:
        if not attribute.name.startswith("needs_") and attribute.kind != "integer":
            assert parameters[attribute.name].default == attribute.default, attribute
    assert set(SCHEMAS[name].dtypes) <= set(ALL_DTYPES)


@each_dtype_of(NAMES)
def test_agrees_with_the_oracle(rng, target, name, dtype):
    for case in RECORDS[name].cases + RECORDS[name].empty:
        inputs = make_inputs(rng, name, dtype, case)
        before = {key: x.copy() for key, x in inputs.items()}
        check_against_oracle(name, run(name, inputs, case), before, case)
        assert_same_results(inputs.values(), before.values(), f"inputs of {case}")


def rearranged(inputs):
    """Yield each layout for all inputs and for each alone, then zero strides."""
    for layout in LAYOUTS:
        moved = {key: laid_out(layout, x) for key, x in inputs.items()}
        yield layout.__name__, moved
        for key in inputs if len(inputs) > 1 else []:
            yield f"{layout.__name__} {key}", inputs | {key: moved[key]}
    for key, x in inputs.items():
        for axis in range(x.ndim):
            strides = [0 if a == axis else stride for a, stride in enumerate(x.strides)]
            yield f"{key} repeated along {axis}", inputs | {key: as_strided(x, strides=strides)}


@each_dtype_of(NAMES)
def test_any_layout(rng, name, dtype):
    for case in RECORDS[name].cases:
        for label, inputs in rearranged(make_inputs(rng, name, dtype, case)):
            if not reachable(inputs.values()):
                continue
            copies = {key: x.copy() for key, x in inputs.items()}
            for target in each_target():
                results, note = run(name, inputs, case), f"{label} on {target}"
                assert all(r is None or r.flags.c_contiguous for r in results), note
                if RECORDS[name].same_bits_in_any_layout:
                    assert_same_results(results, run(name, copies, case), f"{case} {note}")
                else:
                    check_against_oracle(name, results, copies, case, note)


@each_dtype_of(WITH_OUT)
def test_out_in_any_layout(rng, target, name, dtype):
    for case in RECORDS[name].cases + RECORDS[name].empty:
        inputs = make_inputs(rng, name, dtype, case)
        [want] = run(name, inputs, case)
        for layout in LAYOUTS:
            out = laid_out(layout, random_bits(rng, want.shape, name_of(want.dtype)))
            if reachable([*inputs.values(), out]):
                assert call(name, inputs, case, out=out) is out
                assert_same_values(out, want, f"{case} {layout.__name__}")


@each_dtype_of(WITH_OUT)
def test_nothing_is_written_outside_out(rng, target, name, dtype):
    for case in RECORDS[name].cases:
        inputs = make_inputs(rng, name, dtype, case)
        [result] = run(name, inputs, case)
        for step in (1, 2):
            frame = random_bits(rng, (step * result.size + 140,), name_of(result.dtype))
            want = frame.copy()
            want[70:-70:step] = result.ravel()
            call(name, inputs, case, out=frame[70:-70:step].reshape(result.shape))
            assert frame.tobytes() == want.tobytes(), f"{case} step {step}"


def sharing_memory(x, result, shift, order):
    """Return a copy of `x`, and a place for `result` that starts `shift` items after it."""
    margin = abs(shift) * 16
    memory = np.zeros(max(x.nbytes, result.nbytes) + 2 * margin, np.uint8)
    copy = np.ndarray(x.shape, x.dtype, memory, margin)
    copy[...] = x
    start = margin + shift * result.itemsize
    return copy, np.ndarray(result.shape, result.dtype, memory, start, order=order)


@each_dtype_of(WITH_OUT)
def test_overlap_acts_as_if_the_inputs_were_copied(rng, target, name, dtype):
    for case in RECORDS[name].cases:
        inputs = make_inputs(rng, name, dtype, case)
        [want] = run(name, inputs, case)
        for key, x in inputs.items():
            for shift, order in [(0, "C"), (1, "C"), (-1, "C"), (want.size // 2, "C"), (0, "F")]:
                shared, out = sharing_memory(x, want, shift, order)
                assert call(name, inputs | {key: shared}, case, out=out) is out
                assert_same_values(out, want, f"{case} {key}, shift {shift}, order {order}")


@pytest.mark.parametrize(
    ("name", "dtype"),
    [(name, dtype) for name in NAMES for dtype in ALL_DTYPES if dtype not in SCHEMAS[name].dtypes],
)
def test_dtype_outside_the_schema(rng, name, dtype):
    case = RECORDS[name].cases[0]
    inputs = random_inputs(rng, name, dtype, case)
    if dtype in [*INTEGERS, "bool"] and "int64" not in SCHEMAS[name].dtypes:
        # test_integers.py has those that float64 does not hold.
        inputs = {key: x >> 12 if x.itemsize == 8 else x for key, x in inputs.items()}
        floats = {key: x.astype(np.float64) for key, x in inputs.items()}
        fitted = RECORDS[name].fit_inputs(**floats, **case.keywords)
        got, want = (run(name, given | fitted, case) for given in (inputs, floats))
        assert_same_results(got, want, "as float64")
        return
    for attempt in (call, explain):
        with pytest.raises(TypeError, match=rf"^{name}: .*\b{dtype}\b"):
            attempt(name, inputs, case)


@pytest.mark.parametrize(
    ("name", "case"), [(name, case) for name in NAMES for case in RECORDS[name].refused], ids=str
)
def test_bad_shape_or_value(rng, capfd, name, case):
    inputs = random_inputs(rng, name, "float32", case)
    arguments = "|".join(inspect.signature(getattr(lf, name)).parameters)
    for attempt in (call, explain):
        with pytest.raises(ValueError, match=rf"^{name}: .*\b({arguments})\b"):
            attempt(name, inputs, case)
    assert capfd.readouterr() == ("", "")


WRONG_OUTS = {
    "longer": (ValueError, lambda a: np.concatenate([a, a])),
    "shorter": (ValueError, lambda a: a[1:]),
    "extra axis": (ValueError, lambda a: a[None]),
    "wider dtype": (TypeError, lambda a: a.astype(np.float64)),
    "integer": (TypeError, lambda a: a.astype(np.int32)),
    "byte-swapped": ((TypeError, ValueError), lambda a: a.astype(a.dtype.newbyteorder())),
    "read-only": (ValueError, lambda a: as_strided(a, writeable=False)),
    "zero strides": (ValueError, lambda a: as_strided(a, strides=(0,) * a.ndim)),
    "overlapping items": (ValueError, lambda a: as_strided(a, strides=(*a.strides[:-1], 2))),
    "list": (TypeError, lambda a: a.tolist()),
}


@pytest.mark.parametrize("name", WITH_OUT)
@pytest.mark.parametrize("fault", WRONG_OUTS)
def test_wrong_out_is_refused_and_untouched(rng, name, fault):
    case = next(case for case in RECORDS[name].cases if np.prod(case.shapes[0]) > 1)
    inputs = make_inputs(rng, name, "float32", case)
    error, spoil = WRONG_OUTS[fault]
    out = spoil(np.full_like(call(name, inputs, case), -7))
    before = np.array(out)
    for attempt in (call, explain):
        with pytest.raises(error, match=rf"^{name}: .*\bout\b"):
            attempt(name, inputs, case, out=out)
    np.testing.assert_array_equal(out, before)


@pytest.mark.parametrize("name", WITH_OUT)
def test_out_is_untouched_when_another_argument_is_bad(rng, name):
    for case in RECORDS[name].refused:
        out = np.full(case.shapes[0], -7, np.float32)
        with pytest.raises(ValueError, match=f"^{name}: "):
            call(name, random_inputs(rng, name, "float32", case), case, out=out)
        assert (out == -7).all(), case


@pytest.mark.large
@each_dtype_of(NAMES)
@pytest.mark.cpu_only
def test_same_bits_on_any_thread_count(rng, name, dtype):
    for case in RECORDS[name].parallel:
        inputs = make_inputs(rng, name, dtype, case)
        for target in each_target():
            lf.set_num_threads(1)
            want = run(name, inputs, case)
            for threads in (2, 5):
                lf.set_num_threads(threads)
                label = f"{case} on {target}, {threads} threads"
                assert 1 < explain(name, inputs, case).threads <= threads, label
                assert_same_results(run(name, inputs, case), want, label)


@each_dtype_of(NAMES)
def test_explain_agrees_with_the_result(rng, name, dtype):
    for case in RECORDS[name].cases + RECORDS[name].empty:
        inputs = make_inputs(rng, name, dtype, case)
        plan = explain(name, inputs, case)
        want = [r if r is None else (r.shape, name_of(r.dtype)) for r in run(name, inputs, case)]
        assert [o and (o.shape, o.dtype) for o in plan.outputs] == want, case
        assert plan.kernel.startswith(f"{name}/"), case
