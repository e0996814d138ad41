// The type-erased kernels of the moves in row_moves.h, and of searches and sampling.
#pragma once

#include "backend/cuda/sampling/arguments.h"
#include "backend/cuda/search/arguments.h"
#include "core/arithmetic.h"
#include "lanefold/detail/cuda/kernel.h"

namespace lanefold::detail::cuda {

/// The threads that share a row of a move.
LANEFOLD_INLINE int lanes_for_row(int64_t length) {
  return length <= 8 ? 4 : length <= 1024 ? 32 : kThreads;
}

int64_t blocks_for(const auto& move) {
  return ceil_div(move.rows * lanes_for_row(move.row_length()), kThreads);
}

/// AddToPoints in four launches. The terms of each value are added as integers, in units that
/// follow from the largest of them, so that their order cannot matter.
struct ScatterSums : AddToPoints {
  enum class Phase : uint8_t { kClear, kMeasure, kAdd, kFinish };
  struct Sum {
    /// The bits of the largest term's magnitude, as a double.
    uint64_t largest;
    /// The sum in fixed point. If a term is infinite, they count such terms of each sign instead.
    uint64_t high, low;
  };

  Phase phase;
  /// A hash table from a point to one more than its leader, the pair that collects its terms.
  uint32_t* leaders;
  int64_t slots;
  /// [pair][feature]
  Sum* sums;
};

/// Writes values that travel as the kernel's arguments. A copy from pageable host memory might wait
/// for the stream.
struct WriteWords {
  static constexpr int64_t kMost = 1000;

  uint32_t* to;
  int64_t count;
  int64_t rows = 1;
  uint32_t words[kMost] = {};

  LANEFOLD_INLINE int64_t row_length() const { return count; }
  LANEFOLD_INLINE void run(int64_t /*row*/, int lane, int lanes) const {
    for (int64_t i = lane; i < count; i += lanes) to[i] = words[i];
  }
};

template <class Move>
struct MoveKernel;
template <class T>
struct SelectKernel;
template <class T>
struct MergeListsKernel;
template <class T>
struct SortListsKernel;
template <class T>
struct CopyByFeatureKernel;
template <class T>
struct LowerKeysKernel;
template <class T>
struct CopySampleKernel;
struct ScatterKernel;
struct CheckTablesKernel;
struct RunningTotalsKernel;

/// The kernel with one of those bodies. The file that nvcc compiled fills it in at start-up.
template <class Body>
inline constinit Kernel slab_kernel{};

template <template <class> class Body>
const Kernel& kernel_for(DType computed) {
  return computed == DType::kFloat64 ? slab_kernel<Body<double>> : slab_kernel<Body<float>>;
}

}  // namespace lanefold::detail::cuda
