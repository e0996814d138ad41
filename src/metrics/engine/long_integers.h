// Integer points that the call's dtype would round. They are rare, so a run looks for one, and
// only then takes a slower plan that keeps every digit.
#pragma once

#include "lanefold/detail/ops/operator.h"
#include "schedule/planned.h"

namespace lanefold::detail {

using PairPlanner = std::function<Planned(const Call&)>;

/// Makes the planner of a call with a metric choose between those two plans.
PairPlanner keeping_integers(PairPlanner plan);

/// For points on the host, which are the call's first input.
bool has_long_integers(const Call& call, const void* points, const RunOptions& options);

}  // namespace lanefold::detail
