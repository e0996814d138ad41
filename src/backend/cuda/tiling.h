// Grids and teams for the CUDA map and reduce schedules, from the shape and the device's facts.
#pragma once

#include "backend/cuda/map/job.h"
#include "backend/cuda/reduce/job.h"
#include "lanefold/plan/plan.h"
#include "lanefold/plan/variants.h"

namespace lanefold::detail {

/// The threads that keep a device's memory busy.
inline int64_t busy_threads(const Gpu& gpu) { return int64_t{gpu.multiprocessors} * 2048; }

/// Throws TypeError if nvcc has not compiled the operator.
void require_kernel(std::string_view op, const cuda::Kernel& kernel);

LaunchSummary summary_of(const cuda::Launch& launch);

cuda::MapJob gpu_map(std::string_view op, const MapVariant& variant, const OperandAxes& axes,
                     const Params& params);

cuda::ReduceJob gpu_reduce(std::string_view op, const ReduceVariant& variant,
                           const ReduceGeometry& geometry, const Params& params, const Gpu& gpu);

}  // namespace lanefold::detail
