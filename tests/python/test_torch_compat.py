"""PyTorch's private names: one module holds them, and none of them is needed."""

import re
from pathlib import Path

import hidden_names
import pytest
from support import run_python
from torch_support import marks

from lanefold._core import torch_compat

pytestmark = marks


def test_private_names_stay_in_one_module():
    private = re.compile(
        r"\b(torch|forward_ad|DTensor)(\.\w+)*\._(?!_)|^from torch\S* import .*\b_"
    )
    package = hidden_names.COMPAT.resolve().parents[1]
    found = [
        f"{path.name}: {line}"
        for path in package.rglob("*.py")
        if path.name != hidden_names.COMPAT.name
        for line in path.read_text().splitlines()
        if private.search(line.replace("lanefold.torch", ""))
    ]
    assert found == []


def test_this_release_has_the_fast_path(request):
    assert torch_compat.is_plain([]) is not request.config.getoption("public_torch")


@pytest.mark.slow
def test_any_one_name_may_be_missing():
    output = run_python(
        f"""
        import os, sys, traceback
        os.environ["CUDA_VISIBLE_DEVICES"] = ""  # Autograd's threads for a card forbid a fork.
        sys.path.insert(0, {str(Path(__file__).parent)!r})
        import hidden_names, torch, torch._dynamo

        def check(name):
            hidden_names.hide(name)
            from torch_support import close, lt, normal, plain_cdist, with_gradients

            x1, x2 = normal((2, 3), (2, 3))
            close(with_gradients(lt.cdist, (x1, x2)), with_gradients(plain_cdist, (x1, x2)))
            totals = [lambda x, f=f: f(x, x2.float(), 3).sum() for f in (lt.cdist, plain_cdist)]
            close(*(torch.func.hessian(total)(x1) for total in totals))
            close(*(torch.autograd.functional.hvp(total, x1, x2) for total in totals))
            assert lt.cdist(x1.to("meta"), x2.to("meta")).shape == (2, 2)

        torch.set_num_threads(1)
        torch.func.hessian(torch.sum)(torch.ones(1))  # Loads what the children would each load.
        for name in hidden_names.private_names():
            if os.fork() == 0:
                try:
                    check(name)
                    print(name, flush=True)
                except Exception:
                    traceback.print_exc(file=sys.stdout)
                    sys.stdout.flush()
                os._exit(0)
            os.wait()
        """
    )
    assert output.splitlines() == hidden_names.private_names() != []
