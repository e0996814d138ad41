#pragma once

#include "lanefold/detail/core/macros.h"

namespace lanefold {

/// Calls `task(context, i)` once for each i in [0, count), on any threads and in any order, and
/// returns when all have returned. Tasks never throw and never wait for each other.
using ParallelFor = void (*)(int count, void (*task)(void* context, int index), void* context);

/// Runs later calls on your own thread pool. Null brings back lanefold's.
LANEFOLD_API void set_parallel_for(ParallelFor parallel_for);

}  // namespace lanefold
