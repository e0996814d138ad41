// PyTorch's workers spin between its operators, so a second pool would fight them for the cores.
#pragma once

#include <cstdint>

#include "lanefold/detail/core/parallel.h"

namespace lanefold::python {

/// Takes the address of `torch_parallel_for`.
void use_torch_pool(uintptr_t address);

/// Null if there is none, or in a forked child, where OpenMP would hang.
ParallelFor torch_pool();

}  // namespace lanefold::python
