// The type-erased kernels of the pairwise backward pass, and their arguments.
#pragma once

#include "lanefold/cuda/kernel.h"

namespace lanefold::detail::cuda {

/// A block sums the terms of kGradientTile rows, over that many columns at a time.
inline constexpr int kGradientTile = 32;
/// A thread holds this many rows by this many features.
inline constexpr int kGradientSquare = 4;
/// The threads that share some rows. They divide the features between them, and then the columns.
inline constexpr int kGradientTeam = kThreads * kGradientSquare / kGradientTile;

/// A launch gives the rows' gradient. The columns' takes another, with the inputs exchanged.
/// Tiles are numbered by batch, then row tile, then feature tile, then split of the columns.
struct GradientArgs : PairArgs {
  Param term_params[kMaxParams];
  double p;
  /// A power of two, up to kGradientTeam.
  int feature_threads;
  /// Whether the incoming gradient is nearer in memory from row to row than along a row.
  bool incoming_runs_down;
  Divisor row_tiles;
  Divisor feature_tiles;
  Divisor splits;
  Divisor row_count;
  Divisor feature_count;
  int64_t split_columns;
  int64_t tiles;
  /// With several splits: [split][plain, or times kRetryScale][batch][row][feature].
  std::byte* partials;
  /// A byte for each tile, set where a pair's weight could not be held. The general kernel then
  /// redoes just those tiles. It is null where there is one kernel.
  uint8_t* flags;
};

struct GradientKernels {
  Kernel terms;
  /// Null unless `terms` can raise a flag.
  Kernel general;
  /// Sums the splits.
  Kernel close;
};

// Filled in at start-up by the files that nvcc compiled.
template <class Norm, class T>
inline constinit MetricKernels compiled_norm{};
template <class Norm, class T>
inline constinit GradientKernels compiled_gradient{};

}  // namespace lanefold::detail::cuda
