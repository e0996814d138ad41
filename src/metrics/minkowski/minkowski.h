// The p-norms, as one family of metrics.
#pragma once

#include "lanefold/detail/plan/variants.h"
#include "operator/metric_family.h"

namespace lanefold::detail {

/// Throws ValueError, in the name of `op`, for a negative or NaN `p`.
BoundMetric p_norm(std::string_view op, double p, bool root, DType dtype);
/// The same, or a formula where the points must keep their integers.
BoundMetric p_norm(std::string_view op, double p, bool root, const Points& points);

/// Half the squared distance of two unit vectors, and at most 2. It has no slope.
BoundMetric half_squared_chord(DType dtype);

/// Their parameters are p and root.
std::vector<Metric> named_norms();
Metric norm_metric(double p, bool root);
bool is_p_norm(const Metric& metric);

// The kernels of each norm in Norms. They are in four files, which build in parallel.
const VariantList<FoldVariant>& float32_folds();
const VariantList<FoldVariant>& float64_folds();
const VariantList<SlopeVariant>& float32_slopes();
const VariantList<SlopeVariant>& float64_slopes();

}  // namespace lanefold::detail
