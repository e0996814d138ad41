"""Every layout of the CUDA kernels is reached and right, and the emulator sees what it should."""

import faulthandler
import multiprocessing
import os
import pathlib

import numpy as np
import oracle
import pytest
import smoke
from dlpack import Tensor
from emulator import FORWARD, REVERSE, SHUFFLED, Memory
from kernel_paths import paths
from records import RECORDS
from search_support import assert_lists, assert_rows, sorted_rows
from support import DTYPES, KERNEL_PS, all_outputs, assert_same_outputs, every_kernel, problem

import lanefold as lf
from lanefold._core.schema import SCHEMAS

pytestmark = pytest.mark.emulator_only

ROOT = pathlib.Path(__file__).parents[2]
PATHS = paths(1)
# Threads and blocks in each order, and then with blocks that each take several pieces of work.
SCHEDULES = [(FORWARD, 2**31), (REVERSE, 2**31), (FORWARD, 1), (REVERSE, 1), (SHUFFLED, 3)]


@pytest.fixture(autouse=True)
def one_multiprocessor(controls):
    controls.multiprocessors = 1


def run(path, inputs, **more):
    results = getattr(lf, path.op)(*inputs, **more | path.keywords)
    results = results if isinstance(results, tuple) else [results]
    return [np.asarray(result) for result in results if result is not None]


def check(path, inputs, results, **more):
    if (limit := path.keywords.get("r", path.keywords.get("max_distance"))) is not None:
        rows = sorted_rows(*inputs, limit=limit, p=path.keywords.get("p", 2))
        if path.op == "radius":
            return assert_rows(lf.NeighbourRows(*results), rows)
        return assert_lists(lf.Neighbours(*results), rows, path.keywords["k"])
    if path.op == "cdist":
        more = {"p": 2} | more
    wanted = RECORDS[path.op].expect(*inputs, **more | path.keywords)
    wanted = wanted if isinstance(wanted, list | tuple) else [wanted]
    for want, got in zip(filter(None, wanted), results, strict=True):
        want.check(got, f"{inputs[0].dtype} {more}")


def check_in_every_order(controls, path, inputs):
    first = None
    for controls.order, controls.most_blocks in SCHEDULES:
        results = run(path, inputs)
        if first is None:
            check(path, inputs, first := results)
        assert_same_outputs(results, first, f"{controls.order=} {controls.most_blocks=}")


@pytest.mark.parametrize("name", PATHS)
def test_layout_is_reached_and_right_in_any_order(rng, controls, name):
    path = PATHS[name]
    inputs = path.inputs(rng, np.float32)
    path.check_plan(inputs)
    check_in_every_order(controls, path, inputs)
    assert (controls.votes_carried > 0) == path.votes


@pytest.mark.parametrize("name", PATHS)
def test_layout_with_other_dtypes_and_norms(rng, name):
    path = PATHS[name]
    # The pairs of dtype and p differ from one layout to the next.
    shift = list(PATHS).index(name)
    for index, p in enumerate(KERNEL_PS if path.op.startswith(("cdist", "vector")) else [None] * 4):
        dtype = DTYPES[(index + shift) % 4]
        if not path.suits(dtype):
            continue
        inputs, more = path.inputs(rng, dtype), {} if p is None else {"p": p}
        check(path, inputs, run(path, inputs, **more), **more)


@pytest.mark.parametrize("units", [108, 132])
def test_the_sanitizer_reaches_each_layout_on_a_real_card(rng, controls, units):
    controls.multiprocessors = units
    for path in paths(units).values():
        path.check_plan(path.inputs(rng, np.float32))


@every_kernel
def test_distances_do_not_depend_on_the_device(rng, controls, p):
    _, x1, x2 = problem(rng, (64, 131), (61, 131))
    want = lf.cdist(x1, x2, p)
    for controls.multiprocessors in (4, 132):
        oracle.assert_same_bits(lf.cdist(x1, x2, p), want)


def test_blocks_share_out_the_trees(rng, controls):
    controls.shared_bytes_per_multiprocessor = 0
    _, x1, x2 = problem(rng, (3, 60, 131), (3, 60, 131))
    assert [(x.name, x.grid) for x in lf.explain(lf.cdist, x1, x2).launches] == [("tile", 1)]
    oracle.assert_distances_close(lf.cdist(x1, x2), x1, x2, 2)


def barriers_of(file):
    lines = (ROOT / file).read_text().splitlines()
    return [number for number, line in enumerate(lines, 1) if line.strip() == "barrier();"]


def skip_barrier(controls, file, line, threads=256):
    controls.skipped_file = file.rpartition("/")[2].encode()
    controls.skipped_line, controls.skipping_threads = line, threads


