#pragma once

#include "backend/cuda/moves/select_kernel.h"
#include "lanefold/detail/cuda/pair_memory.h"

namespace lanefold::detail::cuda {

/// Repeats Search::check_tables in one block, since a captured graph cannot wait for the host.
struct CheckTablesKernel : KernelBody<OpenLists> {
  // Whether entry `i` suits a table whose entries 0 to `last` rise from 0 to `end`.
  static LANEFOLD_DEVICE bool rises(int64_t i, int64_t last, int64_t end, auto entry) {
    return (i == 0 ? entry(i) == 0 : entry(i) >= entry(i - 1)) && (i < last || entry(i) == end);
  }

  static LANEFOLD_DEVICE void run(const Args& args, Shared& /*shared*/) {
    bool is_bad = false;
    const auto check_each = [&](int table, int64_t count, auto holds) {
      for (int64_t i = thread_index(); args.has(table) && i < count; i += kThreads)
        is_bad = is_bad || !holds(i);
    };
    LANEFOLD_UNROLL_ALL for (int side = 0; side < 2; ++side) {
      const int64_t points = side == 0 ? args.batch_rows : args.columns;
      check_each(Args::kLengths + side, args.batches, [&](int64_t batch) {
        return args.length(batch, side) >= 0 && args.length(batch, side) <= points;
      });
      check_each(Args::kOffsets + side, args.batches * (args.clouds + 1), [&](int64_t i) {
        return rises(i % (args.clouds + 1), args.clouds, points, [&](int64_t cloud) {
          return args.offset(i / (args.clouds + 1), side, cloud);
        });
      });
    }
    check_each(Args::kStarts, args.rows + 1, [&](int64_t i) {
      return rises(i, args.rows, args.entries, [&](int64_t row) { return args.start(row); });
    });
    is_bad = barrier_any(is_bad);
    if (thread_index() == 0) *args.operand<int64_t>(Args::kFault) = is_bad ? 1 : 0;
  }
};

template <class T>
struct MergeListsKernel : KernelBody<MergeLists> {
  using Select = SelectKernel<T>;
  using Shared = typename Select::Shared;

  static LANEFOLD_DEVICE void count(const Args& args, typename Select::Row& row, Shared& shared) {
    int found = 0;
    for (int column = thread_index(); column < args.slab_columns; column += kThreads)
      found += Select::key_at(row, column) != Select::kNone ? 1 : 0;
    shared.columns[thread_index()] = found;
    for (int half = kThreads / 2; half > 0; half /= 2) {
      barrier();
      if (thread_index() < half)
        shared.columns[thread_index()] += shared.columns[thread_index() + half];
    }
    if (thread_index() == 0) row.size += shared.columns[0];
  }

  static LANEFOLD_DEVICE void run(const Args& args, Shared& shared) {
    for (int64_t index = block_index(); index < args.rows; index += block_count()) {
      const RowList list = *reinterpret_cast<RowList*>(args.data[Args::kLists] +
                                                       args.list_positions.offset(index, 0));
      int64_t& size = *reinterpret_cast<int64_t*>(args.data[Args::kSizes] +
                                                  args.list_positions.offset(index, 1));
      const int64_t last = args.first_column + args.slab_columns;
      typename Select::Row row{
          .slab = args.operand<T>(Args::kSlab) + (index * args.slab_columns),
          .distances = args.operand<T>(Args::kListDistances) + list.start,
          .indices = args.operand<int64_t>(Args::kListIndices) + list.start,
          .self = args.skipped(index),
          .size = size,
          .k = list.capacity,
          .first = OpenLists::within(list.first, args.first_column, last) - args.first_column,
          .end = OpenLists::within(list.end, args.first_column, last) - args.first_column,
          .last_key = Select::Order::of(static_cast<T>(list.limit))};
      if (row.first >= row.end || (row.k == 0 && !args.counts)) continue;
      if (args.counts)
        count(args, row, shared);
      else
        Select::select_many(args, row, shared);
      if (thread_index() == 0) size = row.size;
      barrier();
    }
  }
};

/// Makes the copy of the columns that a scan reads. A thread moves one feature of four columns.
template <class T>
struct CopyByFeatureKernel : KernelBody<ScanArgs> {
  static LANEFOLD_DEVICE void run(const Args& args, Shared& /*shared*/) {
    const int64_t quads = args.pitch / int64_t{sizeof(Quad<T>)};
    const int64_t features = args.features.size;
    for (int64_t i = grid_thread(); i < args.batch.size * quads * features; i += grid_threads()) {
      const int64_t feature = i % features;
      const int64_t column = i / features % quads * 4;
      const int64_t batch = i / features / quads;
      const std::byte* const from =
          batch_start(args, batch, kColumnData) + (feature * feature_stride(args, kColumnData));
      const Quad<T> values = gather<T, 4>(args.dtype, [&](int j) {
        return from + column_offset(args, smaller(column + j, args.columns.size - 1), kColumnData);
      });
      store_wide(values, batch_start(args, batch, kPairData) + (feature * args.pitch) +
                             (column * int64_t{sizeof(T)}));
    }
  }
};

/// A block sorts one long list, in shared memory if it fits there.
template <class T>
struct SortListsKernel : KernelBody<SortLists> {
  static constexpr int kRoom = 3072;
  struct Shared {
    int64_t indices[kRoom];
    T distances[kRoom];
  };
  struct Entries {
    T* distances;
    int64_t* indices;
  };

