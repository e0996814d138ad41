"""The machine's measured limits, and the least time they allow for a piece of work."""

import json
import subprocess
from dataclasses import dataclass, fields, replace
from pathlib import Path


@dataclass(frozen=True)
class Limits:
    """Rates per second over all threads, in float32."""

    fma: float
    square_terms: float
    abs_terms: float
    copy_bytes: float  # read plus written
    read_bytes: float
    write_bytes: float

    def memory_seconds(self, read: int, written: int) -> float:
        copied = 2 * min(read, written)
        return max(read / self.read_bytes, written / self.write_bytes, copied / self.copy_bytes)

    def at_pace(self, square_terms: float) -> "Limits":
        """With all arithmetic as much slower or faster as that rate is."""
        share = square_terms / self.square_terms
        return replace(
            self, fma=self.fma * share, square_terms=square_terms, abs_terms=self.abs_terms * share
        )

    def __str__(self) -> str:
        return (
            f"{self.fma / 1e9:.0f} G multiply-adds/s, "
            f"{self.square_terms / 1e9:.0f} G squared differences/s, "
            f"{self.abs_terms / 1e9:.0f} G absolute differences/s; "
            f"copy {self.copy_bytes / 1e9:.0f}, read {self.read_bytes / 1e9:.0f}, "
            f"write {self.write_bytes / 1e9:.0f} GB/s"
        )


def measure_limits(program: Path, threads: int) -> Limits:
    rates = json.loads(subprocess.check_output([program.resolve(), str(threads)]))
    return Limits(**{field.name: float(rates[field.name]) for field in fields(Limits)})


def measure_pace(program: Path, threads: int) -> float:
    """Only `square_terms`, in a moment."""
    return float(subprocess.check_output([program.resolve(), str(threads), "quick"]))
