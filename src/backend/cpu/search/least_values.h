// The k-th least of the values so far, from which a source takes its bound.
#pragma once

#include <algorithm>
#include <span>

namespace lanefold::detail::cpu {

struct LeastValues {
  /// A heap, with room for k.
  double* values;
  int64_t count = 0;

  /// Takes a value below `limit`, and lowers that to the k-th least once there are k.
  void add(double value, int64_t k, double& limit) {
    constexpr int64_t kShort = 32;
    double* const heap = values;
    if (k <= kShort) {
      // A list in falling order is a heap too, and takes no branch to keep.
      if (count == 0) std::fill_n(heap, count = k, limit);
      for (int64_t i = 0; i + 1 < k; ++i) heap[i] = std::min(heap[i], std::max(heap[i + 1], value));
      heap[k - 1] = std::min(heap[k - 1], value);
    } else {
      if (count == k) std::pop_heap(heap, heap + count--);
      heap[count++] = value;
      std::push_heap(heap, heap + count);
    }
    if (count == k) limit = heap[0];
  }
  double least() const { return std::ranges::min(std::span(values, count)); }
};

}  // namespace lanefold::detail::cpu
