// Exact clusterings of the rows of x, shaped [N, M]. They run on the CPU, and refuse a row that is
// not finite.
#pragma once

#include "lanefold/detail/ops/search.h"

namespace lanefold {

namespace ops {
/// (x) -> (dist, edges), with min_samples, core_scale and method.
LANEFOLD_API const Operator& spanning_tree();
/// (x, weights) -> (labels, is_core), with r, min_samples and method.
LANEFOLD_API const Operator& dbscan();
/// (x, centres, weights) -> (moved, labels, inertia, steps), with iterations, tolerance and method.
LANEFOLD_API const Operator& kmeans();
}  // namespace ops

struct SpanningTreeOptions {
  double p = 2;
  bool root = true;
  std::optional<Metric> metric = std::nullopt;
  /// An edge weighs at least each end's distance to this nearest point, itself counted.
  int64_t min_samples = 1;
  SearchMethod method = SearchMethod::kAuto;
  Progress progress = nullptr;
};

struct SpanningTree {
  /// [N - 1], rising.
  Tensor dist;
  /// int64 [N - 1, 2], with the lower row first.
  Tensor edges;
};

LANEFOLD_API SpanningTree spanning_tree(const ConstView& x,
                                        const SpanningTreeOptions& options = {});

struct DbscanOptions {
  double p = 2;
  bool root = true;
  std::optional<Metric> metric = std::nullopt;
  /// A core point has this many points within r, or this weight, itself counted.
  int64_t min_samples = 5;
  /// float64 [N]
  OptionalInput weights = std::nullopt;
  SearchMethod method = SearchMethod::kAuto;
  Progress progress = nullptr;
};

struct DenseClusters {
  /// int64 [N]: clusters in the order of their first core point, and -1 for noise.
  Tensor labels;
  /// bool [N]
  Tensor is_core;
};

LANEFOLD_API DenseClusters dbscan(const ConstView& x, double r, const DbscanOptions& options = {});

struct KmeansOptions {
  int64_t iterations = 300;
  /// It stops once the centres' squared moves add up to no more than this times the mean variance.
  double tolerance = 0;
  /// float64 [N]
  OptionalInput weights = std::nullopt;
  SearchMethod method = SearchMethod::kAuto;
  Progress progress = nullptr;
};

struct Means {
  Tensor centres;
  /// int64 [N]: each row's nearest of those centres.
  Tensor labels;
  double inertia;
  int64_t steps;
};

/// Lloyd's iteration from these centres, shaped [K, M].
LANEFOLD_API Means kmeans(const ConstView& x, const ConstView& centres,
                          const KmeansOptions& options = {});

}  // namespace lanefold
