"""Benchmarks on a CUDA card."""

import sys
from collections.abc import Iterable

from ..suite import Settings
from ..table import Table


def gpu(settings: Settings) -> Iterable[Table]:
    """every operator on a CUDA card, against its limits and PyTorch"""
    import torch

    if not torch.cuda.is_available():
        sys.exit(f"bench: the gpu suite needs a CUDA card, and torch {torch.__version__} sees none")
    # Imported late because it loads PyTorch, which the other suites can do without.
    from .suites import tables

    return tables(settings)
