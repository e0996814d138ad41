// Any formula over pairs, reduced over the columns.
#pragma once

#include "operator/steps/steps.h"
#include "ops/formula/formula.h"

namespace lanefold::detail {

/// The operator for a text that graph/pair_formula.h describes, and a `reducer` of "sum", "min",
/// "max" or "logsumexp". It takes the arrays of the rows and then those of the columns. Its
/// attributes are exclude_self and the formula's numbers. Throws ValueError.
Operator pair_operator(std::string_view name, std::string_view text, std::string_view reducer);

/// Parses that text, which may call a kernel function, or a metric that is made from no values.
graph::PairFormula pair_formula(std::string_view text, DType dtype);

/// Plans the fold, unrolled if the rows are short enough. It writes the call's outputs.
Planned plan_pair_reduce(const Call& call, const graph::PairFormula& formula, ReducerKind reducer,
                         const PairArrays& arrays);

/// Plans the fold in stages, on slabs, for rows that are too long to unroll.
Planned plan_in_stages(const Call& call, graph::PairFormula formula, ReducerKind reducer,
                       const PairArrays& arrays);

/// An output as [..., rows, features], even if the formula gives one number.
Window result_window(const Call& call, size_t output, const graph::PairFormula& formula);

}  // namespace lanefold::detail
