"""The front end for tensors. Importing it registers the operators in `torch.ops.lanefold`."""

from typing import Any

from lanefold._core.call import Call
from lanefold._torch import calls, formulas, slabs, tangents  # noqa: F401 (they register operators)
from lanefold._torch.kernel import reporting

run_plain = calls.run_plain


def run(call: Call) -> list[Any]:
    run_call = calls.run if call.formula is None else formulas.run
    if call.progress is None:
        return run_call(call)
    with reporting(call.progress):
        return run_call(call)
