#pragma once

#include "lanefold/detail/plan/variants.h"

namespace lanefold::detail {

/// Products that overflow may still cancel, so such a pair is summed again with each factor in this
/// unit.
template <class T>
inline constexpr T kInnerUnit = static_cast<T>(sizeof(T) == 8 ? 0x1p540 : 0x1p80);

/// For float32, and then float64.
const VariantList<FoldVariant>& inner_folds();

}  // namespace lanefold::detail
