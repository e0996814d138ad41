// The columns of a cloud as a tree with kGroup children to a node. The last level is single
// columns.
#pragma once

#include "backend/cpu/fold/chunk.h"

namespace lanefold::detail::cpu {

// A column's place, which is above 0 and rises with its number.
template <class T>
T place_of(int64_t column) {
  return std::bit_cast<T>(std::bit_cast<Bits<T>>(T{1}) + static_cast<Bits<T>>(column));
}

template <class T>
struct ColumnTree {
  static constexpr int kMostLevels = 6;

  ColumnTree() = default;
  ColumnTree(const FoldJob& job, int64_t columns, int64_t leaves_before, Arena& arena)
      : count(columns), first_leaf(leaves_before), values(job.fold.code->column_values()) {
    for (int level = 0; level < kMostLevels; ++level)
      levels[level] = arena.take<T>(saturating_mul(members(level + 1), size_of_group(level)));
    while (members(top) > kGroup) ++top;
  }

  /// A leaf has the values and places of columns, and any other group both ends of the values.
  int64_t size_of_group(int level) const {
    return (level == 0 ? values : 2 * (values - 1)) * kGroup;
  }
  T* group(int level, int64_t number) const {
    return levels[level] + (number * size_of_group(level));
  }
  int64_t members(int level) const { return ceil_div(count, int64_t{1} << (5 * level)); }
  static_assert(kGroup == 1 << 5);
  /// A bit for each child that a group has.
  uint32_t children(int level, int64_t number) const {
    return ~0U >> std::max<int64_t>(((number + 1) * kGroup) - members(level), 0);
  }

  int64_t count = 0;
  /// The leaves of a cloud's trees are numbered through.
  int64_t first_leaf = 0;
  int64_t values = 0;
  std::array<T*, kMostLevels> levels{};
  /// The level of the root. Even a tree of one leaf has a box.
  int top = 1;
};

/// Columns that are not finite would spoil the boxes of others, so they have a tree of their own.
template <class T>
struct CloudTrees {
  const FoldJob& job;
  /// For each column, if rows leave out their own.
  int32_t* leaf_of;
  Range columns = {0, 0};
  ColumnTree<T> finite = {};
  ColumnTree<T> strays = {};
};

}  // namespace lanefold::detail::cpu