  static LANEFOLD_DEVICE void sort(const Entries& entries, int count) {
    sort_in_block(count, [&](int first, int second) {
      const T a = entries.distances[first];
      const T b = entries.distances[second];
      const int64_t a_index = entries.indices[first];
      const int64_t b_index = entries.indices[second];
      if (a < b || (a == b && a_index < b_index)) return;
      entries.distances[first] = b;
      entries.distances[second] = a;
      entries.indices[first] = b_index;
      entries.indices[second] = a_index;
    });
  }

  static LANEFOLD_DEVICE void copy(const Entries& from, const Entries& to, int count) {
    for (int i = thread_index(); i < count; i += kThreads) {
      to.distances[i] = from.distances[i];
      to.indices[i] = from.indices[i];
    }
    barrier();
  }

  static LANEFOLD_DEVICE void run(const Args& args, Shared& shared) {
    for (int64_t row = block_index(); row < args.rows; row += block_count()) {
      const RowList list = args.operand<RowList>(OpenLists::kLists)[row];
      if (list.capacity <= kLongestMergedList) continue;
      const auto count =
          static_cast<int>(smaller(args.operand<int64_t>(OpenLists::kSizes)[row], list.capacity));
      const Entries own{args.operand<T>(OpenLists::kListDistances) + list.start,
                        args.operand<int64_t>(OpenLists::kListIndices) + list.start};
      if (count > kRoom) {
        sort(own, count);
        continue;
      }
      copy(own, {shared.distances, shared.indices}, count);
      sort({shared.distances, shared.indices}, count);
      copy({shared.distances, shared.indices}, own, count);
    }
  }
};

/// One block. Each thread takes a run of the rows.
struct RunningTotalsKernel : KernelBody<RunningTotals> {
  struct Shared {
    int64_t totals[kThreads];
  };

  static LANEFOLD_DEVICE void run(const Args& args, Shared& shared) {
    const int64_t length = (args.rows + kThreads - 1) / kThreads;
    const int64_t first = smaller(thread_index() * length, args.rows);
    const int64_t end = smaller(first + length, args.rows);
    const auto entry = [&](int64_t row) { return args.starts + ((row + 1) * args.stride); };
    int64_t total = 0;
    for (int64_t row = first; row < end; ++row) total += read_at<int64_t>(entry(row));
    shared.totals[thread_index()] = total;
    barrier();
    total = 0;
    for (int earlier = 0; earlier < thread_index(); ++earlier) total += shared.totals[earlier];
    if (thread_index() == 0) write_at(args.starts, total);
    for (int64_t row = first; row < end; ++row)
      write_at(entry(row), total += read_at<int64_t>(entry(row)));
  }
};

}  // namespace lanefold::detail::cuda
