"""Measures and draws a chart with a line for each library: its time against some number."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ..peers.registry import LANEFOLD
from ..report import Table, milliseconds, scientific
from ..runner import Device, Row, measure
from ..settings import Settings, announce
from .drawing import NOTE_COLOUR, OWN_COLOUR, STYLE

PEER_COLOURS = ("#D55E00", "#009E73", "#CC79A7", "#E69F00")
Lines = dict[str, dict[float, float]]


@dataclass(frozen=True)
class Labels:
    title: str
    axis: str
    note: str = ""
    # For the libraries whose names do not say enough.
    legend: Mapping[str, str] = field(default_factory=dict)


def _draw(path: Path, lines: Lines, labels: Labels, machine: str) -> None:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    with rc_context(STYLE):
        figure = Figure((7, 3.6), layout="constrained")
        panel = figure.subplots()
        colours = iter(PEER_COLOURS)
        for library, line in lines.items():
            colour, width = (OWN_COLOUR, 2.5) if library == LANEFOLD else (next(colours), 1.2)
            times = [1e3 * seconds for seconds in line.values()]
            label = labels.legend.get(library, library)
            panel.loglog(list(line), times, ".-", color=colour, linewidth=width, label=label)
        panel.set_xticks(list(lines[LANEFOLD]), [f"{x:g}" for x in lines[LANEFOLD]])
        panel.yaxis.set_major_formatter("{x:g}")
        panel.minorticks_off()
        panel.set(xlabel=labels.axis, ylabel="Milliseconds; lower is better", title=labels.title)
        panel.spines[["top", "right"]].set_visible(False)
        panel.legend(frameon=False, loc="center left", bbox_to_anchor=(1, 0.5))
        figure.supxlabel(f"{labels.note}\n{machine}".strip(), color=NOTE_COLOUR, fontsize=8)
        figure.savefig(path, metadata={"Date": None})


def line_chart(name: str, rows: Mapping[float, Row], labels: Labels, settings: Settings) -> Table:
    note = f"Times include building and planning. {labels.note}".strip()
    table = Table(f"The {name} chart's figures", note)
    lines: Lines = {}
    for x, row in rows.items():
        announce(row.name)
        results = measure(row, settings, Device(settings.limits))
        table.remarks += results.remarks
        cells = {f"{library} ms": milliseconds(taken) for library, taken in results.seconds.items()}
        cells |= {f"{library} error": scientific(x) for library, x in results.errors.items()}
        table.rows.append({"Case": row.name} | cells)
        for library, taken in results.seconds.items():
            lines.setdefault(library, {})[x] = taken
    path = settings.output_file(f"{name}.svg")
    _draw(path, lines, labels, settings.machine())
    table.remarks.append(f"Wrote {path}.")
    return table
