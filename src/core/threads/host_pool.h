#pragma once

#include "lanefold/detail/core/parallel.h"

namespace lanefold::detail {

/// Calls a `parallel_for` that is not lanefold's, and so may throw with tasks still running or
/// queued. The exception then waits for the running ones, and the others will do nothing.
void run_on_host_pool(ParallelFor parallel_for, int count, void (*task)(void*, int), void* context);

}  // namespace lanefold::detail
