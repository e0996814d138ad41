"""Which libraries run a case, and what their ways of running it share."""

import importlib.util
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

import lanefold as lf

from ..arrays import Operand
from ..cases import Case
from ..settings import Settings
from ..timing import Contender

LANEFOLD, TORCH, TORCH_EXACT, COMPILED = "lanefold", "PyTorch", "PyTorch exact", "torch.compile"
NUMPY, SCIPY, JAX, NUMKONG, NUMEXPR = "NumPy", "SciPy", "JAX", "NumKong", "numexpr"
SKLEARN, TREE, FAISS, KEOPS = "scikit-learn", "k-d tree", "Faiss", "KeOps"
PYKDTREE, FINUFFT, VESIN, QUICKFPS = "pykdtree", "FINUFFT", "vesin", "torch-quickfps"
QUITEFASTMST, HDBSCAN_RS, SUPERKMEANS = "quitefastmst", "hdbscan-rs", "SuperKMeans"
PARALLEL_DBSCAN, SP_MATMUL = "dbscan", "sp-matmul-rs"
BUILT_IN, CPP, GENERATED = "the built-in", "C++", "generated code"
# lanefold with a method forced.
FORCED = ("brute", "tree", "screen", "grid")
# Those that need not be installed.
PACKAGES = {
    JAX: "jax",
    NUMKONG: "numkong",
    SKLEARN: "sklearn",
    FAISS: "faiss",
    KEOPS: "pykeops",
    PYKDTREE: "pykdtree",
    FINUFFT: "finufft",
    VESIN: "vesin",
    QUICKFPS: "torch_quickfps",
    QUITEFASTMST: "quitefastmst",
    HDBSCAN_RS: "hdbscan_rs",
    SUPERKMEANS: "superkmeans",
    PARALLEL_DBSCAN: "dbscan",
    SP_MATMUL: "sp_matmul_rs",
}

# LLVM's and Intel's OpenMP workers spin for 200 ms after a call.
OPENMP_SPIN_SECONDS = 0.25


@dataclass(frozen=True)
class Runner:
    timed: Contender
    # The results in the form that the oracle checks. Only `timed` is free of that conversion.
    outputs: Callable[[], Sequence[Operand]]
    # For one in another process, which has measured it there.
    scratch_bytes: int | None = None


# From a case, its inputs and the settings.
Build = Callable[[Any, Any, Settings], Runner]
# The field of the settings that lets a peer run. With none, it runs only where it is wanted.
Switch = Literal["peers", "scipy", "all_peers"] | None
_Build = TypeVar("_Build", bound=Build)


@dataclass(frozen=True)
class Way:
    library: str
    build: Build
    when: Callable[[Any], bool]
    switch: Switch
    on_card: bool
    # Whether it multiplies matrices, and so runs in a process with the set-up that suits it best.
    is_apart: bool


_WAYS: dict[type[Case], list[Way]] = defaultdict(list)


def runs(
    library: str,
    kind: type[Case],
    when: Callable[[Any], bool] = lambda case: True,
    switch: Switch = "peers",
    on_card: bool = False,
    is_apart: bool = False,
) -> Callable[[_Build], _Build]:
    """Registers the way in which `library` runs cases of one kind."""

    def register(build: _Build) -> _Build:
        _WAYS[kind].append(
            Way(library, build, when, switch, on_card or library == LANEFOLD, is_apart)
        )
        return build

    return register


def ways_for(case: Case, settings: Settings, wanted: Sequence[str], on_card: bool) -> Iterator[Way]:
    """lanefold's comes first. The peers in `wanted` need no switch of their own."""
    for way in sorted(_WAYS[type(case)], key=lambda way: way.library != LANEFOLD):
        switch = "peers" if way.library in wanted else way.switch
        allowed = way.library == LANEFOLD or (switch is not None and getattr(settings, switch))
        if allowed and way.when(case) and (way.on_card or not on_card):
            yield way


def is_installed(library: str) -> bool:
    return library not in PACKAGES or importlib.util.find_spec(PACKAGES[library]) is not None


def lanefold_contender(call: Callable[[], object], settings: Settings) -> Contender:
    return Contender(call, lambda: lf.set_num_threads(settings.threads))


def torch_contender(call: Callable[[], object], settings: Settings) -> Contender:
    import torch

    return Contender(call, lambda: torch.set_num_threads(settings.threads), OPENMP_SPIN_SECONDS)


def torch_compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    import torch

    # A pool of compiler processes would still be starting up during the timing.
    return torch.compile(function, dynamic=False, fullgraph=True, options={"compile_threads": 1})


def openmp_runner(call: Callable[[], Any], settings: Settings) -> Runner:
    limit = importlib.import_module("threadpoolctl").threadpool_limits  # comes with scikit-learn
    return Runner(Contender(call, lambda: limit(settings.threads), OPENMP_SPIN_SECONDS), call)


def our_runner(
    call: Callable[[], Any], settings: Settings, checked: Callable[[Any], Any]
) -> Runner:
    return Runner(lanefold_contender(call, settings), lambda: checked(call()))


def their_runner(
    call: Callable[[], Any], settings: Settings, checked: Callable[[Any], Any]
) -> Runner:
    return Runner(openmp_runner(call, settings).timed, lambda: checked(call()))
