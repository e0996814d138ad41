#pragma once

#include <algorithm>

#include "lanefold/core/machine.h"

namespace lanefold::detail {

/// Several tasks for each worker even out threads that start late or run slowly.
inline constexpr int64_t kTasksPerWorker = 8;

/// The threads worth waking for an estimated amount of work.
inline int workers_for(double cycles, const Machine& machine) {
  constexpr double kCyclesPerWorker = 20000;
  return static_cast<int>(std::clamp<double>(cycles / kCyclesPerWorker, 1, machine.threads));
}

}  // namespace lanefold::detail
