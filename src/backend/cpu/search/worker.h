// Takes groups of queries from their rows of x1 to their results.
#pragma once

#include "backend/cpu/search/job.h"

namespace lanefold::detail::cpu {

class SearchWorker {
 public:
  SearchWorker(const SearchJob& job, Arena& arena);

  /// Starts on as many of these positions as there is room for, and returns how many that is.
  /// `order`, if given, says which row each position stands for. `counts_selves` must be followed
  /// by `uncount_selves`.
  int64_t open(const Search::Pointers& data, const Cloud& cloud, Range positions,
               const uint64_t* order, bool counts_selves);
  /// Those that are no padding.
  std::span<Query> queries() const { return {queries_, static_cast<size_t>(count_)}; }
  /// After a filter: brings in the candidates, and all the columns for queries that need them.
  void complete(const Cloud& cloud, Range columns);
  /// A tree counts whole boxes, so a row that it was to skip is taken off afterwards.
  void uncount_selves(const Cloud& cloud);
  void write();

  /// Between the queries and lists of one group of columns, in [position][group][k].
  void save(Entry* partials, int64_t group);
  void merge(const Entry* partials);

  Exact exact;

 private:
  struct Destination {
    std::byte* distances;
    std::byte* indices;
    /// What the results have room for, which may be more than there are points.
    int64_t places;
    int64_t position;
    int64_t self;
  };

  /// Offers the columns, afresh, to the chosen ones of the queries that need them all.
  void restart(const Cloud& cloud, Range columns, auto is_chosen);
  void write(const Query& query, const Destination& to) const;

  const SearchJob& job_;
  const Search& search_;
  int64_t distance_stride_;
  int64_t index_stride_;
  Query* queries_;
  Query** waiting_;
  Destination* destinations_;
  Entry* entries_;
  int64_t count_ = 0;
};

}  // namespace lanefold::detail::cpu
