// The fold over pairs. Columns pass through shared memory a block at a time, and a thread keeps its
// row's values and sums in registers.
#pragma once

#include "lanefold/detail/core/long_sum.h"
#include "lanefold/detail/cuda/pair_memory.h"

namespace lanefold::detail::cuda {

/// A value of any real dtype, converted to `dtype` and then to its compute type.
template <class T>
LANEFOLD_DEVICE T load_converted(const std::byte* from, DType stored, DType dtype) {
  const auto as = [&](auto type) {
    const auto value = static_cast<T>(*reinterpret_cast<const decltype(type)*>(from));
    return is_native<T>(dtype) ? value : widen(narrow(static_cast<float>(value), dtype), dtype);
  };
  // clang-format off
  switch (stored) {
    case DType::kFloat64: return static_cast<T>(*reinterpret_cast<const double*>(from));
    case DType::kFloat32: return *reinterpret_cast<const float*>(from);
    case DType::kBool: return *from != std::byte{} ? 1 : 0;
    case DType::kInt8: return as(int8_t{});
    case DType::kInt16: return as(int16_t{});
    case DType::kInt32: return as(int32_t{});
    case DType::kInt64: return as(int64_t{});
    case DType::kUInt8: return as(uint8_t{});
    case DType::kUInt16: return as(uint16_t{});
    case DType::kUInt32: return as(uint32_t{});
    case DType::kUInt64: return as(uint64_t{});
    default: return load_value<float>(from, stored);
  }
  // clang-format on
}

/// Codes has the kernels of a FoldCode as the types OpenColumn, OpenRow, Quick, Careful, Absorb,
/// Merge, Finish, FirstState and FirstTotal. It has the start of each part by the part's name,
/// kParts, kChecked, kGivesIndex, and as kTile the columns of a block.
template <class Codes>
struct PairReductionKernel : KernelBody<FoldArgs> {
  using T = typename Codes::Quick::T;
  static constexpr int kAtOnce = 4;
  static constexpr int kColumnValues = (Codes::kParts - Codes::kColumn) / kAtOnce;
  static constexpr int kTotals = Codes::kLaterTotal - Codes::kTotal;

  struct Shared {
    alignas(16) T columns[Codes::kTile * kColumnValues];
  };

  /// A thread's part of the launch. Its row may lie past the last one.
  struct RowTask {
    int64_t batch;
    int64_t row;
    int64_t split;
  };

  // A thread's values. Every index into the array is a constant, so it lives in registers.
  using All = T[Codes::kParts];

  template <class Code, int kPart>
  static LANEFOLD_DEVICE void apply(All& values) {
    T results[Code::kResults + 1];
    Code::run(values, results);
    LANEFOLD_UNROLL_ALL for (int i = 0; i < Code::kResults; ++i) values[kPart + i] = results[i];
  }

  static LANEFOLD_DEVICE std::byte* point_of(const Args& args, int array, int64_t batch,
                                             int64_t point) {
    return args.data[array] + offset_of(args.space, args.batch, batch, array) +
           (point * args.arrays[array].point_stride);
  }

  // The features of one side's arrays, and then the numbers.
  static LANEFOLD_DEVICE void load(const Args& args, int side, int64_t batch, int64_t point,
                                   T* to) {
    LANEFOLD_UNROLL_BY(1) for (int i = side == 0 ? 0 : args.ends[0]; i < args.ends[side]; ++i) {
      const FoldArgs::Array& array = args.arrays[i];
      const std::byte* const from = point_of(args, i, batch, point);
      LANEFOLD_UNROLL_BY(1) for (int k = 0; k < array.width; ++k) {
        *to++ = load_converted<T>(from + (k * array.feature_stride), array.stored, args.dtype);
      }
    }
    LANEFOLD_UNROLL_BY(1)
    for (int i = 0; i < args.number_count; ++i) *to++ = static_cast<T>(args.numbers[i]);
  }

  static LANEFOLD_DEVICE void open_row(const Args& args, const RowTask& task, All& values) {
    T raw[Codes::kRow + 1];
    load(args, 0, task.batch, task.row, raw);
    LANEFOLD_UNROLL_ALL for (int i = 0; i < Codes::kRow; ++i) values[i] = raw[i];
    apply<typename Codes::OpenRow, Codes::kRow>(values);
    apply<typename Codes::FirstTotal, Codes::kTotal>(values);
  }

  static LANEFOLD_DEVICE void open_columns(const Args& args, const RowTask& task, int64_t first,
                                           int count, Shared& shared) {
    const int place = thread_index();
    if (place >= Codes::kTile) return;
    T raw[Codes::OpenColumn::kInputs + 1];
    load(args, 1, task.batch, first + smaller(place, count - 1), raw);
    T* const column = shared.columns + (place * kColumnValues);
    Codes::OpenColumn::run(raw, column);
    column[kColumnValues - 1] = static_cast<T>(place < count ? place : -1);
  }

