#pragma once

#include <algorithm>
#include <array>
#include <numeric>
#include <span>

#include "core/threads/run_context.h"

namespace lanefold::detail {

/// A stable sort by the low `bits` of an unsigned key. `spare` has room for as many values.
template <class Value>
void radix_sort(std::span<Value> values, Value* spare, int bits, auto key_of) {
  constexpr int kDigitBits = 11;
  constexpr int64_t kFew = 64;
  const int64_t count = std::ssize(values);
  for (int64_t i = 1; count <= kFew && i < count; ++i) {
    for (int64_t j = i; j > 0 && key_of(values[j]) < key_of(values[j - 1]); --j)
      std::swap(values[j], values[j - 1]);
  }
  Value* from = values.data();
  for (int low = 0; count > kFew && low < bits; low += kDigitBits) {
    const int width = std::min(kDigitBits, bits - low);
    const auto digit = [&](const Value& value) { return (key_of(value) >> low) % (1U << width); };
    std::array<int64_t, size_t{1} << kDigitBits> starts;  // NOLINT(*-member-init)
    const std::span used(starts.data(), size_t{1} << width);
    std::ranges::fill(used, 0);
    for (int64_t i = 0; i < count; ++i) ++starts[digit(from[i])];
    std::exclusive_scan(used.begin(), used.end(), used.begin(), int64_t{0});
    for (int64_t i = 0; i < count; ++i) {
      spare[starts[digit(from[i])]++] = from[i];
      if (i % 65536 == 0) note_work(0, 65536);
    }
    std::swap(from, spare);
  }
  if (from != values.data()) std::copy_n(from, count, values.data());
}

}  // namespace lanefold::detail
