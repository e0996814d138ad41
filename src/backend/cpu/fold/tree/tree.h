// The tree as the fold's source of pairs.
#pragma once

#include "backend/cpu/fold/chunk.h"
#include "backend/cpu/fold/tree/survey.h"

namespace lanefold::detail::cpu {

/// A column's number must fit in the bits of a float32 from 1 up.
inline constexpr int64_t kMostSkippedPoints = (int64_t{1} << 30) - 1;

struct TreeTask {
  Points rows;
  /// Otherwise it takes the columns as they come, which is quicker for a few rows.
  bool orders_columns = true;
  /// Whether it first walks a few chunks, and gives up if brute force would be quicker.
  bool tries_first = false;
  /// Otherwise it stops after that.
  bool goes_on = true;
};

/// Writes the results of some rows of a cloud. False if it has given up.
template <class T>
bool fold_by_tree(const FoldJob& job, const Cloud& cloud, const Survey& survey,
                  const TreeTask& task, std::byte* scratch);
template <class T>
int64_t tree_bytes(const FoldJob& job);

}  // namespace lanefold::detail::cpu
