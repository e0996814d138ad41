// Chooses a method for each cloud of a fold, and runs those that leave out pairs.
#pragma once

#include "backend/cpu/fold/job.h"

namespace lanefold::detail::cpu {

/// Gives the job its `skipping`, if a method other than brute force may serve. Returns the methods.
std::string plan_skipping(FoldJob& job, const Machine& machine);

int64_t skipping_bytes(const FoldJob& job);
/// Says for each cloud whether it has written the results of the rows that count.
void fold_by_skipping(const FoldJob& job, const OperandPointers& data, std::byte* scratch,
                      bool* is_done);

}  // namespace lanefold::detail::cpu
