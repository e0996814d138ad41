// What the pairwise schedule's back ends agree on.
#pragma once

#include <cstdint>

namespace lanefold::detail {

/// The tensors of a pairwise call. Rows are those of x1 and columns those of x2, unless exchanged.
enum PairOperand : uint8_t {
  kRowData,
  kColumnData,
  /// The result going forward, the incoming gradient going backward.
  kPairData,
  kDistances,
  kRowGradient,
  kColumnGradient,
  kPairOperands
};

/// A pair's terms are summed left to right in blocks of this many, and the blocks in a binary tree.
/// The order thus follows from the number of features alone, however the work is cut up.
inline constexpr int64_t kSumBlock = 128;

}  // namespace lanefold::detail
