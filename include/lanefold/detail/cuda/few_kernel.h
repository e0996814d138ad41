// The pairwise schedule for few features, where writing the result is the limit. A thread keeps
// four columns in registers, and stores 16 bytes for each row. Nothing is shared, so nothing waits.
#pragma once

#include "lanefold/detail/cuda/metric.h"

namespace lanefold::detail::cuda {

template <class Request>
struct FewKernel : KernelBody<FewArgs> {
  using M = MetricParts<Request>;
  using T = typename M::T;
  static constexpr int kBlocks = sizeof(T) == 4 && M::kStepCost <= kHeavyCost ? 3 : 1;
  using Point = Values<T, kFewFeatures>;

  static LANEFOLD_DEVICE Point load_point(const Args& args, const std::byte* row, int operand) {
    const int last = static_cast<int>(args.features.size) - 1;
    const int64_t stride = feature_stride(args, operand);
    return gather<T, kFewFeatures>(args.dtype,
                                   [&](int k) { return row + (smaller(k, last) * stride); });
  }

  static LANEFOLD_DEVICE Quad<T> fold(const Args& args, const std::byte* row,
                                      const Point (&y)[kFewColumns]) {
    const Point x = load_point(args, row, kRowData);
    Quad<T> sums{{M::initial(), M::initial(), M::initial(), M::initial()}};
    LANEFOLD_UNROLL_ALL for (int k = 0; k < kFewFeatures; ++k) {
      if (k > 0 && k >= static_cast<int>(args.features.size)) break;
      LANEFOLD_UNROLL_ALL for (int i = 0; i < kFewColumns; ++i) sums.at[i] =
          M::step(args, sums.at[i], x.at[k], y[i].at[k]);
    }
    return sums;
  }

  // Returns a bit for each flagged pair. `start` points at the batch entry of each operand.
  static LANEFOLD_DEVICE uint64_t write_strip(const Args& args, std::byte* const (&start)[3],
                                              int64_t first_row, int64_t column,
                                              const Point (&y)[kFewColumns]) {
    uint64_t flags = 0;
    const int rows = static_cast<int>(smaller(args.rows.size - first_row, int64_t{args.strip}));
    // Beside a light formula, finding addresses in general would take most of the time.
    if (M::kStepCost <= kHeavyCost && is_one_axis(args.rows)) {
      const int64_t* const strides = args.space.strides[args.rows.first];
      const std::byte* from = start[kRowData] + (first_row * strides[kRowData]);
      std::byte* to =
          M::whole_quad(args, start[kPairData] + (first_row * strides[kPairData]), column);
      if (to != nullptr && holds_quads<T>(to + strides[kPairData], args.distance_dtype)) {
        LANEFOLD_UNROLL_BY(1)
        for (int row = 0; row < rows; ++row, from += strides[kRowData], to += strides[kPairData]) {
          Quad<T> values = fold(args, from, y);
          flags |= uint64_t{M::finish_quad(args, values)} << (4 * row);
          store_quad(values, to, args.distance_dtype);
        }
        return flags;
      }
    }
    LANEFOLD_UNROLL_BY(1) for (int row = 0; row < rows; ++row) {
      std::byte* at[] = {start[0], start[1], start[2]};
      advance(at, args.space, args.rows, first_row + row);
      flags |= uint64_t{M::write_quad(args, fold(args, at[kRowData], y), at[kPairData], column)}
               << (4 * row);
    }
    return flags;
  }

  static LANEFOLD_DEVICE void run(const Args& args, Shared& /*shared*/) {
    LANEFOLD_UNROLL_BY(1)
    for (int64_t index = grid_thread(); index < args.threads; index += grid_threads()) {
      int64_t batch = index;
      const int64_t column = take_digit(batch, args.column_groups) * kFewColumns;
      const int64_t first_row = take_digit(batch, args.strips) * args.strip;
      std::byte* start[] = {args.data[kRowData], args.data[kColumnData], args.data[kPairData]};
      advance(start, args.space, args.batch, batch);
      Point y[kFewColumns];
      LANEFOLD_UNROLL_ALL for (int i = 0; i < kFewColumns; ++i) {
        const int64_t offset =
            column_offset(args, smaller(column + i, args.columns.size - 1), kColumnData);
        y[i] = load_point(args, start[kColumnData] + offset, kColumnData);
      }

      M::for_each_flag(write_strip(args, start, first_row, column, y), [&](int bit) {
        M::redo(args, batch, first_row + (bit / 4), column + (bit % 4));
      });
    }
  }
};

}  // namespace lanefold::detail::cuda
