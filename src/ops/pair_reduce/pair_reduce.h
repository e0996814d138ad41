// Any formula over pairs, reduced over the columns.
#pragma once

#include "lanefold/detail/ops/kernel_matmul.h"
#include "operator/steps/steps.h"
#include "ops/formula/formula.h"

namespace lanefold::detail {

/// The operator for a text that graph/pair_formula.h describes, and a `reducer` of "sum", "min",
/// "max" or "logsumexp". It takes the arrays of the rows, those of the columns, and the tables of
/// clouds. Its attributes are exclude_self, method, insists and the formula's numbers. Without
/// `insists`, a method that cannot serve the formula gives way to brute force. Throws ValueError.
Operator pair_operator(std::string_view name, std::string_view text, std::string_view reducer);

/// Parses that text, which may call a kernel function, or a metric that is made from no values.
/// With the call's `numbers`, a limit on the distance becomes a test that is cheap for each pair,
/// which changes those numbers.
graph::PairFormula pair_formula(std::string_view text, DType dtype,
                                std::vector<double>* numbers = nullptr);

/// That test, which is `radius`'s. The limit is the number at `place`, and is rounded to `rounded`.
graph::Term is_within(graph::Term difference, std::vector<double>& numbers, int64_t place,
                      DType rounded, bool is_double);

/// Has the recipe's terms change nothing where its condition fails.
void apply_condition(graph::FoldRecipe& recipe);

/// Plans the fold, unrolled if the rows are short enough. It writes the call's outputs. If it
/// `insists`, it throws ValueError where the method needs a fold that cannot be unrolled.
Planned plan_pair_reduce(const Call& call, const graph::PairFormula& formula, ReducerKind reducer,
                         const PairArrays& arrays, bool insists);

/// The functions of kernel_matmul, in the order of KernelFunction.
inline constexpr std::string_view kKernelNames[] = {"gaussian", "exponential", "matern32",
                                                    "matern52"};

/// One of those functions as a formula. The lengthscale is one number or a row. It comes once for
/// each side, so that each point is scaled only once. Only `scale` has a derivative.
graph::Term kernel_entry(KernelFunction kernel, graph::Term u, graph::Term v, graph::Term scale,
                         graph::Term column_scale);

}  // namespace lanefold::detail
