// A row's list of neighbours in global memory, to which a whole warp adds: each lane brings one
// candidate, or none.
#pragma once

#include "lanefold/detail/cuda/memory.h"
#include "lanefold/detail/expr/order_key.h"

namespace lanefold::detail::cuda {

template <class T>
struct WarpList {
  using Order = OrderKey<T>;

  /// Nearer ones come first, and then lower columns, so the order of arrival cannot matter.
  struct Entry {
    typename Order::Key key = Order::kNone;
    int column = 0;

    LANEFOLD_DEVICE bool exists() const { return key != Order::kNone; }
    LANEFOLD_DEVICE bool precedes(const Entry& other) const {
      if constexpr (sizeof key == 4)
        return ((int64_t{key} << 32) | static_cast<uint32_t>(column)) <
               ((int64_t{other.key} << 32) | static_cast<uint32_t>(other.column));
      else
        return key < other.key || (key == other.key && column < other.column);
    }
  };

  T* distances;
  int64_t* indices;
  int64_t capacity;
  /// The size of a list that is appended to, or else its lock.
  uint64_t* word;

  /// By one lane alone.
  LANEFOLD_DEVICE void store(const Entry& entry, int64_t place) const {
    if (place >= capacity || !entry.exists()) return;
    distances[place] = Order::distance(entry.key);
    indices[place] = entry.column;
  }

  /// Leaves the entries in any order.
  LANEFOLD_DEVICE void append(const Entry& entry) const {
    const uint32_t found = ballot(entry.exists());
    const uint64_t size = lane_index() == 0 ? atomic_add(*word, count_bits(found)) : 0;
    store(entry, static_cast<int64_t>(from_lane(size, 0)) + bits_below_lane(found));
  }

  /// Keeps the nearest in order. Returns an entry that any later one must precede to get in.
  /// `is_shared` says that other warps add to this list too, and so it takes the lock.
  LANEFOLD_DEVICE Entry merge(Entry entry, bool is_shared) const {
    if (capacity == 1 && !is_shared) return keep_nearest(entry);
    LANEFOLD_UNROLL_ALL for (int size = 2; size <= kWarp; size *= 2) {
      entry = finish_sorting(keep_one(entry, size - 1, size / 2), size / 4);
    }
    if (Entry worst; is_shared && !lock_for(entry, worst)) return worst;
    Entry kept;
    LANEFOLD_UNROLL_BY(1) for (int first = 0;; first += kWarp) {
      const Entry held = load(first + lane_index());
      const Entry opposite = from_lane(entry, kWarp - 1 - lane_index());
      const bool enters = opposite.precedes(held);
      kept = finish_sorting(enters ? opposite : held, kWarp / 2);
      store(kept, first + lane_index());
      if (first + kWarp >= capacity) break;
      entry = finish_sorting(enters ? held : opposite, kWarp / 2);
    }
    if (is_shared) unlock();
    return from_lane(kept, static_cast<int>(capacity) - 1);
  }

 private:
  // A quarter of the comparisons of a merge.
  LANEFOLD_DEVICE Entry keep_nearest(Entry entry) const {
    if (const Entry held = load(lane_index()); held.precedes(entry)) entry = held;
    LANEFOLD_UNROLL_ALL for (int apart = 1; apart < kWarp; apart *= 2) entry =
        keep_one(entry, apart, 0);
    store(entry, lane_index());
    return entry;
  }

  // One comparison of a bitonic network, with the lane whose number differs in the bits `partner`.
  static LANEFOLD_DEVICE Entry keep_one(const Entry& entry, int partner, int bit_of_later) {
    const Entry other = from_lane(entry, lane_index() ^ partner);
    return other.precedes(entry) != ((lane_index() & bit_of_later) != 0) ? other : entry;
  }

  // Sorts each bitonic run of 2 * `apart` lanes.
  static LANEFOLD_DEVICE Entry finish_sorting(Entry entry, int apart) {
    LANEFOLD_UNROLL_ALL for (; apart > 0; apart /= 2) entry = keep_one(entry, apart, apart);
    return entry;
  }

  LANEFOLD_DEVICE Entry load(int place) const {
    if (place >= capacity) return {};
    const Entry entry{Order::of(distances[place]), static_cast<int>(indices[place])};
    return entry.column >= 0 ? entry : Entry{};
  }

  // Gives up, and sets `worst`, once other warps have beaten all these entries. A finite last
  // distance only falls, so it can be read without the lock.
  LANEFOLD_DEVICE bool lock_for(const Entry& entry, Entry& worst) const {
    LANEFOLD_UNROLL_BY(1) for (;;) {
      const volatile T* const seen = distances + (capacity - 1);
      const T last = from_lane<T>(lane_index() == 0 ? *seen : 0, 0);
      worst = {Order::of(last), std::numeric_limits<int>::max()};
      if (is_finite(last) && !warp_any(entry.precedes(worst))) return false;
      if (warp_any(lane_index() == 0 && atomic_exchange(*word, 1) == 0)) break;
    }
    warp_barrier();
    fence();
    return true;
  }

  LANEFOLD_DEVICE void unlock() const {
    fence();
    warp_barrier();
    if (lane_index() == 0) atomic_exchange(*word, 0);
  }
};

}  // namespace lanefold::detail::cuda
