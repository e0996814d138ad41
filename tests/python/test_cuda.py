"""What only a card can show. `--backend cuda` runs the other tests there."""

import numpy as np
import oracle
import pytest
from records import RECORDS
from support import DTYPES, all_outputs, problem, run_python

import lanefold as lf
from lanefold import _native
from lanefold._core.schema import SCHEMAS

CUDA = lf.info()["cuda"]
pytestmark = [
    pytest.mark.needs_card,
    pytest.mark.unmoved,
    pytest.mark.skipif(not CUDA["devices"], reason=f"needs a GPU: {CUDA['problem']}"),
]

every_operator = pytest.mark.parametrize("name", RECORDS)


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy")


def listed(results):
    return [r for r in (results if isinstance(results, tuple) else [results]) if r is not None]


def calls(rng, name, cases):
    """Yield a function of the inputs, and NumPy inputs for it."""
    names = [x.name for x in SCHEMAS[name].inputs]
    for case in cases:
        shapes = zip(names, case.shapes, strict=False)
        inputs = {key: np.asarray(rng.standard_normal(s), np.float32) for key, s in shapes}
        inputs |= RECORDS[name].fit_inputs(**inputs, **case.keywords)
        yield lambda given, c=case: listed(getattr(lf, name)(**given, **c.keywords)), inputs


def moved(inputs, move):
    return {key: move(x) for key, x in inputs.items()}


def on_card(torch, inputs):
    return moved(inputs, lambda x: torch.tensor(x, device="cuda"))


def assert_equal_tensors(got, want):
    for a, b in zip(got, want, strict=True):
        oracle.assert_same_bits(a.cpu().numpy(), b.cpu().numpy())


@every_operator
def test_tensors_give_tensors(rng, torch, name):
    for call, inputs in calls(rng, name, RECORDS[name].cases + RECORDS[name].empty):
        for got, want in zip(call(on_card(torch, inputs)), call(inputs), strict=True):
            assert (got.device, got.dtype) == (
                torch.device("cuda", 0),
                getattr(torch, want.dtype.name),
            )
            np.testing.assert_allclose(got.cpu().numpy(), want, 1e-4, 1e-4, strict=True)


@every_operator
def test_cupy_arrays_give_cupy_arrays(rng, cupy, name):
    for call, inputs in calls(rng, name, RECORDS[name].cases + RECORDS[name].empty):
        for got, want in zip(call(moved(inputs, cupy.asarray)), call(inputs), strict=True):
            assert isinstance(got, cupy.ndarray)
            assert got.device.id == 0
            np.testing.assert_allclose(got.get(), want, 1e-4, 1e-4, strict=True)


def test_tensor_as_out(torch):
    x, out = torch.randn(70, 9, device="cuda"), torch.empty(70, 70, device="cuda").T
    assert lf.cdist(x, x, out=out) is out
    assert torch.equal(out, lf.cdist(x, x))


def test_reversed_cupy_views(cupy):
    x, out = cupy.arange(300.0), cupy.empty(300)
    view = out[::-1]
    assert lf.neg(x[::-1], out=view) is view
    assert (out == -x).all()


def test_numbers_and_lists_follow_the_arrays(torch, cupy):
    for three in (torch.tensor([3.0], device="cuda"), cupy.asarray([3.0])):
        assert lf.hypot(three, 4).tolist() == lf.hypot([4.0], three).tolist() == [5]


@every_operator
def test_work_is_queued_on_the_current_stream(rng, torch, name):
    for call, inputs in calls(rng, name, RECORDS[name].parallel):
        ready = on_card(torch, inputs)
        want, late = call(ready), moved(ready, torch.zeros_like)
        side = torch.cuda.Stream()
        torch.cuda.synchronize()
        with torch.cuda.stream(side):
            call(late)  # Fills the stream's memory pool, as allocating may synchronise.
            torch.cuda._sleep(10**9)
            for key, x in late.items():
                x.copy_(ready[key])
            got = call(late)
            assert not side.query(), "the call waited for the stream"
        side.synchronize()
        assert_equal_tensors(got, want)


def test_work_is_queued_on_the_current_cupy_stream(torch, cupy):
    x, ready = cupy.zeros(1000), cupy.ones(1000)
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True) as side:
        lf.neg(x)
        with torch.cuda.stream(torch.cuda.ExternalStream(side.ptr)):
            torch.cuda._sleep(10**9)
        x[...] = ready
        got = lf.neg(x)
        side.synchronize()
    assert (got.get() == -1).all()


@every_operator
def test_graph_capture_and_replay(rng, torch, name):
    for call, inputs in calls(rng, name, RECORDS[name].cases + RECORDS[name].parallel):
        fresh = on_card(torch, inputs)
        want, static = call(fresh), moved(fresh, torch.zeros_like)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            got = call(static)
        for key, x in static.items():
            x.copy_(fresh[key])
        for _ in range(2):
            for result in got:
                result.fill_(np.nan if result.is_floating_point() else -1)
            graph.replay()
            assert_equal_tensors(got, want)


