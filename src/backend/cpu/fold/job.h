// What planning hands to the fold over pairs.
#pragma once

#include "backend/cpu/codec.h"
#include "backend/cpu/fold/loops.h"
#include "schedule/pair_fold.h"

namespace lanefold::detail::cpu {

/// A task takes a tile of rows through one split of the columns. With several splits, a second
/// round of tasks merges their totals in order. Where the lanes span the batch, a tile is some
/// entries along its last axis, with all their rows.
struct FoldJob {
  PairFold fold;
  std::shared_ptr<const FoldLoops> loops;
  /// One for each array but the index.
  std::vector<Codec> codecs = {};
  /// A multiple of the loops' width.
  int64_t tile_rows = 0;
  /// A multiple of kSumBlock. It follows from the shape alone, so the bits do too.
  int64_t split_columns = 0;
  int workers = 1;

  int64_t splits() const { return std::max<int64_t>(ceil_div(fold.columns, split_columns), 1); }
  int64_t tiles() const {
    if (!loops->spans_batch) return fold.batch.size() * ceil_div(fold.rows, tile_rows);
    return fold.batch.size() / fold.batch.inner_extent() *
           ceil_div(fold.batch.inner_extent(), tile_rows);
  }
};

using FoldPointers = std::array<std::byte*, kMaxOperands>;

int64_t workspace_bytes(const FoldJob& job);
void run(const FoldJob& job, const FoldPointers& data, std::byte* workspace);

}  // namespace lanefold::detail::cpu
