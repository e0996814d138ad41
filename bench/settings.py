"""The choices of one run."""

import platform
import sys
from dataclasses import dataclass
from pathlib import Path

import lanefold as lf

from .limits import Limits


def _about_processor(field: str) -> str:
    cpuinfo = Path("/proc/cpuinfo")
    for line in cpuinfo.read_text().splitlines() if cpuinfo.exists() else []:
        if line.startswith(field):
            return line.partition(":")[2].strip()
    return ""


def _processor_name() -> str:
    return _about_processor("model name") or platform.machine()


def has_flag(flag: str) -> bool:
    return flag in _about_processor("flags").split()


@dataclass(frozen=True)
class Settings:
    threads: int
    rounds: int
    filters: tuple[str, ...]
    peers: bool
    scipy: bool
    all_peers: bool
    limits: Limits | None
    limits_program: Path | None
    expression: Path | None
    # PyPI's builds of NumPy and its kin, for the peers that run in processes of their own.
    wheels: Path | None
    output: Path

    def selects(self, name: str) -> bool:
        plain = name.replace("×", "x")
        return not self.filters or any(
            all(part in plain for part in text.replace("×", "x").split("+"))
            for text in self.filters
        )

    def machine(self) -> str:
        return f"{_processor_name()}, target {lf.info()['cpu_target']}, threads: {self.threads}"

    def output_file(self, name: str) -> Path:
        self.output.mkdir(parents=True, exist_ok=True)
        return self.output / name


def announce(name: str) -> None:
    """Shows progress on standard error, which keeps standard output pure Markdown."""
    print(f"  ... {name}", file=sys.stderr, flush=True)
