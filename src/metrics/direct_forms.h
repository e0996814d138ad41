// The metrics that searches compute without their formulas: on sparse rows, and on packed bits.
#pragma once

#include "operator/metric_family.h"
#include "schedule/search.h"

namespace lanefold::detail {

/// Null unless the metric of that name is a function of the counts of true features.
spatial::CountFormula count_formula(std::string_view name);

std::optional<spatial::SparseMetric> sparse_form(const Metric& metric, const Points& points);
std::optional<BitMetric> bit_form(const Metric& metric);

}  // namespace lanefold::detail
