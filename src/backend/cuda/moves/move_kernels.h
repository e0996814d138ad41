// Runs the moves of row_moves.h.
#pragma once

#include "backend/cuda/moves/compiled.h"
#include "lanefold/cuda/memory.h"

namespace lanefold::detail::cuda {

template <class Move>
struct MoveKernel {
  using Args = Move;
  using Shared = NothingShared;
  static constexpr int kBlocks = 1;

  static LANEFOLD_DEVICE void run(const Move& move, Shared& /*shared*/) {
    const int lanes = lanes_for_row(move.row_length());
    for (int64_t row = grid_thread() / lanes; row < move.rows; row += grid_threads() / lanes)
      move.run(row, thread_index() % lanes, lanes);
  }
};

/// Each point belongs to one block, which looks through all the pairs for its own. That keeps their
/// order, with no sort and no atomic.
struct AddToPointsKernel {
  using Args = AddToPoints;
  static constexpr int kBlocks = 1;
  struct Shared {
    uint32_t found[kThreads / kWarp];
  };

  static LANEFOLD_DEVICE bool is_mine(const Args& args, int64_t pair) {
    int64_t offset = 0;
    if (pair >= args.rows || !args.find(pair, offset)) return false;
    const uint64_t mixed = static_cast<uint64_t>(offset) * 0x9E3779B97F4A7C15U;
    return static_cast<int64_t>(multiply_high(mixed, block_count())) == block_index();
  }

  static LANEFOLD_DEVICE void run(const Args& args, Shared& shared) {
    for (int64_t first = 0; first < args.rows; first += kThreads) {
      uint32_t found = is_mine(args, first + thread_index()) ? 1U << (thread_index() % kWarp) : 0;
      if (!barrier_any(found != 0)) continue;
      for (int apart = kWarp / 2; apart > 0; apart /= 2) found |= shuffle_down(found, apart);
      if (thread_index() % kWarp == 0) shared.found[thread_index() / kWarp] = found;
      barrier();
      if (thread_index() >= args.features) continue;
      for (int warp = 0; warp < kThreads / kWarp; ++warp) {
        int64_t pair = first + (int64_t{warp} * kWarp);
        for (uint32_t left = shared.found[warp]; left != 0; left >>= 1, ++pair) {
          if ((left & 1) != 0) args.run(pair, thread_index(), kThreads);
        }
      }
    }
  }
};

}  // namespace lanefold::detail::cuda
