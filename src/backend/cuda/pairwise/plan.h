// The CUDA counterparts of pairwise.h.
#pragma once

#include "backend/cuda/pairwise/job.h"
#include "lanefold/plan/plan.h"
#include "schedule/geometry.h"

namespace lanefold::detail {

std::unique_ptr<Executable> plan_gpu_pairwise(std::string_view op, std::string_view name,
                                              const PairGeometry& geometry, DType result,
                                              const cuda::BoundMetric& metric, const Gpu& gpu);

std::unique_ptr<Executable> plan_gpu_pairwise_backward(std::string_view op, std::string_view name,
                                                       PairSpecs specs,
                                                       const cuda::BoundMetric& metric,
                                                       const cuda::BoundGradient& gradient,
                                                       const Gpu& gpu);

}  // namespace lanefold::detail
