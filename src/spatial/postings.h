// For each column of some sparse rows, the rows that have it.
#pragma once

#include "spatial/sparse_metric.h"

namespace lanefold::detail::spatial {

struct Postings {
  struct Entry {
    int32_t row;
    float rounded;
  };
  struct RowEntry {
    /// The column's place in `columns`.
    uint32_t list;
    float rounded;
  };

  Postings(const SparseRows& rows, const SparseMetric& metric);

  /// Its place in `columns`, or -1.
  int64_t list_of(int64_t column) const;
  int64_t bytes() const;

  /// Those that any row has, rising, and where each one's `entries` and `values` start.
  std::vector<int64_t> columns;
  std::vector<int64_t> starts;
  /// A column's rows rise. The values are as the metric's shared sum takes them.
  std::vector<Entry> entries;
  std::vector<double> values;
  /// The same in the order of the rows' own values, for a metric of products.
  std::vector<RowEntry> by_row;
  /// By row.
  std::vector<SparseMetric::Summary> summaries;
  /// The range of the rows' own parts. Both are NaN if one is, except under cosine.
  double least_own = HUGE_VAL;
  double most_own = 0;
};

}  // namespace lanefold::detail::spatial
