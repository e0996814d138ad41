// The nearest few of each row, for short rows. Columns pass through shared memory, and a thread
// holds its row and the sum that a pair must beat in registers. No distance is stored but a
// winner's.
#pragma once

#include "lanefold/detail/cuda/metric.h"

namespace lanefold::detail::cuda {

/// For a norm whose distance rises with its sum, to which features of 0 add nothing.
template <class Request>
struct NearestKernel : KernelBody<NearestArgs> {
  using M = MetricParts<Request>;
  using T = typename M::T;
  static constexpr int kQuads = kMostNearestFeatures / 4;

  struct Shared {
    alignas(16) T columns[kQuads][kThreads][4];
  };

  // Nearest first. Columns come in order, so a new entry goes after equal ones. NaN goes last.
  struct List {
    T distances[kMostNearest];
    T sums[kMostNearest];
    int64_t indices[kMostNearest];

    LANEFOLD_DEVICE void offer(T distance, T sum, int64_t index, int k, int& size) {
      int rank = size;
      LANEFOLD_UNROLL_BY(1)
      for (; rank > 0 && !(distances[rank - 1] <= distance) && !std::isnan(distance); --rank) {
        if (rank < k) set(rank, distances[rank - 1], sums[rank - 1], indices[rank - 1]);
      }
      if (rank < k) set(rank, distance, sum, index);
      size = smaller(size + 1, k);
    }
    LANEFOLD_DEVICE void set(int rank, T distance, T sum, int64_t index) {
      distances[rank] = distance;
      sums[rank] = sum;
      indices[rank] = index;
    }
    // A greater sum cannot win. Sums near the ends of the range are rescaled, and tell nothing.
    LANEFOLD_DEVICE T bound(int k, int size) const {
      using Limits = std::numeric_limits<T>;
      constexpr auto kSmall = static_cast<T>(sizeof(T) == 4 ? 0x1p-60 : 0x1p-600);
      if (size < k || !(sums[k - 1] < Limits::max() / 4)) return Limits::infinity();
      return sums[k - 1] < kSmall ? kSmall : sums[k - 1];
    }
  };

  static LANEFOLD_DEVICE Quad<T> load_quad(const Args& args, const std::byte* point, int operand,
                                           int quad) {
    Quad<T> values{};
    LANEFOLD_UNROLL_ALL for (int i = 0; i < 4; ++i) {
      if (const int feature = (4 * quad) + i; feature < args.features.size)
        values.at[i] = load_value<T>(point + (feature * feature_stride(args, operand)), args.dtype);
    }
    return values;
  }

  static LANEFOLD_DEVICE T distance_of(const Args& args, const RowTask& task, int64_t column,
                                       T sum) {
    const typename M::Distance distance = M::finish(args, sum);
    if constexpr (M::kRescales) {
      if (distance.flagged) return M::rescaled(args, Pair(args, task.batch, task.row, column));
    }
    return distance.value;
  }

