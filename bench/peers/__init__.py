"""Each case as each library's users would write it. Importing a module here registers its ways."""

from . import (  # noqa: F401
    cdist,
    cliffs,
    clusters,
    compilers,
    expression,
    formulas,
    fourier,
    front_ends,
    fused,
    geometry,
    gradients,
    indexes,
    kernels,
    neighbours,
    operators,
    products,
    skipping,
)
