// Searches by brute force, with no distance stored but a neighbour's. A warp holds a few rows, and
// its lanes take the columns. Sums within a row's bound wait in shared memory, until the warp takes
// their roots and adds them to the row's list together. No warp waits for another of its block.
#pragma once

#include "lanefold/detail/cuda/metric.h"
#include "lanefold/detail/cuda/warp_list.h"

namespace lanefold::detail::cuda {

/// For a norm whose distance rises with its sum, on 1 to kSumBlock features.
template <class Request>
struct ScanKernel : KernelBody<ScanArgs> {
  using M = MetricParts<Request>;
  using T = typename M::T;
  using List = WarpList<T>;
  using Entry = typename List::Entry;
  using Order = OrderKey<T>;
  static constexpr int kRows = kScanRowBytes / sizeof(T);
  static constexpr int kColumns = kScanStep / kWarp;
  static constexpr int kBlocks = 2;

  struct WarpShared {
    alignas(16) T rows[kSumBlock][kRows];
    T waiting_sums[kRows][kWarp];
    int waiting_columns[kRows][kWarp];
  };
  struct Shared {
    WarpShared warps[kThreads / kWarp];
  };

  using Sums = T[kRows][kColumns];

  /// Sums are never negative, so their leading bits are in their order, with NaN last.
  static LANEFOLD_DEVICE uint32_t leading_bits(T sum) {
    return static_cast<uint32_t>(scalar::reinterpret<Bits<T>>(sum) >> ((8 * sizeof(T)) - 32));
  }

  /// The bound on the sums of pairs within this distance. The margin exceeds what rounding and
  /// underflow can do to kSumBlock terms, so it also holds for a pair that is redone with scaling.
  static LANEFOLD_DEVICE uint32_t bound_for(const Args& args, T distance) {
    const T sum = args.root ? M::step(args, M::initial(), distance, 0) : distance;
    const T above = (sum * static_cast<T>(1 + 0x1p-14)) + kSmallestNormal<T>;
    return is_finite(above) ? leading_bits(above) : ~0U;
  }

  static LANEFOLD_DEVICE RowList list_at(const Args& args, int64_t number) {
    if (args.lists != nullptr) return args.lists[number];
    return {0, args.columns.size, number * args.k, args.k, args.limit};
  }
  static LANEFOLD_DEVICE List entries_of(const Args& args, const RowList& place, int64_t number) {
    return {reinterpret_cast<T*>(args.distances) + place.start, args.indices + place.start,
            place.capacity, args.sizes + number};
  }

  /// None for a pair that is excluded, or beyond the limit.
  static LANEFOLD_DEVICE Entry entry_for(const Args& args, [[maybe_unused]] int64_t batch,
                                         int64_t row, int column, T sum) {
    if (args.exclude_self && column == row) return {};
    auto distance = M::finish(args, sum);
    if constexpr (M::kRescales) {
      if (distance.flagged)
        distance.value = M::template rescaled<0>(args, Pair(args, batch, row, column));
    }
    const Entry entry{Order::of(distance.value), column};
    return entry.key <= Order::of(static_cast<T>(args.limit)) ? entry : Entry{};
  }

  struct Warp {
    const Args& args;
    WarpShared& shared;
    int64_t batch;
    int64_t first_row = 0;
    int split = 0;
    // Lane `i` holds these five for row `i`. The other lanes have no columns.
    int first = 0;
    int end = 0;
    int waiting = 0;
    uint32_t bound = 0;
    /// What a pair must precede to get into the list. No bound on sums can rule out its ties.
    Entry worst;
    /// Every lane's copy of the bounds.
    uint32_t bounds[kRows] = {};

    LANEFOLD_DEVICE Warp(const Args& call, WarpShared& own, int64_t number)
        : args(call), shared(own), batch(number) {
      first_row = take_digit(batch, args.row_groups) * kRows;
      split = static_cast<int>(take_digit(batch, args.splits));
      const int64_t row = first_row + (lane_index() % kRows);
      const std::byte* const point =
          row_start(args, batch, smaller(row, args.rows.size - 1), kRowData);
      warp_barrier();
      for (int k = lane_index() / kRows; k < args.features.size; k += kWarp / kRows) {
        shared.rows[k][lane_index() % kRows] =
            load_value<T>(point + (k * feature_stride(args, kRowData)), args.dtype);
      }
      warp_barrier();
      if (lane_index() < kRows && row < args.rows.size) {
        const RowList list = list_at(args, number_of(lane_index()));
        first = static_cast<int>(list.first);
        end = list.capacity > 0 || args.counts ? static_cast<int>(list.end) : 0;
        bound = bound_for(args, static_cast<T>(list.limit));
        worst = {Order::of(static_cast<T>(list.limit)), std::numeric_limits<int>::max()};
      }
      LANEFOLD_UNROLL_ALL for (int i = 0; i < kRows; ++i) bounds[i] = shuffle(bound, i);
    }

