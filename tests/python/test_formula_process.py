"""What is made at run time, in a process: its cache, threads, forks and executable memory."""

import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import run_python

import lanefold as lf
from lanefold import _native

pytestmark = pytest.mark.cpu_only

FORMULA = """
    import numpy as np, lanefold as lf
    op, x = lf.elementwise(lambda x: np.exp(x) / 3), np.linspace(-1, 1, 99)
    print(lf.explain(op, x).evaluator, op(x).tobytes().hex())
    print(lf.pdist(x.reshape(9, 11), "cosine").sum())
"""


def distinct(number):
    """A formula whose shape spells the number, and its value at 1."""

    def formula(x):
        for digit in f"{number:b}":
            x = x + x + int(digit)
            x = abs(x) if digit == "1" else x
        return x

    return lf.elementwise(formula), formula(1.0)


def test_the_cache_is_bounded_and_plans_outlive_it():
    first, want = distinct(1)
    assert first(np.float64(1)) == want
    before = _native.cache_counts()[1]
    for number in range(2, 1200):
        op, value = distinct(number)
        assert op(np.float64(1)) == value == op(np.float64(1))
        assert first(np.float64(1)) == want
    held, made = _native.cache_counts()
    assert held <= 1024 < made - before


def test_threads_that_make_the_same_formulas():
    def work(number):
        op, value = distinct(5000 + number // 4)
        return (op(np.ones(20_000)) == value).all() and lf.cdist(
            [[1]], [[1]], lambda u, v: op(u @ v)
        ) == value

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(200)))


def test_a_forked_child_runs_old_formulas_and_makes_new_ones():
    code = """
        import os, numpy as np, lanefold as lf
        x = np.ones(10**6)
        old = lf.reduction(lambda x: x + 1)
        old(x)
        if os.fork() == 0:
            os._exit(int(old(x) != 2e6 or lf.reduction(lambda x: x * 3)(x) != 3e6))
        print(os.wait()[1])
    """
    assert run_python(code) == "0"


def test_the_interpreter_can_be_forced_and_no_compiler_is_needed():
    evaluator, *results = run_python(FORMULA, PATH="").split()
    assert evaluator == (
        "interpreter" if lf.info()["cpu_targets"][-1] == "baseline" else "generated"
    )
    assert run_python(FORMULA, LANEFOLD_JIT="0").split() == ["interpreter", *results]
    with pytest.raises(AssertionError, match="LANEFOLD_JIT: expected 0 or 1, got 'no'"):
        run_python(FORMULA, LANEFOLD_JIT="no")


def test_a_system_that_forbids_executable_memory_gives_the_same_results(tmp_path):
    source, library = tmp_path / "refuse.c", tmp_path / "refuse.so"
    source.write_text(
        "int mprotect(void* at, unsigned long bytes, int mode) { return -(mode >> 2); }"
    )
    if shutil.which("cc") is None:
        pytest.skip("it needs a C compiler")
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", library], check=True)
    refused = run_python(FORMULA, LD_PRELOAD=str(library)).split()
    assert refused == ["interpreter", *run_python(FORMULA).split()[1:]]


def test_no_page_is_both_writable_and_executable():
    code = (
        FORMULA + "    print([line.split()[1] for line in open('/proc/self/maps')].count('rwxp'))"
    )
    assert run_python(code).split()[-1] == "0"


def test_damaged_text_is_refused_or_harmless(rng):
    whole = "1 2 0 1 x 0 x 1 number 0 * 0 2 < 0 1 where 4 3 1 exp 5 = 2 6 3 push 1 pull 1 3 keep 2"
    words = [
        *set(whole.split()),
        "-1",
        "99999999999999999999",
        "u",
        "sum",
        "at",
        "ties",
        "",
        "#include",
    ]
    outcomes = set()
    for _ in range(3000):
        damaged = whole.split()
        damaged[rng.integers(len(damaged))] = rng.choice(sorted(words))
        try:
            op = _native.formula_operator("elementwise", " ".join(damaged), "")
        except ValueError:
            outcomes.add("refused")
        else:
            outcomes.add(op.run_plain((np.ones(3),) * len(op.schema()[1]), (), None)[0].shape)
    assert outcomes == {"refused", (3,)}
