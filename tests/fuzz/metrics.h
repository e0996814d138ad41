// The metrics beside the p-norms: drawing one, its rules, and its distance in long double.
#pragma once

#include "choices.h"
#include "reference.h"

namespace lanefold::fuzz {

/// Gives a pairwise call a metric, which is nearly always valid for it.
void draw_metric(Choices& choices, Call& call);

/// Whether lf_metric_create takes it, and whether it then fits rows of this length.
bool is_well_made(const MetricChoice& metric);
bool fits(const MetricChoice& metric, int64_t features);

/// `type` is that of the result.
Allowed allowed_distance(const MetricChoice& metric, const Type& type, std::span<const Real> first,
                         std::span<const Real> second);

}  // namespace lanefold::fuzz
