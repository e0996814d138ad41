"""The `progress` argument of long calls."""

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

Report = Callable[[int, int], object]
Progress = bool | Report | None


@contextmanager
def _bar(op: str) -> Iterator[Report]:
    try:
        from tqdm.auto import tqdm
    except ImportError as error:
        raise ImportError(
            f"{op}: progress=True needs tqdm; install it or pass a function"
        ) from error

    with tqdm(desc=op, unit="pair", unit_scale=True) as bar:

        def report(done: int, total: int) -> None:
            bar.total = total
            bar.update(done - bar.n)

        yield report


def reporter(op: str, progress: Progress) -> AbstractContextManager[Report | None]:
    if progress is True:
        torch = sys.modules.get("torch")  # A compiled graph cannot hold a bar.
        return nullcontext() if torch and torch.compiler.is_dynamo_compiling() else _bar(op)
    if progress is None or progress is False:
        return nullcontext()
    if not callable(progress):
        raise TypeError(f"{op}: progress must be True, False, None or a callable, got {progress!r}")
    return nullcontext(progress)
