// The pairwise schedule for few features, where writing the result is the limit. A thread keeps four
// columns in registers, and stores 16 bytes for each row. Nothing is shared, so nothing waits.
#pragma once

#include "lanefold/cuda/metric.h"

namespace lanefold::detail::cuda {

template <class Request>
struct FewKernel {
  using M = MetricParts<Request>;
  using T = typename M::T;
  using Args = FewArgs;
  using Shared = NothingShared;
  static constexpr int kBlocks = 1;
  using Point = Values<T, kFewFeatures>;

  static LANEFOLD_DEVICE Point load_point(const Args& args, const std::byte* row, int operand) {
    const int last = static_cast<int>(args.features.size) - 1;
    const int64_t stride = feature_stride(args, operand);
    return gather<T, kFewFeatures>(args.dtype, [&](int k) { return row + (smaller(k, last) * stride); });
  }

  static LANEFOLD_DEVICE void run(const Args& args, Shared& /*shared*/) {
    LANEFOLD_UNROLL_BY(1) for (int64_t index = grid_thread(); index < args.threads; index += grid_threads()) {
      int64_t batch = index;
      const int64_t column = take_digit(batch, args.column_groups) * kFewColumns;
      const int64_t first_row = take_digit(batch, args.strips) * args.strip;
      std::byte* start[] = {args.data[kRowData], args.data[kColumnData], args.data[kPairData]};
      advance(start, args.space, args.batch, batch);
      Point y[kFewColumns];
      LANEFOLD_UNROLL_ALL for (int i = 0; i < kFewColumns; ++i) {
        const int64_t offset = column_offset(args, smaller(column + i, args.columns.size - 1), kColumnData);
        y[i] = load_point(args, start[kColumnData] + offset, kColumnData);
      }

      uint64_t flags = 0;
      const int rows = static_cast<int>(smaller(args.rows.size - first_row, int64_t{args.strip}));
      LANEFOLD_UNROLL_BY(1) for (int row = 0; row < rows; ++row) {
        std::byte* at[] = {start[0], start[1], start[2]};
        advance(at, args.space, args.rows, first_row + row);
        const Point x = load_point(args, at[kRowData], kRowData);
        Quad<T> sums{{M::initial(), M::initial(), M::initial(), M::initial()}};
        LANEFOLD_UNROLL_ALL for (int k = 0; k < kFewFeatures; ++k) {
          if (k > 0 && k >= args.features.size) break;
          LANEFOLD_UNROLL_ALL for (int i = 0; i < kFewColumns; ++i) sums.at[i] =
              M::step(args, sums.at[i], x.at[k], y[i].at[k]);
        }
        flags |= uint64_t{M::write_quad(args, sums, at[kPairData], column)} << (4 * row);
      }
      M::for_each_flag(flags, [&](int bit) { M::redo(args, batch, first_row + (bit / 4), column + (bit % 4)); });
    }
  }
};

}  // namespace lanefold::detail::cuda
