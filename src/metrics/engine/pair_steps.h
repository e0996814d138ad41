// Any metric's distances and gradients, as steps on a slab. This is what lets every reduction take
// every metric, on every device.
#pragma once

#include "metrics/engine/staged_metric.h"
#include "metrics/metric.h"
#include "operator/steps/totals.h"

namespace lanefold::detail {

/// Merging a slab into its rows' results rounds once, so a row gets about this many slabs at most.
inline constexpr int64_t kSlabsPerRow = 64;

using PairPlanner = std::function<Planned(const Call&)>;

/// Adds to a planner a slower plan, which runs if the call's dtype would round an integer point.
PairPlanner keeping_integers(PairPlanner plan);
/// Whether the call's first input, whose `points` are on the host, has such an integer.
bool has_long_integers(const Call& call, const void* points, const RunOptions& options);

/// For a call that takes (x1, x2) and gives all their distances.
Planned plan_matrix(const Call& call, const BoundMetric& metric);

/// The same backward operator, with a last output for the parameters of its metric.
Schema with_parameter_gradient(Schema schema);

class PairSteps : public Steps {
 public:
  PairSteps(const Call& call, const BoundMetric& metric);

  /// For a pass that keeps only distances, and `kept_per_row` values, and works along the rows.
  Dims wide_slab(const Dims& shape, int64_t kept_per_row = 1) const;
  /// For a pass that keeps only distances, in any order.
  SlabLimits distance_limits() const;
  /// For a pass that writes the distances straight to a matrix of this dtype.
  SlabLimits matrix_limits(DType result) const;
  /// Where one side has so few points that preparing the other's is most of the work: a slab for
  /// one core.
  std::optional<Dims> thin_slab(const Dims& shape) const;
  /// For a pass that reads the incoming gradient from a matrix.
  SlabLimits gradient_limits() const;
  /// For a pass that also keeps points and their gradients.
  SlabLimits square_limits() const;

  /// `result` is the call's dtype, or the one that it is computed in.
  Window distances(Script& script, const Window& x1, const Window& x2, DType result) const;
  /// For the slab's parts of the call's inputs `rows` and `columns`.
  Window distances_of(Script& script, size_t rows, size_t columns, DType result) const;

  /// The distances, written to `to`.
  void distances_into(Script& script, const Window& x1, const Window& x2, const Window& to) const;

  /// The dtype in which `gradients` takes points that are stored as `stored`, and such a copy.
  DType point_dtype(DType stored) const {
    return call_.keeps_integers && kIntegers.contains(stored) ? stored : computed_;
  }
  Window points(Script& script, const Window& window) const {
    return in_dtype(script, window, point_dtype(window.spec.dtype));
  }

  bool has_derived_gradient() const { return backward_.has_value(); }

  /// `sum_over_slabs` for a backward call. It adds the gradient of the metric's parameters.
  Planned sum_gradients(const Dims& shape, const Dims& slab, std::vector<Gradient> gradients,
                        const AddParts& add_parts, bool above_diagonal = false) const;

  /// Temporaries for x1 and x2, or absent ones where the call has no such output. It adds to the
  /// parameters' total itself. The other windows have the compute type, and `distances` may be
  /// absent. It needs a metric of `Gradient::kGiven`.
  std::array<Window, 2> gradients(Script& script, const Window& incoming, const Window& x1,
                                  const Window& x2, const Window& distances,
                                  const Totals& totals) const;
  /// The same where each row of `x1`, [rows, 1, features], has its own few of `x2`.
  std::array<Window, 2> listed_gradients(Script& script, const Window& incoming, const Window& x1,
                                         const Window& x2, const Totals& totals) const;
  /// Adds those gradients to the first two totals. `x1` and `x2` are whole, in any dtype.
  void add_gradients(Script& script, const Window& incoming, const Window& x1, const Window& x2,
                     const Window& distances, const Totals& totals) const;

 private:
  SlabLimits staged_limits() const;
  Window scaled(Script& script, const Window& incoming, const Totals& totals) const;

  const Call& call_;
  BoundMetric metric_;
  /// How many pairs, or points, fill the bytes of a slab.
  int64_t plane_pairs_;
  int64_t plane_points_;
  bool converts_points_;
  /// Whether the call wants the gradients of x1, of x2 and of the parameters.
  std::array<bool, 3> needed_;
  /// Set where the metric has no compiled kernel for its distances, or for its gradients.
  std::optional<StagedMetric> forward_;
  std::optional<StagedMetric> backward_;
};

}  // namespace lanefold::detail

/// LANEFOLD_PLANNED for a backward call, with a private twin that has `with_parameter_gradient`.
#define LANEFOLD_BACKWARD(name, schema, check, plan)                                          \
  LANEFOLD_PLANNED(name, schema, check, keeping_integers(plan));                              \
  static const ::lanefold::Operator& name##_with_parameters() {                               \
    using namespace ::lanefold::detail;                                                       \
    return made_once([] {                                                                     \
      return built_in(#name, with_parameter_gradient(schema), check, keeping_integers(plan)); \
    });                                                                                       \
  }                                                                                           \
  LANEFOLD_REGISTER(kPrivate, name##_with_parameters)
