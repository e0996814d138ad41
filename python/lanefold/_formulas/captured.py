"""The arrays that a formula captures. It may change one as it runs, so each use takes a copy."""

import sys
from typing import Any

import numpy as np

from lanefold._core.arrays.kinds import is_tensor
from lanefold._core.arrays.library import without_repeats


def _is_fixed(array: Any) -> bool:
    if isinstance(array, np.memmap):
        return array.mode == "r"
    return isinstance(array, np.generic) or type(array).__module__.startswith(("jax", "dask"))


class Snapshot:
    def __init__(self, array: Any) -> None:
        self._version = None
        if is_tensor(array):
            from lanefold._core.torch_compat import version_of

            self.array, self._version = array.clone(), version_of(array)
        elif _is_fixed(array) or not hasattr(array, "copy"):
            self.array = array
        elif isinstance(array, np.ndarray) and 0 in array.strides:
            self.array = np.broadcast_to(without_repeats(array, array.strides).copy(), array.shape)
        else:
            self.array = array.copy("K") if isinstance(array, np.ndarray) else array.copy()

    def shows(self, array: Any, copies_are_cheap: bool) -> bool:
        """Whether the array is unchanged since the snapshot was taken."""
        if self.array is array:
            return True
        if not is_tensor(array):
            now, then = (x if hasattr(x, "tobytes") else np.asarray(x) for x in (array, self.array))
            return bool(now.shape == then.shape and now.tobytes() == then.tobytes())
        from lanefold._core.torch_compat import assert_traced, version_of

        torch = sys.modules["torch"]
        if self._version is None:
            return not torch.compiler.is_compiling() and bool(torch.equal(array, self.array))
        if not torch.compiler.is_dynamo_compiling():
            return bool(version_of(array) == self._version)
        # The compiler has no version yet. So copy again, or refuse a change when the graph runs.
        if copies_are_cheap or assert_traced is None:
            return False
        assert_traced(version_of(array) == self._version)
        return True
