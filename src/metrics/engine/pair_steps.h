// Any metric's distances and gradients, as steps on a slab. This is what lets every reduction take
// every metric, on every device.
#pragma once

#include "metrics/engine/long_integers.h"
#include "metrics/engine/staged_metric.h"
#include "metrics/metric.h"
#include "operator/steps/totals.h"

namespace lanefold::detail {

/// Merging a slab into its rows' results rounds once, so a row gets about this many slabs at most.
inline constexpr int64_t kSlabsPerRow = 64;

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
  /// For a pass that also keeps points and their gradients.
  SlabLimits square_limits() const;

  /// `result` is the call's dtype, or the one that it is computed in.
  Window distances(Script& script, const Window& x1, const Window& x2, DType result) const;
  /// For the slab's parts of the call's inputs `rows` and `columns`.
  Window distances_of(Script& script, size_t rows, size_t columns, DType result) const;

  /// The same, written to `to`.
  void distances_into(Script& script, const Window& x1, const Window& x2, const Window& to) const;

  /// The dtype in which `gradients` takes points that are stored as `stored`, and such a copy.
  DType point_dtype(DType stored) const {
    return call_.keeps_integers && kIntegers.contains(stored) ? stored : computed_;
  }
  Window points(Script& script, const Window& window) const {
    return in_dtype(script, window, point_dtype(window.spec.dtype));
  }

  bool has_derived_gradient() const { return backward_.has_value(); }

  /// The gradients of a backward call: those given, and then that of the metric's parameters.
  std::vector<Gradient> with_parameters(std::vector<Gradient> gradients) const;

  /// Temporaries for x1 and x2, or absent ones where the call has no such output. It adds to the
  /// parameters' total itself. The other windows have the compute type, and `distances` may be
  /// absent. It needs a metric of `Gradient::kGiven`.
  std::array<Window, 2> gradients(Script& script, const Window& incoming, const Window& x1,
                                  const Window& x2, const Window& distances,
                                  const Totals& totals) const;

 private:
  int64_t plane_pairs() const;
  int64_t plane_points() const;
  Window fold(Script& script, const Window& x1, const Window& x2, DType result) const;

  const Call& call_;
  BoundMetric metric_;
  int64_t features_;
  bool converts_points_;
  /// The gradients of x1, x2 and the parameters.
  std::array<bool, 3> needed_;
  /// For a metric that has no kernel of its own for them.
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
