// Puts a side's points in the order in which the grid takes them.
//
// A counting sort. Within a plane it goes along the middle axis for each 16 nodes of the last, so
// that the next window finds most of its nodes in the nearest cache.
#pragma once

#include <numeric>

#include "backend/cpu/fold/grid/layout.h"

namespace lanefold::detail::cpu {

/// The windows of some points.
template <class T>
class WindowBlock {
 public:
  static constexpr int64_t kSize = 256;

  WindowBlock(const FixedLoops<T>& loops, const GridPoints<T>& points, const GridLayout& layout,
              graph::Side side)
      : loops_(loops), points_(points), layout_(layout), side_(side) {}

  void open(Range block) {
    first_ = block.first;
    for (int a = 0; a < 3; ++a) {
      const GridAxis& axis = layout_.axes[a];
      if (axis.feature < 0) continue;
      loops_.place(points_.coordinates(side_, axis.feature) + first_, block.count, axis, a == 2,
                   firsts_[a].data(), offsets_[a].data());
    }
    const auto& [x, y, z] = firsts_;
    for (int64_t i = 0; i < kSize; ++i) {
      ranks[i] =
          ((((x[i] * length_) + (z[i] & -16)) * lines_) + (y[i] * 16) + (z[i] & 15)) / kWindowStep;
    }
    for (int k = 0; k < points_.form.dimensions; ++k) {
      const Extent taken = layout_.taken[side_][k];
      const Extent all = points_.extents[side_][k];
      for (int64_t i = 0; !(taken.holds(all.low) && taken.holds(all.high)) && i < block.count; ++i)
        ranks[i] = taken.holds(points_.coordinates(side_, k)[first_ + i]) ? ranks[i] : -1;
    }
    note_work(0, 8 * block.count);
  }

  GridPoint<T> point(int64_t i) const {
    const auto& [x, y, z] = firsts_;
    int64_t cell = 0;
    for (int a = 0; a < 3; ++a)
      cell = (cell * cells_[a]) + ((firsts_[a][i] + static_cast<int32_t>(offsets_[a][i])) >> 1);
    return {{offsets_[0][i], offsets_[1][i], offsets_[2][i]},
            (((x[i] * lines_) + y[i]) * length_) + z[i],
            static_cast<int32_t>(cell),
            static_cast<int32_t>(first_ + i)};
  }

  /// The windows' places in the order, or -1 for a point that is not taken.
  std::array<int32_t, kSize> ranks{};

 private:
  const FixedLoops<T>& loops_;
  const GridPoints<T>& points_;
  const GridLayout& layout_;
  graph::Side side_;
  int32_t lines_ = static_cast<int32_t>(layout_.axes[1].nodes);
  int32_t length_ = static_cast<int32_t>(layout_.axes[2].nodes);
  std::array<int64_t, 3> cells_ = layout_.axes.halved().shape();
  int64_t first_ = 0;
  std::array<std::array<int32_t, kSize>, 3> firsts_{};
  std::array<std::array<T, kSize>, 3> offsets_{};
};

/// Lists the points that the layout takes, and counts them. `starts` has room for one more value
/// than the grid has windows. `positions`, if given, says where each point is in the list, or -1.
template <class T>
size_t sort_by_windows(const FixedLoops<T>& loops, const GridPoints<T>& points,
                       const GridLayout& layout, graph::Side side, int32_t* starts,
                       GridPoint<T>* sorted, int32_t* positions) {
  WindowBlock<T> block(loops, points, layout, side);
  const auto for_each_taken = [&](auto visit) {
    for (const Range some : Range{0, points.ranges[side].count}.pieces(WindowBlock<T>::kSize)) {
      block.open(some);
      for (int64_t i = 0; i < some.count; ++i) {
        if (block.ranks[i] >= 0) visit(i, block.ranks[i]);
      }
    }
  };
  const int64_t windows = layout.axes.nodes() / kWindowStep;
  std::fill_n(starts, windows + 1, 0);
  for_each_taken([&](int64_t /*i*/, int32_t rank) { ++starts[rank + 1]; });
  std::partial_sum(starts, starts + windows + 1, starts);
  if (positions != nullptr) std::fill_n(positions, points.ranges[side].count, -1);
  for_each_taken([&](int64_t i, int32_t rank) {
    const GridPoint<T> point = block.point(i);
    if (positions != nullptr) positions[point.number] = starts[rank];
    sorted[starts[rank]++] = point;
  });
  return starts[windows];
}

}  // namespace lanefold::detail::cpu
