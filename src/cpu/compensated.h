// Running totals whose error does not grow with the number of additions.
#pragma once

#include <cmath>
#include <cstdint>
#include <limits>

namespace lanefold::detail::cpu {

/// `high` is the plain sum, and `low` collects what each addition rounded away (Knuth's two-sum).
template <class T>
void add_compensated(T* __restrict high, T* __restrict low, const T* __restrict values,
                     int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    const T sum = high[i] + values[i];
    const T taken = sum - high[i];
    low[i] += (high[i] - (sum - taken)) + (values[i] - taken);
    high[i] = sum;
  }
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
  int others = 0;
  for (int64_t i = 0; i < count; ++i)
    others |= std::abs(values[i]) <= std::numeric_limits<T>::max() ? 0 : 1;
  return others == 0;
}

}  // namespace lanefold::detail::cpu
