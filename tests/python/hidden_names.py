"""Makes lanefold see a PyTorch that lacks some private names. PyTorch itself still needs them."""

import pkgutil
import re
from pathlib import Path

import lanefold

COMPAT = Path(lanefold.__file__).parent / "_core" / "torch_compat.py"


def private_names():
    """All that the compatibility module looks up. The dispatch keys count as one."""
    return [
        name.partition(".{")[0] for name in re.findall(r'"(torch[\w.]*:\S+)"', COMPAT.read_text())
    ]


def hide(*names):
    """Call it before lanefold.torch is imported."""
    resolve = pkgutil.resolve_name

    def resolve_the_others(path):
        if any(path == name or path.startswith(name + ".") for name in names):
            raise AttributeError(path)
        return resolve(path)

    pkgutil.resolve_name = resolve_the_others