def test_the_first_call_may_be_captured(torch):
    code = """
        import torch, lanefold.torch as lt

        x, graph = torch.zeros(2, 2, device="cuda"), torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            dist = lt.cdist(x, x)
        x[1] = torch.tensor([3.0, 4.0])
        graph.replay()
        print(dist[0, 1].item())
    """
    assert run_python(code) == "5.0"


def test_mixed_devices_are_refused(torch):
    here, there = torch.ones(4, 3), torch.ones(4, 3, device="cuda")
    for x1, x2, out in [(here, there, None), (there, here, None), (there, there, here)]:
        with pytest.raises(TypeError, match=r"^hypot: (?=.*cpu)(?=.*cuda:0)"):
            lf.hypot(x1, x2, out=out)


@pytest.mark.skipif(CUDA["devices"] < 2, reason="needs two GPUs")
def test_a_second_card(torch):
    first, second = (torch.ones(4, device=f"cuda:{index}") for index in (0, 1))
    assert lf.neg(second).tolist() == [-1] * 4
    assert (lf.neg(second).device, torch.cuda.current_device()) == (second.device, 0)
    with pytest.raises(TypeError, match=r"^hypot: (?=.*cuda:0)(?=.*cuda:1)"):
        lf.hypot(first, second)


def test_host_arrays_are_not_moved_unasked(torch, cupy):
    for there in (torch.ones(4, 3, device="cuda"), cupy.ones((4, 3))):
        with pytest.raises(TypeError, match=r"^cdist: x2 .*cuda:0.*numpy"):
            lf.cdist(there, np.ones((4, 3)))
        with pytest.raises(TypeError, match=r"^neg: out "):
            lf.neg(there, out=np.ones((4, 3)))


def test_explain_shows_the_launches(torch):
    x = torch.empty(4096, 64, device="cuda")
    plan = lf.explain(lf.cdist, x, x)
    [launch] = plan.launches
    assert plan.kernel == "cdist/l2/float32/cuda"
    assert launch.grid == (4096 // plan.tiles["x1_rows"]) * (4096 // plan.tiles["x2_rows"])
    assert launch.block % 32 == 0
    assert 0 < launch.shared_bytes <= 48 * 1024
    assert f"grid={launch.grid}, block={launch.block}, shared={launch.shared_bytes}" in str(plan)


@every_operator
def test_same_bits_on_every_run(rng, torch, name):
    for call, inputs in calls(rng, name, RECORDS[name].parallel):
        given = on_card(torch, inputs)
        want = call(given)
        for _ in range(10):
            assert_equal_tensors(call(given), want)


@pytest.mark.skipif("avx2" not in lf.info()["cpu_targets"], reason="needs a CPU with FMA")
@pytest.mark.parametrize("p", [0, 1, 2, np.inf, 0.5, 1.5, 2.5, 3, 6])
@pytest.mark.parametrize("dtype", [DTYPES[0], *DTYPES[2:]], ids=str)
def test_distances_have_the_bits_of_the_cpu(rng, torch, p, dtype):
    _native.set_cpu_target("avx2")
    for rows1, rows2, m in [(301, 203, 3), (700, 600, 37), (1400, 1530, 300), (2, 3, 300001)]:
        _, x1, x2 = problem(rng, (rows1, m), (rows2, m), dtype)
        got = lf.cdist(*(torch.from_numpy(x).cuda() for x in (x1, x2)), p)
        oracle.assert_same_bits(got.cpu().numpy(), lf.cdist(x1, x2, p), f"{m} features")


@pytest.mark.parametrize(
    "shapes",
    [((100, 8), (10**6, 8)), ((70000, 3, 4), (70000, 2, 4)), ((70000, 33, 20), (70000, 33, 20))],
    ids=str,
)
def test_beyond_the_grid_limit(rng, torch, shapes):
    inputs = problem(rng, *shapes)
    got = all_outputs(*(torch.from_numpy(x).cuda() for x in inputs), 2)
    for a, b in zip(got, all_outputs(*inputs, 2), strict=True):
        assert np.abs(a.cpu().numpy() - b).max() <= 1e-4 * np.abs(b).max()


@pytest.mark.parametrize("m", [2, 20])
def test_more_than_two_to_the_31_results(rng, torch, m):
    rows, period = 46400, 100
    if torch.cuda.mem_get_info()[0] < 6 * 2**30:
        pytest.skip("needs 6 GiB on the card")
    _, few, x2 = problem(rng, (period, m), (rows, m), np.float16)
    want = lf.cdist(torch.from_numpy(few).cuda(), torch.from_numpy(x2).cuda())
    oracle.assert_distances_close(want[:, -500:].cpu().numpy(), few, x2[-500:], 2)
    out = torch.full((rows, rows), np.nan, dtype=torch.float16, device="cuda")
    assert out.numel() > 2**31
    x1 = torch.from_numpy(few).cuda().repeat(rows // period, 1)
    lf.cdist(x1, torch.from_numpy(x2).cuda(), out=out)
    assert all((part == want).all() for part in out.view(16, -1, period, rows))
    lf.neg(out, out=out)
    assert all((part == -want).all() for part in out.view(16, -1, period, rows))
    assert lf.vector_norm(out, np.inf) == want.max()
    del out
    torch.cuda.empty_cache()
