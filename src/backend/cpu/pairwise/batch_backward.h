// The backward pass for batch entries too small to fill a vector: the lanes run across entries.
#pragma once

#include "backend/cpu/pairwise/gradient_pass.h"
#include "backend/cpu/pairwise/job.h"

namespace lanefold::detail::cpu {

int64_t bytes_across_batch(const BackwardJob& job);
void run_across_batch(const BackwardJob& job, const PairPointers& data, GradientPass& pass,
                      std::byte* workspace);

}  // namespace lanefold::detail::cpu
