// What planning hands to the fold over pairs.
#pragma once

#include "backend/cpu/codec.h"
#include "backend/cpu/fold/skip_loops.h"
#include "backend/cpu/pair_driver.h"
#include "schedule/pair_fold.h"

namespace lanefold::detail::cpu {

/// Where the lanes span the batch, a tile is some entries along its last axis, with all their rows.
struct FoldJob {
  PairFold fold;
  std::shared_ptr<const FoldLoops> loops;
  /// The rows are a multiple of the loops' width. The columns of a split are a multiple of
  /// kSumBlock, and follow from the shape alone, so the bits do too.
  PairTasks tasks;
  /// One for each array but the index.
  std::vector<Codec> codecs = {};
  int workers = 1;
  /// By brute force, on one core.
  double cycles_per_pair = 0;
  /// Null if every cloud is folded by brute force.
  std::shared_ptr<const SkipLoops> skipping = nullptr;
  int skipping_workers = 1;

  bool is_double() const { return fold.dtype == DType::kFloat64; }
  /// Those that count, from the first of its batch entry.
  Range rows_of(const Cloud& cloud) const;
  int64_t splits() const { return tasks.splits(fold.clouds); }
  int64_t task_count() const {
    if (!loops->spans_batch) return tasks.count(fold.clouds);
    return fold.clouds.batch.size() / fold.clouds.batch.inner_extent() *
           ceil_div(fold.clouds.batch.inner_extent(), tasks.rows);
  }
};

int64_t workspace_bytes(const FoldJob& job);
void run(const FoldJob& job, const OperandPointers& data, std::byte* workspace);

}  // namespace lanefold::detail::cpu
