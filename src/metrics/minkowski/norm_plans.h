// Plans with a norm's kernels, on the back end that the machine names.
#pragma once

#include "lanefold/core/machine.h"
#include "lanefold/plan/plan.h"
#include "metrics/minkowski/choice.h"
#include "schedule/geometry.h"

namespace lanefold::detail {

/// The executable takes (x1, x2) and gives the distances as `result`: the inputs' dtype, or the one
/// they are computed in. Without x2, they are from the origin.
std::unique_ptr<Executable> plan_distances(std::string_view op, const NormChoice& norm,
                                           const PairGeometry& geometry, DType result,
                                           const Machine& machine);

/// The executable takes (grad, x1, x2, dist) and gives the two gradients. The norm is not L0.
/// `scaled_down`, for the CPU only, multiplies them by kRetryScale before they can overflow.
std::unique_ptr<Executable> plan_gradients(std::string_view op, const NormChoice& norm,
                                           PairSpecs specs, const Machine& machine,
                                           bool scaled_down = false);

}  // namespace lanefold::detail
