"""`python -m lanefold` prints what a bug report needs."""

import importlib.metadata
import os
import platform

import lanefold as lf


def _installed(*names: str) -> str:
    found = []
    for name in names:
        try:
            found.append(f"{name} {importlib.metadata.version(name)}")
        except importlib.metadata.PackageNotFoundError:
            continue
    return ", ".join(found) or "none"


def main() -> None:
    info = lf.info()
    cuda = info["cuda"]
    settings = [f"{k}={v}" for k, v in sorted(os.environ.items()) if k.startswith("LANEFOLD_")]
    rows = {
        "lanefold": info["version"],
        "python": f"{platform.python_implementation()} {platform.python_version()}",
        "system": platform.platform(),
        "cpu target": f"{info['cpu_target']} of {', '.join(info['cpu_targets'])}",
        "threads": info["threads"],
        "cuda": cuda["problem"] or f"{cuda['devices']} device(s)",
        "packages": _installed("numpy", "ml_dtypes", "torch", "cupy-cuda12x", "cupy-cuda13x"),
        "settings": ", ".join(settings) or "none",
    }
    for label, value in rows.items():
        print(f"{label:<11} {value}")


if __name__ == "__main__":
    main()
