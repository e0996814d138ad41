"""Chooses one compile command for each of the project's C++ files, for clang-tidy.

tidy_sources.py BUILD_FOLDER NEW_FOLDER writes them as a database, and prints the files separated by
NUL. Device code is seen through the emulator's commands, since clang-tidy cannot read nvcc's.
"""

import json
import sys
from pathlib import Path


def main() -> None:
    build, target = map(Path, sys.argv[1:])
    root = Path.cwd().resolve()
    chosen = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        path = Path(entry["directory"], entry["file"]).resolve()
        is_own = path.suffix == ".cc" and path.is_relative_to(root)
        is_own = is_own and path.relative_to(root).parts[0] not in ("build", ".env")
        # CMake writes a file that includes each group of sources which are compiled as one.
        if not is_own and path.parent.name != "Unity":
            continue
        # Only the formulas bring the map and reduce kernels to life. The CPU's are seen elsewhere.
        if path not in chosen or "LANEFOLD_DEVICE_PASS" in entry["command"]:
            chosen[path] = entry
    # The examples are a project of their own. This file uses the library as they do.
    model = chosen[root / "bench/fused_expression.cc"]
    for path in root.glob("examples/cpp/*.cc"):
        command = model["command"].replace(model["file"], str(path))
        chosen[path] = model | {"file": str(path), "command": command}
    target.mkdir(exist_ok=True)
    (target / "compile_commands.json").write_text(json.dumps(list(chosen.values())))
    print(*sorted(chosen), sep="\0", end="\0")


if __name__ == "__main__":
    main()
