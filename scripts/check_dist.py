"""Fails unless an sdist and a wheel hold what they should, and the wheel needs only the system."""

import argparse
import re
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).parents[1]
# Older releases of glibc keep threads, dlopen and clocks in libraries of their own.
SYSTEM_LIBRARY = re.compile(r"(lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+)|ld-linux[\w-]*)\.so\.\d+")
EXTENSION = re.compile(r"lanefold/_native\.[\w-]+\.so")
METADATA = re.compile(r"lanefold-[^/]+\.dist-info/(METADATA|RECORD|WHEEL)")
# Where pip puts NVRTC, beside the package.
NVRTC_FOLDERS = "$ORIGIN/../nvidia/"
TYPING = {"lanefold/py.typed", "lanefold/_native.pyi"}


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True).stdout


def differences(archive: str, found: set[str], wanted: set[str]) -> Iterator[str]:
    yield from (f"the {archive} lacks {name}" for name in sorted(wanted - found))
    yield from (f"the {archive} should not hold {name}" for name in sorted(found - wanted))


def sdist_problems(sdist: Path, tracked: set[str]) -> Iterator[str]:
    with tarfile.open(sdist) as archive:
        found = {member.name.partition("/")[2] for member in archive if not member.isdir()}
    wanted = {name for name in tracked if not name.startswith(".ci/")}
    yield from differences("sdist", found, wanted | {"PKG-INFO"})


def extension_problems(extension: Path) -> Iterator[str]:
    dynamic = output_of("readelf", "--dynamic", extension)
    needed = re.findall(r"\(NEEDED\).*\[(.*)\]", dynamic)
    if not needed:
        yield "readelf shows no library that the extension needs, not even libc"
    for library in needed:
        if not SYSTEM_LIBRARY.fullmatch(library):
            yield f"the extension needs {library}"
    for path in re.findall(r"\((?:RPATH|RUNPATH)\).*\[(.*)\]", dynamic):
        if not all(folder.startswith(NVRTC_FOLDERS) for folder in path.split(":")):
            yield f"the extension searches {path}"
    symbols = output_of("nm", "--dynamic", "--defined-only", extension)
    exported = {line.split()[-1] for line in symbols.splitlines()}
    yield from differences("extension's symbol table", exported, {"PyInit__native"})


def wheel_problems(wheel: Path, tracked: set[str]) -> Iterator[str]:
    with zipfile.ZipFile(wheel) as archive, tempfile.TemporaryDirectory() as folder:
        names = {entry.filename for entry in archive.infolist() if not entry.is_dir()}
        extensions = {name for name in names if EXTENSION.fullmatch(name)}
        if len(extensions) != 1:
            yield f"the wheel holds {len(extensions)} extensions"
        for extension in extensions:
            yield from extension_problems(Path(archive.extract(extension, folder)))
    modules = {
        name.removeprefix("python/")
        for name in tracked
        if name.startswith("python/lanefold/") and name.endswith(".py")
    }
    found = {name for name in names - extensions if not METADATA.fullmatch(name)}
    yield from differences("wheel", found, modules | TYPING)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sdist", type=Path)
    parser.add_argument("wheel", type=Path)
    arguments = parser.parse_args()
    tracked = set(output_of("git", "ls-files", "-z").split("\0")[:-1])
    problems = [
        *sdist_problems(arguments.sdist, tracked),
        *wheel_problems(arguments.wheel, tracked),
    ]
    if problems:
        sys.exit("\n".join(problems))
    print("The sdist and the wheel hold what they should, and the wheel needs only the system.")


if __name__ == "__main__":
    main()
