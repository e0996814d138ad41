// Neighbours within a radius, and searches that are repeated on the same points.
#pragma once

#include "lanefold/detail/ops/fused.h"

namespace lanefold {

// The first four take x1, x2 and then, optionally, lengths1, lengths2, offsets1 and offsets2,
// which KnnOptions describes. Their attributes are those of knn, with `method`, a SearchMethod's
// number. Those with r take the optional radii of RadiusOptions last.
namespace ops {
/// -> (dist, index), with k and max_distance.
LANEFOLD_API const Operator& nearest();
/// -> counts, with r.
LANEFOLD_API const Operator& count_within();
/// -> starts, with r.
LANEFOLD_API const Operator& radius_starts();
/// With starts before the radii -> (dist, index), with r and total, the last of the starts.
LANEFOLD_API const Operator& radius();
/// (grad, x1, x2, index, starts) -> (grad_x1, grad_x2), with needs_x1 and needs_x2.
LANEFOLD_API const Operator& radius_backward();
}  // namespace ops

/// As in KnnOptions.
struct RadiusOptions {
  double p = 2;
  bool root = true;
  bool exclude_self = false;
  Progress progress = nullptr;
  std::optional<Metric> metric = std::nullopt;
  SearchMethod method = SearchMethod::kAuto;
  std::array<OptionalInput, 2> lengths = {};
  std::array<OptionalInput, 2> offsets = {};
  /// A further limit for each row of x1, as [..., P] in the points' dtype. r may then be infinity.
  OptionalInput radii = std::nullopt;
};

/// Row i of x1, counted in C order, has the entries from starts[i] up to starts[i + 1], nearest
/// first.
struct NeighbourRows {
  Tensor dist;
  /// Both are int64.
  Tensor index;
  Tensor starts;
};

/// The pairs whose distance is at most r. Throws MemoryError, with their count, if they cannot fit.
LANEFOLD_API NeighbourRows radius(const ConstView& x1, const ConstView& x2, double r,
                                  const RadiusOptions& options = {});

/// The lengths of radius's rows, as int64 [..., P], with no pair stored.
LANEFOLD_API Tensor count_within(const ConstView& x1, const ConstView& x2, double r,
                                 const RadiusOptions& options = {});

LANEFOLD_API PairGradients radius_backward(const ConstView& grad, const ConstView& x1,
                                           const ConstView& x2, const ConstView& index,
                                           const ConstView& starts,
                                           const KnnBackwardOptions& options = {});

struct IndexOptions {
  double p = 2;
  bool root = true;
  std::optional<Metric> metric = std::nullopt;
  SearchMethod method = SearchMethod::kAuto;
};

/// As in KnnOptions. Only `knn` takes max_distance, and only the others take radii.
struct QueryOptions {
  bool exclude_self = false;
  double max_distance = HUGE_VAL;
  Progress progress = nullptr;
  OptionalInput radii = std::nullopt;
};

/// A copy of some points, prepared once for any number of searches from any threads. Copies of an
/// Index share their memory.
class LANEFOLD_API Index {
 public:
  explicit Index(const ConstView& points, const IndexOptions& options = {});
  /// There is no move, so that an Index is never empty.
  Index(const Index& other) = default;
  Index& operator=(const Index& other) = default;
  ~Index() = default;

  Neighbours knn(const ConstView& x1, int64_t k, const QueryOptions& options = {}) const;
  NeighbourRows radius(const ConstView& x1, double r, const QueryOptions& options = {}) const;
  Tensor count_within(const ConstView& x1, double r, const QueryOptions& options = {}) const;

  /// As x2 of a search under `metric`, the points bring their structure to the plan.
  ConstView points() const { return points_; }
  const Metric& metric() const;

 private:
  Tensor points_;
  SearchMethod method_;
};

}  // namespace lanefold
