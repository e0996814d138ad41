// Any metric's distances and gradients, as steps on a slab. This is what lets every reduction take
// every metric, on every device.
#pragma once

#include "metrics/metric.h"
#include "operator/steps/steps.h"

namespace lanefold::detail {

/// Merging a slab into its rows' results rounds once, so a row gets about this many slabs at most.
inline constexpr int64_t kSlabsPerRow = 64;

/// For a call that takes (x1, x2) and gives all their distances.
Planned plan_matrix(const Call& call, const BoundMetric& metric);

class PairSteps : public Steps {
 public:
  /// `features` is the length of a point.
  PairSteps(const Call& call, const BoundMetric& metric, int64_t features);

  /// For a pass that keeps only distances, and `kept_per_row` values, and works along the rows.
  Dims wide_slab(const Dims& shape, int64_t kept_per_row = 1) const;
  /// For a pass that keeps only distances, in any order.
  SlabLimits distance_limits() const;
  /// For a pass that also keeps points and their gradients.
  SlabLimits square_limits() const;

  /// `result` is the call's dtype, or the one that it is computed in.
  Window distances(Script& script, const Window& x1, const Window& x2, DType result) const;
  /// For the slab's parts of the call's inputs `rows` and `columns`.
  Window distances_of(Script& script, size_t rows, size_t columns, DType result) const;

  /// Temporaries shaped like x1 and x2, or absent where not needed. All windows have the compute
  /// type, and `distances` may be absent. It needs a metric of `Gradient::kGiven`.
  std::array<Window, 2> gradients(Script& script, const Window& incoming, const Window& x1,
                                  const Window& x2, const Window& distances,
                                  std::array<bool, 2> needed, bool scaled_down) const;

 private:
  /// Absent, and the points themselves, for a metric that prepares nothing.
  struct Prepared {
    Window row_sums;
    Window points;
  };

  int64_t plane_pairs() const;
  /// The metric with these kernels in place of its own.
  BoundMetric part(const FoldVariant& fold, const SlopeVariant* slope = nullptr) const;
  Window fold(Script& script, const BoundMetric& metric, const Window& x1, const Window& x2,
              DType result) const;
  Prepared prepare(Script& script, const Window& points) const;
  std::vector<Window> sums(Script& script, const Window& x1, const Window& x2) const;
  Window gradient_of_side(Script& script, const std::vector<Window>& weights, const Window& own,
                          const Window& other, bool own_is_x2, bool scaled_down) const;

  const Call& call_;
  BoundMetric metric_;
  int64_t features_;
  bool converts_points_;
};

}  // namespace lanefold::detail
