"""Calls through the front ends for SciPy, scikit-learn, JAX and Dask."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from ..arrays import Normal
from ..limits import Limits
from ..oracle import Reference, spread
from . import Case, Oracle, Points

COUNTING = ("dice", "hamming", "jaccard", "rogerstanimoto", "russellrao", "sokalsneath", "yule")


@dataclass(frozen=True)
class ScipyCall(Case):
    """On float64, or for a counting metric on bools. `V` and `VI` are estimated."""

    metric: str
    rows: int = 1024
    features: int = 128

    @property
    def name(self) -> str:
        return f"{self.metric} {self.rows}×{self.rows}×{self.features}"

    def make_inputs(self, normal: Normal) -> Points:
        sets = [normal((self.rows, self.features), "float64") for _ in range(2)]
        if self.metric == "jensenshannon":
            sets = [abs(x) for x in sets]
        x1, x2 = (x > 0 if self.metric in COUNTING else x for x in sets)
        return Points(x1, x2, None)

    def oracle(self, inputs: Points) -> Oracle:
        from scipy.spatial.distance import cdist

        rows, both = spread(self.rows, 4), np.concatenate([inputs.x1, inputs.x2])
        keywords = {}
        if self.metric == "seuclidean":
            keywords["V"] = both.var(0, ddof=1)
        if self.metric == "mahalanobis":
            keywords["VI"] = np.linalg.inv(np.cov(both.T))
        exact = cdist(inputs.x1[rows], inputs.x2, self.metric, **keywords)
        return lambda outputs: [Reference((rows,), exact, exact, 1e-12, True)]

    def floor_seconds(self, limits: Limits) -> None:
        return None


@dataclass(frozen=True)
class Through(Case):
    """Another case, on the arrays or with the classes of another library."""

    library: Literal["NearestNeighbors", "NumPy", "jax.jit", "Dask"]
    case: Case

    @property
    def name(self) -> str:
        return f"{self.library}: {self.case.name}"

    def make_inputs(self, normal: Normal) -> Any:
        return self.case.make_inputs(normal)

    def oracle(self, inputs: Any) -> Oracle:
        return self.case.oracle(inputs)

    def floor_seconds(self, limits: Limits) -> float | None:
        return self.case.floor_seconds(limits)
