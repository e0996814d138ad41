"""cdist as one step of a PyTorch model: through autograd, between PyTorch's own operators."""

from dataclasses import replace
from functools import partial

from ..runners import LANEFOLD, TORCH, Runner, Trial, run_on_host
from ..suite import Settings, announce
from ..table import Table, ratio_cells
from .case import Case, Inputs
from .libraries import autograd_runner
from .reference import references
from .suites import headline_targets

NOTE = (
    "Shapes are P×R×M in float32. The inputs require gradients in every case, and 'backward' is the"
    " forward call and torch.autograd.grad for both. Before each timed call, one of PyTorch's own"
    " operators runs on all threads and leaves its workers spinning. The ratio is the time of"
    " torch.cdist over that of lanefold.torch.cdist."
)


def _runner(library: str, case: Case, inputs: Inputs, threads: int) -> Runner:
    import torch

    import lanefold.torch

    cdist = lanefold.torch.cdist if library == LANEFOLD else torch.cdist
    runner = autograd_runner(lambda x1, x2: cdist(x1, x2, case.p), inputs, threads, record=True)
    activations = torch.ones(2**16 * threads)
    return replace(runner, timed=replace(runner.timed, neighbour=activations.relu_))


def _row(case: Case, target: float, settings: Settings, table: Table) -> dict[str, str]:
    announce(case.name)
    inputs = case.make_inputs()
    expected = references(case, inputs)
    libraries = [LANEFOLD, TORCH] if settings.peers else [LANEFOLD]
    runners = {name: partial(_runner, name, case, inputs, settings.threads) for name in libraries}
    results = run_on_host(Trial(case.name, lambda _: expected, {**runners}), settings.rounds, table)
    cells = results.time_cells(libraries) | ratio_cells(results.ratio(TORCH), target)
    return {"Case": case.name} | cells | results.error_cells(libraries)


def autograd(settings: Settings) -> list[Table]:
    """lanefold.torch.cdist through autograd, between PyTorch's threaded operators"""
    small = [Case(64, 64, 128, p, backward=True, data="with itself") for p in (1, 2)]
    targets = [*headline_targets(), *((case, 1) for case in (*small, Case(900, 20, 4, 1)))]
    table = Table("cdist through autograd", NOTE)
    for case, target in targets:
        if settings.selects(case.name):
            table.rows.append(_row(case, target, settings, table))
    return [table]
