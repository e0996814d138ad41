"""Measures what the chart shows."""

from dataclasses import replace
from math import inf

from ..cases.cdist import Cdist
from ..report import Table, milliseconds, scientific
from ..runner import Device, Results, Row, measure
from ..settings import Settings, announce
from ..suites import wide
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
    )
    far = replace(far, sampled_rows=ERROR_ROWS)

    def results_of(case: Cdist) -> Results:
        announce(case.name)
        results = measure(Row(case), settings, Device(settings.limits))
        table.remarks += results.remarks
        return results

    seconds = {case.p: results_of(case).seconds for case in cases}
    errors = results_of(far).errors
    for library in errors:
        cells = {f"p={p:g} ms": milliseconds(taken.get(library)) for p, taken in seconds.items()}
        cells["Error"] = scientific(errors.get(library))
        if any(cells.values()):
            table.rows.append({"Library": library} | cells)
    draw(path, far, [row["Library"] for row in table.rows], seconds, errors, settings.machine())
    table.remarks.append(f"Wrote {path}.")
    return [table]
