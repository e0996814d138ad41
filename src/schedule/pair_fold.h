// The schedule that reduces a formula over the columns, with no pair ever in memory.
#pragma once

#include "graph/fold_code.h"
#include "lanefold/detail/core/dtype.h"
#include "lanefold/detail/core/sum_method.h"
#include "schedule/pairs.h"

namespace lanefold::detail {

/// Each row's columns are folded in blocks, and the blocks in order. The operands are the arrays
/// of the rows and of the columns, then those of the results and the index if there is one, and
/// last any tables of clouds.
struct PairFold {
  struct Array {
    DType stored;
    int64_t width;
    /// In bytes.
    int64_t point_stride;
    int64_t feature_stride;
  };

  std::shared_ptr<const graph::FoldCode> code;
  std::vector<double> numbers;
  std::vector<Array> arrays = {};
  /// Where the arrays of the rows, of the columns and of the results end.
  std::array<int, 3> ends{};
  /// Inputs that are not stored in its compute type are converted to this first.
  DType dtype = DType::kFloat32;
  /// It has at least one row. Tables need Traits::folds_clouds, and entries that have been checked.
  Clouds clouds = {};
  /// The operand that says how many rows of a padded cloud count. The others meet no column.
  std::optional<size_t> row_lengths = std::nullopt;
  bool exclude_self = false;
  /// The grid leaves a formula that it cannot serve to the tree.
  SumMethod method = SumMethod::kAuto;
  /// Whether a run throws ValueError, before it writes, if the points need too large a grid.
  bool insists_on_grid = false;

  bool has_tables() const { return row_lengths || clouds.lengths || clouds.offsets; }
  int64_t pairs() const { return clouds.positions() * clouds.columns; }
};

}  // namespace lanefold::detail
