// The pairwise schedule, going backward. A block owns some rows' gradient, and walks the columns in
// order, so no sum needs an atomic or a buffer of terms. A warp holds four rows.
#pragma once

#include "lanefold/detail/cuda/slope.h"

namespace lanefold::detail::cuda {

/// Moves `part` into `total`, and leaves in it what that addition rounded away.
template <class T>
LANEFOLD_DEVICE void carry(T& total, T& part) {
  const T sum = total + part;
  part = is_finite(sum) ? rounded_away(total, part, sum) : 0;
  total = sum;
}

/// Brings later values to the front, since registers cannot be indexed in a loop that stays rolled.
template <int kBy, class T, int kCount>
LANEFOLD_DEVICE void rotate(Values<T, kCount>& values) {
  const Values<T, kCount> before = values;
  LANEFOLD_UNROLL_ALL for (int i = 0; i < kCount; ++i) values.at[i] = before.at[(i + kBy) % kCount];
}

template <class T>
LANEFOLD_DEVICE T* partial_at(const GradientArgs& args, int64_t split, int plane, int64_t index) {
  const int64_t values = args.batch.size * args.rows.size * args.features.size;
  return reinterpret_cast<T*>(args.partials) + (((2 * split) + plane) * values) + index;
}

template <class Request>
struct GradientKernel : KernelBody<GradientArgs> {
  using Terms = SlopeParts<Request>;
  using T = typename Terms::T;
  static constexpr int kWeights = Terms::kWeights;
  static constexpr int kSquare = kGradientSquare;
  static constexpr int kValues = kSquare * kSquare;
  static constexpr int kTile = kGradientTile;
  static constexpr bool kLight = Terms::kCost <= kHeavyCost;
  static constexpr int kBlocks = kLight && sizeof(T) == 4 ? 2 : 1;
  // More columns would not fit in 48 KiB beside several planes of weights.
  static constexpr int kColumns = kWeights * sizeof(T) > 8 ? kTile / 2 : kTile;
  static_assert(kGradientTeam == kWarp);

  struct Shared {
    /// Dense rows, as wide as the block's features.
    alignas(16) T columns[kColumns * kSquare * kGradientTeam];
    alignas(16) T weights[kWeights][kTile][kTile + 4];
    /// By PairOperand: where the block's rows start, and the offsets of its next columns.
    std::byte* row_starts[kPairOperands][kTile];
    int64_t column_offsets[kPairOperands][kTile];
  };

  struct Tile {
    int64_t batch;
    int64_t row;
    int64_t feature;
    int64_t split;
  };

  /// The columns that a block holds at a time.
  static LANEFOLD_DEVICE int columns_at_once(const Args& args) {
    return args.feature_threads == kGradientTeam ? kColumns : kTile;
  }
  static LANEFOLD_DEVICE int my_row() { return thread_index() / kGradientTeam * kSquare; }
  static LANEFOLD_DEVICE int my_feature(const Args& args) {
    return (thread_index() & (args.feature_threads - 1)) * kSquare;
  }
  /// Threads that share rows and features take the columns in turn.
  static LANEFOLD_DEVICE int my_turn(const Args& args) {
    return thread_index() % kGradientTeam / args.feature_threads;
  }

  // Rows, columns and features past the end repeat the last one, and are never stored.
  static LANEFOLD_DEVICE void find_rows(const Args& args, const Tile& tile, Shared& shared) {
    const int operand = thread_index() / kTile;
    const int index = thread_index() % kTile;
    if (operand >= kPairOperands) return;
    shared.row_starts[operand][index] =
        row_start(args, tile.batch, smaller(tile.row + index, args.rows.size - 1), operand);
  }

  static LANEFOLD_DEVICE void find_columns(const Args& args, int64_t first, Shared& shared) {
    const int operand = thread_index() / kTile;
    const int index = thread_index() % kTile;
    if (operand > kDistances) return;
    shared.column_offsets[operand][index] =
        column_offset(args, smaller(first + index, args.columns.size - 1), operand);
  }

  static LANEFOLD_DEVICE int64_t feature_offset(const Args& args, int64_t feature, int operand) {
    return smaller(feature, args.features.size - 1) * feature_stride(args, operand);
  }

  static LANEFOLD_DEVICE Values<T, kValues> load_rows(const Args& args, const Tile& tile,
                                                      const Shared& shared) {
    return gather<T, kValues>(args.dtype, [&](int i) {
      return shared.row_starts[kRowData][my_row() + (i / kSquare)] +
             feature_offset(args, tile.feature + my_feature(args) + (i % kSquare), kRowData);
    });
  }

