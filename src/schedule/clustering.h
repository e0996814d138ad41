// A clustering of the rows of one matrix, as a back end is given it. Each is a series of searches,
// which are planned as it runs.
#pragma once

#include <variant>

#include "schedule/search.h"

namespace lanefold::detail {

/// (x) -> (distances, edges)
struct SpanningTreeJob {
  int64_t min_samples;
  /// What each point's own distance to its neighbours is multiplied by.
  double core_scale;
};

/// (x, weights) -> (labels, is_core). The radius is the search's limit.
struct DbscanJob {
  int64_t min_samples;
};

/// (x, centres, weights) -> (centres, labels, inertia, iterations)
struct KmeansJob {
  int64_t iterations;
  double tolerance;
};

struct Clustering {
  /// Of x among itself, with no consumer yet.
  Search search;
  std::shared_ptr<const SearchSteps> steps;
  std::vector<OptionalSpec> inputs;
  std::vector<OptionalSpec> outputs;
  std::variant<SpanningTreeJob, DbscanJob, KmeansJob> job;

  const TensorSpec& points() const { return inputs[0].value(); }
  int64_t rows() const { return points().shape[0]; }
  int64_t features() const { return points().shape[1]; }
};

}  // namespace lanefold::detail
