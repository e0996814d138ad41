// The nearest few in each of some short rows of distances, with a row in each lane.
#pragma once

#include <array>

#include "lanefold/detail/core/machine.h"

namespace lanefold::detail::cpu {

/// Lists and rows up to these lengths can be quicker this way than a row at a time.
inline constexpr int64_t kMostShortList = 32;
inline constexpr int64_t kMostShortRow = 2048;

inline bool are_short_rows(int64_t rows, int64_t columns, int64_t k) {
  return rows >= 16 && k > 0 && k <= kMostShortList && columns <= kMostShortRow;
}

template <class T>
struct ShortRows {
  static constexpr int64_t kRows = 32;

  int64_t k;
  int64_t columns;
  std::array<const T*, kRows> rows;
  /// By rank and then by row. A rank that no distance below infinity fills holds infinity.
  std::array<T, kMostShortList * kRows> distances;
  std::array<T, kMostShortList * kRows> indices;
};

template <class T>
using ShortRowLoop = void (*)(ShortRows<T>& group);

template <class T>
ShortRowLoop<T> short_row_loop(CpuTarget target);

}  // namespace lanefold::detail::cpu
