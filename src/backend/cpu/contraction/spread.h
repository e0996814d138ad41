// For a contraction with too few results to fill the lanes: each lane sums another block of the
// depth. The blocks are merged in the usual tree, so no bit changes.
#pragma once

#include "backend/cpu/contraction/job.h"
#include "schedule/planned.h"

namespace lanefold::detail::cpu {

class Spread {
 public:
  /// Whether the depth has several blocks, whose sums need little memory.
  static bool can_serve(const Contraction& whole);

  explicit Spread(const Contraction& whole);

  /// Its columns are the whole blocks, and each result of the whole is a batch entry.
  Contraction blocks() const { return over(whole_.depth / kSumBlock, kSumBlock); }
  /// The same for the terms after those.
  Contraction rest() const { return over(1, whole_.depth % kSumBlock); }

  /// From the plans of those two, and a merge for each sum.
  Planned plan(Planned of_blocks, Planned of_rest, Merges merges) const;

 private:
  int64_t block_count() const { return ceil_div(whole_.depth, kSumBlock); }
  /// The sums are kept as [sum][block][result].
  int64_t block_bytes() const { return results_.size() * size_of(whole_.dtype); }
  Contraction over(int64_t count, int64_t depth) const;
  void merge(const MapKernel& kernel, std::byte* sums) const;

  Contraction whole_;
  Axes<kMaxStepOperands> results_;
};

}  // namespace lanefold::detail::cpu
