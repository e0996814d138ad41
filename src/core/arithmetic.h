#pragma once

#include <bit>
#include <cstdint>

namespace lanefold::detail {

constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a / b) + (a % b != 0 ? 1 : 0); }
constexpr int64_t round_up(int64_t a, int64_t multiple) { return ceil_div(a, multiple) * multiple; }
constexpr int64_t round_down(int64_t a, int64_t multiple) { return a / multiple * multiple; }

constexpr double real_of(int64_t count) { return static_cast<double>(count); }

/// For sizes, which are never negative: too large a result is INT64_MAX, which cannot be allocated.
constexpr int64_t saturating_mul(int64_t a, int64_t b) {
  int64_t product = 0;
  return __builtin_mul_overflow(a, b, &product) ? INT64_MAX : product;
}
constexpr int64_t saturating_add(int64_t a, int64_t b) {
  return a > INT64_MAX - b ? INT64_MAX : a + b;
}

/// The largest power of two up to `limit`, and at least 1.
constexpr int64_t power_of_two_within(int64_t limit) {
  return limit > 1 ? static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(limit))) : 1;
}

/// The smallest power of two from `least` up.
constexpr int64_t power_of_two_from(int64_t least) {
  return least > 1 ? static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(least))) : 1;
}

/// The levels of a binary tree with this many leaves, below its root.
constexpr int ceil_log2(int64_t count) {
  return count > 1 ? static_cast<int>(std::bit_width(static_cast<uint64_t>(count - 1))) : 0;
}

/// The size of the fewest equal pieces that cover `total`, each at most about `limit`.
constexpr int64_t even_piece(int64_t total, int64_t limit, int64_t multiple) {
  return round_up(ceil_div(total, ceil_div(total, limit)), multiple);
}

}  // namespace lanefold::detail
