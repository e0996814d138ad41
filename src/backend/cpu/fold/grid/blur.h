// Filters a grid along each of its axes.
#pragma once

#include "backend/cpu/fold/skip_loops.h"
#include "core/threads/tasks.h"

namespace lanefold::detail::cpu {

template <class T>
struct Filter {
  static constexpr int64_t kMostRadius = 80;

  int64_t radius = 0;
  /// For the nodes from `radius` before the result's to as far after it.
  std::array<T, (2 * kMostRadius) + 1> taps{};
};

/// A strip of the later axes is short enough for all the nodes under the filter to stay in cache.
template <class T>
void blur_across(const FixedLoops<T>& loops, int workers, int64_t outer, int64_t extent,
                 int64_t inner, const Filter<T>& filter, const T* from, T* to) {
  const Pieces strips(outer * inner, inner, inner < 256 ? inner : 128);
  for_each_piece(workers, strips, [&](Range strip) {
    const auto [first, count] = strip;
    const int64_t start = (first / inner * extent * inner) + (first % inner);
    for (int64_t i = 0; i < extent; ++i) {
      const int64_t low = std::max<int64_t>(i - filter.radius, 0);
      const int64_t end = std::min(i + filter.radius + 1, extent);
      loops.filter(from + start + (low * inner), inner,
                   std::span(filter.taps).subspan(low - i + filter.radius, end - low),
                   to + start + (i * inner), count);
    }
    note_work(0, extent * count * filter.radius);
  });
}

inline constexpr int64_t kLongestPiece = 512;

/// A piece of a line is copied between zeros, so that the loop need not know its ends.
template <class T>
void blur_along(const FixedLoops<T>& loops, int workers, int64_t lines, int64_t extent,
                const Filter<T>& filter, const T* from, T* to) {
  const int64_t radius = filter.radius;
  const Pieces parts(lines * extent, extent, kLongestPiece);
  run_tasks(workers, parts.count(), [&](int /*worker*/, TaskQueue& queue) {
    std::array<T, kLongestPiece + (2 * Filter<T>::kMostRadius)> padded{};
    for (int64_t task = 0; queue.take(task);) {
      const auto [first, count] = parts[task];
      const int64_t before = std::min(first % extent, radius);
      const int64_t after = std::min(extent - (first % extent) - count, radius);
      std::fill_n(padded.begin(), radius - before, 0);
      const auto end =
          std::copy(from + first - before, from + first + count + after, &padded[radius - before]);
      std::fill_n(end, radius - after, 0);
      loops.filter(padded.data(), 1, std::span(filter.taps).first((2 * radius) + 1), to + first,
                   count);
      if (task % 64 == 0) note_work(0, 64 * count * radius);
    }
  });
}

/// Nodes outside the grid count as 0, and axes of one node are left alone. The last extent is a
/// multiple of 16. The three grids differ.
template <class T>
void blur(const FixedLoops<T>& loops, int workers, const std::array<int64_t, 3>& shape,
          const std::array<Filter<T>, 3>& filters, const T* from, T* spare, T* to) {
  if (shape[0] > 1) {
    blur_across(loops, workers, 1, shape[0], shape[1] * shape[2], filters[0], from, to);
    from = to;
  }
  if (shape[1] > 1) {
    blur_across(loops, workers, shape[0], shape[1], shape[2], filters[1], from, spare);
    from = spare;
  }
  blur_along(loops, workers, shape[0] * shape[1], shape[2], filters[2], from, to);
}

}  // namespace lanefold::detail::cpu
