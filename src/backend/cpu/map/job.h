// What planning hands to the map schedule.
#pragma once

#include "backend/cpu/codec.h"
#include "core/range.h"
#include "schedule/geometry.h"

namespace lanefold::detail::cpu {

/// A worker's buffers for all operands together. They are on its stack, and fit the nearest cache.
inline constexpr int64_t kMapBufferBytes = int64_t{24} << 10;

struct MapJob {
  Bound<MapKernel> kernel;
  std::array<Codec, kMaxOperands> codecs;
  /// All axes but the innermost.
  OperandAxes rows;
  int64_t columns = 0;
  OperandOffsets column_strides{};
  Pieces row_pieces;
  Pieces column_pieces;
  /// Whether rows are so short that a tile runs through the kernel as one row.
  bool flat = false;
  /// The piece of one dense row that a task takes when no operand needs a buffer.
  int64_t direct_piece = 0;
  /// Whether the operands are too large to stay in the caches anyway.
  bool streams = false;
  int workers = 1;
};

void run(const MapJob& job, const OperandPointers& data);

}  // namespace lanefold::detail::cpu
