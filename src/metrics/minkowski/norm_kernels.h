// The norms as CPU kernels. Each direction is compiled in a file of its own, in parallel.
#pragma once

#include "backend/cpu/pairwise/job.h"
#include "metrics/minkowski/choice.h"

namespace lanefold::detail {

cpu::DistanceKernels distance_kernels(const NormChoice& norm, CpuTarget target);

/// For any norm but L0, whose gradient is zero.
cpu::GradientKernels gradient_kernels(const NormChoice& norm, CpuTarget target);

}  // namespace lanefold::detail
