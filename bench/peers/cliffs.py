"""The cases of cases/cliffs.py."""

import lanefold as lf

from ..arrays import Array
from ..cases.cliffs import FUNCTIONS, LargeArguments, TinySums
from ..settings import Settings
from ..timing import Contender
from .registry import LANEFOLD, NUMPY, Runner, lanefold_contender, runs


@runs(LANEFOLD, LargeArguments)
def _lanefold(case: LargeArguments, x: Array, settings: Settings) -> Runner:
    op = lf.elementwise(FUNCTIONS[case.function])
    return Runner(lanefold_contender(lambda: op(x), settings), lambda: [op(x)])


@runs(NUMPY, LargeArguments)
def _numpy(case: LargeArguments, x: Array, settings: Settings) -> Runner:
    function = FUNCTIONS[case.function]
    return Runner(Contender(lambda: function(x)), lambda: [function(x)])


@runs(LANEFOLD, TinySums)
def _sums(case: TinySums, inputs: list[Array], settings: Settings) -> Runner:
    timed = lanefold_contender(lambda: lf.kernel_matmul(inputs[0], inputs[1], inputs[2]), settings)
    return Runner(timed, lambda: [timed.call()])
