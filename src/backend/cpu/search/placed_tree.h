// A cloud's tree, and the way from a search's rows to its coordinates.
#pragma once

#include "backend/cpu/search/loops.h"
#include "backend/cpu/search/placer.h"

namespace lanefold::detail::cpu {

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

 private:
  void choose_frame(Placer placer);

  const SearchJob& job_;
  const Cloud& cloud_;
};

}  // namespace lanefold::detail::cpu
