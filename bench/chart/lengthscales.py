"""The chart of a Gaussian sum's time against its lengthscale."""

from ..cases.skipping import KernelProduct
from ..peers.registry import FINUFFT, KEOPS
from ..peers.skipping import BRUTE_ROWS, KEOPS_ROWS
from ..report import Table
from ..runner import Row
from ..settings import Settings
from .lines import Labels, line_chart

LENGTHSCALES = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1)


def lengthscales_chart(settings: Settings) -> list[Table]:
    """A Gaussian sum's time against lengthscale; writes the chart of docs/sums.md"""
    rows = {x: Row(KernelProduct(x), against=(FINUFFT, KEOPS, "brute")) for x in LENGTHSCALES}
    case = KernelProduct(1)
    labels = Labels(
        f"A Gaussian sum over {case.points:,} points in the unit cube, for each of them",
        "Lengthscale",
        f"brute is scaled up from {BRUTE_ROWS:,} rows, and KeOps from {KEOPS_ROWS}. FINUFFT stops"
        " where its grid would take gigabytes.",
        {FINUFFT: f"FINUFFT, error {case.peer_error:g}", "brute": "lanefold, brute"},
    )
    return [line_chart("lengthscales", rows, labels, settings)]
