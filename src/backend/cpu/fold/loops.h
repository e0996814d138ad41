// The kernels of a FoldCode as loops, and where their values lie. Rows fill the lanes, so each has
// its own sums, and a column's values are broadcast. For tiny sets the lanes span the batch
// instead: each has the same row and columns, of its own entry.
#pragma once

#include "backend/cpu/formulas/loops.h"
#include "graph/fold_code.h"

namespace lanefold::detail::cpu {

/// The most columns for which the lanes may span the batch.
inline constexpr int64_t kMostSpannedColumns = 32;

/// `count` places that are `pitch` bytes apart.
struct PlaceRun {
  LanePlace first;
  int64_t count;
  int64_t pitch;

  void append_to(std::vector<LanePlace>& places) const {
    for (int64_t i = 0; i < count; ++i) places.push_back({first.block, first.offset + (i * pitch)});
  }
};

struct FoldLoops {
  using Part = graph::FoldCode::Part;
  /// The blocks of a call. A chunk of rows keeps the first, and all chunks share the second.
  enum Block : uint8_t { kKept, kShared };

  bool spans_batch = false;
  /// The rows of a chunk, and the bytes of one value for all of them.
  int64_t width = 0;
  int64_t slot_bytes = 0;
  /// A panel holds this many columns, as [value][column] with this many bytes between values. The
  /// raw features come first, then the values that steps read, and last the place. Where the lanes
  /// span the batch a column is `width` wide, and a step's are copied to the part kColumn.
  int64_t panel_columns = 0;
  int64_t panel_pitch = 0;
  std::array<PlaceRun, Part::kParts> parts{};
  std::array<int64_t, 2> block_bytes{};

  Made<LaneKernel> open_column = {};
  Made<LaneKernel> open_row = {};
  Made<LaneKernel> quick = {};
  Made<LaneKernel> careful = {};
  Made<LaneKernel> absorb = {};
  Made<LaneKernel> merge = {};
  Made<LaneKernel> finish = {};
  /// The instructions of a step for each pair.
  int64_t cost = 0;
};

/// On `width` lanes. The places are those of the kernel's inputs, and then of its results.
Made<LaneKernel> lane_loop(const graph::Kernel& kernel, const std::vector<LanePlace>& places,
                           int64_t width, DType computed, const Machine& machine);

/// From the cache.
std::shared_ptr<const FoldLoops> fold_loops(const graph::FoldCode& code, DType computed,
                                            bool spans_batch, const Machine& machine);

}  // namespace lanefold::detail::cpu
