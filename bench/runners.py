"""One problem as several libraries solve it: each result is checked, then each call is timed."""

import importlib.util
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import lanefold as lf

from .arrays import Operand
from .oracle import Reference, largest_error, require_right
from .table import Table, milliseconds, scientific, times
from .timing import Contender, median_seconds

LANEFOLD, TORCH, COMPILED, NUMPY, SCIPY = "lanefold", "PyTorch", "torch.compile", "NumPy", "SciPy"

# LLVM's and Intel's OpenMP workers spin for 200 ms after a call.
OPENMP_SPIN_SECONDS = 0.25

# It sees the outputs because some are checked given others, as a gradient is given the neighbours.
Oracle = Callable[[Sequence[Operand]], Sequence[Reference]]


@dataclass(frozen=True)
class Runner:
    timed: Contender
    # The results in the form that the oracle checks. Only `timed` is free of that conversion.
    outputs: Callable[[], Sequence[Operand]]


def lanefold_contender(call: Callable[[], object], threads: int) -> Contender:
    return Contender(call, lambda: lf.set_num_threads(threads))


def torch_contender(call: Callable[[], object], threads: int) -> Contender:
    import torch

    return Contender(call, lambda: torch.set_num_threads(threads), OPENMP_SPIN_SECONDS)


def torch_compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    import torch

    # A pool of compiler processes would still be starting up during the timing.
    return torch.compile(function, dynamic=False, fullgraph=True, options={"compile_threads": 1})


def installed(package: str) -> bool:
    return importlib.util.find_spec(package) is not None


def missing_remarks(packages: Mapping[str, str]) -> list[str]:
    absent = [library for library, package in packages.items() if not installed(package)]
    return [f"Not installed, so left out: {', '.join(absent)}."] if absent else []


@dataclass(frozen=True)
class Trial:
    name: str
    oracle: Oracle
    # By library, lanefold first. They are built late, since building one can fail too.
    runners: dict[str, Callable[[], Runner]]

    def check(self, library: str, outputs: Sequence[Operand]) -> float:
        """Returns the largest error. Raises WrongResultError if lanefold is outside its bound."""
        if library == LANEFOLD:
            return require_right(self.name, self.oracle(outputs), outputs)
        return largest_error(self.oracle(outputs), outputs)


@dataclass(frozen=True)
class Results:
    """By library. A peer that could not run is absent."""

    seconds: dict[str, float]
    errors: dict[str, float]

    def ratio(self, *peers: str) -> float | None:
        """The fastest peer's time over lanefold's, if all of them ran."""
        if not peers or any(peer not in self.seconds for peer in peers):
            return None
        return min(self.seconds[peer] for peer in peers) / self.seconds[LANEFOLD]

    def time_cells(self, libraries: Sequence[str]) -> dict[str, str]:
        return {f"{name} ms": milliseconds(self.seconds.get(name)) for name in libraries}

    def error_cells(self, libraries: Sequence[str]) -> dict[str, str]:
        return {f"{name} error": scientific(self.errors.get(name)) for name in libraries}

    def best_peer_cells(self) -> dict[str, str]:
        """The fastest peer, whatever its error, which is shown beside it."""
        peers = [library for library in self.seconds if library != LANEFOLD]
        best, ratio = min(peers, key=self.seconds.__getitem__, default=""), self.ratio(*peers)
        return {
            "Best peer": best,
            "Its ms": milliseconds(self.seconds.get(best)),
            "Its error": scientific(self.errors.get(best)),
            "Against it": times(ratio) + (", a loss" if ratio is not None and ratio < 1 else ""),
        }


def run_on_host(trial: Trial, rounds: int, table: Table) -> Results:
    """A peer that fails is left out, with a remark under the table."""
    errors, contenders = {}, []
    for library, build in trial.runners.items():
        try:
            runner = build()
            runner.timed.prepare()
            errors[library] = trial.check(library, runner.outputs())
        except Exception as error:
            if library == LANEFOLD:
                raise
            table.remark_on(f"{library} on {trial.name}", error)
        else:
            contenders.append(runner.timed)
    return Results(dict(zip(errors, median_seconds(contenders, rounds), strict=True)), errors)
