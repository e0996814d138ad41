#pragma once

#include <algorithm>
#include <iterator>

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
  /// For a `for` loop over the pieces of up to `size` positions, in order.
  auto pieces(int64_t size) const {
    struct Rest {
      Range left;
      int64_t size;

      Rest begin() const { return *this; }
      static std::default_sentinel_t end() { return {}; }
      bool operator==(std::default_sentinel_t /*end*/) const { return left.count <= 0; }
      Range operator*() const { return left.piece(0, size); }
      void operator++() { left = {left.first + size, left.count - size}; }
    };
    return Rest{*this, size};
  }
  bool operator==(const Range&) const = default;
};

/// Cuts [0, total) into pieces of up to `size`, none of which crosses a multiple of `run`.
class Pieces {
 public:
  Pieces() = default;
  Pieces(int64_t total, int64_t size) : Pieces(total, std::max<int64_t>(total, 1), size) {}
  Pieces(int64_t total, int64_t run, int64_t size)
      : run_(run),
        size_(std::min(size, run)),
        per_run_(ceil_div(run, size)),
        count_(total / run * per_run_) {}

  int64_t count() const { return count_; }
  int64_t size() const { return size_; }
  Range operator[](int64_t index) const {
    const int64_t before = count_ == per_run_ ? 0 : index / per_run_;
    return Range{before * run_, run_}.piece((index - (before * per_run_)) * size_, size_);
  }

 private:
  int64_t run_ = 1;
  int64_t size_ = 1;
  int64_t per_run_ = 1;
  int64_t count_ = 0;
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
