"""The `progress` argument of long calls."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from lanefold._core.arrays.kinds import is_compiling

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
        return nullcontext() if is_compiling() else _bar(op)  # A compiled graph cannot hold a bar.
    if progress is None or progress is False:
        return nullcontext()
    if not callable(progress):
        raise TypeError(f"{op}: progress must be True, False, None or a callable, got {progress!r}")
    return nullcontext(progress)
