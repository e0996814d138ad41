#pragma once

#include "lanefold/detail/expr/scalar.h"

namespace lanefold::detail {

/// Integers in the order of the distances that they stand for. All NaN share one key, after
/// infinity's. No metric gives -0, which would come before 0.
template <class T>
struct OrderKey {
  using Key = SignedBits<T>;
  /// After every distance.
  static constexpr Key kNone = std::numeric_limits<Key>::max();
  static constexpr Key kNan = kNone - 1;

  static LANEFOLD_INLINE Key of(T distance) {
    return std::isnan(distance) ? kNan : in_order(scalar::reinterpret<Key>(distance)) - 1;
  }
  static LANEFOLD_INLINE T distance(Key key) { return scalar::reinterpret<T>(in_order(key + 1)); }

 private:
  // The bits of negative numbers run backwards.
  static LANEFOLD_INLINE Key in_order(Key bits) { return bits < 0 ? bits ^ kNone : bits; }
};

}  // namespace lanefold::detail
