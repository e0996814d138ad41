"""Which libraries compete with lanefold on a cdist case."""

from collections.abc import Callable
from functools import partial

from ..runners import COMPILED, LANEFOLD, SCIPY, TORCH, Runner, installed, missing_remarks
from ..suite import Settings
from .broadcast import compiled_runner, jax_runner
from .case import Case, Inputs
from .libraries import numkong_runner, scipy_runner, torch_runner

TORCH_EXACT, JAX, NUMKONG = "PyTorch exact", "JAX", "NumKong"
LIBRARIES = (LANEFOLD, TORCH, TORCH_EXACT, SCIPY, COMPILED, JAX, NUMKONG)
PACKAGES = {JAX: "jax", NUMKONG: "numkong"}


def missing_peers(settings: Settings) -> list[str]:
    return missing_remarks(PACKAGES) if settings.all_peers else []


def peer_runners(case: Case, inputs: Inputs, settings: Settings) -> dict[str, Callable[[], Runner]]:
    exact = partial(torch_runner, mode="donot_use_mm_for_euclid_dist")
    builders: dict[str, tuple[Callable[[Case, Inputs, int], Runner], bool]] = {
        TORCH: (torch_runner, settings.peers),
        TORCH_EXACT: (exact, settings.peers and case.p == 2),  # the modes differ nowhere else
        SCIPY: (scipy_runner, settings.scipy and not case.backward),
        COMPILED: (compiled_runner, settings.all_peers),
        JAX: (jax_runner, settings.all_peers),
        NUMKONG: (numkong_runner, settings.all_peers and case.p == 2 and not case.backward),
    }
    return {
        library: partial(build, case, inputs, settings.threads)
        for library, (build, applies) in builders.items()
        if applies and (library not in PACKAGES or installed(PACKAGES[library]))
    }
