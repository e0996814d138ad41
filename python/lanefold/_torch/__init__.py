"""The front end for tensors. Importing it registers the operators in `torch.ops.lanefold`."""

from typing import Any

from torch.compiler import is_dynamo_compiling

from lanefold._core.arrays.torch import TorchLibrary
from lanefold._core.call import Call
from lanefold._torch import calls, formulas, slabs, tangents  # noqa: F401 (they register operators)
from lanefold._torch.arguments import first_device
from lanefold._torch.kernel import progress

run_plain = calls.run_plain


def library(call: Call) -> TorchLibrary:
    return TorchLibrary(call.op.name, first_device((*call.arrays, *call.captured)))


def run(call: Call) -> list[Any]:
    run_call = calls.run if call.formula is None else formulas.run
    if call.progress is None or is_dynamo_compiling():  # A compiled graph reports no progress.
        return run_call(call)
    token = progress.set(call.progress)
    try:
        return run_call(call)
    finally:
        progress.reset(token)
