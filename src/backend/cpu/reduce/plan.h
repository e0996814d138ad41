#pragma once

#include "lanefold/plan/plan.h"
#include "lanefold/plan/variants.h"
#include "schedule/operand_geometry.h"

namespace lanefold::detail {

/// For one output or more.
std::unique_ptr<Executable> plan_reduce(std::string_view op, const ReduceVariant& variant,
                                        const ReduceGeometry& geometry, const Params& params,
                                        const Machine& machine);

/// `careful` is slower. It has the bits of `quick`, except where that overflows on the way.
std::unique_ptr<Executable> plan_reduce_with_retry(std::string_view op, const ReduceVariant& quick,
                                                   const ReduceVariant& careful,
                                                   const ReduceGeometry& geometry,
                                                   const Machine& machine);

}  // namespace lanefold::detail
