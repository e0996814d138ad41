#pragma once

#include "backend/cpu/pairwise/tiling.h"

namespace lanefold::detail {

/// The executable takes (x1, x2) and gives the distances. Without x2, they are from the origin.
std::unique_ptr<Executable> plan_pairwise(std::string_view name, const PairGeometry& geometry,
                                          DType result, const cpu::DistanceKernels& kernels,
                                          const Machine& machine);

/// The executable takes (grad, x1, x2, dist) and gives the two gradients.
std::unique_ptr<Executable> plan_pairwise_backward(std::string_view name, PairSpecs specs,
                                                   const cpu::DistanceKernels& distance,
                                                   const cpu::GradientKernels& gradient,
                                                   bool scaled_down, const Machine& machine);

}  // namespace lanefold::detail
