// Filters a grid along each of its axes.
#pragma once

#include "backend/cpu/fold/skip_loops.h"

namespace lanefold::detail::cpu {

template <class T>
struct Filter {
  static constexpr int64_t kMostRadius = 80;

  int64_t radius = 0;
  /// For the nodes from `radius` before the result's to as far after it.
  std::array<T, (2 * kMostRadius) + 1> taps{};
};

/// Nodes outside the grid count as 0, and axes of one node are left alone. The last extent is a
/// multiple of 16. The three grids differ.
template <class T>
void blur(const FixedLoops<T>& loops, int workers, const std::array<int64_t, 3>& shape,
          const std::array<Filter<T>, 3>& filters, const T* from, T* spare, T* to);

}  // namespace lanefold::detail::cpu
