#pragma once

#include <string_view>

#include "lanefold/detail/plan/variants.h"

namespace lanefold::detail {

struct MetricFormula;

/// A metric at one dtype, with the values of its parameters. Every pairwise schedule takes one.
struct BoundMetric {
  enum class Gradient : uint8_t { kUnknown, kZero, kGiven };

  std::string_view name;
  /// The compiled kernel from two rows to their distance, if there is one.
  const FoldVariant* fold = nullptr;
  /// Null unless one pass of this gives the gradient.
  const SlopeVariant* slope = nullptr;
  Params params{};
  Params slope_params{};
  /// Chooses between the two forms of a Rescaling or a Slope.
  bool root = false;
  Promises promises{};
  Gradient gradient = Gradient::kUnknown;
  /// It serves where there is no `fold` or no `slope`.
  std::shared_ptr<const MetricFormula> formula = nullptr;
  bool is_never_negative = false;
  /// Set for a p-norm.
  double p = 0;

  bool is_one_fold() const { return fold != nullptr; }
  /// Whether rows with no features are known to be 0 apart.
  bool is_zero_without_features() const { return promises.scale_degree != 0; }
  bool slope_reads_distance() const { return slope != nullptr && slope->reads_distance(root); }
};

}  // namespace lanefold::detail
