#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>

#include "lanefold/detail/core/error.h"
#include "lanefold/detail/core/limits.h"

namespace lanefold {

/// A shape, its strides or a list of axes: up to kMaxRank numbers, held without allocating.
class Dims {
 public:
  Dims() = default;
  Dims(std::initializer_list<int64_t> values) : Dims(std::span(values.begin(), values.size())) {}
  explicit Dims(std::span<const int64_t> values) {
    if (values.size() > kMaxRank) refuse_rank(values.size());
    for (const int64_t value : values) values_[size_++] = value;
  }

  int size() const { return size_; }
  bool empty() const { return size_ == 0; }
  const int64_t* begin() const { return values_.data(); }
  const int64_t* end() const { return values_.data() + size_; }
  int64_t operator[](int index) const { return values_[index]; }
  int64_t& operator[](int index) { return values_[index]; }
  /// Counts from the end: `from_end(1)` is the last number.
  int64_t from_end(int count) const { return values_[size_ - count]; }
  Dims without_last(int count) const { return Dims(std::span(begin(), end() - count)); }

  void push_back(int64_t value) {
    if (size_ == kMaxRank) refuse_rank(kMaxRank + 1);
    values_[size_++] = value;
  }

  bool operator==(const Dims& other) const {
    return std::equal(begin(), end(), other.begin(), other.end());
  }

 private:
  [[noreturn]] static void refuse_rank(size_t rank) {
    throw ValueError("a tensor has at most 16 dimensions, got " + std::to_string(rank));
  }

  std::array<int64_t, kMaxRank> values_{};
  int size_ = 0;
};

/// As Python prints a tuple: "(4, 3)", "(4,)", "()".
LANEFOLD_API std::string to_string(const Dims& dims);

}  // namespace lanefold
