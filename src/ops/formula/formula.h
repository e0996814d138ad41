#pragma once

#include "lanefold/detail/ops/operator.h"

namespace lanefold::detail {

enum class ReducerKind : uint8_t { kSum, kMin, kMax, kLogSumExp };

/// From "sum", "min", "max" or "logsumexp". Throws ValueError, in the name of `op`, for any other.
ReducerKind reducer_named(std::string_view op, std::string_view name);

/// Adds the attributes n0, n1 and so on, for a formula's numbers. Throws ValueError for too many.
void add_numbers(std::string_view op, Schema& schema, int64_t count);

/// The operator for an elementwise formula's text, which graph/text.h describes. Its attributes are
/// the formula's numbers. With a `reducer` it is a reduction, and the numbers follow the
/// attributes axis and keepdims. Throws ValueError.
Operator formula_operator(std::string_view name, std::string_view text, std::string_view reducer);

}  // namespace lanefold::detail
