"""Measures what the chart shows."""

from dataclasses import replace

from ..cases.clusters import Hierarchy, Means
from ..cases.formulas import MetricMatrix, Swiglu
from ..cases.fused import brute_softmin
from ..cases.geometry import Farthest, PairList
from ..cases.indexes import Names, Queries
from ..cases.neighbours import Search
from ..peers.registry import (
    COMPILED,
    CPP,
    FAISS,
    FINUFFT,
    HDBSCAN_RS,
    LANEFOLD,
    QUICKFPS,
    SP_MATMUL,
    SUPERKMEANS,
    VESIN,
)
from ..report import Table, milliseconds, scientific
from ..rows import SCAN, wide
from ..runner import Device, Results, Row, measure
from ..settings import Settings, announce
from ..skipping_rows import NARROW, WIDE
from .drawing import Job, draw

JOBS = {
    "Euclidean distances": Row(wide(2)),
    "Euclidean, with gradients": Row(wide(2, backward=True)),
    "Manhattan distances": Row(wide(1)),
    "Manhattan, with gradients": Row(wide(1, backward=True)),
    "Cosine distances": Row(MetricMatrix("cosine")),
    "Canberra distances": Row(MetricMatrix("canberra")),
    "A formula in Python": Row(Swiglu(), against=(COMPILED,), without=(CPP,)),
    "Neighbours in a point cloud": Row(SCAN),
    "Neighbours of embeddings": Row(Search(1000, 100_000, 768, 10)),
    "One query of an Index": Row(Queries(100_000, 768), against=(FAISS,)),
    "Neighbours of sparse rows": Row(Names(100_000), against=(SP_MATMUL,)),
    "Neighbour lists of atoms": Row(PairList("ijd"), against=(VESIN,)),
    "Farthest points": Row(Farthest(4096, 50_000), against=(QUICKFPS,)),
    "A narrow Gaussian sum": Row(NARROW, against=(FINUFFT,)),
    "A wide Gaussian sum": Row(WIDE, against=(FINUFFT,)),
    "softmin, with gradients": Row(brute_softmin(10_000, 3, backward=True)),
    "The same on long rows": Row(brute_softmin(4096, 64, backward=True)),
    "HDBSCAN": Row(Hierarchy(200_000, 3, "blobs"), against=(HDBSCAN_RS,)),
    "k-means": Row(Means(50_000, 768, "embeddings"), against=(SUPERKMEANS,)),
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
