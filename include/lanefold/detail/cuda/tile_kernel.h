// The pairwise schedule for most shapes. Panels of both inputs pass through shared memory, and each
// of 16 by 16 threads keeps a square of pairs in registers.
#pragma once

#include "lanefold/detail/cuda/metric.h"
#include "lanefold/detail/cuda/panel.h"

namespace lanefold::detail::cuda {

template <class Request, int kSquare>
struct TileKernel : KernelBody<TileArgs> {
  using M = MetricParts<Request>;
  using T = typename M::T;
  static constexpr int kDepth = 32;
  using Panel = cuda::Panel<T, kSquare, kDepth>;
  static constexpr int kSide = Panel::kSide;
  static constexpr int kRuns = kSquare / 4;
  static constexpr int kQuads = kSquare * kRuns;
  static constexpr int kStagedQuads = 4;
  static constexpr bool kLight = M::kStepCost <= kHeavyCost;
  // While one block loads its panels, the other computes.
  static constexpr int kBlocks = kLight || sizeof(T) == 4 ? 2 : 1;

  struct Tile {
    int64_t batch;
    int64_t row;
    int64_t column;
  };
  struct Shared {
    union {
      Panel panels[2];
      /// Registers cannot be indexed, so finished sums pass through here to a rolled loop.
      Word<16> staged[kStagedQuads][kThreads][sizeof(T) / 4];
    };
    const std::byte* inputs[2][kSide];
    std::byte* results[kSide];
    /// The sums leave no registers for it.
    Tile tile;
  };

  using Sums = Values<Quad<T>, kQuads>;

  static LANEFOLD_DEVICE int row_of(int quad) { return Panel::own(0, quad / kRuns); }
  static LANEFOLD_DEVICE int column_of(int quad) { return Panel::own(1, quad % kRuns * 4); }

  // Rows past the end repeat the last one, so that loads need no test.
  static LANEFOLD_DEVICE void find_rows(const Args& args, int64_t number, Shared& shared) {
    Tile tile{number, 0, 0};
    tile.column = take_digit(tile.batch, args.column_tiles) * kSide;
    tile.row = take_digit(tile.batch, args.row_tiles) * kSide;
    if (thread_index() == 0) shared.tile = tile;
    const int index = thread_index() % kSide;
    if (thread_index() < kSide) {
      const int64_t row = smaller(tile.row + index, args.rows.size - 1);
      shared.inputs[0][index] = row_start(args, tile.batch, row, kRowData);
      shared.results[index] = row_start(args, tile.batch, row, kPairData);
    } else if (thread_index() < 2 * kSide) {
      const int64_t column = smaller(tile.column + index, args.columns.size - 1);
      shared.inputs[1][index] =
          batch_start(args, tile.batch, kColumnData) + column_offset(args, column, kColumnData);
    }
  }

  static LANEFOLD_DEVICE void load_panel(const Args& args, int side, int64_t first, int depth,
                                         Shared& shared) {
    const int64_t stride = feature_stride(args, side);
    const auto share = gather<T, Panel::kShare>(args.dtype, [&](int i) {
      const auto place = Panel::place_of(i, true);
      return shared.inputs[side][place.point] +
             ((first + smaller(place.depth, depth - 1)) * stride);
    });
    shared.panels[side].fill(share, true);
  }

  static LANEFOLD_DEVICE void fold_panels(const Args& args, int depth, const Shared& shared,
                                          Sums& sums) {
    LANEFOLD_UNROLL_BY(kLight ? 16 / kSquare : 1) for (int k = 0; k < depth; ++k) {
      const auto x = shared.panels[0].read_own(0, k);
      const auto y = shared.panels[1].read_own(1, k);
      LANEFOLD_UNROLL_ALL for (int i = 0; i < 4 * kQuads; ++i) {
        T& sum = sums.at[i / 4].at[i % 4];
        sum = M::step(args, sum, x.at[i / kSquare], y.at[i % kSquare]);
      }
    }
  }

