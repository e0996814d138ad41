// The type-erased inner loops. A formula becomes one of these once for each target; the schedules
// that walk memory around them are plain code inside the library.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "lanefold/detail/core/dtype.h"
#include "lanefold/detail/core/machine.h"
#include "lanefold/detail/expr/trace.h"

namespace lanefold::detail::cpu {

/// What a loop that was made at run time knows of its formula. Compiled loops have none.
using Context = const void*;

/// The Variant that hands out a loop owns its context, and every plan keeps its variants.
template <class... Arg>
struct Loop {
  void (*code)(Arg..., Context) = nullptr;
  Context context = nullptr;

  void operator()(Arg... arguments) const { code(arguments..., context); }
};

/// `rows` runs of `length` elements. Each run is dense and in the compute type.
struct MapArgs {
  /// Inputs, then outputs.
  std::array<std::byte*, kMaxOperands> data;
  /// Bytes from one run to the next.
  std::array<int64_t, kMaxOperands> pitch;
  int64_t rows;
  int64_t length;
  /// For data far larger than the caches: inputs are fetched ahead, and a lone output of one part
  /// bypasses the caches. It must then be aligned to a cache line, and the length be whole steps.
  bool streams = false;
  /// For a tile of a large matrix, whose runs are too short for the processor to foresee: compiled
  /// loops fetch their inputs this many runs ahead.
  int rows_ahead = 0;
};

/// A rectangle that holds every element for which a formula raised its flag.
struct Flagged {
  int64_t row_begin = INT64_MAX;
  int64_t row_end = 0;
  int64_t column_begin = INT64_MAX;
  int64_t column_end = 0;

  bool any() const { return row_end != 0; }
  LANEFOLD_INLINE void include(const Flagged& other) {
    row_begin = std::min(row_begin, other.row_begin);
    row_end = std::max(row_end, other.row_end);
    column_begin = std::min(column_begin, other.column_begin);
    column_end = std::max(column_end, other.column_end);
  }
};

struct MapKernel {
  /// Needs `length >= step`. It covers a ragged end by redoing the last `step` elements.
  Loop<const MapArgs&, const Param*, Flagged&> loop;
  /// A power of two.
  int step = 0;
  int inputs = 0;
  int operands = 0;
  int cost = 0;
  std::array<uint8_t, kMaxOperands> element_bytes{};
  /// A bit for each input of which it reads one value for the whole of a run.
  uint32_t singles = 0;

  bool is_single(int operand) const { return ((singles >> operand) & 1) != 0; }
  int64_t stride(int operand) const { return is_single(operand) ? 0 : element_bytes[operand]; }
};

/// Folds `rows` rows of inputs into each of `blocks` blocks of states, one step wide.
struct ReduceArgs {
  std::array<std::byte*, kMaxOperands> inputs;
  /// In bytes.
  std::array<int64_t, kMaxOperands> row_pitch;
  std::array<int64_t, kMaxOperands> block_pitch;
  /// One dense array for each value of the state.
  std::array<std::byte*, kMaxStates> states;
  int64_t rows;
  int64_t blocks;
  /// Whether to start from the reducer's initial state.
  bool fresh;
  /// This many leading lanes of each block keep their state, so that a ragged end can overlap.
  int64_t skipped_lanes;
};

struct ReduceKernel {
  Loop<const ReduceArgs&, const Param*> fold;
  /// The same loop, whose inputs are other states.
  Loop<const ReduceArgs&, const Param*> merge;
  /// From states to the result.
  MapKernel finish;
  int step = 0;
  int cost = 0;
};

/// A panel is this many vectors wide, and holds one feature of all its columns after another.
inline constexpr int kPanelVectors = 2;

/// Rows of distances, in the compute type or, for a kernel that `narrows`, in a 16-bit one.
struct FoldResults {
  std::byte* data = nullptr;
  int64_t byte_pitch = 0;
  DType dtype = DType::kFloat32;
};

/// Folds `features` terms, left to right, for each row against each column of the panels.
struct FoldArgs {
  /// In the paired loop these are panels too, and a column meets only the row in its own lane.
  const void* rows;
  int64_t row_pitch;
  int64_t row_count;
  /// Where this call starts within a row or a panel.
  int64_t first_feature;
  int64_t features;
  const void* panels;
  int64_t panel_count;
  /// The features that each panel holds.
  int64_t panel_depth;
  /// Two tiles of row_count by all columns. Only a scaled fold reads `scales`.
  const void* scales;
  void* sums;
  int64_t sum_pitch;
  Param initial;
  /// Where an outer loop that `finishes` puts the distances, if given. It then keeps the sums only
  /// if its finish can raise a flag.
  FoldResults results{};
  Flagged* flagged = nullptr;
};

struct DistanceKernel {
  Loop<const FoldArgs&, const Param*> outer;
  Loop<const FoldArgs&, const Param*> paired;
  /// Combines two partial results.
  MapKernel merge;
  Param initial;
  bool finishes = false;
  bool narrows = false;
  int lanes = 0;
  int tile_rows = 0;
  int cost = 0;

