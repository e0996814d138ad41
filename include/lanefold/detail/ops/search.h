// Neighbours within a radius, and searches that are repeated on the same points.
#pragma once

#include <mutex>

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
  OptionalInput allowed = std::nullopt;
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

/// A checked copy of compressed rows, which owns its memory. Row i has the values and columns from
/// starts[i] up to starts[i + 1], in any order. Values are float32 or float64, and the others int32
/// or int64. cdist, the searches, pairs, spanning_tree, dbscan and Index take it in place of
/// points.
LANEFOLD_API ConstView sparse_rows(const ConstView& values, const ConstView& columns,
                                   const ConstView& starts, int64_t features);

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
  /// A bool for each id that has been given out, or some ids as int64.
  OptionalInput allowed = std::nullopt;
};

/// A copy of some points, prepared for any number of searches and changes from any threads. Copies
/// of an Index share their memory, and each changes alone.
class LANEFOLD_API Index {
 public:
  explicit Index(const ConstView& points, const IndexOptions& options = {});
  /// There is no move, so that an Index is never empty.
  Index(const Index& other)
      : points_(other.points()), metric_(other.metric_), method_(other.method_) {}
  Index& operator=(const Index& other);
  ~Index() = default;

  /// Takes rows of the index's dtype, and returns the first one's id. Ids count the rows in order
  /// of arrival, are what searches give, and are never used again.
  int64_t add(const ConstView& points);
  /// `ids` are int64. Throws ValueError, and removes nothing, if one is not there.
  void remove(const ConstView& ids);
  int64_t size() const { return points().spec.shape.from_end(2); }

  Neighbours knn(const ConstView& x1, int64_t k, const QueryOptions& options = {}) const;
  NeighbourRows radius(const ConstView& x1, double r, const QueryOptions& options = {}) const;
  Tensor count_within(const ConstView& x1, double r, const QueryOptions& options = {}) const;

  /// As x2 of a search under `metric`, the points bring their structure to the plan.
  /// Once the index has changed, nothing else takes them.
  ConstView points() const;
  const Metric& metric() const { return metric_; }

 private:
  void replace(const ConstView& points);

  /// Changes wait for each other. Searches wait only while the points are replaced.
  std::mutex changing_;
  mutable std::mutex replacing_;
  ConstView points_;
  Metric metric_;
  SearchMethod method_;
};

}  // namespace lanefold
