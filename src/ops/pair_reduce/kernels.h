// The functions of kernel_matmul, as formulas.
#pragma once

#include "graph/term.h"
#include "lanefold/detail/ops/kernel_matmul.h"

namespace lanefold::detail {

/// In the order of KernelFunction.
inline constexpr std::string_view kKernelNames[] = {"gaussian", "exponential", "matern32",
                                                    "matern52"};

/// The lengthscale is one number or a row. It comes once for each side, so that what follows from
/// a point and it alone is computed once. Only the first has a derivative.
graph::Term kernel_entry(KernelFunction kernel, graph::Term u, graph::Term v, graph::Term scale,
                         graph::Term column_scale);

}  // namespace lanefold::detail
