// The pairwise kernels exist for float and double. A 16-bit dtype is told apart at run time, as it
// is loaded, which costs little beside the work on each value.
#pragma once

#include "lanefold/detail/cuda/memory.h"

namespace lanefold::detail::cuda {

template <class T>
using Quad = Values<T, 4>;

template <class T>
LANEFOLD_DEVICE bool is_native(DType dtype) {
  return sizeof(T) == 8 || dtype == DType::kFloat32;
}

template <class T>
LANEFOLD_DEVICE int stored_size(DType dtype) {
  return is_native<T>(dtype) ? sizeof(T) : 2;
}

// These two are templates so that only the kernels that convert pay for compiling the conversions.
LANEFOLD_DEVICE float widen(auto bits, DType dtype) {
  return dtype == DType::kFloat16 ? convert_stored<float, Float16>(bits)
                                  : convert_stored<float, BFloat16>(bits);
}

LANEFOLD_DEVICE uint16_t narrow(auto value, DType dtype) {
  return dtype == DType::kFloat16 ? convert_stored<Float16, float>(value)
                                  : convert_stored<BFloat16, float>(value);
}

template <class T>
LANEFOLD_DEVICE T load_value(const std::byte* from, DType dtype) {
  if (is_native<T>(dtype)) return *reinterpret_cast<const T*>(from);
  return widen(*reinterpret_cast<const uint16_t*>(from), dtype);
}

template <class T>
LANEFOLD_DEVICE void store_value(T value, std::byte* to, DType dtype) {
  if (is_native<T>(dtype))
    *reinterpret_cast<T*>(to) = value;
  else
    *reinterpret_cast<uint16_t*>(to) = narrow(static_cast<float>(value), dtype);
}

/// Loads kCount values from `address(i)`. All the loads start before the first is used.
template <class T, int kCount, class Address>
LANEFOLD_DEVICE Values<T, kCount> gather(DType dtype, Address address) {
  Values<T, kCount> values;
  if (is_native<T>(dtype)) {
    LANEFOLD_UNROLL_ALL for (int i = 0; i < kCount; ++i) values.at[i] =
        *reinterpret_cast<const T*>(address(i));
  } else {
    LANEFOLD_UNROLL_ALL for (int i = 0; i < kCount; ++i) values.at[i] =
        widen(*reinterpret_cast<const uint16_t*>(address(i)), dtype);
  }
  return values;
}

/// Whether four neighbouring values at this address can move as whole words.
template <class T>
LANEFOLD_DEVICE bool holds_quads(const std::byte* address, DType dtype) {
  return is_aligned(address, is_native<T>(dtype) ? 16 : 8);
}

template <class T, int kQuads>
LANEFOLD_DEVICE Values<T, 4 * kQuads> load_quads(const std::byte* from, DType dtype) {
  if (is_native<T>(dtype)) return load_wide<T, 4 * kQuads>(from);
  Values<T, 4 * kQuads> values;
  LANEFOLD_UNROLL_ALL for (int quad = 0; quad < kQuads; ++quad) {
    const Quad<uint16_t> bits = load_wide<uint16_t, 4>(from + (ptrdiff_t{8} * quad));
    LANEFOLD_UNROLL_ALL for (int i = 0; i < 4; ++i) values.at[(4 * quad) + i] =
        widen(bits.at[i], dtype);
  }
  return values;
}

template <class T>
LANEFOLD_DEVICE void store_quad(const Quad<T>& values, std::byte* to, DType dtype) {
  if (is_native<T>(dtype)) {
    store_wide(values, to);
    return;
  }
  Quad<uint16_t> bits;
  LANEFOLD_UNROLL_ALL for (int i = 0; i < 4; ++i) bits.at[i] =
      narrow(static_cast<float>(values.at[i]), dtype);
  store_wide(bits, to);
}

/// Where one batch of a tensor starts.
LANEFOLD_DEVICE std::byte* batch_start(const PairArgs& args, int64_t batch, int operand) {
  return args.data[operand] + offset_of(args.space, args.batch, batch, operand);
}

LANEFOLD_DEVICE int64_t row_offset(const PairArgs& args, int64_t row, int operand) {
  return offset_of(args.space, args.rows, row, operand);
}

LANEFOLD_DEVICE int64_t column_offset(const PairArgs& args, int64_t column, int operand) {
  return offset_of(args.space, args.columns, column, operand);
}

LANEFOLD_DEVICE std::byte* row_start(const PairArgs& args, int64_t batch, int64_t row,
                                     int operand) {
  return batch_start(args, batch, operand) + row_offset(args, row, operand);
}

LANEFOLD_DEVICE std::byte* pair_address(const PairArgs& args, int64_t batch, int64_t row,
                                        int64_t column, int operand) {
  return row_start(args, batch, row, operand) + column_offset(args, column, operand);
}

/// For features on one axis.
LANEFOLD_DEVICE int64_t feature_stride(const PairArgs& args, int operand) {
  return args.space.strides[args.features.first][operand];
}

/// The two rows of one pair. A null `y` stands for the origin.
struct Pair {
  const std::byte* x;
  const std::byte* y;

  LANEFOLD_DEVICE Pair(const PairArgs& args, int64_t batch, int64_t row, int64_t column)
      : x(row_start(args, batch, row, kRowData)),
        y(batch_start(args, batch, kColumnData) + column_offset(args, column, kColumnData)) {}
};

/// Calls `visit(x, y)` on `count` features of a pair, in order, loading 4 * kQuads at a time.
template <class T, int kQuads, class Visit>
LANEFOLD_DEVICE void for_each_feature(const PairArgs& args, const Pair& pair, int64_t first,
                                      int count, Visit visit) {
  const DType dtype = args.dtype;
  int k = 0;
  if constexpr (kQuads > 0) {
    const int64_t x_stride = feature_stride(args, kRowData);
    const int64_t y_stride = feature_stride(args, kColumnData);
    const std::byte* const x = pair.x + (first * x_stride);
    const std::byte* const y = pair.y + (first * y_stride);
    const int size = stored_size<T>(dtype);
    const bool dense = x_stride == size && holds_quads<T>(x, dtype) &&
                       (y == nullptr || (y_stride == size && holds_quads<T>(y, dtype)));
    constexpr int kAtOnce = 4 * kQuads;
    LANEFOLD_UNROLL_BY(1) for (; k + kAtOnce <= count && is_one_axis(args.features); k += kAtOnce) {
      Values<T, kAtOnce> xs;
      Values<T, kAtOnce> ys{};
      if (dense) {
        xs = load_quads<T, kQuads>(x + (k * x_stride), dtype);
        if (y != nullptr) ys = load_quads<T, kQuads>(y + (k * y_stride), dtype);
      } else {
        xs = gather<T, kAtOnce>(dtype, [&](int i) { return x + ((k + i) * x_stride); });
        if (y != nullptr)
          ys = gather<T, kAtOnce>(dtype, [&](int i) { return y + ((k + i) * y_stride); });
      }
      LANEFOLD_UNROLL_ALL for (int i = 0; i < kAtOnce; ++i) visit(xs.at[i], ys.at[i]);
    }
  }
  LANEFOLD_UNROLL_BY(1) for (; k < count; ++k) {
    std::byte* at[] = {const_cast<std::byte*>(pair.x), const_cast<std::byte*>(pair.y)};
    advance(at, args.space, args.features, first + k);
    visit(load_value<T>(at[0], dtype), pair.y != nullptr ? load_value<T>(at[1], dtype) : T{0});
  }
}

}  // namespace lanefold::detail::cuda
