"""The steps, logs and limits of ./dev gpu-check, in a copy whose card and Python are stand-ins."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

pytestmark = pytest.mark.cpu_only

ROOT = Path(__file__).parents[2]
TOOLS = {
    "nvidia-smi": "echo GPU 0",
    "compute-sanitizer": '[[ $2 != "$SLOW" ]] || sleep 600; [[ $2 != "$FAULTY" ]]',
    "python": """
        [[ $1 != -c ]] || exit 0
        echo "ran $* on $PYTHONPATH"
        [[ -z $SLOW || $* != *$SLOW* ]] || sleep 600
        [[ -z $FAULTY || $* != *$FAULTY* ]]
    """,
}


@pytest.fixture
def check(tmp_path):
    copy, tools = tmp_path / "copy", tmp_path / "tools"
    shutil.copytree(ROOT / "scripts", copy / "scripts")
    shutil.copy(ROOT / "dev", copy)
    (package := copy / "build/gpu-bundle/python/lanefold").mkdir(parents=True)
    (package / "_native.so").touch()
    tools.mkdir()
    for name, body in TOOLS.items():
        (tools / name).write_text(f"#!/usr/bin/env bash\n{body}\n")
        (tools / name).chmod(0o755)

    def run(*arguments, **variables):
        done = subprocess.run(
            [copy / "dev", "gpu-check", "--logs", "logs", *arguments],
            cwd=tmp_path,
            env=os.environ | {"PATH": f"{tools}:{os.environ['PATH']}"} | variables,
            capture_output=True,
            text=True,
            timeout=60,
            check=False,
        )
        logs = {path.stem: path.read_text() for path in (tmp_path / "logs").glob("*.log")}
        return done.returncode, done.stderr.splitlines()[-1], logs

    return run


def test_all_steps_run_from_the_bundle(check):
    status, last, logs = check("all")
    assert status == 0 and "passed (smoke cuda rest sanitize bench)" in last
    assert set(logs) == {"smoke", "cuda", "rest", "sanitize", "bench"}
    assert logs["smoke"].rstrip().endswith("gpu-bundle/python")
    assert "pytest tests/python/test_cuda.py" in logs["cuda"]


def test_the_default_steps_end_within_ten_minutes(check):
    status, _, logs = check()
    usage = subprocess.check_output([ROOT / "dev", "gpu-check", "--help"], text=True)
    limits = dict(re.findall(r"^  (\w+) +(\d+) ", usage, re.MULTILINE))
    assert status == 0 and "smoke" in logs
    assert sum(int(limits[step]) + 10 for step in logs) < 600


@pytest.mark.parametrize(("faulty", "step"), [("smoke.py", "smoke"), ("racecheck", "sanitize")])
def test_a_failure_stops_no_later_step(check, faulty, step):
    status, last, logs = check("all", FAULTY=faulty)
    assert (status, last) == (1, f"dev: failed: {step}")
    assert "ran -m bench gpu" in logs["bench"]


@pytest.mark.parametrize(("slow", "step"), [("smoke.py", "smoke"), ("racecheck", "sanitize")])
def test_a_step_ends_at_its_limit(check, slow, step):
    status, last, logs = check("--limit", "1", step, SLOW=slow)
    assert (status, last, list(logs)) == (1, f"dev: failed: {step}", [step])
    assert "Stopped at the limit of 1 s" in logs[step]
