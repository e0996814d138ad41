// The sums of long_sum.h, on whole arrays.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>

#include "lanefold/core/long_sum.h"

namespace lanefold::detail::cpu {

template <class T>
void add_compensated(T* __restrict high, T* __restrict low, const T* __restrict values,
                     int64_t count) {
  for (int64_t i = 0; i < count; ++i) detail::add_compensated(high[i], low[i], values[i]);
}

template <class T>
void add_plain(T* __restrict sums, const T* __restrict values, int64_t count) {
  for (int64_t i = 0; i < count; ++i) sums[i] += values[i];
}

/// Once a sum is infinite its correction is NaN, and is left out.
template <class T>
void apply_corrections(T* __restrict high, const T* __restrict low, int64_t count) {
  for (int64_t i = 0; i < count; ++i) high[i] += std::isnan(low[i]) ? T{0} : low[i];
}

template <class T>
bool all_finite(const T* values, int64_t count) {
  // Only an exponent of all ones carries into the sign bit.
  using Word = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
  constexpr auto kExponent = std::bit_cast<Word>(std::numeric_limits<T>::infinity());
  constexpr auto kOne = std::bit_cast<Word>(std::numeric_limits<T>::min());
  Word carries = 0;
#pragma GCC unroll 4
  for (int64_t i = 0; i < count; ++i)
    carries |= (std::bit_cast<Word>(values[i]) & kExponent) + kOne;
  return !std::signbit(std::bit_cast<T>(carries));
}

}  // namespace lanefold::detail::cpu
