// Kernels, tiles and grids for the CUDA pairwise schedule, from the shape and the device's facts.
#pragma once

#include "backend/cuda/pairwise/job.h"

namespace lanefold::detail {

cuda::ForwardJob gpu_forward(const PairGeometry& geometry, DType result,
                             const cuda::BoundMetric& metric, const Gpu& gpu);

/// For the rows of `geometry`.
cuda::GradientJob gpu_gradient(const PairGeometry& geometry, const cuda::BoundMetric& metric,
                               const cuda::BoundGradient& gradient, const Gpu& gpu);

}  // namespace lanefold::detail
