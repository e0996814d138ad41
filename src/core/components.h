#pragma once

#include <atomic>
#include <cstdint>
#include <vector>

namespace lanefold::detail {

/// Disjoint sets of the numbers below a count, which any threads may join at once. A set's root is
/// its lowest number, so the order of the joins cannot matter.
class Components {
 public:
  explicit Components(int64_t count) : parents_(count) {
    for (int32_t i = 0; i < count; ++i) parents_[i].store(i, std::memory_order_relaxed);
  }

  int32_t root_of(int32_t number) {
    for (int32_t parent = parent_of(number); parent != number; parent = parent_of(number)) {
      const int32_t above = parent_of(parent);
      if (above != parent) parents_[number].store(above, std::memory_order_relaxed);
      number = above;
    }
    return number;
  }

  /// False if they were in one set already.
  bool join(int32_t a, int32_t b) {
    for (;;) {
      a = root_of(a);
      b = root_of(b);
      if (a == b) return false;
      if (a < b) std::swap(a, b);
      if (int32_t still_root = a;
          parents_[a].compare_exchange_strong(still_root, b, std::memory_order_relaxed))
        return true;
    }
  }

 private:
  int32_t parent_of(int32_t number) const {
    return parents_[number].load(std::memory_order_relaxed);
  }

  std::vector<std::atomic<int32_t>> parents_;
};

}  // namespace lanefold::detail