    LANEFOLD_DEVICE int64_t number_of(int row) const {
      return (batch * args.rows.size) + first_row + row;
    }

    // `from` is the first feature of this lane's columns, and `ahead` that of its next ones. Each
    // load starts a feature early, so `next` comes with the one and leaves with the other.
    LANEFOLD_DEVICE void measure(const std::byte* from, const std::byte* ahead, Quad<T>& next,
                                 Sums& sums) const {
      const int features = static_cast<int>(args.features.size);
      const auto add = [&](int k, bool is_first) {
        const Quad<T> y = next;
        from += args.pitch;
        next = load_wide<T, kColumns>(k + 1 < features ? from : ahead);
        const auto x = load_wide<T, kRows>(shared.rows[k]);
        LANEFOLD_UNROLL_ALL for (int i = 0; i < kRows * kColumns; ++i) {
          T& sum = sums[i / kColumns][i % kColumns];
          sum =
              M::step(args, is_first ? M::initial() : sum, x.at[i / kColumns], y.at[i % kColumns]);
        }
      };
      add(0, true);
      LANEFOLD_UNROLL_BY(1) for (int k = 1; k < features; ++k) add(k, false);
    }

    // A bit for each row with a sum within its bound. With no branch between them, the rows' tests
    // overlap.
    LANEFOLD_DEVICE uint32_t rows_that_pass(const Sums& sums) const {
      uint32_t rows = 0;
      LANEFOLD_UNROLL_ALL for (int row = 0; row < kRows; ++row) {
        uint32_t least = ~0U;
        LANEFOLD_UNROLL_ALL for (const T sum : sums[row]) least = smaller(least, leading_bits(sum));
        rows |= least <= bounds[row] ? 1U << row : 0;
      }
      return warp_or(rows);
    }

    // Puts the sums that pass among those waiting, as far as there is room. `sent` has a bit for
    // each sum that is there already.
    LANEFOLD_DEVICE void collect(const Sums& sums, int column, uint32_t& sent) {
      const uint32_t open =
          rows_that_pass(sums) & ballot(first < column + kScanStep && column < end);
      if (open == 0) return;
      LANEFOLD_UNROLL_ALL for (int row = 0; row < kRows; ++row) {
        if (((open >> row) & 1U) == 0) continue;
        int count = from_lane(waiting, row);
        LANEFOLD_UNROLL_ALL for (int j = 0; j < kColumns; ++j) {
          const uint32_t bit = 1U << ((row * kColumns) + j);
          const bool passes = leading_bits(sums[row][j]) <= bounds[row] && (sent & bit) == 0;
          const uint32_t passing = ballot(passes);
          if (passing == 0) continue;
          if (const int place = count + bits_below_lane(passing); passes && place < kWarp) {
            shared.waiting_sums[row][place] = sums[row][j];
            shared.waiting_columns[row][place] = column + (kColumns * lane_index()) + j;
            sent |= bit;
          }
          count += count_bits(passing);
        }
        if (lane_index() == row) waiting = count;
      }
    }

    // This lane's waiting pair, if it belongs to the row's cloud and may get into its list.
    LANEFOLD_DEVICE Entry take_waiting(int row) const {
      const int count = from_lane(waiting, row);
      const int row_first = from_lane(first, row);
      const int row_end = from_lane(end, row);
      const Entry row_worst = from_lane(worst, row);
      if (lane_index() >= count) return {};
      const int column = shared.waiting_columns[row][lane_index()];
      if (column < row_first || column >= row_end) return {};
      const Entry entry =
          entry_for(args, batch, first_row + row, column, shared.waiting_sums[row][lane_index()]);
      return entry.precedes(row_worst) ? entry : Entry{};
    }

