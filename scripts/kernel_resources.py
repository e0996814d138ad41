"""Prints the CUDA kernels' registers and shared memory, and fails if one spills registers.

It reads the reports that record-ptxas left in a build folder. A stack frame without spills is fine:
rare paths keep a small tree of sums there.
"""

import argparse
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

# Kernels are named after their whole formula, so only the outline of a mangled name is read.
KINDS = {
    r"MapKernel.*5Dense": "dense map",
    r"MapKernel.*7Strided": "strided map",
    r"ReduceKernel.*FromInputs": "fold",
    r"ReduceKernel.*FromPartials": "merge",
    r"FewKernel": "few features",
    r"ThinKernel": "thin",
    r"TileKernel.*Li4EE+v": "tile 64",
    r"TileKernel.*Li8EE+v": "tile 128",
    r"ScanKernel": "scan",
    r"TinyGradientKernel": "tiny gradient",
    r"GradientKernel": "gradient",
    r"CloseKernel": "close",
    r"SelectKernel": "select",
    r"MoveKernel|ScatterKernel": "row move",
}


@dataclass(frozen=True)
class Kernel:
    source: str
    kind: str
    architecture: str
    registers: int
    shared: int
    stack: int
    spilled: int


def read_report(source: str, text: str) -> Iterator[Kernel]:
    for entry in text.split("Compiling entry function ")[1:]:
        name, architecture = re.findall(r"'(\w+)'", entry)[:2]
        [registers] = re.findall(r"Used (\d+) registers", entry)
        spills = re.findall(r"(\d+) bytes spill stores", entry)
        if not spills:
            sys.exit(f"kernel_resources: the report of {source} says nothing of spills")
        yield Kernel(
            source,
            next((kind for pattern, kind in KINDS.items() if re.search(pattern, name)), "other"),
            architecture,
            int(registers),
            shared=sum(map(int, re.findall(r"(\d+) bytes smem", entry))),
            stack=max(map(int, re.findall(r"(\d+) bytes stack frame", entry))),
            spilled=sum(map(int, spills)),
        )


def span(values: Iterable[int]) -> str:
    low, *_, high = sorted(list(values) * 2)
    return str(low) if low == high else f"{low}-{high}"


def print_table(kernels: list[Kernel]) -> None:
    groups = defaultdict(list)
    for kernel in kernels:
        groups[kernel.source, kernel.kind, kernel.architecture].append(kernel)
    columns = ["registers", "shared", "stack", "spilled"]
    row = "{:<26}{:<18}{:<7}{:>8}{:>11}{:>13}{:>9}{:>9}".format
    print(row("source", "kind", "arch", "kernels", *columns))
    for key, group in sorted(groups.items()):
        print(row(*key, len(group), *(span(getattr(k, name) for k in group) for name in columns)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the build folder")
    parser.add_argument("architectures", nargs="*", help="such as sm_90; each must have been built")
    arguments = parser.parse_args()
    kernels: list[Kernel] = []
    for built in sorted(arguments.build.glob("CMakeFiles/lanefold_gpu.dir/**/*.cu.o")):
        report = Path(f"{built}.ptxas")
        if not report.exists():
            sys.exit(f"kernel_resources: {built} was not compiled through scripts/record-ptxas")
        kernels += read_report(built.name.partition(".")[0], report.read_text())
    missing = set(arguments.architectures) - {kernel.architecture for kernel in kernels}
    if missing or not kernels:
        sys.exit(f"kernel_resources: found no kernels for {', '.join(missing) or 'any card'}")
    print_table(kernels)
    if spills := [kernel for kernel in kernels if kernel.spilled]:
        names = sorted({f"{k.source} {k.kind} {k.architecture}" for k in spills})
        sys.exit(f"kernel_resources: {len(spills)} kernels spill registers: {'; '.join(names)}")
    print(f"None of {len(kernels)} kernels spills a register.")


if __name__ == "__main__":
    main()
