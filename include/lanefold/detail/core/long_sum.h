// How long sums stay accurate and in range, on every device and in every schedule.
#pragma once

#include <limits>

#include "lanefold/detail/core/macros.h"

namespace lanefold::detail {

template <class T>
LANEFOLD_INLINE bool is_finite(T value) {
  return value * 0 == 0;
}

/// What `sum = a + b` rounded away (Knuth's two-sum), for numbers and for expressions. Collecting
/// it keeps a total's error from growing with the number of additions. It is NaN if the sum is
/// infinite.
template <class A, class B, class Sum>
LANEFOLD_INLINE constexpr auto rounded_away(A a, B b, Sum sum) {
  const auto taken = sum - a;
  return (a - (sum - taken)) + (b - taken);
}

/// `high` is the plain sum, and `low` collects what each addition rounded away.
template <class T>
LANEFOLD_INLINE void add_compensated(T& high, T& low, T value) {
  const T sum = high + value;
  low += rounded_away(high, value, sum);
  high = sum;
}

/// Terms that are each in range may still overflow as they are summed. So a gradient that comes out
/// not finite is summed again with its terms times kRetryScale, and only such values are replaced.
inline constexpr int kRetryExponent = -40;
inline constexpr double kRetryScale = 1.0 / (1LL << -kRetryExponent);

/// That scaling would cost a smaller weight some of its digits.
template <class T>
inline constexpr T kSmallestInRetry = std::numeric_limits<T>::min() / static_cast<T>(kRetryScale);

}  // namespace lanefold::detail
