"""Draws the chart: a row for each library, and a panel for each norm and for the error."""

import importlib.metadata
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ..cases.cdist import Cdist
from ..peers.registry import COMPILED, JAX, LANEFOLD, NUMKONG, PACKAGES, SCIPY, TORCH, TORCH_EXACT
from ..report import milliseconds, scientific

LABELS = {
    TORCH: "PyTorch, default",
    TORCH_EXACT: "PyTorch, exact mode",
    SCIPY: "SciPy (float64, 1 thread)",
    COMPILED: "torch.compile, broadcast",
    JAX: "JAX, jitted broadcast",
    NUMKONG: "NumKong (float64 result)",
}
DISTRIBUTIONS = {TORCH: "torch", SCIPY: "scipy", **PACKAGES}
OWN_COLOUR, PEER_COLOUR, NOTE_COLOUR = "#0072B2", "#B4BCC4", "#555555"
STYLE: dict[Any, Any] = {
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "svg.fonttype": "none",
    "svg.hashsalt": "lanefold",  # the element ids would be random
}
WIDTH_INCHES, ROW_INCHES = 9.6, 0.26
ABOVE_INCHES, BELOW_INCHES = 0.62, 0.48


def _log_range(values: Iterable[float]) -> tuple[float, float]:
    """Leaves the shortest bar visible, and room for a number after the longest."""
    drawn = [value for value in values if 0 < value < math.inf]
    low, high = min(drawn, default=1) / 3, max(drawn, default=1)
    return low, high * (high / low) ** 0.6


def _bars(
    panel: Any,
    libraries: Sequence[str],
    values: Mapping[str, float],
    limits: tuple[float, float],
    label: Callable[[float], str],
) -> None:
    low, high = limits
    panel.set(xscale="log", xlim=limits, ylim=(len(libraries) - 0.5, -0.5), xticks=[], yticks=[])
    panel.minorticks_off()
    panel.spines[["top", "right", "bottom"]].set_visible(False)
    panel.spines["left"].set_color(PEER_COLOUR)
    for row, library in enumerate(libraries):
        if library not in values:
            continue
        own, end = library == LANEFOLD, min(max(values[library], low), high)
        panel.barh(row, end - low, 0.68, low, color=OWN_COLOUR if own else PEER_COLOUR)
        place = {"xytext": (3, 0), "textcoords": "offset points", "va": "center"}
        panel.annotate(label(values[library]), (end, row), weight="bold" if own else None, **place)


def _footnote(libraries: Sequence[str], machine: str) -> str:
    versions = [
        f"{library} {importlib.metadata.version(DISTRIBUTIONS[library])}"
        for library in libraries
        if library in DISTRIBUTIONS
    ]
    return (
        "Bars are on log scales, and shorter is better. A gap means that the library has no such"
        " call of its own.\n" + "; ".join([machine, *versions]) + "."
    )


def draw(
    path: Path,
    case: Cdist,
    libraries: Sequence[str],
    seconds: Mapping[float, Mapping[str, float]],
    errors: Mapping[str, float],
    machine: str,
) -> None:
    """`seconds` is by p and then by library. `case` is the one that the errors come from."""
    import matplotlib
    from matplotlib.figure import Figure

    height = ABOVE_INCHES + ROW_INCHES * len(libraries) + BELOW_INCHES
    top, bottom = 1 - ABOVE_INCHES / height, BELOW_INCHES / height
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=(WIDTH_INCHES, height), facecolor="white")
        grid = figure.add_gridspec(
            1, len(seconds), left=0.19, right=0.77, top=top, bottom=bottom, wspace=0.06
        )
        limits = _log_range(value for taken in seconds.values() for value in taken.values())
        for column, (p, taken) in enumerate(seconds.items()):
            panel = figure.add_subplot(grid[column])
            _bars(panel, libraries, taken, limits, milliseconds)
            panel.set_title(f"p = {p:g}", loc="left", fontsize=9)
        first = figure.axes[0]
        first.set_yticks(range(len(libraries)), [LABELS.get(name, name) for name in libraries])
        first.tick_params(length=0)
        first.get_yticklabels()[libraries.index(LANEFOLD)].set_fontweight("bold")

        panel = figure.add_axes((0.79, bottom, 0.2, top - bottom))
        _bars(panel, libraries, errors, _log_range(errors.values()), scientific)
        panel.set_title(f"p = {case.p:g}, x = 1000 + 10·normal", loc="left", fontsize=9)

        shape = f"{case.rows1}×{case.rows2} pairs of {case.features} {case.dtype} features"
        headings = {0.19: f"cdist, ms per call: {shape}", 0.79: "Largest relative error"}
        for left, heading in headings.items():
            figure.text(left, 1 - 0.27 / height, heading, fontsize=10, weight="bold")
        note = _footnote(libraries, machine)
        figure.text(0.19, 0.1 / height, note, fontsize=7.5, color=NOTE_COLOUR, linespacing=1.4)
        figure.savefig(path, metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
