"""The chart of a search's time against the number of features."""

from ..cases.neighbours import Search
from ..report import Table
from ..runner import Row
from ..settings import Settings
from .lines import Labels, line_chart

FEATURES = (2, 3, 4, 6, 8, 12, 16, 32, 64, 128, 256)
POINTS, K = 12_000, 8


def neighbours_chart(settings: Settings) -> list[Table]:
    """knn's time against features beside its peers; writes the chart of docs/neighbours.md"""
    rows: dict[float, Row] = {n: Row(Search(POINTS, POINTS, n, K)) for n in FEATURES}
    labels = Labels(f"The nearest {K} of {POINTS:,} normal points, for as many queries", "Features")
    return [line_chart("neighbours", rows, labels, settings)]
