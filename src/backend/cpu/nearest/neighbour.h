#pragma once

#include <algorithm>
#include <functional>

#include "core/threads/run_context.h"
#include "schedule/order_key.h"

namespace lanefold::detail::cpu {

template <class T>
struct Neighbour {
  typename OrderKey<T>::Key key;
  int64_t index;

  static Neighbour of(T distance, int64_t column) { return {OrderKey<T>::of(distance), column}; }
  T distance() const { return OrderKey<T>::distance(key); }
  bool operator<(const Neighbour& other) const {
    return key != other.key ? key < other.key : index < other.index;
  }
};

/// Brings the nearest k entries to the front, in order. A long sort can be stopped.
template <class T>
void sort_nearest(Neighbour<T>* entries, int64_t count, int64_t k) {
  constexpr int64_t kQuickToSort = int64_t{1} << 16;
  const auto sort = [&](auto less) {
    if (count > k) std::nth_element(entries, entries + k, entries + count, less);
    // Short lists are kept in falling order, which is the slowest to sort.
    if (k <= kQuickToSort) std::reverse(entries, entries + k);
    std::sort(entries, entries + k, less);
  };
  note_work(0, 16 * count);
  if (count <= kQuickToSort) return sort(std::less{});
  int64_t compared = 0;
  sort([&](const Neighbour<T>& a, const Neighbour<T>& b) {
    if (++compared % kQuickToSort == 0) note_work(0, 16 * kQuickToSort);
    return a < b;
  });
}

}  // namespace lanefold::detail::cpu
