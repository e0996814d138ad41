// A panel holds some values of a tile's rows, or of its columns, in shared memory. Each of 16 by 16
// threads reads it for a square of results, so a value is loaded from global memory once per tile.
#pragma once

#include "lanefold/detail/cuda/memory.h"

namespace lanefold::detail::cuda {

template <class T, int kSquare, int kDepth>
struct Panel {
  static constexpr int kSide = kTileThreads * kSquare;
  /// A thread's rows, and its columns, come in runs that one instruction can load.
  static constexpr int kRun = kSquare < 4 ? kSquare : 4;
  /// The values that one thread fills in.
  static constexpr int kShare = kSide * kDepth / kThreads;

  /// The padding spreads a warp's transposing stores over all banks.
  alignas(16) T values[kDepth][kSide + kPanelPadding];

  /// This thread's row number `i` within the tile, or for side 1 its column.
  static LANEFOLD_DEVICE int own(int side, int i) {
    const int thread = side == 0 ? thread_index() / kTileThreads : thread_index() % kTileThreads;
    return (thread * kRun) + (i % kRun) + (i / kRun * kTileThreads * kRun);
  }

  struct Place {
    int point;
    int depth;
  };

  /// Where value `i` of this thread's share goes. A warp takes whole sectors of global memory: 8
  /// depths of 4 points if that memory runs along the depth, and else 32 points.
  static LANEFOLD_DEVICE Place place_of(int i, bool runs_along_depth) {
    constexpr int kTurns = kDepth / 8;
    const int thread = thread_index();
    return {(runs_along_depth ? thread / 8 : lane_index()) + (i / kTurns * kWarp),
            (runs_along_depth ? thread % 8 : thread / kWarp) + (i % kTurns * 8)};
  }

  LANEFOLD_DEVICE void fill(const Values<T, kShare>& share, bool runs_along_depth) {
    LANEFOLD_UNROLL_ALL for (int i = 0; i < kShare; ++i) {
      const Place place = place_of(i, runs_along_depth);
      values[place.depth][place.point] = share.at[i];
    }
  }

  LANEFOLD_DEVICE Values<T, kSquare> read_own(int side, int depth) const {
    Values<T, kSquare> all;
    LANEFOLD_UNROLL_ALL for (int first = 0; first < kSquare; first += kRun) {
      const auto run = load_wide<T, kRun>(&values[depth][own(side, first)]);
      LANEFOLD_UNROLL_ALL for (int i = 0; i < kRun; ++i) all.at[first + i] = run.at[i];
    }
    return all;
  }
};

}  // namespace lanefold::detail::cuda
