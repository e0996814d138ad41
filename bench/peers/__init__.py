"""Each case as each library's users would write it. Importing a module here registers its ways."""

from . import cdist, compilers, expression, formulas, fused, neighbours, operators  # noqa: F401
