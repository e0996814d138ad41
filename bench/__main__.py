"""Command line: picks suites, runs them and prints their tables."""

import argparse
import importlib.metadata
import sys
import textwrap
from collections.abc import Callable, Iterable
from pathlib import Path

import lanefold as lf

from .apart import matrix_rates
from .chart.lengthscales import lengthscales_chart
from .chart.neighbours import neighbours_chart
from .chart.suites import chart
from .limits import measure_limits
from .oracle import WrongResultError
from .peers.registry import JAX, NUMKONG, PACKAGES, is_installed
from .report import LEGEND, Table
from .runner import Device
from .settings import Settings
from .suites import DEFAULT_SUITES, NAMED_SUITES
from .sweep.suites import sweep

TABLES = DEFAULT_SUITES | NAMED_SUITES
# These write files.
PLOTS: dict[str, Callable[[Settings], Iterable[Table]]] = {
    "sweep": sweep,
    "chart": chart,
    "neighbours_chart": neighbours_chart,
    "lengthscales_chart": lengthscales_chart,
}
SUITES = {name: suite.summary for name, suite in TABLES.items()}
SUITES |= {name: plot.__doc__ or "" for name, plot in PLOTS.items()}


def tables_of(name: str, settings: Settings) -> Iterable[Table]:
    if name in PLOTS:
        return PLOTS[name](settings)
    device = Device(settings.limits)
    if TABLES[name].on_card:
        from .card import open_card  # It loads PyTorch, which the other suites can do without.

        device = open_card(settings.rounds)
    return (table for part in TABLES[name].sections for table in part.tables(settings, device))


def parse_arguments() -> argparse.Namespace:
    listing = "\n".join(f"  {name:20}{summary}" for name, summary in SUITES.items())
    parser = argparse.ArgumentParser(
        prog="./dev bench",
        description="Time lanefold beside its peers and print Markdown tables.",
        epilog=f"suites:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    left_out = ", ".join([*NAMED_SUITES, *PLOTS])
    add("suites", nargs="*", metavar="SUITE", help=f"suites to run (default: all but {left_out})")
    add(
        "-k",
        dest="filters",
        action="append",
        default=[],
        metavar="TEXT",
        help="keep cases whose name contains TEXT, or every part of A+B; of several -k, one must"
        " match; x stands for ×",
    )
    add("--threads", type=int, default=2, help="threads for lanefold and PyTorch (default: 2)")
    add("--rounds", type=int, default=3, help="timing bursts per library (default: 3)")
    choose = parser.add_mutually_exclusive_group().add_argument
    choose("--no-peers", action="store_true", help="run lanefold alone")
    choose(
        "--all-peers",
        action="store_true",
        help="also run the peers that are slow to start or install (see env/pip/peers.txt)",
    )
    add("--no-scipy", action="store_true", help="leave SciPy out")
    add("--limits", type=Path, metavar="PATH", help="the lanefold_limits program")
    add("--expression", type=Path, metavar="PATH", help="the module built from fused_expression.cc")
    add("--wheels", type=Path, metavar="FOLDER", help="the packages of env/pip/blas.txt")
    add(
        "--output",
        type=Path,
        default=Path("build"),
        metavar="FOLDER",
        help="where plots and raw points go (default: build)",
    )
    arguments = parser.parse_args()
    for name in arguments.suites:
        if name not in SUITES:
            parser.error(f"unknown suite {name!r}; choose from {', '.join(SUITES)}")
    if arguments.threads < 1 or arguments.rounds < 1:
        parser.error("--threads and --rounds must be at least 1")
    return arguments


def print_heading(settings: Settings) -> None:
    libraries = ["numpy"] + ["torch"] * settings.peers + ["scipy"] * settings.scipy
    libraries += [
        PACKAGES[name] for name in (JAX, NUMKONG) if settings.all_peers and is_installed(name)
    ]
    versions = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in libraries)
    print(f"{settings.machine()}.")
    print(f"lanefold {lf.info()['version']}, {versions}.")
    if settings.limits:
        print(f"Measured float32 limits: {settings.limits}.")
    if settings.peers:
        print(f"Matrix products in float32: {'; '.join(matrix_rates(settings))}.")
    print(f"\n{textwrap.fill(LEGEND, 100)}")


def main() -> None:
    arguments = parse_arguments()
    settings = Settings(
        threads=arguments.threads,
        rounds=arguments.rounds,
        filters=tuple(arguments.filters),
        peers=not arguments.no_peers,
        scipy=not (arguments.no_peers or arguments.no_scipy),
        all_peers=arguments.all_peers,
        limits=measure_limits(arguments.limits, arguments.threads) if arguments.limits else None,
        limits_program=arguments.limits,
        expression=arguments.expression,
        wheels=arguments.wheels,
        output=arguments.output,
    )
    lf.set_num_threads(settings.threads)
    print_heading(settings)
    verdicts: list[bool] = []
    cases = failures = 0
    try:
        for name in arguments.suites or DEFAULT_SUITES:
            for table in tables_of(name, settings):
                if table.rows:
                    print(f"\n{table}", flush=True)
                cases += len(table.rows)
                failures += table.failures()
                verdicts += table.verdicts()
    except WrongResultError as error:
        sys.exit(f"bench: {error}")
    if not cases:
        sys.exit("bench: no case matches the filters")
    if verdicts:
        print(f"\nTargets met: {sum(verdicts)} of {len(verdicts)}.")
    if failures:
        sys.exit(f"bench: {failures} of {cases} cases failed")


if __name__ == "__main__":
    main()
