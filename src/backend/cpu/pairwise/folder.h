#pragma once

#include "backend/cpu/pairwise/job.h"

namespace lanefold::detail::cpu {

/// In elements, on any target.
inline constexpr int64_t kWidestPanel = 32;

/// Some pairs of one batch.
struct PairBlock {
  PairPointers data;
  Range rows;
  Range columns;
};

/// One worker's packing buffers, and the walk over the features of a block of pairs.
template <class T>
class PairFolder {
 public:
  PairFolder(const DistanceJob& job, Arena& arena);

  /// `scales` and `sums` are dense tiles whose columns are rounded up to whole panels.
  void fold(const DistanceKernel& kernel, const PairBlock& block, Range features, const T* scales,
            T* sums);
  /// The same over all the features.
  void operator()(const DistanceKernel& kernel, const PairBlock& block, const T* scales, T* sums) {
    fold(kernel, block, {0, job_.geometry.features.size()}, scales, sums);
  }

  /// The job's fold and finish in one pass, for a job that `finishes_in_fold`. Kernels write whole
  /// panels, so a ragged one passes through `spare`. Flagged pairs leave their sums in `sums`.
  Flagged fold_and_finish(const PairBlock& block, T* sums, const FoldResults& results, T* spare);

  /// The pitch of such a tile.
  int64_t pitch_of(const PairBlock& block) const {
    return (block.columns.count + width_ - 1) & -width_;
  }

 private:
  static constexpr int64_t kMostStagedRows = 256;

  void fold_spread(const DistanceKernel& kernel, const PairBlock& block, Range features,
                   const T* scales, T* sums);
  void pack(const Matrix<T>& matrix, Range rows, Range features, T* panels);
  void deal_out(const Matrix<T>& matrix, Range rows, Range features, int64_t together, T* panels);
  FoldArgs prepare(const DistanceKernel& kernel, const PairBlock& block, Range chunk);
  const T* packed_columns(const PairBlock& block, Range features);

  const DistanceJob& job_;
  int64_t width_;
  int64_t staging_size_;
  T* staging_;
  T* rows_;
  T* panels_;
  T* spare_tiles_;

  // What `panels_` holds, since many strips of rows meet the same columns.
  const std::byte* packed_data_ = nullptr;
  Range packed_columns_{0, 0};
  Range packed_features_{0, 0};
};

}  // namespace lanefold::detail::cpu