  template <class Step>
  static LANEFOLD_DEVICE void take_columns(int count, const Shared& shared, All& values) {
    apply<typename Codes::FirstState, Codes::kState>(values);
    LANEFOLD_UNROLL_BY(1) for (int place = 0; place < count; place += kAtOnce) {
      const auto columns =
          load_wide<T, kAtOnce * kColumnValues>(shared.columns + (place * kColumnValues));
      LANEFOLD_UNROLL_ALL for (int i = 0; i < kAtOnce * kColumnValues; ++i)
          values[Codes::kColumn + i] = columns.at[i];
      apply<Step, Codes::kState>(values);
    }
  }

  static LANEFOLD_DEVICE void fold_block(const Args& args, const RowTask& task, int64_t first,
                                         int count, const Shared& shared, All& values) {
    const bool meets_self = args.exclude_self && task.row >= first && task.row < first + count;
    bool needs_care = meets_self || count % kAtOnce != 0;
    if (!needs_care) {
      take_columns<typename Codes::Quick>(count, shared, values);
      LANEFOLD_UNROLL_ALL for (int i = 0; i < Codes::kChecked; ++i) {
        const T total = values[Codes::kTotal + i];
        needs_care |= !is_finite(values[Codes::kState + i]) &&
                      total == total;  // NOLINT(misc-redundant-expression)
      }
    }
    values[Codes::kSelf] = static_cast<T>(meets_self ? task.row - first : -1);
    if (needs_care) take_columns<typename Codes::Careful>(count, shared, values);
    values[Codes::kBlock] = scalar::reinterpret<T>(static_cast<Bits<T>>(first / Codes::kTile));
    apply<typename Codes::Absorb, Codes::kTotal>(values);
  }

  static LANEFOLD_DEVICE T& partial(const Args& args, const RowTask& task, int64_t split,
                                    int total) {
    return reinterpret_cast<T*>(args.partials)
        [(((((split * kTotals) + total) * args.batch.size) + task.batch) * args.rows) + task.row];
  }

  static LANEFOLD_DEVICE void finish(const Args& args, const RowTask& task, const All& values) {
    T results[Codes::Finish::kResults];
    Codes::Finish::run(values, results);
    const T* next = results;
    LANEFOLD_UNROLL_BY(1) for (int i = args.ends[1]; i < args.ends[2]; ++i) {
      const FoldArgs::Array& array = args.arrays[i];
      std::byte* const to = point_of(args, i, task.batch, task.row);
      LANEFOLD_UNROLL_BY(1) for (int k = 0; k < array.width; ++k) {
        store_value(*next++, to + (k * array.feature_stride), array.stored);
      }
    }
    if constexpr (Codes::kGivesIndex) {
      *reinterpret_cast<int64_t*>(point_of(args, args.ends[2], task.batch, task.row)) =
          (static_cast<int64_t>(scalar::reinterpret<Bits<T>>(next[0])) * Codes::kTile) +
          static_cast<int64_t>(next[1]);
    }
  }

  static LANEFOLD_DEVICE void run(const Args& args, Shared& shared) {
    const int64_t tasks =
        args.batch.size * args.row_tiles.value * (args.merges ? 1 : args.splits.value);
    LANEFOLD_UNROLL_BY(1)
    for (int64_t index = block_index(); index < tasks; index += block_count()) {
      RowTask task{index, 0, 0};
      if (!args.merges) task.split = take_digit(task.batch, args.splits);
      task.row = (take_digit(task.batch, args.row_tiles) * kThreads) + thread_index();
      const bool has_row = task.row < args.rows;
      All values;
      if (has_row) open_row(args, task, values);
      const int64_t end =
          args.merges ? 0 : smaller((task.split + 1) * args.split_columns, args.columns);
      LANEFOLD_UNROLL_BY(1)
      for (int64_t first = task.split * args.split_columns; first < end; first += Codes::kTile) {
        const int count = static_cast<int>(smaller(end - first, int64_t{Codes::kTile}));
        barrier();
        open_columns(args, task, first, count, shared);
        barrier();
        if (has_row) fold_block(args, task, first, count, shared, values);
      }
      if (!has_row) continue;
      LANEFOLD_UNROLL_BY(1)
      for (int64_t split = 0; args.merges && split < args.splits.value; ++split) {
        LANEFOLD_UNROLL_ALL for (int i = 0; i < kTotals; ++i) values[Codes::kLaterTotal + i] =
            partial(args, task, split, i);
        apply<typename Codes::Merge, Codes::kTotal>(values);
      }
      if (args.merges || args.splits.value == 1) {
        finish(args, task, values);
      } else {
        LANEFOLD_UNROLL_ALL for (int i = 0; i < kTotals; ++i) partial(args, task, task.split, i) =
            values[Codes::kTotal + i];
      }
    }
  }
};

}  // namespace lanefold::detail::cuda
