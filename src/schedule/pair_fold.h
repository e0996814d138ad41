// The schedule that reduces a formula over the columns, with no pair ever in memory.
#pragma once

#include "core/tensor/axes.h"
#include "graph/fold_code.h"
#include "lanefold/detail/core/dtype.h"

namespace lanefold::detail {

/// Each row's columns are folded in blocks, and the blocks in order. The operands are the arrays
/// of the rows and of the columns, then those of the results, and last the index if there is one.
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
  Axes<kMaxOperands> batch = {};
  /// At least 1.
  int64_t rows = 0;
  int64_t columns = 0;
  bool exclude_self = false;

  int64_t pairs() const { return batch.size() * rows * columns; }
};

}  // namespace lanefold::detail
