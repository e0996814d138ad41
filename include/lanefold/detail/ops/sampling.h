// An even sample of a cloud: each point is the farthest from those before it.
#pragma once

#include "lanefold/detail/ops/search.h"

namespace lanefold {

namespace ops {
/// (x, lengths, starts) -> (dist, index), with k, start and method.
LANEFOLD_API const Operator& farthest_points();
/// (x, offsets, sample_offsets, starts) -> (dist, index), with those and total, the results'
/// length.
LANEFOLD_API const Operator& farthest_points_packed();
}  // namespace ops

struct FarthestOptions {
  double p = 2;
  bool root = true;
  std::optional<Metric> metric = std::nullopt;
  /// The first sample, among its cloud's rows. `starts` is int64, with one for each cloud.
  int64_t start = 0;
  OptionalInput starts = std::nullopt;
  /// int64: the rows that count in each padded cloud. Places beyond them get infinity and -1.
  OptionalInput lengths = std::nullopt;
  /// int64: where each packed cloud starts, and where the last ends. The results are packed too.
  OptionalInput offsets = std::nullopt;
  /// The same for the results, if clouds differ in their samples. k is then the most of any.
  OptionalInput sample_offsets = std::nullopt;
  SearchMethod method = SearchMethod::kAuto;
  Progress progress = nullptr;
};

/// k rows of x, and the distance of each from the nearest earlier one, which is infinity for the
/// first. Ties go to the lower index, and points that are not finite come last.
LANEFOLD_API Neighbours farthest_points(const ConstView& x, int64_t k,
                                        const FarthestOptions& options = {});

}  // namespace lanefold