  static LANEFOLD_DEVICE void load_columns(const Args& args, const Tile& tile, int count,
                                           Shared& shared) {
    constexpr int kAtOnce = 8;
    const int width = args.feature_threads * kSquare;
    const int apart = kThreads / width;
    const int feature = thread_index() & (width - 1);
    const std::byte* const start = shared.row_starts[kColumnData][0] +
                                   feature_offset(args, tile.feature + feature, kColumnData);
    LANEFOLD_UNROLL_BY(1)
    for (int column = thread_index() / width; column < count; column += kAtOnce * apart) {
      const auto values = gather<T, kAtOnce>(args.dtype, [&](int i) {
        return start + shared.column_offsets[kColumnData][smaller(column + (i * apart), count - 1)];
      });
      LANEFOLD_UNROLL_ALL for (int i = 0; i < kAtOnce; ++i) {
        if (column + (i * apart) < count)
          shared.columns[(column * width) + feature + (i * kThreads)] = values.at[i];
      }
    }
  }

  // Returns whether a pair was left out.
  static LANEFOLD_DEVICE bool load_weights(const Args& args, const Tile& tile, int64_t first,
                                           bool retry, Shared& shared) {
    constexpr int kPairs = kTile * kTile / kThreads;
    const bool by_rows = args.incoming_runs_down;
    const auto row_of = [&](int i) {
      return by_rows ? thread_index() % kTile : (thread_index() / kTile) + (i * kThreads / kTile);
    };
    const auto column_of = [&](int i) {
      return by_rows ? (thread_index() / kTile) + (i * kThreads / kTile) : thread_index() % kTile;
    };
    const auto read = [&](int operand, DType dtype) {
      return gather<T, kPairs>(dtype, [&](int i) {
        return shared.row_starts[operand][row_of(i)] + shared.column_offsets[operand][column_of(i)];
      });
    };
    auto incoming = read(kPairData, args.dtype);
    Values<T, kPairs> distances{};
    if (Terms::needs_distance(args)) distances = read(kDistances, DType::kFloat32);

    bool flagged = false;
    LANEFOLD_UNROLL_BY(kLight ? kPairs : 1) for (int i = 0; i < kPairs; ++i) {
      Values<T, kWeights> weights;
      flagged |= Terms::weigh(args, incoming.at[0], distances.at[0], retry, weights, [&] {
        return Pair(args, tile.batch, smaller(tile.row + row_of(i), args.rows.size - 1),
                    smaller(first + column_of(i), args.columns.size - 1));
      });
      LANEFOLD_UNROLL_ALL for (int w = 0; w < kWeights; ++w)
          shared.weights[w][column_of(i)][row_of(i)] = weights.at[w];
      rotate<1>(incoming);
      rotate<1>(distances);
    }
    return flagged;
  }

  static LANEFOLD_DEVICE void add_terms(const Args& args, const Param* params,
                                        Values<T, kValues>& x, int count, const Shared& shared,
                                        Values<T, kValues>& sums) {
    const int width = args.feature_threads * kSquare;
    const int turns = kGradientTeam / args.feature_threads;
    const T* const columns = shared.columns + my_feature(args);
    LANEFOLD_UNROLL_BY(kLight ? 4 : 1)
    for (int column = my_turn(args); column < count; column += turns) {
      const Quad<T> y = load_wide<T, kSquare>(columns + (column * width));
      Quad<T> planes[kWeights];
      LANEFOLD_UNROLL_ALL for (int w = 0; w < kWeights; ++w) planes[w] =
          load_wide<T, kSquare>(&shared.weights[w][column][my_row()]);
      // All rows at once would spill with heavy float64 terms, so there the loop stays rolled.
      LANEFOLD_UNROLL_BY(kLight || sizeof(T) == 4 ? kSquare : 1)
      for (int row = 0; row < kSquare; ++row) {
        Values<T, kWeights> weights;
        LANEFOLD_UNROLL_ALL for (int w = 0; w < kWeights; ++w) {
          weights.at[w] = planes[w].at[0];
          rotate<1>(planes[w]);
        }
        LANEFOLD_UNROLL_ALL for (int k = 0; k < kSquare; ++k) sums.at[k] =
            Terms::add_term(params, sums.at[k], x.at[k], y.at[k], weights);
        rotate<kSquare>(x);
        rotate<kSquare>(sums);
      }
    }
  }