  DistanceKernel from(double start) const {
    DistanceKernel started = *this;
    started.initial.real = start;
    return started;
  }
};

/// Where the gradient loop leaves each row's sums.
struct RowSums {
  void* high = nullptr;
  /// If given, the loop across features collects here what its additions round away.
  void* low = nullptr;
  int64_t pitch = 0;
  /// Whether to overwrite them.
  bool fresh = true;
};

/// Adds each pair's terms to its row's sums and subtracts them from its column's.
/// A slab holds a few features of every column: one vector of them in the loop across features,
/// a single one in the loop across pairs.
struct GradientArgs {
  const void* rows;
  int64_t row_pitch;
  int64_t row_count;
  RowSums row_sums;
  const void* slabs;
  void* slab_sums;
  int64_t slab_count;
  int64_t slab_pitch;
  /// A whole number of vectors in the loop across pairs.
  int64_t columns;
  /// One plane of rows by columns for each weight that the term takes. Pitches count elements.
  const void* weights = nullptr;
  int64_t weight_pitch = 0;
  int64_t weight_plane = 0;
  /// The tiles from which the weights were made. The next call will want the rows below them.
  struct Source {
    const std::byte* data = nullptr;
    int64_t byte_pitch = 0;
  };
  std::array<Source, 2> upcoming{};
};

struct GradientKernel {
  Loop<const GradientArgs&, const Param*> across_features;
  Loop<const GradientArgs&, const Param*> across_pairs;
  int weights = 0;
  int cost = 0;
};

/// Writes feature k of a panel's worth of rows to `panel + k * pitch`, for k in [0, features).
using TransposeLoop = void (*)(const void* const* rows, int64_t features, void* panel,
                               int64_t pitch);

/// The first position in [first, end) whose value is below `limit`, or else `end`.
using ScanLoop = int64_t (*)(const void* values, int64_t first, int64_t end, double limit);

/// Rows of two vectors each. Both distances are in bytes, and are 0 for a value that repeats.
struct VectorPairs {
  std::byte* data = nullptr;
  int32_t pitch = 0;
  int32_t second = 0;
};

/// One instruction of the interpreter.
using PrimitiveLoop = void (*)(VectorPairs a, VectorPairs b, VectorPairs c, VectorPairs result,
                               int64_t rows);

/// The loops of a Fold.
struct DistanceKernels {
  DistanceKernel fold;
  MapKernel finish;
  // The loops of its Rescaling, if it has one.
  DistanceKernel largest{};
  MapKernel settle{};
  DistanceKernel scaled{};
  MapKernel rescale{};
};

/// The loops of a Slope. A kernel that the slope lacks has `weights` 0.
struct GradientKernels {
  MapKernel weights;
  GradientKernel term;
  GradientKernel careful_term{};
  GradientKernel repair_term{};
  /// Whether the careful term is for weights that are not finite, and not for those of 0.
  bool minds_infinite_weights = false;
};

}  // namespace lanefold::detail::cpu
