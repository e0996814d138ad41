import os
import subprocess
import sys
from pathlib import Path

from support import run_python

HERE = Path(__file__).parent


def test_a_result_has_the_kind_of_array_that_came_in(tmp_path):
    checked = subprocess.run(
        [
            sys.executable,
            "-m",
            "mypy",
            "--strict",
            "--config-file=",
            f"--cache-dir={tmp_path}",
            "--follow-imports=silent",
            HERE / "typed_script.py",
        ],
        env=os.environ | {"MYPYPATH": str(HERE.parents[1] / "python")},
        cwd=HERE.parents[1],
        capture_output=True,
        text=True,
        check=False,
    )
    assert checked.returncode == 0, checked.stdout + checked.stderr


def test_importing_lanefold_imports_no_other_library():
    code = """
        import sys, lanefold
        print(sorted(sys.modules.keys() & {"dask", "jax", "scipy", "sklearn", "torch"}))
    """
    assert run_python(code) == "[]"
