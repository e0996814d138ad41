// The nearest of a few columns, for many rows. A warp's merge would cost more than all of a row's
// pairs, so a thread takes a row, and goes through the columns once for each place of its list.
#pragma once

#include "lanefold/detail/cuda/scan_kernel.h"

namespace lanefold::detail::cuda {

/// A group of rows is one row.
template <class Request>
struct ShortScanKernel : KernelBody<ScanArgs> {
  using Scan = ScanKernel<Request>;
  using M = typename Scan::M;
  using T = typename Scan::T;
  using Entry = typename Scan::Entry;

  struct Shared {};

  static LANEFOLD_DEVICE Quad<T> measure(const Args& args, const std::byte* point,
                                         const std::byte* columns) {
    Quad<T> sums;
    LANEFOLD_UNROLL_ALL for (T& sum : sums.at) sum = M::initial();
    LANEFOLD_UNROLL_BY(1) for (int k = 0; k < static_cast<int>(args.features.size); ++k) {
      const T x = load_value<T>(point, args.dtype);
      const Quad<T> y = load_wide<T, 4>(columns);
      LANEFOLD_UNROLL_ALL for (int i = 0; i < 4; ++i) sums.at[i] =
          M::step(args, sums.at[i], x, y.at[i]);
      point += feature_stride(args, kRowData);
      columns += args.pitch;
    }
    return sums;
  }

  static LANEFOLD_DEVICE void search(const Args& args, int64_t number) {
    int64_t batch = number;
    const int64_t row = take_digit(batch, args.row_groups);
    const RowList place = Scan::list_at(args, number);
    const std::byte* const point = row_start(args, batch, row, kRowData);
    const std::byte* const columns = batch_start(args, batch, kPairData);
    const int first = static_cast<int>(place.first);
    const int end = static_cast<int>(place.end);
    Entry taken{std::numeric_limits<decltype(Entry::key)>::min()};
    LANEFOLD_UNROLL_BY(1) for (int rank = 0; rank < place.capacity; ++rank) {
      Entry best;
      LANEFOLD_UNROLL_BY(1) for (int quad = first - (first % 4); quad < end; quad += 4) {
        const Quad<T> sums = measure(args, point, columns + (sizeof(T) * quad));
        LANEFOLD_UNROLL_ALL for (int i = 0; i < 4; ++i) {
          if (quad + i < first || quad + i >= end) continue;
          const Entry entry = Scan::entry_for(args, batch, row, quad + i, sums.at[i]);
          if (taken.precedes(entry) && entry.precedes(best)) best = entry;
        }
      }
      if (!best.exists()) return;
      taken = best;
      Scan::entries_of(args, place, number).store(best, rank);
    }
  }

  static LANEFOLD_DEVICE void run(const Args& args, Shared& /*shared*/) {
    const int64_t rows = args.batch.size * args.rows.size;
    LANEFOLD_UNROLL_BY(1)
    for (int64_t number = grid_thread(); number < rows; number += grid_threads())
      search(args, number);
  }
};

}  // namespace lanefold::detail::cuda
