"""Draws the chart: a bar for each job, as long as lanefold's lead over the fastest peer."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..report import milliseconds

OWN_COLOUR, PEER_COLOUR, NOTE_COLOUR = "#0072B2", "#B4BCC4", "#555555"
STYLE: dict[Any, Any] = {
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "svg.fonttype": "none",
    "svg.hashsalt": "lanefold",  # the element ids would be random
}


@dataclass(frozen=True)
class Job:
    title: str
    case: str
    seconds: float
    peer: str
    peer_seconds: float

    @property
    def ratio(self) -> float:
        return self.peer_seconds / self.seconds


def _bar(panel: Any, row: int, job: Job) -> None:
    def write(text: str, x: float, points: tuple[int, int], **style: Any) -> None:
        panel.annotate(text, (x, row), points, textcoords="offset points", va="center", **style)

    panel.barh(row, job.ratio - 1, 0.62, 1, color=OWN_COLOUR if job.ratio >= 1 else PEER_COLOUR)
    margin = {"xycoords": ("axes fraction", "data"), "ha": "right"}
    note = {"color": NOTE_COLOUR, "fontsize": 7.5}
    write(job.title, 0, (-4, 5), **margin)
    write(job.case, 0, (-4, -5), **margin, **note)
    end = max(job.ratio, 1)
    write(f"{job.ratio:#.2g}".rstrip(".") + f"× {job.peer}", end, (4, 5), weight="bold")
    write(
        f"{milliseconds(job.seconds)} ms against {milliseconds(job.peer_seconds)}",
        end,
        (4, -5),
        **note,
    )


def draw(path: Path, jobs: Sequence[Job], machine: str) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    ratios = [1, *(job.ratio for job in jobs)]
    with matplotlib.rc_context(STYLE):
        figure = Figure((8.4, 0.7 + 0.36 * len(jobs)), layout="constrained", facecolor="white")
        panel = figure.subplots()
        limits = min(ratios) / 1.1, max(ratios) * 2.5
        panel.set(xscale="log", xlim=limits, ylim=(len(jobs) - 0.5, -0.5))
        panel.set_axis_off()
        panel.axvline(1, color=NOTE_COLOUR, linewidth=0.8)
        for row, job in enumerate(jobs):
            _bar(panel, row, job)
        figure.suptitle("lanefold's speed over the fastest other library's", weight="bold")
        note = f"Log scale; float32 but for atoms. {machine}."
        figure.supxlabel(note, color=NOTE_COLOUR, fontsize=7.5)
        figure.savefig(path, metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
