"""Imports, threads, forked workers, sharding over two processes, and the examples."""

import os
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from support import run_python
from torch_support import marks, torch

pytestmark = marks
HERE = Path(__file__).parent


def test_pytorch_stays_optional():
    code = "import sys, lanefold as lf; lf.cdist([[1]], [[2]]); print('torch' in sys.modules)"
    assert run_python(code) == "False"


@pytest.mark.parametrize("imports", ["torch, lanefold.torch", "lanefold, torch"])
def test_threads_and_forked_workers(imports):
    run_python(
        f"""
        import os
        import {imports}

        def threads():
            return len(os.listdir("/proc/self/task"))

        torch.set_num_threads(2)
        x = torch.randn(700, 64, requires_grad=True)
        x.detach().repeat(20, 1).sin()  # Starts PyTorch's workers.
        before = threads()
        want = lanefold.cdist(x, x, 1).detach()
        assert threads() == before, "lanefold started a pool of its own"

        class Distances(torch.utils.data.Dataset):
            def __len__(self):
                return 2

            def __getitem__(self, index):
                torch.set_num_threads(1 + index)
                dist = lanefold.cdist(x.detach(), x.detach(), 1)
                torch.set_num_threads(1)  # PyTorch's own pool does not survive a fork.
                return dist

        loader = torch.utils.data.DataLoader(
            Distances(), None, num_workers=2, multiprocessing_context="fork", timeout=60
        )
        assert [torch.equal(got, want) for got in loader] == [True, True]
        """,
        LANEFOLD_NUM_THREADS="4",
    )


@pytest.mark.slow
def test_a_compiled_call_may_be_the_first():
    run_python(
        """
        import torch, lanefold as lf

        cdist = torch.compile(lambda x: lf.cdist(x, x), fullgraph=True, backend="eager")
        assert cdist(torch.tensor([[0.0, 0], [3, 4]])).tolist() == [[0, 5], [5, 0]]
        """
    )


@pytest.mark.sampled
@pytest.mark.skipif(not torch.distributed.is_available(), reason="needs torch.distributed")
@pytest.mark.parametrize("hidden", [[], ["torch.distributed.tensor._op_schema:RuntimeSchemaInfo"]])
@pytest.mark.slow
def test_sharding_over_two_processes(hidden, tmp_path):
    ranks = [
        subprocess.Popen(
            [sys.executable, HERE / "torch_ranks.py", str(rank), tmp_path / "store", *hidden],
            env=os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"},
            stderr=subprocess.PIPE,
            text=True,
        )
        for rank in range(2)
    ]
    try:
        errors = [rank.communicate(timeout=120)[1] for rank in ranks]
    finally:
        for rank in ranks:
            rank.kill()
    assert [rank.returncode for rank in ranks] == [0, 0], "\n".join(errors)


def example(name):
    return runpy.run_path(str(HERE.parents[1] / "examples" / f"{name}.py"))["main"]


def test_triplet_example(capsys):
    pytest.importorskip("sklearn")
    accuracies = example("triplet_digits")(steps=30)
    assert min(accuracies.values()) > 0.9
    assert abs(accuracies["lanefold"] - accuracies["PyTorch"]) < 0.03
    assert "ms a step" in capsys.readouterr().out


def test_chamfer_example():
    first, last = example("chamfer")(points=500)
    assert last < first / 20


def test_sinkhorn_example():
    shift, marginal_error = example("sinkhorn")(points=200)
    assert shift == pytest.approx([1, -2], abs=0.02)
    assert marginal_error < 0.01


def test_n_body_example():
    assert example("n_body")(count=500) < 0.01
