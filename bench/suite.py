"""What a suite is: a function from the run's settings to tables."""

import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from .limits import Limits
from .table import Table


@dataclass(frozen=True)
class Settings:
    threads: int
    rounds: int
    filters: tuple[str, ...]
    peers: bool
    scipy: bool
    limits: Limits | None
    expression: Path | None

    def selects(self, name: str) -> bool:
        plain = name.replace("×", "x")
        return not self.filters or any(text.replace("×", "x") in plain for text in self.filters)


Suite = Callable[[Settings], Iterable[Table]]


def announce(name: str) -> None:
    """Shows progress on standard error, which keeps standard output pure Markdown."""
    print(f"  ... {name}", file=sys.stderr, flush=True)
