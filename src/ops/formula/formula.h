#pragma once

#include "lanefold/detail/ops/operator.h"

namespace lanefold::detail {

/// The operator for an elementwise formula's text, which graph/text.h describes. Its attributes are
/// the formula's numbers. With a `reducer` of "sum", "min", "max" or "logsumexp" it is a reduction,
/// and they follow axis and keepdims. Throws ValueError.
Operator formula_operator(std::string_view name, std::string_view text, std::string_view reducer);

}  // namespace lanefold::detail