  // The first thread of each turn gets the sums over the tile's split of the columns.
  static LANEFOLD_DEVICE Values<T, kValues> sum_columns(const Args& args, const Tile& tile,
                                                        bool retry, bool& flagged, Shared& shared) {
    typename Terms::RepairParams copy;
    const Param* const params = Terms::params_for(args, retry, copy);
    find_rows(args, tile, shared);
    find_columns(args, tile.split * args.split_columns, shared);
    barrier();
    Values<T, kValues> x = load_rows(args, tile, shared);
    const int at_once = columns_at_once(args);
    const int64_t end = smaller((tile.split + 1) * args.split_columns, args.columns.size);
    Values<T, kValues> totals{};
    Values<T, kValues> sums{};
    LANEFOLD_UNROLL_BY(1) for (int64_t first = tile.split * args.split_columns; first < end;) {
      // A thread adds at most kSumBlock terms plainly.
      const int64_t stop =
          smaller(first + (kSumBlock * (kGradientTeam / args.feature_threads)), end);
      LANEFOLD_UNROLL_BY(1) for (; first < stop; first += at_once) {
        const int count = static_cast<int>(smaller(stop - first, int64_t{at_once}));
        load_columns(args, tile, count, shared);
        flagged |= load_weights(args, tile, first, retry, shared);
        barrier();
        find_columns(args, first + at_once, shared);
        if (tile.row + my_row() < args.rows.size) add_terms(args, params, x, count, shared, sums);
        barrier();
      }
      LANEFOLD_UNROLL_ALL for (int i = 0; i < kValues; ++i) carry(totals.at[i], sums.at[i]);
    }

    LANEFOLD_UNROLL_BY(1)
    for (int apart = kGradientTeam / 2; apart >= args.feature_threads; apart /= 2) {
      const Values<T, kValues> later = from_lane(totals, lane_index() + apart);
      LANEFOLD_UNROLL_ALL for (int i = 0; i < kValues; ++i) totals.at[i] += later.at[i];
    }
    return totals;
  }

  // Writes the `wanted` values, and returns those of them that are not finite.
  static LANEFOLD_DEVICE uint32_t write(const Args& args, const Tile& tile,
                                        const Values<T, kValues>& sums, uint32_t wanted, bool retry,
                                        const Shared& shared) {
    constexpr T kScale = kRetryScale;
    const int64_t first_feature = tile.feature + my_feature(args);
    uint32_t overflowed = 0;
    LANEFOLD_UNROLL_ALL for (int r = 0; r < kSquare; ++r) {
      const int64_t row = tile.row + my_row() + r;
      if (row >= args.rows.size) break;
      std::byte* const gradient = shared.row_starts[kRowGradient][my_row() + r];
      const int64_t index =
          (((tile.batch * args.rows.size) + row) * args.features.size) + first_feature;
      LANEFOLD_UNROLL_ALL for (int k = 0; k < kSquare; ++k) {
        const uint32_t bit = 1U << ((r * kSquare) + k);
        const T sum = sums.at[(r * kSquare) + k];
        if ((wanted & bit) == 0 || first_feature + k >= args.features.size) continue;
        if (!is_finite(sum)) overflowed |= bit;
        if (args.splits.value == 1) {
          store_value(retry && !args.scaled_down ? sum * (1 / kScale) : sum,
                      gradient + feature_offset(args, first_feature + k, kRowGradient), args.dtype);
        } else {
          if (!retry) partial_at<T>(args, tile.split, 0, index)[k] = sum;
          partial_at<T>(args, tile.split, 1, index)[k] = retry ? sum : sum * kScale;
        }
      }
    }
    return overflowed;
  }

  static LANEFOLD_DEVICE void run(const Args& args, Shared& shared) {
    LANEFOLD_UNROLL_BY(1)
    for (int64_t index = block_index(); index < args.tiles; index += block_count()) {
      if (Terms::kRepairs && args.flags != nullptr && args.flags[index] == 0) continue;
      Tile tile{index, 0, 0, 0};
      tile.split = take_digit(tile.batch, args.splits);
      tile.feature = take_digit(tile.batch, args.feature_tiles) * args.feature_threads * kSquare;
      tile.row = take_digit(tile.batch, args.row_tiles) * kTile;
      bool flagged = false;
      uint32_t wanted = my_turn(args) == 0 ? ~0U : 0;
      LANEFOLD_UNROLL_BY(1) for (int attempt = args.scaled_down ? 1 : 0; attempt < 2; ++attempt) {
        wanted = write(args, tile, sum_columns(args, tile, attempt == 1, flagged, shared), wanted,
                       attempt == 1, shared);
        if (!barrier_any(wanted != 0)) break;
      }
      if constexpr (Terms::kRaisesFlags) {
        const bool any = barrier_any(flagged);
        if (thread_index() == 0) args.flags[index] = any ? 1 : 0;
      }
    }
  }
};

/// Sums the splits in order.
template <class T>
struct CloseKernel : KernelBody<GradientArgs> {
  static LANEFOLD_DEVICE T sum_plane(const Args& args, int plane, int64_t index) {
    T total = 0;
    T part = 0;
    LANEFOLD_UNROLL_BY(8) for (int64_t split = 0; split < args.splits.value; ++split) {
      part += *partial_at<T>(args, split, plane, index);
      carry(total, part);
    }
    return total;
  }

  static LANEFOLD_DEVICE void run(const Args& args, Shared& /*shared*/) {
    store_each_gradient(args, [&](int64_t index) {
      const T sum = sum_plane(args, args.scaled_down ? 1 : 0, index);
      if (is_finite(sum) || args.scaled_down) return sum;
      return sum_plane(args, 1, index) * static_cast<T>(1 / kRetryScale);
    });
  }
};

}  // namespace lanefold::detail::cuda
