// The driver's consumer for every search. It holds a Query for each open row, which sources offer
// their pairs to, and passes those on to the search's own Consumer.
#pragma once

#include "backend/cpu/search/job.h"
#include "schedule/kept_pairs.h"

namespace lanefold::detail::cpu {

class QueryGroup {
 public:
  QueryGroup(const SearchRun& run, Arena& arena);

  int64_t open(const Cloud& cloud, Range positions);
  void take(const Cloud& cloud, Range columns);
  void close();
  void save(int64_t split);
  void merge();

  /// The open rows that want any pairs.
  std::span<Query> queries() const { return {queries_, static_cast<size_t>(active_)}; }
  /// The columns less those at their start, in whole multiples, that no open row wants.
  Range wanted_of(Range columns, int64_t multiple) const;
  /// After a source has named candidates: measures them, and gives all the columns to the queries
  /// that it could not serve.
  void complete(const Cloud& cloud, Range columns);
  /// Counts the open rows' pairs as done, beyond those that a source has counted itself.
  void note_progress(int64_t counted_already) const;

  Exact exact;

 private:
  void start(Query& query) const;
  /// Offers the columns, afresh, to the chosen ones of the queries that need them all.
  void restart(const Cloud& cloud, Range columns, auto is_chosen);

  const SearchRun& run_;
  const SearchJob& job_;
  const Search& search_;
  /// Active ones fill it from the front. Idle ones, such as padding, fill it from the back.
  Query* queries_;
  Query** waiting_;
  Neighbour* entries_;
  Shelf shelf_;
  int64_t active_ = 0;
  int64_t idle_ = 0;
};

}  // namespace lanefold::detail::cpu
