// The type-erased kernels that work on slabs of pairs, beside the other schedules.
#pragma once

#include "lanefold/cuda/kernel.h"
#include "schedule/row_moves.h"

namespace lanefold::detail::cuda {

/// Merges each row of a dense slab of distances into that row's sorted list of the nearest k.
struct SelectArgs {
  const std::byte* slab;
  /// A dense row of k for each row of the slab.
  std::byte* distances;
  std::byte* indices;
  int64_t k;
  bool exclude_self;
  int64_t first_row, first_column;
  int64_t slab_rows, slab_columns;
  int64_t rows;
};

/// The threads that share a row of a move.
LANEFOLD_INLINE int lanes_for_row(int64_t length) {
  return length <= 8 ? 4 : length <= 1024 ? 32 : kThreads;
}

struct SlabKernels {
  Kernel triangle;
  Kernel gather;
  Kernel add_to_points;
  Kernel select_float;
  Kernel select_double;
};

/// Filled in at start-up by the file that nvcc compiled.
inline constinit SlabKernels compiled_slab_kernels{};

}  // namespace lanefold::detail::cuda
