// Sparse rows as a source. A query's columns lead, through the postings, to the rows that share
// any.
#pragma once

#include "backend/cpu/search/query_group.h"

namespace lanefold::detail::cpu {

/// Gives a query the distances to some neighbouring columns.
template <class T>
void deliver(const SearchJob& job, Query& query, const T* distances, Range columns);

template <class T>
class PostingsSource {
 public:
  PostingsSource(const SearchRun& run, Arena& arena);

  void feed(QueryGroup& group, const Cloud& cloud, Range columns);

 private:
  using Metric = spatial::SparseMetric;
  /// One of the query's entries.
  struct Term {
    int64_t first;
    int64_t end;
    double value;
    /// The norm of this entry and those after it.
    double rest;
  };
  struct Candidate {
    float product;
    int32_t column;
  };

  Metric::Row row_at(int64_t column) const {
    return {points_[column], postings_->summaries[column]};
  }
  void find_terms(Range columns);
  template <Metric::Kind kKind>
  void sweep(Query& query, Range columns);
  double needed_product(const Query& query) const;
  void accumulate(const Term& term, float cut);
  void verify(Query& query, double rest);
  void clear(std::span<const Term> terms);
  bool prune(Query& query);

  const SearchJob& job_;
  const Metric& metric_;
  const spatial::SparseRows& points_;
  const spatial::Postings* postings_;
  /// By column, and all 0 between queries: the shared sums, and the quick products.
  double* sums_;
  float* products_;
  /// The number of the latest query that each column was offered to.
  uint32_t* offered_;
  uint32_t number_ = 0;
  bool is_clear_ = false;

  // The rest describes the current query.
  Metric::Row query_{};
  std::vector<Term> terms_;
  std::vector<Candidate> candidates_;
};

}  // namespace lanefold::detail::cpu
