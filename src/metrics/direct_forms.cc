#include "metrics/direct_forms.h"

#include "metrics/minkowski/minkowski.h"

namespace lanefold::detail {

std::optional<spatial::SparseMetric> sparse_form(const Metric& metric, const Points& points) {
  using Kind = spatial::SparseMetric::Kind;
  spatial::SparseMetric form{Kind::kCounts, points.dtype == DType::kFloat64,
                             real_of(points.features)};
  const std::string_view name = metric.name();
  if (is_p_norm(metric)) {
    form.p = metric.choice().parameters[0];
    form.root = metric.choice().parameters[1] != 0;
    form.kind = form.p == 2 ? Kind::kSquares : form.p == HUGE_VAL ? Kind::kLargest : Kind::kPowers;
    return form;
  }
  if (!metric.choice().family->is_built_in()) return {};
  form.of_counts = name.starts_with("packed_") ? nullptr : count_formula(name);
  if (form.of_counts != nullptr) return form;
  if (name != "cosine" && name != "inner" && name != "hamming") return {};
  form.kind = name == "cosine" ? Kind::kCosine : name == "inner" ? Kind::kInner : Kind::kHamming;
  return form;
}

std::optional<BitMetric> bit_form(const Metric& metric) {
  const std::string_view name = metric.name();
  if (!name.starts_with("packed_") || !metric.choice().family->is_built_in()) return {};
  return BitMetric{count_formula(name), name == "packed_jaccard"};
}

}  // namespace lanefold::detail