    LANEFOLD_DEVICE void hand_over(int row) {
      const Entry entry = take_waiting(row);
      if (lane_index() == row) waiting = 0;
      const uint32_t found = ballot(entry.exists());
      if (found == 0) return;
      if (args.counts) {
        if (lane_index() == 0) atomic_add(args.sizes[number_of(row)], count_bits(found));
        return;
      }
      const List list = entries_of(args, list_at(args, number_of(row)), number_of(row));
      if (list.capacity > kLongestMergedList) return list.append(entry);
      const Entry last = list.merge(entry, args.splits.value > 1);
      if (lane_index() != row || !last.precedes(worst)) return;
      worst = last;
      bound = bound_for(args, Order::distance(worst.key));
      // Among copies of the row itself, which no bound can rule out, only earlier ones can win.
      if (worst.key == Order::of(0)) end = smaller(end, worst.column);
    }

    LANEFOLD_DEVICE void hand_over_rows(uint32_t rows) {
      warp_barrier();
      LANEFOLD_UNROLL_BY(1) for (; rows != 0; rows &= rows - 1) {
        hand_over(count_bits(~rows & (rows - 1)));
      }
      warp_barrier();
      LANEFOLD_UNROLL_ALL for (int row = 0; row < kRows; ++row) bounds[row] = shuffle(bound, row);
    }

    // Lanes past the end read the first column.
    LANEFOLD_DEVICE const std::byte* own_columns(const std::byte* columns, int column,
                                                 int last) const {
      const int own = column + (kColumns * lane_index());
      return columns + (sizeof(T) * static_cast<uint32_t>(own < last ? own : 0));
    }

    LANEFOLD_DEVICE void scan_step(const std::byte* columns, int column, int next, int last,
                                   Quad<T>& loaded) {
      Sums sums;
      measure(own_columns(columns, column, last), own_columns(columns, next, last), loaded, sums);
      // Lanes past the end count their sums as sent.
      LANEFOLD_UNROLL_BY(1)
      for (uint32_t sent = column + (kColumns * lane_index()) < last ? 0 : ~0U;;) {
        collect(sums, column, sent);
        const uint32_t due = ballot(waiting >= args.worth_merging);
        if (due == 0) return;
        const bool had_room = !warp_any(waiting > kWarp);
        hand_over_rows(due);
        // Finding and loading these again leaves their registers to the merge.
        loaded =
            load_wide<T, kColumns>(own_columns(batch_start(args, batch, kPairData), next, last));
        if (had_room) return;
      }
    }

    // Steps are taken in strides, so ordered data tightens the bounds as soon as shuffled data.
    LANEFOLD_DEVICE void scan() {
      int start = std::numeric_limits<int>::max();
      int last = 0;
      LANEFOLD_UNROLL_ALL for (int row = 0; row < kRows; ++row) {
        start = smaller(start, from_lane(first < end ? first : start, row));
        last = -smaller(-last, from_lane(first < end ? -end : 0, row));
      }
      if (start >= last) return;
      start -= start % kColumns;
      uint32_t turns = 1;
      while (turns * kScanStep < static_cast<uint32_t>(last - start)) turns *= 2;
      const auto stride = static_cast<uint32_t>(0.618F * static_cast<float>(turns)) | 1U;
      const auto splits = static_cast<uint32_t>(args.splits.value);
      const uint32_t share = (turns + splits - 1) / splits;
      const std::byte* const columns = batch_start(args, batch, kPairData);
      const uint32_t stop = smaller((split + 1) * share, turns);
      uint32_t turn = split * share;
      const auto take_step = [&] {
        int column = last;
        LANEFOLD_UNROLL_BY(1)
        for (; column >= last && turn < stop; ++turn)
          column = start + static_cast<int>(((turn * stride) & (turns - 1)) * kScanStep);
        return column;
      };
      int column = take_step();
      Quad<T> loaded = load_wide<T, kColumns>(own_columns(columns, column, last));
      LANEFOLD_UNROLL_BY(1) while (column < last) {
        const int next = take_step();
        scan_step(columns, column, next, last, loaded);
        column = next;
      }
      hand_over_rows(ballot(waiting > 0));
    }
  };

  static LANEFOLD_DEVICE void run(const Args& args, Shared& shared) {
    // The shuffle tells the compiler that the lanes agree, so it need not check that at each vote.
    const int warp = from_lane(thread_index() / kWarp, 0);
    LANEFOLD_UNROLL_BY(1)
    for (int64_t number = (block_index() * (kThreads / kWarp)) + warp; number < args.warps;
         number += grid_threads() / kWarp) {
      Warp(args, shared.warps[warp], number).scan();
    }
  }
};

}  // namespace lanefold::detail::cuda
