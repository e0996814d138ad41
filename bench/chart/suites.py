"""Measures what the chart shows."""

from dataclasses import replace

from ..cases.formulas import MetricMatrix, Swiglu
from ..cases.fused import brute_softmin
from ..cases.kernels import KernelSum
from ..cases.neighbours import Search
from ..peers.registry import COMPILED, CPP, LANEFOLD
from ..report import Table, milliseconds, scientific
from ..rows import SCAN, wide
from ..runner import Device, Results, Row, measure
from ..settings import Settings, announce
from .drawing import Job, draw

JOBS = {
    "Euclidean distances": Row(wide(2)),
    "Manhattan distances": Row(wide(1)),
    "Manhattan, with gradients": Row(wide(1, backward=True)),
    "Cosine distances": Row(MetricMatrix("cosine")),
    "Canberra distances": Row(MetricMatrix("canberra")),
    "A formula in Python": Row(Swiglu(), against=(COMPILED,), without=(CPP,)),
    "Neighbours in a point cloud": Row(SCAN),
    "Neighbours of embeddings": Row(Search(1000, 100_000, 768, 10)),
    "One query of an Index": Row(Search(1, 100_000, 768, 10, is_indexed=True)),
    "A Gaussian kernel sum": Row(KernelSum(10_000, 3)),
    "softmin, with gradients": Row(brute_softmin(10_000, 3, backward=True)),
}
FAR = replace(wide(2), data="far from the origin", sampled_rows=64)


def chart(settings: Settings) -> list[Table]:
    """Each kind of job beside its fastest peer; writes the README's chart"""

    def results_of(row: Row, table: Table) -> Results:
        announce(row.name)
        results = measure(row, settings, Device(settings.limits))
        table.remarks += results.remarks
        return results

    times = Table("The chart's figures", "The peer is the fastest of those that ran.")
    jobs = []
    for title, row in JOBS.items():
        peers = results_of(row, times).seconds if settings.selects(row.name) else {}
        own = peers.pop(LANEFOLD, 0.0)
        if peers:
            peer = min(peers, key=peers.__getitem__)
            jobs.append(Job(title, row.name, own, peer, peers[peer]))
            cells = {"lanefold ms": milliseconds(own), "Peer": peer}
            times.rows.append({"Case": row.name, **cells, "Peer ms": milliseconds(peers[peer])})
    if not jobs:
        return []
    path = settings.output_file("speed.svg")
    draw(path, jobs, settings.machine())
    times.remarks.append(f"Wrote {path}.")

    errors = Table("Largest relative error", f"In {FAR.name}, where x = 1000 + 10·normal.")
    for library, error in results_of(Row(FAR), errors).errors.items():
        errors.rows.append({"Library": library, "Error": scientific(error)})
    return [times, errors]
