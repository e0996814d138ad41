#pragma once

#include "lanefold/core/macros.h"

namespace lanefold::detail {

/// What `sum = a + b` rounded away (Knuth's two-sum), for numbers and for expressions. Collecting
/// it keeps a total's error from growing with the number of additions. It is NaN if the sum is
/// infinite.
template <class A, class B, class Sum>
LANEFOLD_INLINE constexpr auto rounded_away(A a, B b, Sum sum) {
  const auto taken = sum - a;
  return (a - (sum - taken)) + (b - taken);
}

}  // namespace lanefold::detail
