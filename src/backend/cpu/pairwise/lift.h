// Arithmetic on subnormal numbers is many times slower than on others, by how much depending on the
// processor. So values near that range are multiplied by a power of two as they are read.
#pragma once

#include "backend/cpu/pairwise/job.h"

namespace lanefold::detail::cpu {

/// The job with its points lifted to about 1, if they are all tiny. Ordinary points are told from
/// their first few values.
std::optional<DistanceJob> with_lifted_points(const DistanceJob& job, const PairPointers& data);

}  // namespace lanefold::detail::cpu
