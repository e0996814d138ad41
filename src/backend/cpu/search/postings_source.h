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
  static constexpr int64_t kBlockRows = 6144;
  using Metric = spatial::SparseMetric;
  /// One of the query's entries.
  struct Term {
    int64_t list;
    int64_t first;
    int64_t end;
    double value;
    /// The norm of this entry and those after it.
    double rest = 0;
    /// Its entries in the current block of rows.
    int64_t from = 0;
    int64_t at = 0;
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
  bool gather(std::span<Term> terms, float cut);
  void prefetch(std::span<const Candidate> candidates) const;
  float quick_product(int32_t column) const;
  void offer(Query& query, int32_t column);
  void offer_best(Query& query, std::span<Term> terms);
  void offer_passing(Query& query);
  bool prune(Query& query);

  const SearchJob& job_;
  const Metric& metric_;
  const spatial::SparseRows& points_;
  const spatial::Postings* postings_;
  ScanLoop scan_;
  /// All 0 between queries: each column's shared sum, and the quick products of a block.
  double* sums_;
  float* products_;
  Candidate* candidates_;
  int64_t listed_ = 0;
  /// The number of the latest query that each column was offered to.
  uint32_t* offered_;
  uint32_t number_ = 0;
  bool is_clear_ = false;

  // The rest describes the current query.
  Metric::Row query_{};
  std::vector<Term> terms_;
  /// Its value for each list of the postings.
  std::vector<float> spread_;
};

}  // namespace lanefold::detail::cpu
