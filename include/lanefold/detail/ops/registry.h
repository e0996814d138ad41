#pragma once

#include "lanefold/detail/ops/operator.h"

namespace lanefold {

/// The built-in operators.
LANEFOLD_API std::span<const Operator* const> operators();

/// Throws ValueError for an unknown name.
LANEFOLD_API const Operator& find_operator(std::string_view name);

}  // namespace lanefold
