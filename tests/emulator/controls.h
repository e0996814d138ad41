// What a test sets and reads. tests/python/emulator.py has the same fields.
#pragma once

#include <cstdint>

#include "lanefold/detail/core/macros.h"

namespace lanefold::emulator {

/// Of blocks, and of the threads in one. kShuffled draws a new order after every barrier.
enum class Order : int64_t { kForward, kReverse, kShuffled };

struct Controls {
  int64_t multiprocessors = 2;
  int64_t shared_bytes_per_multiprocessor = int64_t{100} << 10;
  int64_t l2_bytes = int64_t{4} << 20;
  Order order = Order::kShuffled;
  uint64_t seed = 0;
  /// A larger grid is cut to this.
  int64_t most_blocks = INT64_MAX;
  /// The first `skipping_threads` pass the barrier on this line, of a file whose name ends so.
  const char* skipped_file = nullptr;
  int64_t skipped_line = 0;
  int64_t skipping_threads = 0;
  /// Counts the calls of barrier_any that gave true, which is how a block enters a rare path.
  int64_t votes_carried = 0;
  /// Whether streams say that a graph is being captured. Kernels still run at once.
  int64_t capturing = 0;
};

enum Status : int { kSuccess, kIllegalGrid, kBarrierDiverged, kShuffleDiverged };

extern "C" LANEFOLD_API Controls* lanefold_emulator_controls();

}  // namespace lanefold::emulator
