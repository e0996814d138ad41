"""Gathers what a machine with a card and no network needs into one folder, and proves it."""

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

from check_dist import extension_problems

PYTHON = (3, 12)
MOST_BYTES = 48 * 2**20
PROOF = """
import sys
sys.path[:0] = sys.argv[1:]
import lanefold as lf
assert lf.__file__.startswith(sys.argv[1]) and lf.info()["cuda"]["built"]
assert lf.cdist([[0, 0]], [[3, 4]]) == 5
"""


def package_folder(name: str) -> Path:
    spec = find_spec(name)
    assert spec is not None and spec.origin is not None
    return Path(spec.origin).parent


def header_folder(build: Path, library: str) -> Path:
    """Installed, or else downloaded by the build."""
    cache = (build / "CMakeCache.txt").read_text()
    [found] = re.findall(rf"^LANEFOLD_{library.upper()}_DIR:\w+=(.*)$", cache, re.MULTILINE)
    downloaded = build / "_deps" / f"{library}-src" / ("include" if library == "dlpack" else "")
    return downloaded if found.endswith("NOTFOUND") else Path(found)


def gather(build: Path, bundle: Path) -> None:
    shutil.rmtree(bundle, ignore_errors=True)
    for source, target in [
        (build / "python" / "lanefold", "python/lanefold"),
        (header_folder(build, "highway") / "hwy", "include/hwy"),
        (header_folder(build, "dlpack") / "dlpack", "include/dlpack"),
        (header_folder(build, "xbyak") / "xbyak", "include/xbyak"),
        (package_folder("nanobind"), "tools/nanobind"),
    ]:
        shutil.copytree(source, bundle / target, ignore=shutil.ignore_patterns("__pycache__"))


def import_alone(bundle: Path) -> None:
    """With no environment variable, and no package but NumPy."""
    with tempfile.TemporaryDirectory() as folder:
        numpy = package_folder("numpy")
        for part in numpy.parent.glob("numpy*"):
            (Path(folder) / part.name).symlink_to(part)
        paths = [str((bundle / "python").resolve()), folder]
        command = [sys.executable, "-I", "-S", "-B", "-c", PROOF, *paths]
        subprocess.run(command, env={}, check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a build folder with the CUDA module")
    parser.add_argument("bundle", type=Path)
    arguments = parser.parse_args()
    if sys.version_info[:2] != PYTHON:
        sys.exit(f"gpu-bundle: the bundle is for Python 3.12, and this is {sys.version.split()[0]}")
    gather(arguments.build, arguments.bundle)
    [module] = arguments.bundle.glob("python/lanefold/_native*.so")
    size = sum(path.stat().st_size for path in arguments.bundle.rglob("*"))
    problems = list(extension_problems(module.resolve()))
    if size >= MOST_BYTES:
        problems.append(f"the bundle takes {size} bytes, and must stay below {MOST_BYTES}")
    if problems:
        sys.exit("\n".join(problems))
    import_alone(arguments.bundle)
    print(f"{arguments.bundle} takes {size / 2**20:.1f} MiB, and its module imports on its own.")


if __name__ == "__main__":
    main()
