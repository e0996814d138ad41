// For each column of some sparse rows, the rows that have it.
#pragma once

#include "spatial/sparse_metric.h"

namespace lanefold::detail::spatial {

struct Postings {
  struct Entry {
    int32_t row;
    float rounded;
  };
  /// A column that so many rows have that reading a byte for every row is quicker than its entries.
  struct DenseColumn {
    int64_t list;
    /// A row's value is within half a step of its level times the step.
    double step;
    std::vector<int8_t> levels;
  };
  /// Levels and offsets are padded to a multiple of this.
  static constexpr int64_t kRun = 64;

  static bool fits_float(double own) { return own > 0x1p-60 && own < 0x1p60; }

  Postings(const SparseRows& rows, const SparseMetric& metric);

  /// Its place in `columns`, or -1.
  int64_t list_of(int64_t column) const;
  /// Null unless the list is one of those.
  const DenseColumn* dense_column(int64_t list) const;
  int64_t bytes() const;

  /// Those that any row has, rising, and where each one's `entries` and `values` start.
  std::vector<int64_t> columns;
  std::vector<int64_t> starts;
  /// A column's rows rise. The values are as the metric's shared sum takes them.
  std::vector<Entry> entries;
  std::vector<double> values;
  /// By row.
  std::vector<SparseMetric::Summary> summaries;
  /// The range of the rows' own parts. Both are NaN if one is, except under cosine.
  double least_own = HUGE_VAL;
  double most_own = 0;

  // The rest is empty unless the metric is one of products, and float32 holds those.
  /// For each of the rows' values, its column's place in `columns`.
  std::vector<uint32_t> lists;
  std::vector<DenseColumn> dense;
  /// For Euclidean rows of unequal lengths: half of what each own part has above the least.
  std::vector<float> offsets;

 private:
  bool is_common(int64_t list) const;
  void add_dense_columns();
};

}  // namespace lanefold::detail::spatial
