// Sparse rows as a source. A query's columns lead, through the postings, to the rows that share
// any.
#pragma once

#include "backend/cpu/search/least_values.h"
#include "backend/cpu/search/query_group.h"
#include "backend/cpu/search/score_scan.h"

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
    const spatial::Postings::DenseColumn* dense = nullptr;
    /// The most that this entry and those after it add to a product.
    double rest = 0;
    /// Its entries in the current block of rows.
    int64_t from = 0;
    int64_t at = 0;
  };
  struct Candidate {
    float score;
    int32_t column;
  };

  Metric::Row row_at(int64_t column) const {
    return {points_[column], postings_->summaries[column]};
  }
  float cut() const;
  void find_terms();
  template <Metric::Kind kKind>
  void sweep(Query& query);
  double shared_sum(int32_t column) const;
  void start_scores(const Query& query);
  int64_t add_postings(int64_t first, int64_t end);
  void prefetch(std::span<const Candidate> candidates) const;
  void admit(const Query& query, const Candidate* end);
  void skip_common_terms();
  void list_candidates(const Query& query);
  bool prune(Query& query);

  const SearchJob& job_;
  const Metric& metric_;
  const spatial::SparseRows& points_;
  const spatial::Postings* postings_;
  ScoreLoop score_loop_;
  /// All 0 between queries: each column's shared sum, and the quick sums of a block.
  double* sums_;
  float* quick_sums_;
  Candidate* candidates_;
  bool is_clear_ = false;

  // The rest describes the current query.
  Metric::Row query_{};
  Range columns_{};
  std::vector<Term> terms_;
  /// Those that are not skipped, the rarest first.
  std::span<Term> used_;
  std::vector<ScoreScan::DenseTerm> dense_terms_;
  /// Its value for each list of the postings.
  std::vector<double> spread_;
  /// The most that a quick score is off by.
  double error_ = 0;
  /// No row matters whose quick score is below this.
  double needed_ = 0;
  /// The most that the skipped terms add.
  double skipped_ = 0;
  /// Of the scores' negatives, and the k-th least of those.
  LeastValues best_;
  double worst_kept_ = 0;
  int64_t listed_ = 0;
};

}  // namespace lanefold::detail::cpu
