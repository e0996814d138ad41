// A cloud's tree, and the way from a search's rows to its coordinates.
#pragma once

#include "backend/cpu/search/loops.h"
#include "backend/cpu/search/placer.h"

namespace lanefold::detail::cpu {

/// The Embedding's bounds, with the tree's own roundings counted in. A pair of norm n has a length
/// from low * (n - slack) to high * (n + slack), once its query's slack is added.
struct TreeBounds {
  double low = 1;
  double high = 1;
  double slack = 0;
  /// Beyond this norm distances may overflow and tie, or rows that the tree left out may be nearer.
  double safe = 0;
  /// Whether the tree's values are the sums of the metric's kernel, unless they are tiny or huge.
  bool gives_bits = false;
};

template <class U>
class PlacedTree : public Tree<U> {
 public:
  PlacedTree(const SearchJob& job, const Cloud& cloud, std::byte* structures);

  void build(std::byte* spare, const Crew& crew);
  /// Sorts the cloud's queries by their leaves, as SearchRun::order holds them. `order` has room
  /// for all positions twice.
  void order_queries(uint64_t* order, const Crew& crew);

  /// Whether this search's rows are their own coordinates, with no rounding.
  bool is_exact() const { return this->frame->is_verbatim && (sizeof(U) == 8) == job_.is_double(); }
  /// Writes a row's coordinates `stride` apart, and returns its own part of the slack.
  double locate(Placer& placer, const RowReader& reader, const std::byte* row, U* to,
                int64_t stride) const;

  TreeBounds bounds() const;
  /// A distance in the tree's units.
  double length_at(double distance) const {
    return this->frame->scale * job_.embedding().length_at(distance);
  }
  U period(size_t axis) const {
    return static_cast<U>(this->frame->scale * job_.embedding().periods[axis]);
  }
  /// As `locate`, but returns the query's whole slack: infinity if the tree cannot serve it.
  double locate_query(Placer& placer, const TreeBounds& bounds, const std::byte* row, U* to,
                      int64_t stride) const;

 private:
  void choose_frame(Placer placer);
  bool holds_the_queries() const;

  const SearchJob& job_;
  const Cloud& cloud_;
};

}  // namespace lanefold::detail::cpu
