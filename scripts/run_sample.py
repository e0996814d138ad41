"""Runs the samples of one front end's section of the docs, as in `run_sample.py jax`."""

import re
import sys
from pathlib import Path

SECTIONS = {
    "scipy": ("front-ends.md", "## SciPy"),
    "sklearn": ("front-ends.md", "## scikit-learn"),
    "jax": ("front-ends.md", "## JAX"),
    "dask": ("front-ends.md", "## Dask"),
    "torch": ("pytorch.md", "# PyTorch"),
    "torch_cluster": ("point-clouds.md", "## In place of torch_cluster"),
}

if __name__ == "__main__":
    name, heading = SECTIONS[sys.argv[1]]
    page = (Path(__file__).parents[1] / "docs" / name).read_text(encoding="utf-8")
    section = page.split(f"{heading}\n")[1].split("\n## ")[0]
    first, *others = re.findall(r"^```python\n(.*?)^```$", section, re.MULTILINE | re.DOTALL)
    exec("".join([first, *others]), {})
