// Copies between any layouts.
#pragma once

#include <cstddef>
#include <cstdint>

namespace lanefold::detail {

/// Copies `count` elements of `size` bytes. Neither side needs any alignment.
void copy_strided(const std::byte* from, int64_t from_stride, std::byte* to, int64_t to_stride,
                  int64_t count, int64_t size);

/// A two-dimensional array's first byte and strides.
template <class Byte>
struct Strided {
  Byte* data;
  int64_t row_stride;
  int64_t column_stride;

  Strided at(int64_t row, int64_t column) const {
    return {data + (row * row_stride) + (column * column_stride), row_stride, column_stride};
  }
};
using Source = Strided<const std::byte>;
using Destination = Strided<std::byte>;

/// As copy_strided, along whichever direction is faster.
void copy_block(const Source& from, const Destination& to, int64_t rows, int64_t columns,
                int64_t size);

}  // namespace lanefold::detail
