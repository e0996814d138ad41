"""Runs the sweep and sums it up."""

import statistics
import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence

from ..limits import Limits
from ..report import Table, milliseconds, percent, times
from ..settings import Settings, announce
from .cliffs import DEPTH, REACH, Cliff, find_cliffs
from .curve import CURVES, LARGEST, SIZES, Curve, Point
from .files import write_csv, write_plot
from .measure import PEAK_SHAPE, checked_seconds, floor_seconds, overhead_seconds

POINT_SECONDS = 0.001
SUSPECT_SECONDS = 0.003


def _measure(curve: Curve, limits: Limits) -> list[Point]:
    announce(curve.name)
    cases = {size: curve.case(size) for size in SIZES}
    return [
        Point(curve, size, checked_seconds(case, POINT_SECONDS), floor_seconds(case, limits))
        for size, case in cases.items()
    ]


def _confirmed_cliffs(curves: Mapping[Curve, Sequence[Point]], rounds: int) -> list[Cliff]:
    """Noise only slows a call, and passes. So a suspect is timed again later, keeping its best."""

    def suspects() -> list[Cliff]:
        return [cliff for points in curves.values() for cliff in find_cliffs(points)]

    for _ in range(rounds):
        points = [cliff.point for cliff in suspects()]
        announce(f"timing {len(points)} suspects again")
        for point in points:
            point.seconds = min(point.seconds, checked_seconds(point.case, SUSPECT_SECONDS))
    return suspects()


def _summary(curves: Mapping[Curve, Sequence[Point]]) -> Table:
    forward, backward = (overhead_seconds(both) * 1e6 for both in (False, True))
    table = Table(
        "Sweep: share of the limit",
        f"The median share, and the lowest, over {len(SIZES)} sizes from 1 to {LARGEST} on each"
        " axis. 'Forward' writes into a ready output, and 'backward' is cdist_backward alone. A"
        " share is the least possible time over the fastest of a few calls. That least time is the"
        f" cost of a 1×1×1 call ({forward:.1f} µs forward, {backward:.1f} µs backward) plus the"
        " longer of the arithmetic and the memory traffic, so a share can pass 100% where the data"
        " fit in cache. Roots and whole powers count as free. Fractional p and the other calls are"
        f" held against their own rates at {'×'.join(map(str, PEAK_SHAPE))}.",
    )
    shares: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for curve, points in curves.items():
        shares[curve.call or f"{curve.subject}, {curve.direction}"][curve.dtype] += [
            at.share for at in points
        ]
    for name, by_dtype in shares.items():
        cells = {
            dtype: f"{percent(statistics.median(values))} ({percent(min(values))})"
            for dtype, values in by_dtype.items()
        }
        table.rows.append({"Case": name} | cells)
    return table


def _cliff_table(cliffs: Sequence[Cliff]) -> Table:
    table = Table(
        "Sweep: cliffs",
        f"Points with under {DEPTH:.0%} of the share of their best neighbour, which is the size"
        f" before or one within a factor of {REACH:g}, after being timed again. A neighbour counts"
        " as at most 100%. Each shape and pass shows its deepest case, and the calls and dtypes"
        " that have a cliff there.",
    )
    by_place: dict[object, list[Cliff]] = defaultdict(list)
    for cliff in sorted(cliffs, key=lambda cliff: cliff.depth):
        curve = cliff.point.curve
        by_place[curve.axis, curve.backward, cliff.point.size].append(cliff)
    for alike in by_place.values():
        point, neighbour = alike[0].point, alike[0].neighbour
        curves = [cliff.point.curve for cliff in alike]
        table.rows.append(
            {
                "Case": point.case.name,
                "ms": milliseconds(point.seconds),
                "Of limit": percent(point.share),
                "Neighbour": f"{point.curve.axis.swept}={neighbour.size}",
                "Its ms": milliseconds(neighbour.seconds),
                "Its share": percent(neighbour.share),
                "Ratio": times(alike[0].depth),
                "Calls": ", ".join(sorted({curve.subject for curve in curves})),
                "Dtypes": " ".join(sorted({curve.dtype for curve in curves})),
            }
        )
    return table


def sweep(settings: Settings) -> list[Table]:
    """cdist and the other calls as P, R and M go from 1 to 4096; writes a plot"""
    if settings.limits is None:
        sys.exit("bench: the sweep suite needs --limits")
    chosen = [curve for curve in CURVES if settings.selects(curve.name)]
    if not chosen:
        return []
    raw, plot = settings.output_file("sweep.csv"), settings.output_file("sweep.png")
    curves = {curve: _measure(curve, settings.limits) for curve in chosen}
    cliffs = _confirmed_cliffs(curves, settings.rounds)
    write_csv(raw, curves, cliffs)
    write_plot(plot, curves, cliffs, settings.machine())
    summary = _summary(curves)
    count = len(curves) * len(SIZES)
    summary.remarks.append(f"Wrote {plot} and {raw}: {count} points, {len(cliffs)} on a cliff.")
    return [summary, _cliff_table(cliffs)]
