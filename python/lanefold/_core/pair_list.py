"""Runs the operator `pairs`: once to find the pairs, and once to write them."""

from typing import Any

from lanefold import _native
from lanefold._core import host
from lanefold._core.call import Call

# In the order of the operator's flags, and of its outputs after the count.
QUANTITIES = "ijdDS"
# Among the attributes. The flags follow it, and then the metric.
_CAPACITY = 5


def _with(call: Call, place: int, values: list[Any], progress: Any) -> Call:
    attributes = *call.attributes[:place], *values, *call.attributes[place + len(values) :]
    return Call(call.op, call.inputs, attributes, None, progress)


def with_quantities(call: Call, letters: str) -> Call:
    return _with(call, _CAPACITY + 1, [x in letters for x in QUANTITIES], call.progress)


def find_pairs(call: Call) -> dict[str, Any]:
    """Each quantity by its letter, or None if the call does not ask for it."""
    with _native.Keeping():
        count = int(host.run(call)[0])
        _, *found = host.run(_with(call, _CAPACITY, [count], None))
    return dict(zip(QUANTITIES, found, strict=True))
