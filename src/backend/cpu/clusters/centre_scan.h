// The two nearest of a few centres, by quick sums, with a point in each lane.
#pragma once

#include <array>
#include <cstdint>

namespace lanefold::detail::cpu {

template <class T>
struct CentreScan {
  static constexpr int64_t kPoints = 32;

  /// Dense rows.
  const T* centres;
  int64_t count;
  int64_t features;
  /// Room for the features of all the points.
  T* panel;
  std::array<const void*, kPoints> points = {};
  /// For each point: its two least sums of squares, and the first one's centre.
  std::array<T, kPoints> least = {};
  std::array<T, kPoints> second = {};
  std::array<T, kPoints> nearest = {};
};

}  // namespace lanefold::detail::cpu
