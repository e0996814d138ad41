// What planning hands to the reduce schedule.
#pragma once

#include "backend/cpu/codec.h"
#include "core/range.h"
#include "schedule/geometry.h"

namespace lanefold::detail::cpu {

/// A lane folds at most this many values in order. Such leaves are then merged as a binary tree.
inline constexpr int64_t kLeafRows = 64;

/// Across outputs: the most elements of one input that are buffered at once.
inline constexpr int64_t kReduceBufferElements = 16384;

struct ReduceJob {
  ReduceGeometry geometry;
  Bound<ReduceKernel> kernel;
  int inputs = 0;
  /// Inputs, then the output.
  std::array<Codec, kMaxOperands> codecs;
  /// Whether the lanes run along the reduced positions, rather than across outputs.
  bool along = false;
  /// Of the kept positions.
  Pieces tiles;
  /// Of the reduced positions. They follow from the layout, never from the threads.
  Pieces leaves;
  /// Across outputs: the rows that the kernel takes at once.
  int64_t rows_at_once = 0;
  /// Along: the leaves of one output that are folded before the next output's.
  int64_t leaves_at_once = 1;
  /// The leaves of one task. It is a power of two, so that a chunk is a branch of the tree.
  int64_t chunk_leaves = 1;
  int workers = 1;

  int64_t chunks() const { return std::max<int64_t>(ceil_div(leaves.count(), chunk_leaves), 1); }
};

int64_t workspace_bytes(const ReduceJob& job);
/// Returns whether any step left the range.
bool run(const ReduceJob& job, const OperandPointers& data, std::byte* workspace);

}  // namespace lanefold::detail::cpu
