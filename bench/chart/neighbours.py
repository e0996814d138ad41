"""The chart of a search's time against the number of features."""

from typing import Any

from ..cases.neighbours import Search
from ..peers.registry import LANEFOLD
from ..report import Table, milliseconds
from ..runner import Device, Row, measure
from ..settings import Settings, announce
from .drawing import NOTE_COLOUR, OWN_COLOUR, STYLE

FEATURES = (2, 3, 4, 6, 8, 12, 16, 32, 64, 128, 256)
POINTS, K = 12_000, 8
PEER_COLOURS = ("#D55E00", "#009E73", "#CC79A7", "#E69F00")


def _draw(path: Any, lines: dict[str, dict[int, float]], machine: str) -> None:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    with rc_context(STYLE):
        figure = Figure((7, 3.6), layout="constrained")
        panel = figure.subplots()
        colours = iter(PEER_COLOURS)
        for library, line in lines.items():
            colour, width = (OWN_COLOUR, 2.5) if library == LANEFOLD else (next(colours), 1.2)
            times = [1e3 * seconds for seconds in line.values()]
            panel.loglog(list(line), times, ".-", color=colour, linewidth=width, label=library)
        panel.set_xticks(FEATURES, [str(n) for n in FEATURES])
        panel.yaxis.set_major_formatter("{x:g}")
        panel.minorticks_off()
        panel.set(xlabel="Features", ylabel="Milliseconds; lower is better")
        panel.set_title(f"The nearest {K} of {POINTS:,} normal points, for as many queries")
        panel.spines[["top", "right"]].set_visible(False)
        panel.legend(frameon=False)
        figure.supxlabel(machine, color=NOTE_COLOUR, fontsize=8)
        figure.savefig(path, metadata={"Date": None})


def neighbours_chart(settings: Settings) -> list[Table]:
    """knn's time against features beside its peers; writes the chart of docs/neighbours.md"""
    table = Table("The neighbours chart's figures", "Times include building a tree or screen.")
    lines: dict[str, dict[int, float]] = {}
    for case in (Search(POINTS, POINTS, features, K) for features in FEATURES):
        announce(case.name)
        results = measure(Row(case), settings, Device(settings.limits))
        table.remarks += results.remarks
        cells = {f"{library} ms": milliseconds(taken) for library, taken in results.seconds.items()}
        table.rows.append({"Case": case.name} | cells)
        for library, taken in results.seconds.items():
            lines.setdefault(library, {})[case.features] = taken
    path = settings.output_file("neighbours.svg")
    _draw(path, lines, settings.machine())
    table.remarks.append(f"Wrote {path}.")
    return [table]