  template <int kUsed>
  static LANEFOLD_DEVICE int search(const Args& args, const RowTask& task, Shared& shared,
                                    List& list) {
    const bool has_row = task.row < args.rows.size;
    Quad<T> x[kUsed] = {};
    LANEFOLD_UNROLL_ALL for (int quad = 0; has_row && quad < kUsed; ++quad) {
      x[quad] = load_quad(args, row_start(args, task.batch, task.row, kRowData), kRowData, quad);
    }
    int size = 0;
    T bound = list.bound(args.k, size);
    const int64_t end = smaller((task.split + 1) * args.split_columns, args.columns.size);
    LANEFOLD_UNROLL_BY(1)
    for (int64_t first = task.split * args.split_columns; first < end; first += kThreads) {
      const int count = static_cast<int>(smaller(end - first, int64_t{kThreads}));
      barrier();
      LANEFOLD_UNROLL_BY(1) for (int quad = 0; quad < kUsed; ++quad) {
        store_wide(
            load_quad(args, Pair(args, task.batch, 0, smaller(first + thread_index(), end - 1)).y,
                      kColumnData, quad),
            shared.columns[quad][thread_index()]);
      }
      barrier();
      LANEFOLD_UNROLL_BY(1) for (int place = has_row ? 0 : count; place < count; place += 4) {
        // Places past the end repeat the last column, and are not offered.
        Quad<T> sums;
        bool any = false;
        LANEFOLD_UNROLL_ALL for (int j = 0; j < 4; ++j) {
          T& sum = sums.at[j] = M::initial();
          LANEFOLD_UNROLL_ALL for (int quad = 0; quad < kUsed; ++quad) {
            const Quad<T> y = load_wide<T, 4>(shared.columns[quad][place + j]);
            LANEFOLD_UNROLL_ALL for (int i = 0; i < 4; ++i) sum =
                M::step(args, sum, x[quad].at[i], y.at[i]);
          }
          any |= !(sum > bound);
        }
        LANEFOLD_UNROLL_BY(1) for (int j = 0; any && j < smaller(4, count - place); ++j) {
          const int64_t column = first + place + j;
          const T sum = j == 0   ? sums.at[0]
                        : j == 1 ? sums.at[1]
                        : j == 2 ? sums.at[2]
                                 : sums.at[3];
          if (sum > bound || (args.exclude_self && column == task.row)) continue;
          list.offer(distance_of(args, task, column, sum), sum, column, args.k, size);
          bound = list.bound(args.k, size);
        }
      }
    }
    return size;
  }

  static LANEFOLD_DEVICE int64_t partial(const Args& args, const RowTask& task, int64_t split,
                                         int rank) {
    return (((((split * args.k) + rank) * args.batch.size) + task.batch) * args.rows.size) +
           task.row;
  }

  static LANEFOLD_DEVICE int merge(const Args& args, const RowTask& task, List& list) {
    int size = 0;
    LANEFOLD_UNROLL_BY(1) for (int64_t split = 0; split < args.splits.value; ++split) {
      LANEFOLD_UNROLL_BY(1) for (int rank = 0; rank < args.k; ++rank) {
        const int64_t at = partial(args, task, split, rank);
        if (args.partial_indices[at] < 0) break;
        list.offer(reinterpret_cast<const T*>(args.partial_distances)[at], 0,
                   args.partial_indices[at], args.k, size);
      }
    }
    return size;
  }

  static LANEFOLD_DEVICE void write(const Args& args, const RowTask& task, const List& list,
                                    int size) {
    LANEFOLD_UNROLL_BY(1) for (int rank = 0; rank < args.k; ++rank) {
      if (args.merges || args.splits.value == 1) {
        store_value(list.distances[rank], pair_address(args, task.batch, task.row, rank, kPairData),
                    args.distance_dtype);
        *reinterpret_cast<int64_t*>(pair_address(args, task.batch, task.row, rank, kDistances)) =
            list.indices[rank];
      } else {
        const int64_t at = partial(args, task, task.split, rank);
        args.partial_indices[at] = rank < size ? list.indices[rank] : -1;
        if (rank < size) reinterpret_cast<T*>(args.partial_distances)[at] = list.distances[rank];
      }
    }
  }

  static LANEFOLD_DEVICE void run(const Args& args, Shared& shared) {
    for_each_row_task(args, args.batch.size, [&](const RowTask& task) {
      const bool has_row = task.row < args.rows.size;
      List list;  // NOLINT(*-member-init): only its first `size` entries are read.
      const int size = args.merges               ? (has_row ? merge(args, task, list) : 0)
                       : args.features.size <= 4 ? search<1>(args, task, shared, list)
                       : args.features.size <= 8 ? search<2>(args, task, shared, list)
                                                 : search<kQuads>(args, task, shared, list);
      if (has_row) write(args, task, list, size);
    });
  }
};

}  // namespace lanefold::detail::cuda
