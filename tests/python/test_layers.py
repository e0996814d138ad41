"""Includes point down the layers, never up."""

import pathlib
import re

ROOT = pathlib.Path(__file__).parents[2]
INCLUDED_LAYER = re.compile(r'#include "(?:lanefold/)?(?!lanefold)(\w+)/')
LEVELS = {"core": 0, "expr": 1, "cpu": 2, "cuda": 2, "plan": 3, "schedule": 4, "backend": 4}
LEVELS |= {"operator": 4, "metrics": 4, "ops": 4, "c": 5}


def includes():
    for top in (ROOT / "include" / "lanefold", ROOT / "src"):
        for path in top.glob("*/**/*.*"):
            layer = path.relative_to(top).parts[0]
            for used in INCLUDED_LAYER.findall(path.read_text()):
                yield path.relative_to(ROOT), layer, used


def test_includes_point_down():
    found = list(includes())
    assert {layer for _, layer, _ in found} == set(LEVELS)
    wrong = [(str(p), used) for p, own, used in found if own != used and LEVELS[used] > LEVELS[own]]
    assert wrong == [("src/core/memory/allocate.cc", "backend")]
