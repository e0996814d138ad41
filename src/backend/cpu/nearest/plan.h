// The CPU's pairwise schedule, where a tile of distances is not simply stored.
#pragma once

#include "backend/cpu/pairwise/tiling.h"

namespace lanefold::detail {

/// The executable takes (x) and gives the distances of the pairs above the diagonal, row by row.
std::unique_ptr<Executable> plan_condensed(std::string_view name, const TensorSpec& x,
                                           const TensorSpec& result,
                                           const cpu::DistanceKernels& kernels,
                                           const Machine& machine);

/// The executable takes (x1, x2) and gives (distances, indices), which is the order of `specs`.
/// A sum is its distance to the power `root_degree`.
std::unique_ptr<Executable> plan_nearest(std::string_view name, const PairSpecs& specs,
                                         bool exclude_self, double root_degree,
                                         const cpu::DistanceKernels& kernels,
                                         const Machine& machine);

}  // namespace lanefold::detail
