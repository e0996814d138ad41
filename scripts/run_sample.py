"""Runs the samples of one section of docs/front-ends.md, as in `run_sample.py jax`."""

import re
import sys
from pathlib import Path

HEADINGS = {"scipy": "SciPy", "sklearn": "scikit-learn", "jax": "JAX", "dask": "Dask"}

if __name__ == "__main__":
    page = (Path(__file__).parents[1] / "docs" / "front-ends.md").read_text(encoding="utf-8")
    section = page.split(f"\n## {HEADINGS[sys.argv[1]]}\n")[1].split("\n## ")[0]
    first, *others = re.findall(r"^```python\n(.*?)^```$", section, re.MULTILINE | re.DOTALL)
    exec("".join([first, *others]), {})