def failure_of(action, log):
    """Run it in a child, as a wild pointer ends the process. Return what it said if it failed."""

    def child():
        faulthandler.disable()
        os.dup2(os.open(log, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 2)
        try:
            action()
        except AssertionError:
            os.write(2, b"wrong result")
            os._exit(1)

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join()
    return log.read_text() if process.exitcode else None


TILE_KERNEL = "include/lanefold/detail/cuda/tile_kernel.h"
WITH_BARRIERS = {
    TILE_KERNEL: "tile 64",
    "include/lanefold/detail/cuda/gradient_kernel.h": "gradient",
    "include/lanefold/detail/cuda/reduce_kernel.h": "reduce in chunks",
}


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("file", WITH_BARRIERS)
def test_a_missing_barrier_shows(rng, controls, tmp_path, file):
    path = PATHS[WITH_BARRIERS[file]]
    inputs = path.inputs(rng, np.float32)

    def failure():
        return failure_of(lambda: check_in_every_order(controls, path, inputs), tmp_path / "log")

    assert barriers_of(file)
    assert failure() is None
    for line in barriers_of(file):
        skip_barrier(controls, file, line)
        said = failure() or ""
        assert "wrong result" in said or "Sanitizer" in said or "runtime error" in said, line


def test_a_barrier_that_some_threads_miss_is_reported(rng, controls):
    inputs = problem(rng, (61, 37), (63, 37))
    want = all_outputs(*inputs, 2)
    skip_barrier(controls, TILE_KERNEL, barriers_of(TILE_KERNEL)[-1], threads=1)
    with pytest.raises(RuntimeError, match=r"^cdist: tile: .*diverged at a barrier"):
        all_outputs(*inputs, 2)
    controls.skipping_threads = 0
    assert_same_outputs(all_outputs(*inputs, 2), want)


def negate(source, target, count=100):
    tensor = Tensor.contiguous((count,), "float32")
    operands = tensor.on_cuda(source), tensor.on_cuda(target)
    SCHEMAS["neg"].native.run(operands[:1], (), operands[1], None, 0)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_an_overrun_shows(tmp_path):
    whole, short = Memory(404), Memory(400)
    said = failure_of(lambda: negate(whole.address, short.address, 101), tmp_path / "log")
    assert "heap-buffer-overflow" in said


def test_bad_pointers_are_refused():
    host, first, second = np.ones(100, np.float32), Memory(404), Memory(400)
    with pytest.raises(ValueError, match=r"^neg: the data of x is not on cuda:0"):
        negate(host.ctypes.data, second.address)
    with pytest.raises(ValueError, match=r"^neg: on a CUDA device x must be aligned"):
        negate(first.address + 2, second.address)


def test_no_pointer_is_looked_up_during_capture(controls):
    controls.capturing = 1
    np.testing.assert_allclose(lf.cdist_backward([[1.0]], [[3.0, 4]], [[0.0, 0]])[0], [[0.6, 0.8]])


@pytest.mark.parametrize("dtype", ["int8", "float16", "float32", "float64", "complex128"])
def test_negative_strides_as_cupy_exports_them(dtype):
    x = np.arange(7).astype(dtype)
    source, target = Memory(x.nbytes, x.view(np.uint8)), Memory(x.nbytes)
    stride = -1 if x.itemsize == 1 else (2**64 - x.itemsize) // x.itemsize
    flipped, dense = Tensor(0, (7,), (stride,), dtype), Tensor.contiguous((7,), dtype)
    last = flipped.on_cuda(source.address + x.nbytes - x.itemsize)
    SCHEMAS["neg"].native.run((last,), (), dense.on_cuda(target.address), None, 0)
    assert np.array_equal(target.read().view(dtype), -x[::-1])


@pytest.mark.unmoved
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.slow
def test_the_smoke_step_names_every_failure(controls):
    assert smoke.failures(lambda: (Memory, 1)) == []
    skip_barrier(controls, TILE_KERNEL, barriers_of(TILE_KERNEL)[-1], threads=1)
    failed = smoke.failures(lambda: (Memory, 1))
    assert {name for name in PATHS if name.startswith("tile")} <= set(failed)
    assert "dense map" not in failed


@pytest.mark.parametrize(
    "tables",
    [
        {"lengths": ([5, 5], [7, 2**40])},
        {"lengths": ([-1, 5], None)},
        {"offsets": ([0, 2, 5], [0, -(2**40), 7])},
        {"offsets": ([0, 2, 2**40], [0, 3, 7])},
        {"offsets": ([1, 2, 5], [0, 3, 7])},
    ],
    ids=str,
)
def test_a_captured_graph_spoils_the_results_of_bad_tables(rng, controls, tables):
    x, y = rng.normal(size=(2, 5, 3)), rng.normal(size=(2, 7, 3))
    good = (
        {"lengths": ([5, 2], [7, 1])}
        if "lengths" in tables
        else {"offsets": ([0, 2, 5], [0, 3, 7])}
    )
    want = lf.knn(x, y, 2, **good)
    controls.capturing = 1
    assert_same_outputs(lf.knn(x, y, 2, **good), want)
    distances, indices = lf.knn(x, y, 2, **tables)
    assert np.isnan(distances).all() and (indices == -1).all()


@pytest.mark.parametrize("bad", [0, -1, np.inf])
def test_a_captured_graph_gives_nan_for_a_bad_lengthscale(controls, bad):
    controls.capturing = 1
    assert np.isnan(lf.kernel_matmul([[0, 0]], [[1, 1]], [1], lengthscale=[1.0, bad]))


def test_a_p_norm_s_gradient_over_slabs_is_summed_again(controls):
    controls.l2_bytes = 2**14
    g = np.repeat(np.float32([3e38, -3e38]), [301, 300])
    x1, x2 = np.ones((1, 8), np.float32), np.zeros((601, 8), np.int8)
    assert "slab_columns" in lf.explain(lf.cdist_backward, g[None], x1, x2, 1).tiles
    for metric in 1, lambda u, v: np.sum(abs(u - v)):
        np.testing.assert_allclose(lf.cdist_backward(g[None], x1, x2, metric)[0], 3e38, rtol=1e-3)
