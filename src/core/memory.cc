#include "core/memory.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

namespace lanefold::detail {
namespace {

// The addresses [begin, end) that hold a tensor, leaving out the axes whose stride is a multiple
// of `period`. A period of 0 leaves out none.
struct Span {
  int64_t begin;
  int64_t end;
};

Span span_of(const void* data, const TensorSpec& spec, int64_t period) {
  const auto first = static_cast<int64_t>(reinterpret_cast<uintptr_t>(data));
  Span span{first, first + size_of(spec.dtype)};
  for (int axis = 0; axis < spec.rank(); ++axis) {
    const int64_t stride = spec.byte_strides[axis];
    if (spec.shape[axis] == 1 || (period != 0 && stride % period == 0)) continue;
    (stride < 0 ? span.begin : span.end) += stride * (spec.shape[axis] - 1);
  }
  return span;
}

template <size_t kSize>
void copy_sized(const std::byte* from, int64_t from_stride, std::byte* to, int64_t to_stride,
                int64_t count) {
  if (from_stride == 0 && to_stride == kSize) {  // Apart, so that the compiler vectorises it.
    std::array<std::byte, kSize> value;
    std::memcpy(value.data(), from, kSize);
    for (int64_t i = 0; i < count; ++i) std::memcpy(to + (i * kSize), value.data(), kSize);
    return;
  }
#pragma GCC unroll 4
  for (int64_t i = 0; i < count; ++i)
    std::memcpy(to + (i * to_stride), from + (i * from_stride), kSize);
}

// Elements of kSize to 2 * kSize bytes, as two pieces that overlap.
template <size_t kSize>
void copy_in_two(const std::byte* from, int64_t from_stride, std::byte* to, int64_t to_stride,
                 int64_t count, int64_t size) {
  for (int64_t i = 0; i < count; ++i, from += from_stride, to += to_stride) {
    std::memcpy(to, from, kSize);
    std::memcpy(to + size - kSize, from + size - kSize, kSize);
  }
}

}  // namespace

bool may_overlap(const void* a, const TensorSpec& a_spec, const void* b, const TensorSpec& b_spec) {
  const Span a_all = span_of(a, a_spec, 0);
  const Span b_all = span_of(b, b_spec, 0);
  if (a_all.end <= b_all.begin || b_all.end <= a_all.begin) return false;
  if (a_spec.count() == 0 || b_spec.count() == 0) return false;
  // Different columns of one matrix interleave: modulo the row stride they never meet.
  return std::none_of(a_spec.byte_strides.begin(), a_spec.byte_strides.end(), [&](int64_t stride) {
    if (stride == 0 || stride == INT64_MIN) return false;
    const int64_t period = std::abs(stride);
    const Span a_part = span_of(a, a_spec, period);
    const Span b_part = span_of(b, b_spec, period);
    int64_t gap = (b_part.begin - a_part.begin) % period;
    if (gap < 0) gap += period;
    return a_part.end - a_part.begin <= gap && b_part.end - b_part.begin <= period - gap;
  });
}

bool may_overlap_itself(const TensorSpec& spec) {
  if (spec.count() == 0) return false;
  // Each stride must clear all that the smaller strides reach.
  for (int axis = 0; axis < spec.rank(); ++axis) {
    if (spec.shape[axis] == 1) continue;
    const int64_t stride = std::abs(spec.byte_strides[axis]);
    int64_t reach = size_of(spec.dtype);
    for (int other = 0; other < spec.rank(); ++other) {
      if (other == axis || spec.shape[other] == 1) continue;
      const int64_t smaller = std::abs(spec.byte_strides[other]);
      if (smaller <= stride) reach += smaller * (spec.shape[other] - 1);
    }
    if (stride < reach) return true;
  }
  return false;
}

void copy_strided(const std::byte* from, int64_t from_stride, std::byte* to, int64_t to_stride,
                  int64_t count, int64_t size) {
  if (from_stride == size && to_stride == size) {
    std::memcpy(to, from, count * size);
    return;
  }
  switch (size) {
    case 1:
      copy_sized<1>(from, from_stride, to, to_stride, count);
      return;
    case 2:
      copy_sized<2>(from, from_stride, to, to_stride, count);
      return;
    case 4:
      copy_sized<4>(from, from_stride, to, to_stride, count);
      return;
    case 8:
      copy_sized<8>(from, from_stride, to, to_stride, count);
      return;
    case 16:
      copy_sized<16>(from, from_stride, to, to_stride, count);
      return;
    case 32:
      copy_sized<32>(from, from_stride, to, to_stride, count);
      return;
    case 64:
      copy_sized<64>(from, from_stride, to, to_stride, count);
      return;
    default:
      break;
  }
  if (size < 4 || size > 128) {
    for (int64_t i = 0; i < count; ++i)
      std::memcpy(to + (i * to_stride), from + (i * from_stride), size);
    return;
  }
  const auto copy = size < 8    ? copy_in_two<4>
                    : size < 16 ? copy_in_two<8>
                    : size < 32 ? copy_in_two<16>
                    : size < 64 ? copy_in_two<32>
                                : copy_in_two<64>;
  copy(from, from_stride, to, to_stride, count, size);
}

void copy_block(const Source& from, const Destination& to, int64_t rows, int64_t columns,
                int64_t size) {
  constexpr int64_t kShort = 8;
  if (from.column_stride == size && to.column_stride == size) {
    copy_strided(from.data, from.row_stride, to.data, to.row_stride, rows, columns * size);
    return;
  }
  const bool columns_are_nearer =
      std::max(std::abs(from.column_stride), std::abs(to.column_stride)) <=
      std::max(std::abs(from.row_stride), std::abs(to.row_stride));
  if (std::min(rows, columns) < kShort ? columns >= rows : columns_are_nearer) {
    for (int64_t row = 0; row < rows; ++row) {
      copy_strided(from.at(row, 0).data, from.column_stride, to.at(row, 0).data, to.column_stride,
                   columns, size);
    }
  } else {
    for (int64_t column = 0; column < columns; ++column) {
      copy_strided(from.at(0, column).data, from.row_stride, to.at(0, column).data, to.row_stride,
                   rows, size);
    }
  }
}

}  // namespace lanefold::detail
