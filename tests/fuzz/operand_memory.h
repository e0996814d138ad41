#pragma once

#include <memory>

#include "call.h"

namespace lanefold::fuzz {

/// An operand's values in row-major order, a complex one as two.
struct Array {
  Type type;
  Shape shape;
  std::vector<Real> values;
};
using Arrays = std::vector<std::optional<Array>>;

/// The bytes of an operand. They end with its highest element, so AddressSanitizer sees an overrun.
class Memory {
 public:
  static bool can_hold(const Operand& operand);

  /// `skew` bytes come before the lowest element, and misalign it.
  Memory(const Operand& operand, int64_t skew);

  /// The address of the first element in row-major order.
  std::byte* data() const { return first_; }
  void write(const std::vector<Real>& values);
  Array read() const;

  /// Every byte; or, where the elements lie gigabytes apart, theirs.
  std::vector<std::byte> contents() const;
  /// Whether the bytes between the elements are as they began.
  bool gaps_are_untouched() const;

 private:
  Type type_;
  Shape shape_;
  std::vector<int64_t> offsets_;
  size_t bytes_ = 0;
  std::shared_ptr<std::byte> block_;
  std::byte* first_ = nullptr;
};

}  // namespace lanefold::fuzz
