"""Parameter grids, inputs and drivers shared by the tests."""

import os
import subprocess
import sys
import textwrap

import ml_dtypes
import numpy as np
import oracle
import pytest

import lanefold as lf
from lanefold import _native

backend = "cpu"  # Set from the option --backend.

DTYPES = [np.dtype(t) for t in (np.float16, ml_dtypes.bfloat16, np.float32, np.float64)]
KERNEL_PS = [0, 1, 2, np.inf, 0.5, 1.5, 6.5, 3]
ALL_PS = [*KERNEL_PS, 4, 5, 6, 7, 2.5, 5.9, 0.001, 0.1, 50, 1000]

every_dtype = pytest.mark.parametrize("dtype", DTYPES, ids=str)
compute_dtypes = pytest.mark.parametrize("dtype", DTYPES[2:], ids=str)
every_p = pytest.mark.parametrize("p", ALL_PS)
every_kernel = pytest.mark.parametrize("p", KERNEL_PS)
both_roots = pytest.mark.parametrize("root", [True, False], ids=["root", "noroot"])


def problem(rng, shape1, shape2, dtype=np.float32):
    """Return g, x1 and x2, drawn from the normal distribution."""
    shapes = result_shape(shape1, shape2), shape1, shape2
    return tuple(rng.standard_normal(shape).astype(dtype) for shape in shapes)


def result_shape(shape1, shape2):
    return (*np.broadcast_shapes(shape1[:-2], shape2[:-2]), shape1[-2], shape2[-2])


def phantom(shape, dtype=np.float32):
    """Return an array of any size that takes no memory."""
    return np.broadcast_to(np.ones((), dtype), shape)


def targets():
    return lf.info()["cpu_targets"] if backend == "cpu" else ["cuda"]


def use_target(name):
    if name != "cuda":
        _native.set_cpu_target(name)


def each_target():
    """Switch through the targets inside one test, so that they share one oracle result."""
    for name in targets():
        use_target(name)
        yield name


def all_outputs(g, x1, x2, p, root=True):
    return lf.cdist(x1, x2, p, root=root), *lf.cdist_backward(g, x1, x2, p, root=root)


def assert_same_outputs(got, want, label=""):
    for index, (a, b) in enumerate(zip(got, want, strict=True)):
        oracle.assert_same_bits(a, b, f"{label} output {index}")


def check_against_oracle(g, x1, x2, p, root=True, note=""):
    """Check the distances and both gradients, with and without dist=, on every target."""
    want = oracle.expected_distances(x1, x2, p, root)
    want1, want2 = oracle.expected_gradients(g, x1, x2, p, root)
    for name in each_target():
        label = f"{name} {x1.dtype} {x1.shape} {x2.shape} p={p} root={root} {note}"
        dist, grad1, grad2 = all_outputs(g, x1, x2, p, root)
        want.check(dist, f"distances {label}")
        want1.check(grad1, f"grad_x1 {label}")
        want2.check(grad2, f"grad_x2 {label}")
        reused = lf.cdist_backward(g, x1, x2, p, dist=dist, root=root)
        assert_same_outputs(reused, (grad1, grad2), f"with dist= {label}")


def run_python(code, **variables):
    """Run code in a fresh interpreter with only the given lanefold variables; return its output."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("LANEFOLD_")}
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code)],
        env=env | variables,
        capture_output=True,
        text=True,
        timeout=120,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()
