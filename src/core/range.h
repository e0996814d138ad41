#pragma once

#include <algorithm>

#include "core/arithmetic.h"

namespace lanefold::detail {

/// The positions [first, first + count).
struct Range {
  int64_t first;
  int64_t count;

  int64_t end() const { return first + count; }
  /// Up to `size` positions, from `offset` positions in.
  Range piece(int64_t offset, int64_t size) const {
    return {first + offset, std::min(size, count - offset)};
  }
  bool operator==(const Range&) const = default;
};

/// Reads the lowest digit of a task number as a piece of [0, total), and removes that digit.
inline Range take_piece(int64_t& task, int64_t total, int64_t size) {
  if (size >= total) return {0, total};
  const int64_t pieces = ceil_div(total, size);
  const int64_t index = task % pieces;
  task /= pieces;
  return Range{0, total}.piece(index * size, size);
}

}  // namespace lanefold::detail
