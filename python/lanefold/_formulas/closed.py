"""Formulas that capture nothing, under `torch.compile`.

The compiler cannot follow NumPy's functions on placeholders. But the trace of such a formula never
changes, so it is made outside the compiler and kept as a constant of the graph.
"""

from collections.abc import Callable
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from lanefold._core.arrays.kinds import is_compiling
from lanefold._core.call import Traced
from lanefold._formulas import numbers
from lanefold._formulas.recorder import holds_bools

# Takes a formula, its arguments and some options.
Record = Callable[..., Traced]


def _is_fixed(name: str, value: Any) -> bool:
    """Whether a global is an import. A function under another name may be rebound."""
    is_module = isinstance(value, ModuleType)
    if not is_module and getattr(value, "__name__", None) != name:
        return False
    home = str(value.__name__ if is_module else getattr(value, "__module__", "")).partition(".")[0]
    return isinstance(value, np.ufunc) or home in ("math", "numpy", "scipy", "torch")


def _names_in(code: CodeType) -> set[str]:
    inner = (_names_in(x) for x in code.co_consts if isinstance(x, CodeType))
    return set(code.co_names).union(*inner)


def _record_if_closed(record: Record, formula: Any, kinds: Any, *options: Any) -> Any:
    used = _names_in(formula.__code__) & formula.__globals__.keys()
    is_closed = all(_is_fixed(name, formula.__globals__[name]) for name in used)
    if formula.__defaults__ or formula.__kwdefaults__ or not is_closed:
        return None
    stand_ins = tuple(
        (bool if are_bools else int if is_whole else float)(1)
        if is_number
        else np.empty(1, bool if are_bools else float)
        for are_bools, is_number, is_whole in kinds
    )
    traced = record(formula, stand_ins, *options)
    if len(traced.arrays) != len(traced.sources) or None in traced.sources:
        return None
    # The compiler takes only tuples of plain values as constants.
    fields = vars(traced) | {"arrays": ()}
    return tuple((name, tuple(x) if type(x) is list else x) for name, x in fields.items())


def recorded(record: Record, formula: Any, arguments: tuple[Any, ...], *options: Any) -> Traced:
    """`record(formula, arguments, *options)`."""
    if is_compiling() and isinstance(formula, FunctionType) and not formula.__code__.co_freevars:
        from lanefold._core.torch_compiler import computed_now

        # Nothing else about an argument shapes the trace.
        kinds = [
            (holds_bools(x), isinstance(x, (int, float)), isinstance(x, int)) for x in arguments
        ]
        fields = computed_now(_record_if_closed, record, formula, kinds, *options)
        if fields is not None:
            traced = Traced(**dict(fields))
            known: Any = numbers.replay(arguments, traced.steps)
            traced.arrays = [known[i] for i in traced.sources]
            return traced
    return record(formula, arguments, *options)
