"""Aligned Markdown tables, and the formats of their cells."""

import math
import textwrap
from dataclasses import dataclass, field

MET, MISSED, FAILED = "met", "MISSED", "FAILED"


@dataclass
class Table:
    """Columns are the keys of the rows. A column with no value in any row is left out."""

    title: str
    note: str
    rows: list[dict[str, str]] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)

    def verdicts(self) -> list[bool]:
        return [cell == MET for row in self.rows for cell in row.values() if cell in (MET, MISSED)]

    def failures(self) -> int:
        return sum(FAILED in row.values() for row in self.rows)

    def remark_on(self, subject: str, error: Exception) -> None:
        first_line = str(error).strip().partition("\n")[0].removeprefix(f"{subject}: ")
        self.remarks.append(f"{subject}: {type(error).__name__}: {first_line}")

    def __str__(self) -> str:
        keys = dict.fromkeys(key for row in self.rows for key in row)
        columns = [key for key in keys if any(row.get(key) for row in self.rows)]
        cells = [columns] + [[row.get(key, "") for key in columns] for row in self.rows]
        first, *rest = (max(3, *map(len, column)) for column in zip(*cells, strict=True))
        cells.insert(1, ["-" * first] + ["-" * (width - 1) + ":" for width in rest])
        lines = [
            "| " + " | ".join([row[0].ljust(first), *map(str.rjust, row[1:], rest)]) + " |"
            for row in cells
        ]
        if self.remarks:
            lines += ["", *(f"- {remark}" for remark in self.remarks)]
        return "\n".join([f"### {self.title}", "", textwrap.fill(self.note, 100), "", *lines])


def _three_digits(value: float) -> str:
    return f"{value:.{max(0, 2 - math.floor(math.log10(value)))}f}"


def milliseconds(seconds: float | None) -> str:
    return "" if seconds is None else _three_digits(seconds * 1e3)


def times(ratio: float | None) -> str:
    return "" if ratio is None else f"{_three_digits(ratio)}×"


def percent(share: float | None) -> str:
    return "" if share is None else f"{share:.0%}"


def mebibytes(size: int | None) -> str:
    return "" if size is None else f"{size / 2**20:.1f}"


def scientific(value: float | None) -> str:
    return "" if value is None else f"{value:.1e}" if value else "0"


def verdict(met: bool | None) -> str:
    return "" if met is None else MET if met else MISSED


def ratio_cells(ratio: float | None, target: float | None) -> dict[str, str]:
    if ratio is None or target is None:
        return {"Ratio": times(ratio), "Target": "", "Verdict": ""}
    return {"Ratio": times(ratio), "Target": f"≥ {target:g}×", "Verdict": verdict(ratio >= target)}