  // Only this thread touches its part of a level.
  static LANEFOLD_DEVICE std::byte* tree_slot(const Args& args, int level, int quad) {
    const int64_t tile = (block_index() * args.levels) + level;
    return args.tree + (((((tile * kQuads) + quad) * kThreads) + thread_index()) * sizeof(Quad<T>));
  }

  static LANEFOLD_DEVICE Sums fold_tile(const Args& args, Shared& shared) {
    int levels = 0;
    LANEFOLD_UNROLL_BY(1) for (int64_t leaf = 0;; ++leaf) {
      Sums sums;
      LANEFOLD_UNROLL_ALL for (int i = 0; i < 4 * kQuads; ++i) sums.at[i / 4].at[i % 4] =
          M::initial();
      const int count =
          static_cast<int>(smaller(args.features.size - (leaf * kSumBlock), kSumBlock));
      LANEFOLD_UNROLL_BY(1) for (int done = 0; done < count; done += kDepth) {
        const int depth = smaller(count - done, kDepth);
        LANEFOLD_UNROLL_ALL for (int side = 0; side < 2; ++side)
            load_panel(args, side, (leaf * kSumBlock) + done, depth, shared);
        barrier();
        fold_panels(args, depth, shared, sums);
        barrier();
      }
      const bool is_last = (leaf + 1) * kSumBlock >= args.features.size;
      LANEFOLD_UNROLL_BY(1) for (int left = merges_after(leaf, is_last, levels); left > 0; --left) {
        --levels;
        LANEFOLD_UNROLL_ALL for (int quad = 0; quad < kQuads; ++quad) {
          const Quad<T> earlier = load_wide<T, 4>(tree_slot(args, levels, quad));
          LANEFOLD_UNROLL_ALL for (int i = 0; i < 4; ++i) sums.at[quad].at[i] =
              M::merge(earlier.at[i], sums.at[quad].at[i]);
        }
      }
      if (is_last) return sums;
      LANEFOLD_UNROLL_ALL for (int quad = 0; quad < kQuads; ++quad)
          store_wide(sums.at[quad], tree_slot(args, levels, quad));
      ++levels;
    }
  }

  // Returns a bit for each flagged pair.
  static LANEFOLD_DEVICE uint64_t write_tile(const Args& args, const Tile& tile, const Sums& sums,
                                             Shared& shared) {
    uint64_t flags = 0;
    LANEFOLD_UNROLL_ALL for (int first = 0; first < kQuads; first += kStagedQuads) {
      LANEFOLD_UNROLL_ALL for (int i = 0; i < kStagedQuads; ++i)
          store_wide(sums.at[first + i], shared.staged[i][thread_index()]);
      LANEFOLD_UNROLL_BY(1) for (int quad = first; quad < first + kStagedQuads; ++quad) {
        if (tile.row + row_of(quad) >= args.rows.size) break;
        const uint64_t raised =
            M::write_quad(args, load_wide<T, 4>(shared.staged[quad - first][thread_index()]),
                          shared.results[row_of(quad)], tile.column + column_of(quad));
        flags |= raised << (4 * quad);
      }
    }
    return flags;
  }

  static LANEFOLD_DEVICE void run(const Args& args, Shared& shared) {
    LANEFOLD_UNROLL_BY(1)
    for (int64_t index = block_index(); index < args.tiles; index += block_count()) {
      find_rows(args, index, shared);
      barrier();
      const Tile& tile = shared.tile;
      M::for_each_flag(write_tile(args, tile, fold_tile(args, shared), shared), [&](int bit) {
        M::redo(args, tile.batch, tile.row + row_of(bit / 4),
                tile.column + column_of(bit / 4) + (bit % 4));
      });
      barrier();
    }
  }
};

}  // namespace lanefold::detail::cuda
