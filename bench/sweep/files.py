"""The sweep's raw points as CSV, and its curves as a grid of small plots."""

import csv
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from .cliffs import Cliff
from .curve import DTYPE_NAMES, Curve, Point

COLOURS = dict(zip(DTYPE_NAMES, ("#E69F00", "#CC79A7", "#0072B2", "#009E73"), strict=True))
SIZE_TICKS = (1, 8, 64, 512, 4096)
SHARE_TICKS = (0.03, 0.1, 0.3, 1)
SHARE_RANGE = (0.015, 2.5)


def write_csv(path: Path, curves: Mapping[Curve, Sequence[Point]], cliffs: Sequence[Cliff]) -> None:
    depths = {(cliff.point.curve, cliff.point.size): f"{cliff.depth:.2f}" for cliff in cliffs}
    with path.open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        setting = ["p", "pass", "dtype", "axis", "P", "R", "M"]
        writer.writerow([*setting, "seconds", "least_seconds", "share", "cliff_depth"])
        for curve, points in curves.items():
            for point in points:
                case = point.case
                writer.writerow(
                    [curve.call or curve.p, curve.direction, curve.dtype, curve.axis.name]
                    + [case.rows1, case.rows2, case.features]
                    + [
                        f"{value:.4g}"
                        for value in (point.seconds, point.floor_seconds, point.share)
                    ]
                    + [depths.get((curve, point.size), "")]
                )


def _column(curve: Curve) -> str:
    return f"{curve.direction} {curve.axis.name}".replace(", ", "\n")


def write_plot(
    path: Path, curves: Mapping[Curve, Sequence[Point]], cliffs: Sequence[Cliff], machine: str
) -> None:
    from matplotlib.figure import Figure

    subjects = list(dict.fromkeys(curve.subject for curve in curves))
    columns = list(dict.fromkeys(map(_column, curves)))
    width, height = max(9, 1 + 2.1 * len(columns)), 1.8 + 1.6 * len(subjects)
    figure = Figure(figsize=(width, height))
    margins = {"left": 0.9 / width, "right": 1 - 0.3 / width, "wspace": 0.18}
    margins |= {"bottom": 0.4 / height, "top": 1 - 1.4 / height, "hspace": 0.1}
    grid = figure.subplots(len(subjects), len(columns), squeeze=False, gridspec_kw=margins)
    for (row, column), panel in np.ndenumerate(grid):
        panel.loglog()
        panel.minorticks_off()
        panel.set(xlim=(0.7, 6000), ylim=SHARE_RANGE, ylabel=subjects[row])
        panel.set_xticks(SIZE_TICKS, map(str, SIZE_TICKS))
        panel.set_yticks(SHARE_TICKS, [f"{share:.0%}" for share in SHARE_TICKS])
        panel.grid(color="0.9")
        panel.axhline(1, color="0.5", linewidth=0.8)
        panel.set_title(columns[column] if row == 0 else "", fontsize=11)
        panel.label_outer()

    legend = {}

    def draw(label: str, points: Sequence[Point], style: str, **options: object) -> None:
        curve = points[0].curve
        panel = grid[subjects.index(curve.subject), columns.index(_column(curve))]
        shares = np.clip([point.share for point in points], *SHARE_RANGE)
        (legend[label],) = panel.plot([point.size for point in points], shares, style, **options)

    for curve, points in curves.items():
        draw(curve.dtype, points, "-", color=COLOURS[curve.dtype], linewidth=1)
    for cliff in cliffs:
        draw("cliff", [cliff.point], "kv", markersize=3)
    figure.suptitle(
        "The least possible time over lanefold's, against the swept size\n"
        f"{machine}. Fractional p and the other calls are held against their own usual rates.",
        y=1 - 0.1 / height,
    )
    anchor = (0.5, 1 - 0.72 / height)
    figure.legend(
        legend.values(),
        legend,
        loc="center",
        bbox_to_anchor=anchor,
        ncols=len(legend),
        frameon=False,
    )
    figure.savefig(path, dpi=100)
