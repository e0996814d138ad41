// What sampling the farthest points means, for every device.
#pragma once

#include "lanefold/detail/expr/order_key.h"

namespace lanefold::detail {

struct SampleCloud {
  /// Its rows, and its places in the results.
  int64_t first, count;
  int64_t first_place, places;
  /// The first sample, among its own rows.
  int64_t start;

  LANEFOLD_INLINE int64_t samples() const { return places < count ? places : count; }
};

/// Each point has a key, which is the OrderKey of its distance from the nearest sample, or one of
/// the values here. A key never rises. The next sample has the highest, and of those the lowest
/// row.
template <class T>
struct SampleKey {
  using Key = typename OrderKey<T>::Key;
  static constexpr Key kTaken = std::numeric_limits<Key>::min();
  /// For a point that is not finite, or whose distance from itself or the first sample is NaN.
  static constexpr Key kLast = kTaken + 1;

  static LANEFOLD_INLINE Key infinite() { return OrderKey<T>::of(INFINITY); }
  static LANEFOLD_INLINE Key initial(bool is_usable, bool is_start) {
    return is_usable ? infinite() + (is_start ? 1 : 0) : kLast;
  }
  static LANEFOLD_INLINE Key lowered(Key key, T distance, bool is_first_sample) {
    const Key other = is_first_sample && std::isnan(distance) ? kLast : OrderKey<T>::of(distance);
    return other < key ? other : key;
  }
  static LANEFOLD_INLINE T distance(Key key) {
    return key <= kLast ? NAN : key > infinite() ? INFINITY : OrderKey<T>::distance(key);
  }
};

}  // namespace lanefold::detail
