#include "schedule/neighbour_list.h"

#include <array>
#include <span>
#include <utility>

#include "core/threads/run_context.h"

namespace lanefold::detail {
namespace {

// A list up to this long is kept in order, which gives it the tightest bound at every step.
constexpr int64_t kShort = 32;
constexpr int kMostRanked = 64;

// Counts what comes before each entry, which takes no branch. The keys' upper halves nearly always
// decide, and a last pass mends the rest.
void sort_by_ranks(Neighbour* entries, int count) {
  const int padded = (count + 3) & -4;
  std::array<int32_t, kMostRanked> keys;      // NOLINT(*-member-init)
  std::array<Neighbour, kMostRanked> copies;  // NOLINT(*-member-init)
  for (int i = 0; i < padded; ++i) {
    keys[i] =
        i < count ? static_cast<int32_t>((entries[i].key >> 32) & -kMostRanked) + i : INT32_MAX;
  }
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
}

// Calls `work(less)`, with a comparison that lets the work on a long list be stopped.
void with_comparison(int64_t count, auto work) {
  constexpr int64_t kQuickToSort = int64_t{1} << 16;
  note_work(0, 16 * count);
  if (count <= kQuickToSort) return work(std::less{});
  int64_t compared = 0;
  work([&](const Neighbour& a, const Neighbour& b) {
    if (++compared % kQuickToSort == 0) note_work(0, 16 * kQuickToSort);
    return a < b;
  });
}

// As std::nth_element, whose branches are mispredicted for every other entry. The first rounds of
// partitions take none.
void select(Neighbour* first, Neighbour* nth, Neighbour* last) {
  for (int round = 0; round < 16 && last - first > 8; ++round) {
    note_work(0, last - first);
    const auto key = first[(last - first) / 2].key;
    Neighbour* low_end = first;
    for (Neighbour* next = first; next != last; ++next) {
      const Neighbour entry = std::exchange(*next, *low_end);
      *low_end = entry;
      low_end += entry.key < key ? 1 : 0;
    }
    (nth < low_end ? last : first) = low_end;
  }
  with_comparison(last - first, [&](auto less) { std::nth_element(first, nth, last, less); });
}

}  // namespace

void NeighbourList::tighten() {
  if (k <= kShort || size == capacity) cut();
}

void NeighbourList::cut() {
  if (k <= kShort) {
    int64_t kept = ordered;
    for (const Neighbour entry : std::span(entries + kept, entries + size)) {
      if (kept == k && !(entry < entries[k - 1])) continue;
      Neighbour* hole = entries + (kept < k ? kept++ : k - 1);
      // Ties are rare, so the first loop compares the keys alone.
      for (; hole != entries && entry.key < hole[-1].key; --hole) *hole = hole[-1];
      for (; hole != entries && entry < hole[-1]; --hole) *hole = hole[-1];
      *hole = entry;
    }
    size = ordered = kept;
  } else if (size >= k) {
    select(entries, entries + k - 1, entries + size);
    size = k;
  }
  if (size == k) bound = entries[k - 1];
}

void NeighbourList::sort() {
  if (!std::is_sorted(entries, entries + size)) {
    if (size > std::max<int64_t>(k, kMostRanked)) cut();
    if (size <= kMostRanked)
      sort_by_ranks(entries, static_cast<int>(size));
    else
      with_comparison(size, [&](auto less) { std::sort(entries, entries + size, less); });
  }
  size = std::min(size, k);
}

}  // namespace lanefold::detail
