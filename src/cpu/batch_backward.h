// The backward pass for batch entries too small to fill a vector: the lanes run across entries.
#pragma once

#include "cpu/gradient_pass.h"
#include "cpu/pair_job.h"

namespace lanefold::detail::cpu {

int64_t bytes_across_batch(const BackwardJob& job);
void run_across_batch(const BackwardJob& job, const PairPointers& data, GradientPass& pass,
                      std::byte* workspace);

}  // namespace lanefold::detail::cpu
