// One row of x1 while it is searched for.
#pragma once

#include "backend/cpu/nearest/neighbour.h"

namespace lanefold::detail::cpu {

/// Distances of either compute type are held as doubles, which keeps their order and their bits.
using Entry = Neighbour<double>;

struct Query {
  /// The room that a list of k needs.
  static int64_t capacity_for(int64_t k) { return (2 * k) + 16; }

  const std::byte* row;
  /// The column to skip, or -1.
  int64_t self;
  /// Null if the neighbours are only counted.
  Entry* entries;
  int64_t k;
  /// Only what comes before this can be among the nearest.
  Entry bound;
  int64_t size = 0;
  /// Where its latest candidates wait for their distances.
  int64_t group = 0;
  /// Where it lies in a tree.
  int64_t leaf = 0;
  /// Set by a search that cannot serve it.
  bool needs_all_columns = false;
  /// With that: infinity or NaN if no distance comes before that value, and else 0.
  double least_distance = 0;

  void offer(double distance, int64_t column) {
    const Entry entry = Entry::of(distance, column);
    if (!(entry < bound) || column == self) return;
    if (entries != nullptr) entries[size] = entry;
    if (++size < capacity_for(k) || entries == nullptr) return;
    std::nth_element(entries, entries + k, entries + size);
    note_work(0, 4 * size);
    bound = entries[k];
    size = k;
  }

  /// Brings the nearest to the front, in order, and drops the rest.
  void sort() {
    if (!std::is_sorted(entries, entries + size) && !sort_by_ranks())
      sort_nearest(entries, size, std::min(size, k));
    size = std::min(size, k);
  }

 private:
  // Counts what comes before each entry, which takes no branch. The keys' upper halves nearly
  // always decide, and a last pass mends the rest.
  bool sort_by_ranks() const {
    constexpr int kShort = 64;
    if (size > kShort) return false;
    const auto count = static_cast<int>(size);
    const int padded = (count + 3) & -4;
    std::array<int32_t, kShort> keys;  // NOLINT(*-member-init)
    std::array<Entry, kShort> copies;  // NOLINT(*-member-init)
    for (int i = 0; i < padded; ++i)
      keys[i] = i < count ? static_cast<int32_t>((entries[i].key >> 32) & -kShort) + i : INT32_MAX;
    std::copy_n(entries, count, copies.begin());
    for (int i = 0; i < count; ++i) {
      int rank = 0;
      for (int j = 0; j < padded; ++j) rank += keys[j] < keys[i] ? 1 : 0;
      entries[rank] = copies[i];
    }
    for (int i = 1; i < count; ++i) {
      for (int j = i; j > 0 && entries[j] < entries[j - 1]; --j)
        std::swap(entries[j], entries[j - 1]);
    }
    return true;
  }
};

}  // namespace lanefold::detail::cpu
