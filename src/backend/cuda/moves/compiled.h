// The type-erased kernels of the moves in row_moves.h.
#pragma once

#include "lanefold/cuda/kernel.h"
#include "schedule/row_moves.h"

namespace lanefold::detail::cuda {

/// The threads that share a row of a move.
LANEFOLD_INLINE int lanes_for_row(int64_t length) {
  return length <= 8 ? 4 : length <= 1024 ? 32 : kThreads;
}

struct SlabKernels {
  Kernel triangle;
  Kernel gather;
  Kernel pack_bits;
  Kernel add_to_points;
  Kernel select_float;
  Kernel select_double;
};

/// Filled in at start-up by the file that nvcc compiled.
inline constinit SlabKernels compiled_slab_kernels{};

}  // namespace lanefold::detail::cuda
