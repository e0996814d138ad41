#pragma once

#include "lanefold/detail/ops/definition.h"
#include "lanefold/detail/ops/operator.h"
#include "lanefold/detail/plan/variants.h"

namespace lanefold::detail {

/// Gives a definition's kernels the schema and the planner of their schedule.
LANEFOLD_API Operator make_operator(const Signature& signature, std::vector<MapVariant> variants);
LANEFOLD_API Operator make_operator(const Signature& signature,
                                    std::vector<ReduceVariant> variants);
LANEFOLD_API Operator make_operator(const Signature& signature,
                                    std::vector<MetricVariant> variants);

}  // namespace lanefold::detail
