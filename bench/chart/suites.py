"""Measures what the chart shows."""

from dataclasses import replace
from math import inf

from ..cdist.measure import check, time_checked
from ..cdist.peers import LIBRARIES, missing_peers
from ..cdist.suites import wide
from ..suite import Settings, announce
from ..table import Table, milliseconds, scientific
from .drawing import draw

NORMS = (1, 2, 3, 1.7, inf)
ERROR_ROWS = 64


def chart(settings: Settings) -> list[Table]:
    """cdist's time and error beside its peers; writes the README's chart"""
    cases = [wide(p) for p in NORMS if settings.selects(wide(p).name)]
    if not cases:
        return []
    path, far = settings.output_file("speed.svg"), replace(wide(2), data="far from the origin")
    table = Table(
        "The chart's figures",
        f"Median times of the forward call. The error is the largest relative one in {ERROR_ROWS}"
        f" rows of {far.name}, where x = 1000 + 10·normal.",
        remarks=missing_peers(settings),
    )
    seconds = {}
    for case in cases:
        announce(case.name)
        seconds[case.p] = time_checked(check(case, settings, table), settings.rounds).seconds
    announce(far.name)
    checked = check(far, settings, table, ERROR_ROWS)
    errors = {library: entry.error for library, entry in checked.items() if entry}
    for library in LIBRARIES:
        cells = {f"p={p:g} ms": milliseconds(taken.get(library)) for p, taken in seconds.items()}
        cells["Error"] = scientific(errors.get(library))
        if any(cells.values()):
            table.rows.append({"Library": library} | cells)
    draw(path, far, [row["Library"] for row in table.rows], seconds, errors, settings.machine())
    table.remarks.append(f"Wrote {path}.")
    return [table]
